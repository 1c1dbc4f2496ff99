/* A stream of frames that all feed one running total, so that no result can be forgotten.
 * Prints the longest pause between two frames, its resident memory along the way, and a checksum. */
#include "host.h"
#include <unistd.h>

enum { ITEMS = 4096 };

static const char *source =
    "kernel void add(global const uint *frame, global uint *total, global uint *sample, int work) {\n"
    "    uint i = get_global_id(0), x = total[i] + frame[i];\n"
    "    for (int n = 0; n < work; n++) x = x * 1664525 + (x >> 7);\n"
    "    total[i] = x;\n"
    "    if (i == 0) *sample = x;\n"
    "}\n";

static double resident_megabytes(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    check(!file || fscanf(file, "%*d %ld", &pages) != 1, "reading the resident size");
    fclose(file);
    return pages * getpagesize() / 1e6;
}

int main(int argc, char **argv) {
    static cl_uint pixels[ITEMS];
    check(argc != 3, "reading FRAMES and WORK from the command line");
    int frames = atoi(argv[1]), work = atoi(argv[2]);
    begin(source);
    cl_kernel add = kernel_named("add");
    cl_mem total = new_buffer(CL_MEM_READ_WRITE, sizeof pixels, pixels);
    cl_mem sample = new_buffer(CL_MEM_WRITE_ONLY, sizeof(cl_uint), NULL);
    ARG(add, 1, total), ARG(add, 2, sample), ARG(add, 3, work);
    cl_uint checksum = 0, latest;
    double last = 0, pause = 0;
    for (int n = 1; n <= frames; n++) {
        for (int i = 0; i < ITEMS; i++) pixels[i] = n + i % 64;
        cl_mem frame = new_buffer(CL_MEM_READ_ONLY, sizeof pixels, pixels);
        ARG(add, 0, frame);
        launch(add, ITEMS, 0);
        download(sample, sizeof latest, &latest);
        clReleaseMemObject(frame);
        checksum = checksum * 31 + latest;
        if (n > frames / 5 && now() - last > pause) pause = now() - last;
        last = now();
        if (n % (frames / 5) == 0) printf("after %d: %.1f\n", n, resident_megabytes()), fflush(stdout);
    }
    download(total, sizeof pixels, pixels);
    for (int i = 0; i < ITEMS; i++) checksum = checksum * 31 + pixels[i];
    printf("pause: %f\nchecksum: %u\n", pause, checksum);
}
