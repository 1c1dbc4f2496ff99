/* A zoom into the Mandelbrot set: 1280 by 720 counts of 32 bits for each frame. */
#include "host.h"

enum { WIDTH = 1280, HEIGHT = 720 };

static const char *source =
    "kernel void escape(global int *counts, float2 centre, float step) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), n = 0;\n"
    "    float2 c = centre + step * (float2)(x - 640, y - 360), z = 0;\n"
    "    for (; n < 256 && z.x * z.x + z.y * z.y < 4; n++)\n"
    "        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;\n"
    "    counts[y * 1280 + x] = n;\n"
    "}\n";

int main(int argc, char **argv) {
    static int counts[WIDTH * HEIGHT];
    cl_float2 centre;
    float step = 3.0f / WIDTH;
    take(&centre, sizeof centre);
    begin(source);
    cl_kernel escape = kernel_named("escape");
    cl_mem picture = new_buffer(CL_MEM_WRITE_ONLY, sizeof counts, NULL);
    for (int frames = count_from(argc, argv); frames--; step *= 0.9f) {
        ARG(escape, 0, picture), ARG(escape, 1, centre), ARG(escape, 2, step);
        launch(escape, WIDTH, HEIGHT);
        download(picture, sizeof counts, counts);
        give(counts, sizeof counts);
    }
}
