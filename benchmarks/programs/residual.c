/* Jacobi iteration on a plate with a hot edge. It looks at its residual after each step. */
#include "host.h"

enum { SIDE = 128 };

static const char *source =
    "kernel void sweep(global const float *old, global float *new, int side) {\n"
    "    int at = (get_global_id(1) + 1) * side + get_global_id(0) + 1;\n"
    "    new[at] = (old[at - 1] + old[at + 1] + old[at - side] + old[at + side]) / 4;\n"
    "}\n"
    "kernel void change(global const float *old, global const float *new, global float *rows,\n"
    "                   int side) {\n"
    "    int row = get_global_id(0);\n"
    "    float most = 0;\n"
    "    for (int at = row * side; at < (row + 1) * side; at++)\n"
    "        most = fmax(most, fabs(new[at] - old[at]));\n"
    "    rows[row] = most;\n"
    "}\n";

static float plate[SIDE * SIDE], rows[SIDE];

int main(int argc, char **argv) {
    int side = SIDE, most = count_from(argc, argv), step = 0;
    for (int x = 0; x < SIDE; x++) plate[x] = 100;
    begin(source);
    cl_kernel sweep = kernel_named("sweep"), change = kernel_named("change");
    cl_mem plates[] = {new_buffer(0, sizeof plate, plate), new_buffer(0, sizeof plate, plate)};
    cl_mem changes = new_buffer(0, sizeof rows, NULL);
    ARG(sweep, 2, side), ARG(change, 2, changes), ARG(change, 3, side);
    double began = 0;
    for (float residual = 1; step < most && residual > 1e-6f; step++) {
        for (int n = 0; n < 2; n++)
            ARG(sweep, n, plates[(step + n) % 2]), ARG(change, n, plates[(step + n) % 2]);
        launch(sweep, SIDE - 2, SIDE - 2);
        launch(change, SIDE, 0);
        download(changes, sizeof rows, rows);
        residual = 0;
        for (int row = 0; row < SIDE; row++) residual = rows[row] > residual ? rows[row] : residual;
        give(&residual, sizeof residual);
        if (!step) began = now();
    }
    download(plates[step % 2], sizeof plate, plate);
    give(plate, sizeof plate);
    printf("loop: %g\n", now() - began);
}
