/* Commands that only the server can find fault with, each followed by a fresh start. */
#include "drone.h"

static cl_int attempt(size_t group, cl_long index, cl_int *result)
{
    static cl_mem earlier;
    const char *source = "kernel void k(global int *x, long i) { x[i] = 42; }";
    cl_device_id device;
    clGetDeviceIDs(NULL, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof *result, NULL, NULL);
    clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "k", NULL);
    print("stale=", clRetainMemObject(earlier));
    earlier = buffer;
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clSetKernelArg(kernel, 1, sizeof index, &index);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &group, &group, 0, NULL, NULL);
    print(" status=", clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, result, 0, NULL, NULL));
    return clFinish(queue); /* It releases nothing: the next context must clear up. */
}

int fly(cl_uchar *frame, int frames)
{
    static const cl_long cases[][2] = {{1 << 20, 0}, {1, (cl_long)1 << 55}, {1, 0}};
    (void)frame, (void)frames;
    for (int i = 0; i < 3; i++) {
        cl_int result = -1;
        print(" later=", attempt((size_t)cases[i][0], cases[i][1], &result));
        print(" result=", result);
        board_print("\n");
    }
    return 0;
}
