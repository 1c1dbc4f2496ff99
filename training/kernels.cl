// What the first guess is trained on: patterns of arithmetic, memory and control, and no whole
// application. Each has N work-items in groups of 64. `in` has N floats, and `k` sets the work.
#define N 16384
#define KERNEL(name) kernel void name(global float *out, global const float *in, int k)
#define I ((int)get_global_id(0))
#define L ((int)get_local_id(0))
#define REPEAT for (int j = 0; j < k; j++)

KERNEL(copy) { out[I] = in[I]; }
KERNEL(blend) { out[I] = 0.25f * in[I] + 0.5f * in[(I + 1) % N] + 0.25f * in[(I + k) % N]; }
KERNEL(gamma_curve) { out[I] = pow(in[I], 0.45f) + sqrt(in[I] + k); }
KERNEL(horner) { float x = in[I], y = 1; REPEAT y = y * x + 0.5f; out[I] = y; }
KERNEL(four_chains) {
    float a = in[I], b = a + 1, c = a + 2, d = a + 3;
    REPEAT { a = a * 0.9f + 0.1f; b = b * 0.8f + 0.2f; c = c * 0.7f + 0.3f; d = d * 0.6f + 0.4f; }
    out[I] = a + b + c + d;
}
KERNEL(logistic) { float x = in[I]; REPEAT x = 3.7f * x * (1 - x); out[I] = x; }
KERNEL(lorenz) {
    float x = in[I], y = 1, z = 1;
    REPEAT {
        float dx = 10 * (y - x), dy = x * (28 - z) - y, dz = x * y - 2.67f * z;
        x += 0.004f * dx; y += 0.004f * dy; z += 0.004f * dz;
    }
    out[I] = x + y + z;
}
KERNEL(vectors) {
    float4 v = (float4)(in[I], 1, 2, 3);
    REPEAT v = v.yzwx * 0.5f + v * 0.4f + 0.1f;
    out[I] = dot(v, v);
}
KERNEL(doubles) { double x = in[I], y = 1; REPEAT y = y * x * 0.5 + x * x; out[I] = y; }
KERNEL(heron) { float a = in[I] + 1, x = a; REPEAT x = 0.5f * (x + a / x); out[I] = x; }
KERNEL(harmonic) { float a = in[I] + 1, s = 0; REPEAT s += 1 / (a + j); out[I] = s; }
KERNEL(roots) { float a = in[I], s = 0; REPEAT s += sqrt(a + j) * a; out[I] = s; }
KERNEL(inverse_roots) { float a = in[I] + 1, s = 0; REPEAT s += rsqrt(a * a + j); out[I] = s; }
KERNEL(decay) { float a = in[I], s = 0; REPEAT s += exp(-a * j * 0.01f); out[I] = s; }
KERNEL(entropy) { float a = in[I] + 1, s = 0; REPEAT s += (a + j) * log(a + j); out[I] = s; }
KERNEL(pendulum) {
    float angle = in[I], speed = 0;
    REPEAT { speed -= 0.01f * sin(angle); angle += 0.01f * speed; }
    out[I] = angle;
}
KERNEL(xorshift) { uint x = I + 1; REPEAT { x ^= x << 13; x ^= x >> 17; x ^= x << 5; } out[I] = x; }
KERNEL(congruence) { uint x = I, s = 0; REPEAT { x = x * 69069u + 1; s += x >> 24; } out[I] = s; }
KERNEL(remainders) { uint s = 0; REPEAT s += (I * 7919u + s) % (j + 3); out[I] = s; }
KERNEL(checksum) {
    uint x = I;
    REPEAT x = x & 1 ? (x >> 1) ^ 0xedb88320u : x >> 1;
    out[I] = x;
}
KERNEL(window) { float s = 0; REPEAT s += in[(I + j) & (N - 1)]; out[I] = s; }
KERNEL(broadcast) { float a = in[I], s = 0; REPEAT s += a * in[j]; out[I] = s; }
KERNEL(columns) { float s = 0; REPEAT s += in[(j & 127) * 128 + I % 128] * in[j]; out[I] = s; }
KERNEL(rows) { float s = 0; REPEAT s += in[I % 32 * 256 + j] * in[j]; out[I] = s; }
KERNEL(distances) {
    float a = in[I], s = 0;
    REPEAT { float x = in[2 * j] - a, y = in[2 * j + 1] + a; s += sqrt(x * x + y * y); }
    out[I] = s;
}
KERNEL(chase) { int at = I; REPEAT at = (int)(in[at] * (N - 1) + j) & (N - 1); out[I] = at; }
KERNEL(extremes) {
    float low = 1, high = 0;
    REPEAT { float x = in[(I + 3 * j) & (N - 1)]; low = fmin(low, x); high = fmax(high, x); }
    out[I] = high - low;
}
KERNEL(counting) { float a = in[I]; int n = 0; REPEAT if (in[j] < a) n++; out[I] = n; }
KERNEL(diverging) {
    float x = in[I];
    REPEAT { if (x < 0.5f) x = 1.9f * x; else x = 1.9f * (1 - x) + 0.01f * sqrt(x); }
    out[I] = x;
}
KERNEL(leaving_early) {
    float x = in[I] + 0.01f;
    int j = 0;
    while (j < k && x < 1e3f) { x = x * (1 + 10.0f / k) + 0.001f; j++; }
    out[I] = j;
}
KERNEL(nested) {
    float s = 0;
    for (int y = 0; y < k / 8 + 1; y++)
        for (int x = -4; x < 4; x++) s += in[clamp(I + 128 * y + x, 0, N - 1)] * (x + y);
    out[I] = s;
}
KERNEL(storing) { REPEAT out[I] = out[I] * 0.5f + in[j]; }
KERNEL(scratch) {
    float slots[16] = {0};
    REPEAT slots[(I + j * 7) & 15] += in[j];
    out[I] = slots[I & 15];
}
KERNEL(staged) {
    local float tile[64];
    float s = 0;
    for (int base = 0; base < k; base += 64) {
        tile[L] = in[base + L];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 64; j++) s += tile[j] * in[I];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[I] = s;
}
KERNEL(passing) {
    local float ring[64];
    float x = in[I];
    REPEAT {
        ring[L] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x = 0.5f * (x + ring[(L + 1) & 63]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[I] = x;
}
