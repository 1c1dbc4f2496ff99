/* Every call that nano has, rightly and wrongly used. It prints what it sees, to be compared with
 * what a desktop's OpenCL prints. It stands in for the drone's flight code, on any board. */
#include "drone.h"

static void see(const char *name, cl_int value)
{
    print(name, value);
    board_print("\n");
}

static cl_int digest(const void *bytes, size_t size)
{
    cl_uint sum = 0;
    for (const cl_uchar *byte = bytes; size--;)
        sum = sum * 31 + *byte++;
    return (cl_int)sum;
}

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_int status;

static void open(void)
{
    cl_platform_id platform;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    see("open=", status);
}

static void queries(cl_uchar *memory)
{
    size_t size, sizes[3];
    see("name=", clGetDeviceInfo(device, CL_DEVICE_NAME, 999, memory, &size));
    see("name_digest=", digest(memory, size));
    see("short_room=", clGetDeviceInfo(device, CL_DEVICE_NAME, 1, memory, NULL));
    see("bad_query=", clGetDeviceInfo(device, 1, 999, memory, NULL));
    clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes, sizes, &size);
    see("item_size=", size == sizeof sizes ? (cl_int)sizes[2] : -1);
}

/* Stretches of every roughness, from flat to random, so that the coder uses each kind of block. */
static void invent(cl_uchar *bytes, size_t size)
{
    cl_uint seed = 7, level = 0;
    for (size_t i = 0; i < size; i++) {
        seed = seed * 1664525 + 1013904223;
        level += (seed >> 24) >> (i / 100 % 9);
        bytes[i] = i % 701 ? level & 255 : 0xC0;
    }
}

static void transfers(cl_uchar *memory, size_t size)
{
    const cl_uint pattern = 0xDBC0DBDC;
    cl_uchar *back = memory + size;
    cl_event read;
    invent(memory, size);
    cl_mem a = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, memory, &status);
    cl_mem b = clCreateBuffer(context, CL_MEM_READ_WRITE, size, NULL, &status);
    clEnqueueCopyBuffer(queue, a, b, 0, 0, size, 0, NULL, NULL);
    clEnqueueFillBuffer(queue, b, &pattern, 4, 8, 40, 0, NULL, NULL);
    clEnqueueWriteBuffer(queue, b, CL_TRUE, 101, 333, memory + 5, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, b, CL_FALSE, 0, size, back, 0, NULL, &read);
    /* This sends what the read brings. */
    clEnqueueWriteBuffer(queue, a, CL_FALSE, 1, 500, back, 1, &read, NULL);
    for (int i = 0; i < 30; i++) { /* more reads and flushes than nano has room to remember */
        clEnqueueReadBuffer(queue, a, CL_FALSE, 20 * i, 20, memory + 20 * i, 0, NULL, NULL);
        clFlush(queue);
    }
    see("wait=", clWaitForEvents(1, &read));
    see("finish=", clFinish(queue));
    see("transfers=", digest(memory, 2 * size));
    see("event=", clReleaseEvent(read));

    see("outside=", clEnqueueReadBuffer(queue, a, CL_TRUE, size, 1, back, 0, NULL, NULL));
    see("no_host=", clEnqueueWriteBuffer(queue, a, CL_TRUE, 0, 1, NULL, 0, NULL, NULL));
    see("overlap=", clEnqueueCopyBuffer(queue, a, a, 0, 4, 8, 0, NULL, NULL));
    see("pattern=", clEnqueueFillBuffer(queue, a, &pattern, 3, 0, 9, 0, NULL, NULL));
    see("wait_list=", clEnqueueCopyBuffer(queue, a, b, 0, 0, 8, 1, NULL, NULL));
    clCreateBuffer(context, CL_MEM_READ_WRITE, 0, NULL, &status);
    see("empty=", status);
    clReleaseMemObject(a);
    clReleaseMemObject(b);
}

static void broken_program(cl_uchar *memory)
{
    const char *source = "kernel void k() { nonsense; }";
    size_t size;
    int mentions = 0;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    see("broken=", clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 9999, memory, &size);
    for (size_t i = 0; i + 8 < size; i++)
        mentions |= digest(memory + i, 8) == digest("nonsense", 8);
    see("log=", mentions);
    clCreateKernel(program, "k", &status);
    see("not_built=", status);
    clReleaseProgram(program);
}

static void launches(void)
{
    static const char *source[] = {
        "typedef struct { int a, b, c; } Three;\n",
        "kernel void a_name_that_is_longer_than_31_letters(global int *out, char c, Three t,\n"
        "    local int *shared, global int *none, long l) {\n"
        "  int i = get_global_id(0) + 4 * get_global_id(1), me = get_local_id(0);\n"
        "  shared[me] = i * N; barrier(CLK_LOCAL_MEM_FENCE);\n"
        "  out[i] = shared[1 - me] + c + t.c + !none + (l >> 32);\n"
        "}",
    };
    static const size_t offset[] = {0, 1}, size[] = {4, 2}, group[] = {2, 1}, uneven[] = {3, 1};
    static const cl_int three[] = {1, 2, 300};
    const cl_long wide = (cl_long)5000 << 32;
    cl_int out[8], state;
    cl_char small = -1;
    cl_event event;
    cl_program program = clCreateProgramWithSource(context, 2, source, NULL, &status);
    see("build=", clBuildProgram(program, 1, &device, "-D N=10000", NULL, NULL));
    clCreateKernel(program, "absent", &status);
    see("no_such_kernel=", status);
    cl_kernel kernel = clCreateKernel(program, "a_name_that_is_longer_than_31_letters", &status);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 48, NULL, &status);
    see("rebuild=", clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    clReleaseProgram(program);

    clSetKernelArg(kernel, 5, sizeof wide, &wide);
    clSetKernelArg(kernel, 0, sizeof buffer, &buffer);
    clSetKernelArg(kernel, 3, 8, NULL);
    clSetKernelArg(kernel, 4, sizeof buffer, NULL);
    clSetKernelArg(kernel, 2, sizeof three, three);
    see("unset=", clEnqueueNDRangeKernel(queue, kernel, 2, offset, size, group, 0, NULL, NULL));
    see("index=", clSetKernelArg(kernel, 6, 1, &small));
    see("size=", clSetKernelArg(kernel, 5, 1, &small));
    see("local=", clSetKernelArg(kernel, 3, 1, &small));
    for (; small < 2; small++) {
        clSetKernelArg(kernel, 1, 1, &small);
        see("ran=", clEnqueueNDRangeKernel(queue, kernel, 2, offset, size, group, 0, NULL, NULL));
        clEnqueueReadBuffer(queue, buffer, CL_FALSE, 16, sizeof out, out, 0, NULL, NULL);
        clEnqueueMarkerWithWaitList(queue, 0, NULL, &event);
        clFlush(queue);
        do
            clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
        while (state > CL_COMPLETE);
        clReleaseEvent(event);
        see("first=", out[0]);
        see("all=", digest(out, sizeof out));
    }
    see("uneven=", clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, uneven, 0, NULL, NULL));
    see("dimensions=", clEnqueueNDRangeKernel(queue, kernel, 4, NULL, size, NULL, 0, NULL, NULL));
    clReleaseKernel(kernel);
    clReleaseMemObject(buffer);
}

int fly(cl_uchar *memory, int thousands_of_bytes)
{
    open();
    queries(memory);
    transfers(memory, 1000 * thousands_of_bytes);
    broken_program(memory);
    launches();
    clReleaseCommandQueue(queue);
    return clReleaseContext(context);
}
