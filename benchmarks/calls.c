/* `calls costs`: the calling thread's processor time for calls that wait for nothing.
   `calls cycles N`: creates, uses and releases objects N times. */
#include "programs/host.h"

/* The best of nine rounds, in microseconds a call. */
#define COST(name, count, call)                              \
    do {                                                     \
        double best = 1e9;                                   \
        for (int round = 0; round < 9; round++) {            \
            double began = busy();                           \
            for (int i = 0; i < count; i++) CHECK(call);     \
            double each = (busy() - began) / count;          \
            best = each < best ? each : best;                \
            CHECK(clFinish(queue));                          \
        }                                                    \
        printf("%s: %f\n", name, best);                      \
    } while (0)

enum { MANY = 20000, ITEMS = 64 };

static const size_t items = ITEMS;
static int data[ITEMS];

static double busy(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static void costs(void) {
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    cl_mem buffers[] = {new_buffer(0, sizeof data, NULL), new_buffer(0, sizeof data, NULL)};
    cl_event event;
    CHECK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &event) || clFinish(queue));
#define INTO sizeof data, data, NULL
    COST("empty call (clRetainDevice)", MANY, clRetainDevice(device));
    COST("clGetDeviceInfo", MANY, clGetDeviceInfo(device, CL_DEVICE_NAME, INTO));
    COST("clGetMemObjectInfo", MANY, clGetMemObjectInfo(buffers[0], CL_MEM_SIZE, INTO));
    COST("clGetProgramInfo", MANY, clGetProgramInfo(program, CL_PROGRAM_NUM_KERNELS, INTO));
    COST("clGetKernelInfo", MANY, clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, INTO));
    COST("clGetKernelArgInfo", MANY, clGetKernelArgInfo(kernel, 0, CL_KERNEL_ARG_NAME, INTO));
    COST("clGetKernelWorkGroupInfo", MANY,
         clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, INTO));
    COST("clGetEventInfo", MANY, clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, INTO));
    COST("clSetKernelArg, value", MANY, clSetKernelArg(kernel, 1, sizeof i, &i));
    COST("clSetKernelArg, buffer", MANY,
         clSetKernelArg(kernel, 0, sizeof *buffers, buffers + i % 2));
    COST("clSetKernelArg, local", MANY, clSetKernelArg(kernel, 2, 4 + i % 2 * 4, NULL));
    COST("clEnqueueNDRangeKernel", 1000,
         clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static void cycle(int number) {
    cl_command_queue own = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    cl_mem buffer = new_buffer(0, sizeof data, NULL);
    cl_event event;
    data[0] = number;
    CHECK(clEnqueueWriteBuffer(own, buffer, CL_FALSE, 0, sizeof data, data, 0, NULL, NULL));
    CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    CHECK(clSetKernelArg(kernel, 1, sizeof number, &number) || clSetKernelArg(kernel, 2, 4, NULL));
    CHECK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &items, NULL, 0, NULL, &event));
    CHECK(clEnqueueReadBuffer(own, buffer, CL_TRUE, 0, sizeof data, data, 0, NULL, NULL));
    CHECK(data[0] != 2 * number);
    CHECK(clReleaseEvent(event) || clReleaseMemObject(buffer) || clReleaseKernel(kernel));
    CHECK(clReleaseCommandQueue(own));
}

int main(int count, char **arguments) {
    begin("kernel void add(global int *a, int n, local int *unused) { a[get_global_id(0)] += n; }");
    CHECK(clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL));
    if (!strcmp(arguments[1], "costs")) return costs(), 0;
    for (int i = 0; i < atoi(arguments[2]); i++) cycle(i);
    return 0;
}
