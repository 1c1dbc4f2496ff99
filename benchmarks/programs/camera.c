/* A drone's camera: blur each frame and mark its edges, with new buffers for every frame. */
#include "host.h"

enum { WIDTH = 324, HEIGHT = 244, BYTES = WIDTH * HEIGHT };

static const char *source =
    "#define AT(dx, dy) (int)in[clamp(y + dy, 0, 243) * 324 + clamp(x + dx, 0, 323)]\n"
    "kernel void blur(global const uchar *in, global uchar *out) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), sum = 0;\n"
    "    for (int dy = -1; dy <= 1; dy++)\n"
    "        for (int dx = -1; dx <= 1; dx++) sum += AT(dx, dy);\n"
    "    out[y * 324 + x] = sum / 9;\n"
    "}\n"
    "kernel void edges(global const uchar *in, global uchar *out) {\n"
    "    int x = get_global_id(0), y = get_global_id(1);\n"
    "    int slope = abs(AT(1, 0) - AT(-1, 0)) + abs(AT(0, 1) - AT(0, -1));\n"
    "    out[y * 324 + x] = slope > 16 ? 255 : 0;\n"
    "}\n";

int main(int argc, char **argv) {
    static unsigned char pixels[BYTES];
    begin(source);
    cl_kernel blur = kernel_named("blur"), edges = kernel_named("edges");
    for (int frames = count_from(argc, argv); frames--;) {
        cl_mem frame = new_buffer(CL_MEM_READ_ONLY, BYTES, take(pixels, BYTES));
        cl_mem smooth = new_buffer(CL_MEM_READ_WRITE, BYTES, NULL);
        cl_mem mask = new_buffer(CL_MEM_WRITE_ONLY, BYTES, NULL);
        ARG(blur, 0, frame), ARG(blur, 1, smooth);
        ARG(edges, 0, smooth), ARG(edges, 1, mask);
        launch(blur, WIDTH, HEIGHT);
        launch(edges, WIDTH, HEIGHT);
        download(mask, BYTES, pixels);
        give(pixels, BYTES);
        clReleaseMemObject(frame), clReleaseMemObject(smooth), clReleaseMemObject(mask);
    }
}
