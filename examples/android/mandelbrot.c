/* Ordinary OpenCL: nothing here knows of Outboard. */
#define CL_TARGET_OPENCL_VERSION 120
#include "mandelbrot.h"

#include <CL/cl.h>

static const char *source =
    "#pragma OPENCL FP_CONTRACT OFF\n"
    "kernel void draw(global uint *pixels, int width, int height, float step, int limit) {\n"
    "    int column = get_global_id(0), row = get_global_id(1), n = 0;\n"
    "    float re = (column - width / 2) * step - 0.7f, im = (row - height / 2) * step;\n"
    "    for (float x = 0, y = 0; n < limit && x * x + y * y < 4; n++) {\n"
    "        float next = x * x - y * y + re;\n"
    "        y = 2 * x * y + im;\n"
    "        x = next;\n"
    "    }\n"
    "    pixels[row * width + column] = 0xff000000 | (n < limit ? n * 0x030509 : 0);\n"
    "}\n";

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;

static cl_int start(void) {
    cl_platform_id platform;
    cl_device_id device;
    cl_program program = NULL;
    cl_int status = clGetPlatformIDs(1, &platform, NULL);
    if (!status) status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    if (!status) context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    if (!status) queue = clCreateCommandQueue(context, device, 0, &status);
    if (!status) program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    if (!status) status = clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    if (!status) kernel = clCreateKernel(program, "draw", &status);
    if (program) clReleaseProgram(program);
    return status;
}

int mandelbrot(uint32_t *pixels, int width, int height, int limit) {
    size_t size[] = {width, height}, bytes = size[0] * size[1] * sizeof *pixels;
    float step = 3.0f / width;
    cl_mem picture = NULL;
    cl_int status = kernel ? CL_SUCCESS : start();
    if (!status) picture = clCreateBuffer(context, CL_MEM_WRITE_ONLY, bytes, NULL, &status);
    if (!status) status = clSetKernelArg(kernel, 0, sizeof picture, &picture);
    if (!status) status = clSetKernelArg(kernel, 1, sizeof width, &width);
    if (!status) status = clSetKernelArg(kernel, 2, sizeof height, &height);
    if (!status) status = clSetKernelArg(kernel, 3, sizeof step, &step);
    if (!status) status = clSetKernelArg(kernel, 4, sizeof limit, &limit);
    if (!status) status = clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, NULL, 0, NULL, NULL);
    if (!status) status = clEnqueueReadBuffer(queue, picture, CL_TRUE, 0, bytes, pixels, 0, NULL, NULL);
    if (picture) clReleaseMemObject(picture);
    return status;
}
