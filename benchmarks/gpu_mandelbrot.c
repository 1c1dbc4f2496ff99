/* Pictures of the whole Mandelbrot set, each from a centre of its own: 1920 by 1080 counts of 32
 * bits. Prints the seconds from each launch until its picture is in the program's hands. */
#include "programs/host.h"

enum { WIDTH = 1920, HEIGHT = 1080 };

static const char *source =
    "kernel void escape(global int *counts, float2 centre, int limit) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), n = 0;\n"
    "    float2 c = centre + (float2)(x - 960, y - 540) * (3.5f / 1920), z = 0;\n"
    "    for (; n < limit && z.x * z.x + z.y * z.y < 4; n++)\n"
    "        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;\n"
    "    counts[y * 1920 + x] = n;\n"
    "}\n";

int main(int argc, char **argv) {
    static int counts[WIDTH * HEIGHT];
    check(argc != 3, "reading PICTURES and LIMIT from the command line");
    int pictures = atoi(argv[1]), limit = atoi(argv[2]);
    memset(counts, 1, sizeof counts);
    begin(source);
    cl_kernel escape = kernel_named("escape");
    cl_mem picture = new_buffer(CL_MEM_WRITE_ONLY, sizeof counts, NULL);
    for (int n = 0; n < pictures; n++) {
        cl_float2 centre;
        take(&centre, sizeof centre);
        double began = now();
        ARG(escape, 0, picture), ARG(escape, 1, centre), ARG(escape, 2, limit);
        launch(escape, WIDTH, HEIGHT);
        download(picture, sizeof counts, counts);
        printf("picture %d: %f\n", n, now() - began);
        give(counts, sizeof counts);
    }
}
