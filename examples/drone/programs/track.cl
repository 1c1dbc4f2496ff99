// Finds a landing pad, a bright ring on a dark mat, and says how to steer towards it.
// All of it is integer arithmetic, so every device gives the same answer.

#define WIDTH 162  // of the half-size picture
#define HEIGHT 122
#define SMALLEST_RING 7
#define RINGS 6
#define MARGIN 18
#define SURE 400  // the least score that counts as a pad

// Sixteen directions, in 256ths. Each is the cosine for one, and the sine for another.
constant short COSINES[16] = {256, 237, 181, 98, 0, -98, -181, -237,
                              -256, -237, -181, -98, 0, 98, 181, 237};

kernel void shrink(global const uchar *frame, global uchar *small)
{
    int x = get_global_id(0), y = get_global_id(1);
    global const uchar *top = frame + 4 * y * WIDTH + 2 * x, *bottom = top + 2 * WIDTH;
    small[y * WIDTH + x] = (top[0] + top[1] + bottom[0] + bottom[1] + 2) / 4;
}

// `tenths` of the way out to a ring, in one direction from its centre.
static int sample(global const uchar *centre, int radius, int tenths, int direction)
{
    int x = (COSINES[direction] * radius * tenths / 10 + 128) >> 8;
    int y = (COSINES[(direction + 12) % 16] * radius * tenths / 10 + 128) >> 8;
    return centre[y * WIDTH + x];
}

// Tries each size of ring at each place. `best` keeps the top score, above its size and place.
kernel void match(global const uchar *small, global uint *best)
{
    int place = (get_global_id(1) + MARGIN) * WIDTH + get_global_id(0) + MARGIN;
    #pragma unroll
    for (int ring = 0; ring < RINGS; ring++) {
        int radius = SMALLEST_RING + ring, score = 0;
        #pragma unroll
        for (int direction = 0; direction < 16; direction++) {
            int inside = sample(small + place, radius, 6, direction);
            int outside = sample(small + place, radius, 14, direction);
            int rise = sample(small + place, radius, 10, direction) - max(inside, outside);
            score += min(rise, 200);
        }
        if (score >= SURE)
            atomic_max(best, (uint)score << 18 | ring << 15 | place);
    }
}

// Gives: x, y and radius in the frame's pixels (radius 0: no pad), then the moves right and down.
kernel void steer(global const uint *best, global short *steering)
{
    int place = *best & 0x7FFF, ring = *best >> 15 & 7, found = *best != 0;
    int x = 2 * (place % WIDTH) + 1, y = 2 * (place / WIDTH) + 1;
    steering[0] = found * x;
    steering[1] = found * y;
    steering[2] = found * 2 * (SMALLEST_RING + ring);
    steering[3] = found * (x - WIDTH) / 3;
    steering[4] = found * (y - HEIGHT) / 3;
}
