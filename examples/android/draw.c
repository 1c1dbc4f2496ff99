/* Draws the Mandelbrot set, and prints how much of the picture lies inside it. */
#include <stdio.h>

#include "mandelbrot.h"

enum { WIDTH = 1280, HEIGHT = 720, LIMIT = 256 };

int main(void) {
    static uint32_t pixels[WIDTH * HEIGHT];
    int status = mandelbrot(pixels, WIDTH, HEIGHT, LIMIT), inside = 0;
    if (status) return fprintf(stderr, "OpenCL error %d\n", status), 1;
    for (int i = 0; i < WIDTH * HEIGHT; i++) inside += pixels[i] == 0xff000000;
    printf("%d pixels are inside\n", inside);
}
