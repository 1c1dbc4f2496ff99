// Writes every word, with bits that no coder can shrink.
kernel void scramble(global uint16 *words, uint salt) {
    uint16 x = 16 * (uint)get_global_id(0) + (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    x = (x + salt * 0x9e3779b9u) * 0x85ebca6bu;
    x = (x ^ x >> 15) * 0xc2b2ae35u;
    words[get_global_id(0)] = x ^ x >> 13;
}

// Costs nothing to run, but could read any word, so all of them must be on the device.
kernel void peek(global const uint *words, global uint *seen, uint count) {
    *seen = words[words[0] % count];
}

kernel void stir(global uint16 *words) {
    words[get_global_id(0)] = words[get_global_id(0)] * 0x85ebca6bu + 1;
}

kernel void swizzle(read_only image2d_t in, write_only image2d_t out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imageui(out, at, read_imageui(in, at).yzwx);
}
