/* A string that is driven at one end. Each step is told its number, and a probe is read after it. */
#include "host.h"

enum { POINTS = 4096 };

static const char *source =
    "kernel void advance(global const float *before, global const float *now,\n"
    "                    global float *next, int step) {\n"
    "    int at = get_global_id(0), last = get_global_size(0) - 1;\n"
    "    float bend = now[max(at - 1, 0)] - 2 * now[at] + now[min(at + 1, last)];\n"
    "    next[at] = at ? 2 * now[at] - before[at] + 0.9f * bend : sin(0.2f * step);\n"
    "}\n";

static float string[POINTS];

int main(int argc, char **argv) {
    int steps = count_from(argc, argv);
    begin(source);
    cl_kernel advance = kernel_named("advance");
    cl_mem states[3];
    for (int n = 0; n < 3; n++) states[n] = new_buffer(0, sizeof string, string);
    double began = 0;
    for (int step = 0; step < steps; step++) {
        for (int n = 0; n < 3; n++) ARG(advance, n, states[(step + n) % 3]);
        ARG(advance, 3, step);
        launch(advance, POINTS, 0);
        download(states[(step + 2) % 3], 64, string);
        give(string, 64);
        if (!step) began = now();
    }
    download(states[(steps + 1) % 3], sizeof string, string);
    give(string, sizeof string);
    printf("loop: %g\n", now() - began);
}
