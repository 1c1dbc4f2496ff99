/* Eight small kernels with many arguments. */
#define STAGE(name, k)                                                                      \
    kernel void name(global uint *out, global const uint *a, global const uint *b,          \
                     global const uint *c, uint counter, uint scale, uint offset, float x) { \
        size_t i = get_global_id(0);                                                        \
        out[i] = a[i] * scale + (b[i] ^ c[i]) + counter + offset + (uint)x + k;             \
    }
STAGE(stage0, 0) STAGE(stage1, 1) STAGE(stage2, 2) STAGE(stage3, 3)
STAGE(stage4, 4) STAGE(stage5, 5) STAGE(stage6, 6) STAGE(stage7, 7)
