/* Frames of a slow zoom, at one limit. Prints when each began and ended. */
#include <unistd.h>

#include "../programs/host.h"

enum { WIDTH = 320, HEIGHT = 240, FRAMES = 5 };

static const char *source =
    "kernel void escape(global int *counts, float step, int limit) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), n = 0;\n"
    "    float a = step * (x - 160) - 0.5f, b = step * (y - 120), r = 0, i = 0;\n"
    "    for (; n < limit && r * r + i * i < 4; n++) {\n"
    "        float next = r * r - i * i + a;\n"
    "        i = 2 * r * i + b;\n"
    "        r = next;\n"
    "    }\n"
    "    counts[y * 320 + x] = n;\n"
    "}\n";

int main(int argc, char **argv) {
    static int counts[WIDTH * HEIGHT];
    int limit = count_from(argc, argv);
    begin(source);
    cl_kernel escape = kernel_named("escape");
    cl_mem picture = new_buffer(CL_MEM_WRITE_ONLY, sizeof counts, NULL);
    sleep(1); /* Start-up is no part of the study. */
    double first = now();
    for (int frame = 0; frame < FRAMES || now() < first + 1; frame++) {
        float step = 3.0f / WIDTH * (1 - frame * 5e-4f);
        double began = now();
        ARG(escape, 0, picture), ARG(escape, 1, step), ARG(escape, 2, limit);
        launch(escape, WIDTH, HEIGHT);
        download(picture, sizeof counts, counts);
        printf("%.6f %.6f\n", began, now());
    }
}
