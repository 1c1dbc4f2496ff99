/* A context, a queue and a built program: where each of the drone's uses of OpenCL begins. */
#include "drone.h"

cl_int compute_open(struct compute *compute, const char *source)
{
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;

    TRY(clGetPlatformIDs(1, &platform, NULL));
    TRY(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    MAKE(compute->context, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    MAKE(compute->queue, clCreateCommandQueue(compute->context, device, 0, &status));
    MAKE(compute->program, clCreateProgramWithSource(compute->context, 1, &source, NULL, &status));
    return clBuildProgram(compute->program, 1, &device, "-I programs", NULL, NULL);
}

void compute_close(struct compute *compute)
{
    RELEASE(clReleaseProgram, compute->program);
    RELEASE(clReleaseCommandQueue, compute->queue);
    RELEASE(clReleaseContext, compute->context);
}
