/* Counts the primes below a limit. Ordinary OpenCL: nothing here knows of Outboard.
 *
 *     cc examples/primes.c -o primes -lOpenCL
 *     outboard run -- ./primes 2000000
 */
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

static const char *source =
    "kernel void test(global uchar *is_prime) {\n"
    "    uint n = get_global_id(0), divisor = 2;\n"
    "    while (divisor * divisor <= n && n % divisor != 0) divisor++;\n"
    "    is_prime[n] = n >= 2 && divisor * divisor > n;\n"
    "}\n";

static void check(cl_int status, const char *step) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "primes: OpenCL error %d while %s\n", status, step);
        exit(1);
    }
}

int main(int argc, char **argv) {
    char *end = "";
    size_t limit = argc > 1 ? strtoul(argv[1], &end, 10) : 1000000;
    if (argc > 2 || *end || limit < 3 || limit > 1000000000) {
        fprintf(stderr, "usage: primes [LIMIT], from 3 to 1000000000\n");
        return 2;
    }

    cl_int status;
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL), "finding a platform");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL), "finding a device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "making a context");
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "making a queue");

    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status, "making the program");
    check(clBuildProgram(program, 1, &device, "", NULL, NULL), "building");
    cl_kernel kernel = clCreateKernel(program, "test", &status);
    check(status, "making the kernel");

    cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, limit, NULL, &status);
    check(status, "making a buffer");
    check(clSetKernelArg(kernel, 0, sizeof buffer, &buffer), "setting the argument");
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &limit, NULL, 0, NULL, NULL), "launching");
    cl_uchar *is_prime =
        clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, limit, 0, NULL, NULL, &status);
    check(status, "reading the result");

    size_t count = 0, largest = 0;
    for (size_t n = 0; n < limit; n++)
        if (is_prime[n]) count++, largest = n;
    printf("There are %zu primes below %zu, and the largest is %zu.\n", count, limit, largest);

    clEnqueueUnmapMemObject(queue, buffer, is_prime, 0, NULL, NULL);
    clReleaseMemObject(buffer);
    clReleaseKernel(kernel);
    clReleaseProgram(program);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}
