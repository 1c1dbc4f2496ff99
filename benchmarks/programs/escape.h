/* Draws the Mandelbrot set into `counts`. Define WIDTH and HEIGHT first. */
#include "host.h"

#define TEXT(macro) QUOTED(macro)
#define QUOTED(text) #text

static int counts[WIDTH * HEIGHT];
static cl_kernel escape;
static cl_mem picture;

static inline void begin_drawing(void) {
    begin("enum { W = " TEXT(WIDTH) ", H = " TEXT(HEIGHT) " };\n"
          "kernel void escape(global int *counts, float2 centre, float step, int limit) {\n"
          "    int x = get_global_id(0), y = get_global_id(1), n = 0;\n"
          "    float2 c = centre + step * (float2)(x - W / 2, y - H / 2), z = 0;\n"
          "    for (; n < limit && z.x * z.x + z.y * z.y < 4; n++)\n"
          "        z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;\n"
          "    counts[y * W + x] = n;\n"
          "}\n");
    escape = kernel_named("escape");
    picture = new_buffer(CL_MEM_WRITE_ONLY, sizeof counts, NULL);
}

static inline void draw(cl_float2 centre, float span, int limit) {
    float step = span / WIDTH;
    ARG(escape, 0, picture), ARG(escape, 1, centre), ARG(escape, 2, step), ARG(escape, 3, limit);
    launch(escape, WIDTH, HEIGHT);
    download(picture, sizeof counts, counts);
}
