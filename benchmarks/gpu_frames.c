/* A loop over 1080p RGB frames: write, sharpen, read, with up to DEPTH frames under way at once.
 * WORK lengthens the kernel. Prints the steady frame rate and the kernel's seconds. */
#include "programs/host.h"

enum { ROW = 1920 * 3, HEIGHT = 1080, BYTES = ROW * HEIGHT, DEEPEST = 8 };

static const char *source =
    "kernel void sharpen(global const uchar *in, global uchar *out, int work) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), row = get_global_size(0);\n"
    "    int at = y * row + x, rest = in[x < 3 ? at : at - 3] + in[y < 1 ? at : at - row];\n"
    "    uint dither = at;\n"
    "    for (int n = 0; n < work; n++) dither = dither * 1664525 + (dither >> 7);\n"
    "    out[at] = (5 * in[at] - rest / 2 + (dither >> 30)) / 4;\n"
    "}\n";

int main(int argc, char **argv) {
    check(argc != 4, "reading FRAMES, DEPTH and WORK from the command line");
    int frames = atoi(argv[1]), depth = atoi(argv[2]), work = atoi(argv[3]);
    check(depth < 1 || depth > DEEPEST || frames <= depth + 1, "checking DEPTH");
    unsigned char(*video)[BYTES] = take(NULL, (size_t)frames * BYTES);
    begin(source);
    queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_kernel sharpen = kernel_named("sharpen");
    cl_mem in[DEEPEST], out[DEEPEST];
    cl_event ran, read[DEEPEST];
    for (int slot = 0; slot < depth; slot++) {
        in[slot] = new_buffer(CL_MEM_READ_ONLY, BYTES, NULL);
        out[slot] = new_buffer(CL_MEM_WRITE_ONLY, BYTES, NULL);
    }

    double first = 0;
    size_t size[] = {ROW, HEIGHT};
    for (int n = 0; n < frames + depth; n++) {
        int slot = n % depth;
        if (n >= depth) CHECK(clWaitForEvents(1, &read[slot]));
        if (n == depth) first = now();
        if (n >= frames) continue;
        CHECK(clEnqueueWriteBuffer(queue, in[slot], CL_FALSE, 0, BYTES, video[n], 0, NULL, NULL));
        ARG(sharpen, 0, in[slot]), ARG(sharpen, 1, out[slot]), ARG(sharpen, 2, work);
        CHECK(clEnqueueNDRangeKernel(queue, sharpen, 2, NULL, size, NULL, 0, NULL, &ran));
        CHECK(clEnqueueReadBuffer(queue, out[slot], CL_FALSE, 0, BYTES, video[n], 0, NULL, &read[slot]));
        CHECK(clFlush(queue));
    }
    printf("rate: %f\n", (frames - 1) / (now() - first));

    cl_ulong start, end;
    CHECK(clGetEventProfilingInfo(ran, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(ran, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    printf("kernel: %f\n", (end - start) * 1e-9);
    give(video, (size_t)frames * BYTES);
}
