/* Smooths a wire in rounds of five small launches, and reads how far it has moved after each. */
#include "host.h"

enum { POINTS = 1024 };

static const char *source =
    "kernel void relax(global float *wire, int parity) {\n"
    "    int at = 2 * get_global_id(0) + parity;\n"
    "    wire[at] = 0.5f * (wire[(at + 1023) % 1024] + wire[(at + 1) % 1024]);\n"
    "}\n"
    "kernel void roughness(global const float *wire, global float *total) {\n"
    "    float sum = 0;\n"
    "    for (int at = 1; at < 1024; at++) sum += fabs(wire[at] - wire[at - 1]);\n"
    "    *total = sum;\n"
    "}\n";

int main(int argc, char **argv) {
    float points[POINTS], sum;
    begin(source);
    cl_kernel relax = kernel_named("relax"), roughness = kernel_named("roughness");
    cl_mem wire = new_buffer(CL_MEM_READ_WRITE, sizeof points, take(points, sizeof points));
    cl_mem total = new_buffer(CL_MEM_WRITE_ONLY, sizeof sum, NULL);
    ARG(relax, 0, wire), ARG(roughness, 0, wire), ARG(roughness, 1, total);
    for (int rounds = count_from(argc, argv); rounds--;) {
        for (int sweep = 0; sweep < 4; sweep++) {
            int parity = sweep % 2;
            ARG(relax, 1, parity);
            launch(relax, POINTS / 2, 0);
        }
        launch(roughness, 1, 0);
        download(total, sizeof sum, &sum);
        give(&sum, sizeof sum);
    }
}
