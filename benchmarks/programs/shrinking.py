"""A camera's pipeline: shrink each 1080p frame to an eighth each way, then denoise that."""

import sys

import numpy as np
import pyopencl as cl

WIDTH, HEIGHT, FACTOR = 1920, 1080, 8

SOURCE = (
    f"#define W {WIDTH // FACTOR}\n#define H {HEIGHT // FACTOR}\n"
    + """
kernel void shrink(global const uchar *frame, global float *small) {
    int x = get_global_id(0), y = get_global_id(1), sum = 0;
    for (int j = 0; j < 8; j++)
        for (int i = 0; i < 8; i++) sum += frame[(8 * y + j) * 8 * W + 8 * x + i];
    small[y * W + x] = sum / 64.0f;
}
kernel void denoise(global const float *small, global uchar *out) {
    int x = get_global_id(0), y = get_global_id(1);
    float centre = small[y * W + x], sum = 0, weights = 0;
    for (int j = -7; j <= 7; j++)
        for (int i = -7; i <= 7; i++) {
            float value = small[clamp(y + j, 0, H - 1) * W + clamp(x + i, 0, W - 1)];
            float step = value - centre, weight = exp(-(i * i + j * j) / 50.0f - step * step / 200);
            sum += weight * value, weights += weight;
        }
    out[y * W + x] = convert_uchar_sat(sum / weights);
}
"""
)

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
shrink, denoise = sorted(
    cl.Program(queue.context, SOURCE).build().all_kernels(),
    key=lambda k: k.function_name != "shrink",
)
result = np.empty((HEIGHT // FACTOR, WIDTH // FACTOR), np.uint8)
sizes = WIDTH * HEIGHT, 4 * result.size, result.size
frame, small, out = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size) for size in sizes)
with open("input", "rb") as camera, open("output", "wb") as output:
    for _ in range(int(sys.argv[1])):
        cl.enqueue_copy(queue, frame, camera.read(WIDTH * HEIGHT))
        shrink(queue, result.shape[::-1], None, frame, small)
        denoise(queue, result.shape[::-1], None, small, out)
        cl.enqueue_copy(queue, result, out)
        output.write(result)
