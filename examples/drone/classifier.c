/* The OpenCL that runs ResNet-18 on a frame. Its kernels, weights and names stay on the server. */
#include <CL/cl_ext.h>

#include "drone.h"

/* These and `struct layer` are as in programs/resnet.cl. */
enum { SIDE = 224, FEATURES = 512, CLASSES = 1000, STRIP = 7, GROUP = 16 };

struct layer {
    cl_uint at;
    cl_ushort side, channels, size;
    cl_uchar stride, rectified;
};

/* A feature map, and the buffer that holds it. */
struct map {
    cl_mem buffer;
    cl_ushort side, channels;
};

enum { PREPARE, CONVOLVE, POOL, AVERAGE, SCORE, CHOOSE, KERNELS };
static const char *const names[KERNELS] = {
    "prepare", "convolve", "pool", "average", "score", "choose"};

enum { STEM_FILTERS = 64, MAP_BYTES = SIDE / 2 * (SIDE / 2) * STEM_FILTERS * sizeof(cl_float) };
enum { FRAME, SIGHTING, FIRST, SECOND, THIRD, WEIGHTS, NAMES, BUFFERS };
static const size_t sizes[WEIGHTS] = {
    FRAME_BYTES, sizeof(struct sighting), MAP_BYTES, MAP_BYTES, MAP_BYTES};

static struct compute compute;
static cl_kernel kernels[KERNELS];
static cl_mem buffers[BUFFERS];
static cl_uint next_weights; /* The file has the layers in the order in which they are launched. */

cl_int classifier_open(void)
{
    cl_int status;

    TRY(compute_open(&compute, "#include \"resnet.cl\""));
    cl_context context = compute.context;
    MAKE(buffers[WEIGHTS], clCreateBufferFromFileOUTBOARD(context, CL_MEM_READ_ONLY,
                                                          "resnet18.weights", NULL, &status));
    MAKE(buffers[NAMES], clCreateBufferFromFileOUTBOARD(context, CL_MEM_READ_ONLY,
                                                        "imagenet.names", NULL, &status));
    for (int i = 0; i < WEIGHTS; i++)
        MAKE(buffers[i], clCreateBuffer(context, CL_MEM_READ_WRITE, sizes[i], NULL, &status));
    for (int i = 0; i < KERNELS; i++)
        MAKE(kernels[i], clCreateKernel(compute.program, names[i], &status));
    TRY(clSetKernelArg(kernels[CONVOLVE], 2, sizeof(cl_mem), &buffers[WEIGHTS]));
    TRY(clSetKernelArg(kernels[SCORE], 2, sizeof(cl_mem), &buffers[WEIGHTS]));
    return clSetKernelArg(kernels[CHOOSE], 2, sizeof(cl_mem), &buffers[NAMES]);
}

static cl_int launch(int kernel, cl_mem in, cl_mem out, size_t width, size_t height)
{
    /* One shape of work-group suits every layer, so a CPU's driver compiles the kernel once. */
    static const size_t group[] = {7, 4};
    const size_t range[] = {width, height};
    cl_int status;

    TRY(clSetKernelArg(kernels[kernel], 0, sizeof in, &in));
    TRY(clSetKernelArg(kernels[kernel], 1, sizeof out, &out));
    return clEnqueueNDRangeKernel(compute.queue, kernels[kernel], 2, NULL, range,
                                  kernel == CONVOLVE ? group : NULL, 0, NULL, NULL);
}

static cl_int convolve(const struct map *in, const struct map *out, cl_mem shortcut, int size,
                       cl_bool rectified)
{
    const struct layer layer = {
        next_weights, in->side, in->channels, size, in->side / out->side, rectified};
    int groups = out->channels / GROUP;
    cl_int status;

    next_weights += groups * (1 + size * size * in->channels);
    TRY(clSetKernelArg(kernels[CONVOLVE], 3, sizeof shortcut, &shortcut));
    TRY(clSetKernelArg(kernels[CONVOLVE], 4, sizeof layer, &layer));
    return launch(CONVOLVE, in->buffer, out->buffer, out->side * out->side / STRIP, groups);
}

/* A residual block, from `*map` to `*map`. One with a stride of 2 also doubles the channels. */
static cl_int block(struct map *map, int stride)
{
    struct map middle = {buffers[SECOND], map->side / stride, map->channels * stride};
    struct map out = {buffers[map->buffer == buffers[FIRST] ? THIRD : FIRST], middle.side,
                      middle.channels};
    cl_int status;

    TRY(convolve(map, &middle, NULL, 3, CL_TRUE));
    if (stride > 1)
        TRY(convolve(map, &out, NULL, 1, CL_FALSE));
    TRY(convolve(&middle, &out, stride > 1 ? out.buffer : map->buffer, 3, CL_TRUE));
    map->buffer = out.buffer, map->side = out.side, map->channels = out.channels;
    return CL_SUCCESS;
}

static cl_int network(void)
{
    const struct map picture = {buffers[FIRST], SIDE, 3};
    const struct map stem = {buffers[SECOND], SIDE / 2, STEM_FILTERS};
    struct map map = {buffers[FIRST], SIDE / 4, STEM_FILTERS};
    cl_int status;

    next_weights = FEATURES / GROUP; /* Zeros come first, which stand for pixels past an edge. */
    TRY(launch(PREPARE, buffers[FRAME], picture.buffer, SIDE, SIDE));
    TRY(convolve(&picture, &stem, NULL, 7, CL_TRUE));
    TRY(launch(POOL, stem.buffer, map.buffer, map.channels / GROUP, map.side * map.side));
    for (int i = 0; i < 8; i++)
        TRY(block(&map, i && i % 2 == 0 ? 2 : 1));
    TRY(launch(AVERAGE, map.buffer, buffers[SECOND], FEATURES, 1));
    TRY(clSetKernelArg(kernels[SCORE], 3, sizeof next_weights, &next_weights));
    TRY(launch(SCORE, buffers[SECOND], map.buffer, CLASSES, 1));
    return launch(CHOOSE, map.buffer, buffers[SIGHTING], 1, 1);
}

cl_int classifier_start(const cl_uchar *frame, struct sighting *sighting, cl_event *done)
{
    cl_int status;

    TRY(clEnqueueWriteBuffer(compute.queue, buffers[FRAME], CL_FALSE, 0, FRAME_BYTES, frame, 0,
                             NULL, NULL));
    TRY(network());
    TRY(clEnqueueReadBuffer(compute.queue, buffers[SIGHTING], CL_FALSE, 0, sizeof *sighting,
                            sighting, 0, NULL, done));
    return clFlush(compute.queue);
}

void classifier_close(void)
{
    for (int i = 0; i < KERNELS; i++)
        RELEASE(clReleaseKernel, kernels[i]);
    for (int i = 0; i < BUFFERS; i++)
        RELEASE(clReleaseMemObject, buffers[i]);
    compute_close(&compute);
}
