/* A photo editor: map the picture, paint a dab, unmap it, and take its histogram again. */
#include "host.h"

enum { WIDTH = 640, HEIGHT = 480, BYTES = 3 * WIDTH * HEIGHT, DAB = 24 };

static const char *source =
    "kernel void histogram(global const uchar *pixels, global uint *bins) {\n"
    "    uchar3 pixel = vload3(get_global_id(0), pixels);\n"
    "    atomic_inc(bins + (pixel.x + 2 * pixel.y + pixel.z) / 4);\n"
    "}\n";

int main(int argc, char **argv) {
    static const cl_uint none[256];
    cl_uint counts[256];
    begin(source);
    cl_kernel histogram = kernel_named("histogram");
    cl_mem picture = new_buffer(CL_MEM_READ_ONLY, BYTES, take(NULL, BYTES));
    cl_mem bins = new_buffer(CL_MEM_READ_WRITE, sizeof counts, NULL);
    ARG(histogram, 0, picture), ARG(histogram, 1, bins);
    for (int dabs = count_from(argc, argv); dabs--;) {
        struct { unsigned char x, y, shade; } dab;
        take(&dab, sizeof dab);
        unsigned char *pixels = MADE(clEnqueueMapBuffer(
            queue, picture, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, &status));
        for (int y = dab.y; y < dab.y + DAB; y++)
            memset(pixels + 3 * (y * WIDTH + 2 * dab.x), dab.shade, 3 * DAB);
        CHECK(clEnqueueUnmapMemObject(queue, picture, pixels, 0, NULL, NULL));
        upload(bins, sizeof none, none);
        launch(histogram, WIDTH * HEIGHT, 0);
        download(bins, sizeof counts, counts);
        give(counts, sizeof counts);
    }
}
