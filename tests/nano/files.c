/* Makes a buffer from each name in the file `names`, in one session, and sums what it holds. */
#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drone.h"

int fly(cl_uchar *slots, int frames)
{
    static char name[8192];
    struct compute compute = {0};
    FILE *names = fopen("names", "r");
    (void)slots, (void)frames;
    if (compute_open(&compute, "kernel void k() {}"))
        return 1;
    while (fgets(name, sizeof name, names)) {
        size_t size = 0;
        cl_int status;
        cl_uint sum = 0;
        name[strlen(name) - 1] = '\0';
        cl_mem buffer = clCreateBufferFromFileOUTBOARD(compute.context, 0, name, &size, &status);
        cl_uchar *bytes = calloc(size + 1, 1);
        if (buffer) {
            clEnqueueReadBuffer(compute.queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
            clEnqueueFillBuffer(compute.queue, buffer, "", 1, 0, size, 0, NULL, NULL);
            clReleaseMemObject(buffer);
        }
        for (size_t i = 0; i < size; i++)
            sum += bytes[i] * (i % 251 + 1);
        free(bytes);
        print("status=", status);
        print(" size=", size);
        print(" sum=", sum & INT32_MAX);
        board_print("\n");
    }
    fclose(names);
    return clFinish(compute.queue) != CL_SUCCESS;
}
