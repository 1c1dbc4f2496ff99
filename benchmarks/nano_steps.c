/* Steps of write, launch and read, as flight code for the drone's boards. Each line has the board's
 * measure of effort for each call of one step. */
#include "drone.h"

#define BYTES 256
#define CALLS 4
#define MEASURE(index, call) (status |= (call), marks[index + 1] = board_effort())

int fly(cl_uchar *bytes, int steps)
{
    static const char *const names[] = {"argument=", " write=", " launch=", " read="};
    const char *source = "kernel void add(global uchar *x, int n) { x[get_global_id(0)] += n; }";
    const size_t size = BYTES;
    cl_device_id device;
    cl_int status = clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    status |= clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    cl_mem x = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
    status |= clSetKernelArg(kernel, 0, sizeof x, &x);
    for (cl_int step = 0; step < steps && !status; step++) {
        cl_uchar expected = bytes[0] + step;
        cl_uint marks[CALLS + 1];
        marks[0] = board_effort();
        MEASURE(0, clSetKernelArg(kernel, 1, sizeof step, &step));
        MEASURE(1, clEnqueueWriteBuffer(queue, x, CL_FALSE, 0, BYTES, bytes, 0, NULL, NULL));
        MEASURE(2, clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL));
        MEASURE(3, clEnqueueReadBuffer(queue, x, CL_TRUE, 0, BYTES, bytes, 0, NULL, NULL));
        for (int call = 0; call < CALLS; call++)
            print(names[call], marks[call + 1] - marks[call]);
        board_print("\n");
        status |= bytes[0] != expected;
    }
    return status != CL_SUCCESS;
}
