/* A zoom into the Mandelbrot set, with counts of 32 bits for each frame. */
#define WIDTH 1280
#define HEIGHT 720
#include "escape.h"

int main(int argc, char **argv) {
    cl_float2 centre;
    float span = 3;
    take(&centre, sizeof centre);
    begin_drawing();
    for (int frames = count_from(argc, argv); frames--; span *= 0.9f) {
        draw(centre, span, 256);
        give(counts, sizeof counts);
    }
}
