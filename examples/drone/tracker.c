/* The drone's OpenCL. It is the same whether linked with nano or with a desktop's loader. */
#include "drone.h"

#define SMALL_WIDTH (FRAME_WIDTH / 2)
#define SMALL_HEIGHT (FRAME_HEIGHT / 2)
#define MARGIN 18

#define TRY(call) do { if ((status = (call)) != CL_SUCCESS) return status; } while (0)
#define MAKE(object, call) do { if (!(object = (call))) return status; } while (0)

/* Each kernel reads the buffer at its own index, and writes the next. */
enum { KERNELS = 3, FRAME = 0, BEST = 2, STEERING = 3 };
static const char *const names[KERNELS] = {"shrink", "match", "steer"};
static const size_t ranges[KERNELS][2] = {
    {SMALL_WIDTH, SMALL_HEIGHT}, {SMALL_WIDTH - 2 * MARGIN, SMALL_HEIGHT - 2 * MARGIN}, {1, 1}};
static const size_t sizes[KERNELS + 1] = {
    FRAME_BYTES, SMALL_WIDTH * SMALL_HEIGHT, sizeof(cl_uint), sizeof(struct steering)};

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_kernel kernels[KERNELS];
static cl_mem buffers[KERNELS + 1];

cl_int tracker_open(void)
{
    /* The kernels stay on the server, in the folder that `--programs` names. */
    const char *source = "#include \"track.cl\"";
    cl_platform_id platform;
    cl_device_id device;
    cl_int status;

    TRY(clGetPlatformIDs(1, &platform, NULL));
    TRY(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    MAKE(context, clCreateContext(NULL, 1, &device, NULL, NULL, &status));
    MAKE(queue, clCreateCommandQueue(context, device, 0, &status));
    MAKE(program, clCreateProgramWithSource(context, 1, &source, NULL, &status));
    TRY(clBuildProgram(program, 1, &device, "-I programs", NULL, NULL));
    for (int i = 0; i <= KERNELS; i++)
        MAKE(buffers[i], clCreateBuffer(context, CL_MEM_READ_WRITE, sizes[i], NULL, &status));
    for (int i = 0; i < KERNELS; i++) {
        MAKE(kernels[i], clCreateKernel(program, names[i], &status));
        TRY(clSetKernelArg(kernels[i], 0, sizeof(cl_mem), &buffers[i]));
        TRY(clSetKernelArg(kernels[i], 1, sizeof(cl_mem), &buffers[i + 1]));
    }
    return CL_SUCCESS;
}

cl_int tracker_find(const cl_uchar *frame, struct steering *steering)
{
    const cl_uint none = 0;
    cl_int status;

    TRY(clEnqueueWriteBuffer(queue, buffers[FRAME], CL_FALSE, 0, FRAME_BYTES, frame, 0, NULL,
                             NULL));
    TRY(clEnqueueFillBuffer(queue, buffers[BEST], &none, sizeof none, 0, sizeof none, 0, NULL,
                            NULL));
    for (int i = 0; i < KERNELS; i++)
        TRY(clEnqueueNDRangeKernel(queue, kernels[i], 2, NULL, ranges[i], NULL, 0, NULL, NULL));
    return clEnqueueReadBuffer(queue, buffers[STEERING], CL_TRUE, 0, sizeof *steering, steering, 0,
                               NULL, NULL);
}

#define RELEASE(function, object) do { if (object) function(object); object = NULL; } while (0)

void tracker_close(void)
{
    for (int i = 0; i < KERNELS; i++)
        RELEASE(clReleaseKernel, kernels[i]);
    for (int i = 0; i <= KERNELS; i++)
        RELEASE(clReleaseMemObject, buffers[i]);
    RELEASE(clReleaseProgram, program);
    RELEASE(clReleaseCommandQueue, queue);
    RELEASE(clReleaseContext, context);
}
