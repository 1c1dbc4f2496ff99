/* Frames of a slow zoom, at one limit. Prints when each began and ended. */
#include <unistd.h>

#define WIDTH 320
#define HEIGHT 240
#include "../programs/escape.h"

enum { FRAMES = 5 };

int main(int argc, char **argv) {
    int limit = count_from(argc, argv);
    begin_drawing();
    sleep(1); /* Start-up is no part of the study. */
    double first = now();
    for (int frame = 0; frame < FRAMES || now() < first + 1; frame++) {
        double began = now();
        draw((cl_float2){{-0.5f, 0}}, 3 * (1 - frame * 5e-4f), limit);
        printf("%.6f %.6f\n", began, now());
    }
}
