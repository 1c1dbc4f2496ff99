/* The textbook's first program, on millions of random floats: y = a x + y. */
#include "host.h"

static const char *source =
    "kernel void saxpy(float a, global const float *x, global float *y) {\n"
    "    size_t at = get_global_id(0);\n"
    "    y[at] += a * x[at];\n"
    "}\n";

int main(int argc, char **argv) {
    size_t count = (size_t)count_from(argc, argv) << 20, bytes = count * sizeof(float);
    float a = 1.7f, *x = take(NULL, bytes), *y = take(NULL, bytes);
    begin(source);
    cl_kernel saxpy = kernel_named("saxpy");
    cl_mem from = new_buffer(CL_MEM_READ_ONLY, bytes, x);
    cl_mem to = new_buffer(CL_MEM_READ_WRITE, bytes, y);
    ARG(saxpy, 0, a), ARG(saxpy, 1, from), ARG(saxpy, 2, to);
    launch(saxpy, count, 0);
    CHECK(clFinish(queue));
    download(to, bytes, y);
    give(y, bytes);
}
