/* steps BODY LAUNCHES...: with BODY as its kernel, a write, that many launches and a read for each.
 * Prints each result, or the first error and the build log. */
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static cl_int status;

static void check(const char *step) {
    if (status != CL_SUCCESS) {
        printf("%s: %d\n", step, status);
        exit(1);
    }
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    const char *source[] = {"kernel void k(global int *a) {", argv[1], "}"};
    static char log[65536];
    size_t one = 1;
    status = clGetPlatformIDs(1, &platform, NULL), check("platform");
    status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), check("device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check("context");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    cl_program program = clCreateProgramWithSource(context, 3, source, NULL, &status);
    if ((status = clBuildProgram(program, 0, NULL, "", NULL, NULL))) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        puts(log);
    }
    check("build");
    cl_kernel kernel = clCreateKernel(program, "k", &status);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(int), NULL, &status);
    status = clSetKernelArg(kernel, 0, sizeof buffer, &buffer), check("argument");
    for (int step = 2; step < argc; step++) {
        int value = 0;
        status = clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
        for (int n = atoi(argv[step]); n-- && !status;)
            status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, NULL, 0, NULL, NULL);
        check("launch");
        status = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL);
        check("read");
        printf("%d\n", value);
    }
}
