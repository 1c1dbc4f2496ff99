// Integers only, and no races, so that every device gives the same bytes. Each takes the same
// arguments: `in` and `out` hold at least `n` words, and the range may be larger than `n`.
#define KERNEL(name) kernel void name(global uint *out, global const uint *in, uint n, uint k)
#define AT uint at = get_global_id(0); if (at >= n) return

KERNEL(update) { AT; out[at] = 3 * out[at] + in[at] + k; }

KERNEL(replace) { AT; out[at] = in[n - 1 - at] + get_group_id(0) + get_num_groups(0); }

KERNEL(strided) { AT; if (3 * at < n) out[3 * at] = k + at; }

KERNEL(neighbours) { AT; if (at > 0 && at < n - 1) out[at] = in[at - 1] ^ in[at + 1]; }

KERNEL(gather) { AT; if (in[at] & 1) out[at] = in[in[at] % n]; }

KERNEL(count) { AT; atomic_add(out + in[at] % n, k); }

KERNEL(totals) {
    local uint words[16];
    uint at = get_global_id(0), sum = k;
    words[get_local_id(0)] = at < n ? in[at] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int each = 0; each < 16; each++) sum += words[each];
    if (get_local_id(0) == 0 && get_group_id(0) < n) out[get_group_id(0)] = sum;
}

kernel void mirror(write_only image2d_t out, read_only image2d_t in, int width, int height) {
    const sampler_t nearest = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    int x = get_global_id(0), y = get_global_id(1);
    if (x < width && y < height)
        write_imageui(out, (int2)(x, y), read_imageui(in, nearest, (int2)(width - 1 - x, y)).yzwx);
}
