// The regret study's kernels, on none of which the planner was trained. Each is built alone, after
// these first lines. The range is n by n. `in` is written before each launch, `table` once, and `t`
// changes every time.
#define KERNEL(name, Out, In) kernel void name( \
    global Out *out, global const In *in, global const float *table, int n, int k, float t)
#define X ((int)get_global_id(0))
#define Y ((int)get_global_id(1))
#define I (Y * n + X)
#define AT(x, y) in[clamp(y, 0, n - 1) * n + clamp(x, 0, n - 1)]
#define AROUND(r) for (int v = -r; v <= r; v++) for (int u = -r; u <= r; u++)

KERNEL(mandelbrot, uint, uchar) {
    float a = 2.6f * X / n - 2 + 0.02f * t, b = 1.6f * Y / n - 1.2f, x = 0, y = 0;
    int j = 0;
    for (; j < k && x * x + y * y < 4; j++) { float z = x * x - y * y + a; y = 2 * x * y + b; x = z; }
    out[I] = j;
}

KERNEL(raymarch, uchar, uchar) {
    float dx = 2.0f * X / n - 1, dy = 1.0f * Y / n - 0.6f, far = 0;
    int j = 0;
    for (; j < k && far < 60; j++) {
        float x = dx * far + t, y = 1.5f - dy * far, z = far;
        x -= 4 * floor(x / 4) + 2; z -= 4 * floor(z / 4) + 2;
        float gap = fmin(y, sqrt(x * x + (y - 1) * (y - 1) + z * z) - 0.7f);
        if (gap < 1e-3f) break;
        far += gap * 8 / k + 1e-3f;
    }
    out[I] = 255 * j / k;
}

KERNEL(matrix_product, float, float) {
    float sum = 0;
    for (int j = 0; j < k; j++) sum += in[Y * k + j] * table[j * n + X];
    out[I] = sum;
}

KERNEL(nbody, float2, float2) {
    float2 here = in[I], pull = 0;
    for (int j = 0; j < k; j++) {
        float2 d = in[j] - here;
        float r = rsqrt(d.x * d.x + d.y * d.y + 1e-3f);
        pull += d * (r * r * r);
    }
    out[I] = pull;
}

KERNEL(convolution, uchar, uchar) {
    float sum = 0;
    AROUND(k) sum += AT(X + u, Y + v) * table[(v + k) * (2 * k + 1) + u + k];
    out[I] = sum / ((2 * k + 1) * (2 * k + 1));
}

KERNEL(bilateral, uchar, uchar) {
    float centre = in[I], sum = 0, total = 0;
    AROUND(k) {
        float p = AT(X + u, Y + v), w = exp(-(p - centre) * (p - centre) / 800 - (u * u + v * v) / 18.0f);
        sum += w * p; total += w;
    }
    out[I] = sum / total;
}

KERNEL(rank_filter, uchar, uchar) {
    int below = 0;
    AROUND(k) below += AT(X + u, Y + v) < in[I];
    out[I] = 255 * below / ((2 * k + 1) * (2 * k + 1));
}

KERNEL(stereo, uchar, uchar) {
    int best = 1 << 30, depth = 0;
    for (int d = 1; d <= k; d++) {
        int cost = 0;
        AROUND(2) cost += abs(AT(X + u, Y + v) - AT(X + u + d, Y + v));
        if (cost < best) { best = cost; depth = d; }
    }
    out[I] = depth;
}

KERNEL(option_price, float, float) {
    uint seed = I * 2654435761u + 1;
    float gain = 0;
    for (int j = 0; j < k; j++) {
        seed = seed * 1664525u + 1013904223u;
        gain += fmax(exp(0.3f * (seed / 2147483648.0f - 1)) - in[I], 0.0f);
    }
    out[I] = gain / k;
}

KERNEL(kmeans, ushort, float2) {
    float2 p = in[I];
    float least = INFINITY;
    int nearest = 0;
    for (int j = 0; j < k; j++) {
        float x = p.x - table[2 * j], y = p.y - table[2 * j + 1];
        if (x * x + y * y < least) { least = x * x + y * y; nearest = j; }
    }
    out[I] = nearest;
}

KERNEL(fourier, float2, float) {
    float2 sum = 0;
    for (int j = 0; j < k; j++) {
        float angle = 6.2831853f * (I * j % (n * n)) / (n * n);
        sum += in[j] * (float2)(cos(angle), -sin(angle));
    }
    out[I] = sum;
}

KERNEL(fir, float, float) {
    float sum = 0;
    for (int j = 0; j < k; j++) sum += table[j] * in[I + j];
    out[I] = sum;
}

KERNEL(key_stretch, uint, uchar) {
    uint a = I, b = as_uint(t), c = 0x61707865, d = 0x3320646e;
    for (int j = 0; j < k; j++) {
        a += b; d = rotate(d ^ a, 16u); c += d; b = rotate(b ^ c, 12u);
        a += b; d = rotate(d ^ a, 8u); c += d; b = rotate(b ^ c, 7u);
    }
    out[I] = a ^ b ^ c ^ d;
}

KERNEL(collatz, ushort, uchar) {
    int longest = 0;
    for (int j = 0; j < k; j++) {
        int steps = 0;
        for (ulong x = (ulong)(I + 1) * k + j + (uint)(t * 4096); x > 1; steps++) x = x & 1 ? 3 * x + 1 : x / 2;
        longest = max(longest, steps);
    }
    out[I] = longest;
}

KERNEL(divisors, uchar, uchar) {
    uint number = I * 977 + (uint)(t * 4096), count = 0;
    for (int d = 1; d <= k * Y / n; d++) count += number % d == 0;
    out[I] = count;
}

KERNEL(coulomb, float, uchar) {
    float energy = 0;
    for (int j = 0; j < k; j++) {
        float x = 1.0f * X / n - table[3 * j], y = 1.0f * Y / n - table[3 * j + 1];
        energy += table[3 * j + 2] / sqrt(x * x + y * y + 0.1f + t);
    }
    out[I] = energy;
}

KERNEL(backprojection, float, uchar) {
    float sum = 0;
    for (int j = 0; j < k; j++) {
        int bin = 0.5f * (X * table[2 * j] + Y * table[2 * j + 1]);
        sum += in[j * n + clamp(bin, 0, n - 1)];
    }
    out[I] = sum;
}

KERNEL(perceptron, uchar, float2) {
    float2 p = in[I];
    float sum = 0;
    for (int j = 0; j < k; j++) sum += table[3 * j + 2] * tanh(p.x * table[3 * j] - p.y * table[3 * j + 1]);
    out[I] = 127 + 127 * sum / k;
}

KERNEL(heat, float, float) {
    float sum = 0;
    AROUND(k) sum += AT(X + u, Y + v);
    out[I] = sum / ((2 * k + 1) * (2 * k + 1));
}

KERNEL(orbit_histogram, uint, float) {
    float x = in[I], y = 0;
    for (int j = 0; j < k; j++) { float z = 1 - 1.4f * x * x + y; y = 0.3f * x; x = clamp(z, -2.0f, 2.0f); }
    atomic_inc(out + ((int)(x * 60 + 128) & 255));
}

kernel void block_energy(
    global float *out, global const uchar *in, global const float *table, int n, int k, float t) {
    local float sums[64];
    int own = get_local_id(1) * get_local_size(0) + get_local_id(0);
    float sum = 0;
    AROUND(k) { float d = AT(X + u, Y + v) - in[I]; sum += d * d; }
    sums[own] = sum;
    for (int step = 32; step; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < step) sums[own] += sums[own + step];
    }
    if (!own) out[get_group_id(1) * get_num_groups(0) + get_group_id(0)] = sums[0];
}

KERNEL(tone_map, float, float) {
    float x = in[I];
    for (int j = 0; j < k; j++) x = x * (1 + x / 4) / (1 + x) + 0.2f;
    out[I] = x;
}
