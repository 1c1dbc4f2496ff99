/* Pictures of the whole Mandelbrot set, each from a centre of its own, with counts of 32 bits.
 * Prints the seconds from each launch until its picture is in the program's hands. */
#define WIDTH 1920
#define HEIGHT 1080
#include "programs/escape.h"

int main(int argc, char **argv) {
    check(argc != 3, "reading PICTURES and LIMIT from the command line");
    int pictures = atoi(argv[1]), limit = atoi(argv[2]);
    memset(counts, 1, sizeof counts);
    begin_drawing();
    for (int n = 0; n < pictures; n++) {
        cl_float2 centre;
        take(&centre, sizeof centre);
        double began = now();
        draw(centre, 3.5f, limit);
        printf("picture %d: %f\n", n, now() - began);
        give(counts, sizeof counts);
    }
}
