/* A control loop: each step sends 64 readings, filters them, and waits for the answer. */
#include "host.h"

static const char *source =
    "kernel void filter(global const float *readings, global float *state) {\n"
    "    size_t at = get_global_id(0);\n"
    "    state[at] = 0.9f * state[at] + 0.1f * readings[at];\n"
    "}\n";

int main(int argc, char **argv) {
    float values[64] = {0};
    begin(source);
    cl_kernel filter = kernel_named("filter");
    cl_mem readings = new_buffer(CL_MEM_READ_ONLY, sizeof values, NULL);
    cl_mem state = new_buffer(CL_MEM_READ_WRITE, sizeof values, values);
    ARG(filter, 0, readings), ARG(filter, 1, state);
    for (int steps = count_from(argc, argv); steps--;) {
        upload(readings, sizeof values, take(values, sizeof values));
        launch(filter, 64, 0);
        download(state, sizeof values, values);
        give(values, sizeof values);
    }
}
