/* Heat spreading over a plate, with a snapshot saved after every 25 steps. */
#include "host.h"

enum { SIDE = 512 };

static const char *source =
    "kernel void spread(global const float *in, global float *out) {\n"
    "    int x = get_global_id(0), y = get_global_id(1), at = y * 512 + x;\n"
    "    if (x == 0 || y == 0 || x == 511 || y == 511) out[at] = in[at];\n"
    "    else out[at] = 0.2f * (in[at] + in[at - 1] + in[at + 1] + in[at - 512] + in[at + 512]);\n"
    "}\n";

int main(int argc, char **argv) {
    static float heat[SIDE * SIDE];
    begin(source);
    cl_kernel spread = kernel_named("spread");
    cl_mem now = new_buffer(CL_MEM_READ_WRITE, sizeof heat, take(heat, sizeof heat));
    cl_mem next = new_buffer(CL_MEM_READ_WRITE, sizeof heat, NULL);
    for (int snapshots = count_from(argc, argv); snapshots--;) {
        for (int step = 0; step < 25; step++) {
            ARG(spread, 0, now), ARG(spread, 1, next);
            launch(spread, SIDE, SIDE);
            cl_mem old = now;
            now = next, next = old;
        }
        download(now, sizeof heat, heat);
        give(heat, sizeof heat);
    }
}
