/* Jacobi iteration whose product routine, like a library's, uploads its matrix on every call. */
#include "host.h"

enum { ROWS = 16384, ENTRIES = 5 * ROWS };

static const char *source =
    "kernel void product(global const int *columns, global const float *values,\n"
    "                    global const float *x, global float *y) {\n"
    "    int row = get_global_id(0);\n"
    "    float sum = 0;\n"
    "    for (int at = 5 * row; at < 5 * row + 5; at++) sum += values[at] * x[columns[at]];\n"
    "    y[row] = sum;\n"
    "}\n";

static int columns[ENTRIES];
static float values[ENTRIES], wanted[ROWS], x[ROWS], y[ROWS];

int main(int argc, char **argv) {
    take(columns, sizeof columns), take(values, sizeof values), take(wanted, sizeof wanted);
    begin(source);
    cl_kernel product = kernel_named("product");
    size_t sizes[] = {sizeof columns, sizeof values, sizeof x, sizeof y};
    void *inputs[] = {columns, values, x};
    cl_mem buffers[4];
    for (int n = 0; n < 4; n++) {
        buffers[n] = new_buffer(CL_MEM_READ_WRITE, sizes[n], NULL);
        ARG(product, n, buffers[n]);
    }
    for (int iterations = count_from(argc, argv); iterations--;) {
        for (int n = 0; n < 3; n++) upload(buffers[n], sizes[n], inputs[n]);
        launch(product, ROWS, 0);
        download(buffers[3], sizeof y, y);
        for (int row = 0; row < ROWS; row++) x[row] += (wanted[row] - y[row]) / values[5 * row];
    }
    give(x, sizeof x);
}
