/* `turns COUNT BYTES`: steps that each write a buffer, change it and read it back. */
#include "host.h"

int main(int argc, char **argv) {
    check(argc != 3, "reading COUNT and BYTES from the command line");
    size_t steps = atoi(argv[1]), items = atoi(argv[2]) / sizeof(cl_uint);
    cl_uint *values = calloc(items, sizeof *values);
    begin("kernel void next(global uint *a) { a[get_global_id(0)] += get_global_id(0) * 2654435761u; }");
    cl_kernel next = kernel_named("next");
    cl_mem buffer = new_buffer(0, items * sizeof *values, NULL);
    ARG(next, 0, buffer);
    double began = 0;
    /* The first step, which compiles, is not timed. */
    for (size_t step = 0; step <= steps; step++) {
        for (size_t i = 0; i < items; i += 16) values[i]++;
        upload(buffer, items * sizeof *values, values);
        launch(next, items, 0);
        download(buffer, items * sizeof *values, values);
        if (!step) began = now();
    }
    check(values[1] != (cl_uint)((steps + 1) * 2654435761u), "checking the result");
    printf("step: %g\n", (now() - began) / steps);
}
