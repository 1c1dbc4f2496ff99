/* The OpenCL that finds the pad. It is the same whether linked with nano or a desktop's loader. */
#include "drone.h"

#define SMALL_WIDTH (FRAME_WIDTH / 2)
#define SMALL_HEIGHT (FRAME_HEIGHT / 2)
#define MARGIN 18

/* Each kernel reads the buffer at its own index, and writes the next. */
enum { KERNELS = 3, FRAME = 0, BEST = 2, STEERING = 3 };
static const char *const names[KERNELS] = {"shrink", "match", "steer"};
static const size_t ranges[KERNELS][2] = {
    {SMALL_WIDTH, SMALL_HEIGHT}, {SMALL_WIDTH - 2 * MARGIN, SMALL_HEIGHT - 2 * MARGIN}, {1, 1}};
static const size_t sizes[KERNELS + 1] = {
    FRAME_BYTES, SMALL_WIDTH * SMALL_HEIGHT, sizeof(cl_uint), sizeof(struct steering)};

static struct compute compute;
static cl_kernel kernels[KERNELS];
static cl_mem buffers[KERNELS + 1];

cl_int tracker_open(void)
{
    cl_int status;

    /* The kernels stay on the server, in the folder that `--programs` names. */
    TRY(compute_open(&compute, "#include \"track.cl\""));
    cl_context context = compute.context;
    for (int i = 0; i <= KERNELS; i++)
        MAKE(buffers[i], clCreateBuffer(context, CL_MEM_READ_WRITE, sizes[i], NULL, &status));
    for (int i = 0; i < KERNELS; i++) {
        MAKE(kernels[i], clCreateKernel(compute.program, names[i], &status));
        TRY(clSetKernelArg(kernels[i], 0, sizeof(cl_mem), &buffers[i]));
        TRY(clSetKernelArg(kernels[i], 1, sizeof(cl_mem), &buffers[i + 1]));
    }
    return CL_SUCCESS;
}

cl_int tracker_find(const cl_uchar *frame, struct steering *steering)
{
    const cl_uint none = 0;
    cl_command_queue queue = compute.queue;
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

void tracker_close(void)
{
    for (int i = 0; i < KERNELS; i++)
        RELEASE(clReleaseKernel, kernels[i]);
    for (int i = 0; i <= KERNELS; i++)
        RELEASE(clReleaseMemObject, buffers[i]);
    compute_close(&compute);
}
