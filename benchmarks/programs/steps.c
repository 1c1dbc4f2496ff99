/* `steps KIND COUNT SOURCE`: steps of 25 small launches and one read. See benchmarks/steps.py. */
#include "host.h"

enum { KERNELS = 8, LAUNCHES = 25, BUFFERS = 10, ITEMS = 1024 };

static double busy(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    check(argc != 4, "reading the command line");
    int renewing = !strcmp(argv[1], "anew"), shuffling = !strcmp(argv[1], "unique");
    unsigned steps = atoi(argv[2]), chance = 1, result[4], sum = 0;
    begin(argv[3]);
    cl_kernel kernels[KERNELS];
    cl_mem buffers[BUFFERS];
    static unsigned zeros[ITEMS];
    for (int k = 0; k < KERNELS; k++) kernels[k] = kernel_named((char[]){'s', 't', 'a', 'g', 'e', '0' + k, 0});
    for (int b = 0; b < BUFFERS; b++) buffers[b] = new_buffer(0, sizeof zeros, zeros);
    double began = 0, worked = 0;
    /* The first step, which compiles, is not timed. */
    for (unsigned step = 0; step <= steps; step++) {
        for (unsigned n = 0; n < LAUNCHES; n++) {
            chance = chance * 1664525 + 1013904223;
            unsigned place = shuffling && step ? chance >> 16 : n;
            cl_kernel kernel = kernels[place % KERNELS];
            cl_mem *out = &buffers[(place + 3) % BUFFERS];
            if (renewing && n < BUFFERS) {
                CHECK(clReleaseMemObject(*out));
                *out = new_buffer(0, sizeof zeros, NULL);
            }
            ARG(kernel, 0, *out);
            for (int a = 0; a < 3; a++) ARG(kernel, 1 + a, buffers[(place + a) % BUFFERS]);
            float x = n;
            ARG(kernel, 4, step);
            ARG(kernel, 5, n);
            ARG(kernel, 6, n);
            ARG(kernel, 7, x);
            size_t size = ITEMS, group = 64;
            CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &group, 0, NULL, NULL));
        }
        download(buffers[(LAUNCHES + 2) % BUFFERS], sizeof result, result);
        sum += result[0];
        if (!step) began = now(), worked = busy();
    }
    printf("step: %g\nprocessor: %g\nsum: %u\n", (now() - began) / steps, (busy() - worked) / steps, sum);
}
