#include <stdint.h>

/* Fills `pixels` with the Mandelbrot set, as ARGB. Returns 0, or OpenCL's error code. */
int mandelbrot(uint32_t *pixels, int width, int height, int limit);
