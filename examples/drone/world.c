/* A simulated camera that looks down on uneven ground, tiles and a landing pad, as the drone sinks
 * and a wind pushes it. The pad is at the origin. The same steering gives the same frames. */
#include "drone.h"

static int centre_x = -105, centre_y = 68; /* of the frame, in pixels on the ground */
static int pad_radius = 14;
static cl_uint seed = 1;

static cl_uint hash(cl_uint x, cl_uint y)
{
    cl_uint mixed = x * 0x9E3779B1u + y * 0x85EBCA77u;
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6Du;
    return mixed ^ mixed >> 13;
}

/* From 0 to 255, changing smoothly over 2^scale pixels. */
static int bumps(cl_uint x, cl_uint y, int scale)
{
    int side = 1 << scale, u = x % side, v = y % side, sum = 0;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            sum += (hash((x >> scale) + i, (y >> scale) + j) & 255) * (i ? u : side - u) *
                   (j ? v : side - v);
    return sum >> 2 * scale;
}

static int ground(int x, int y)
{
    int hundredths = (x * x + y * y) * 100 / (pad_radius * pad_radius); /* of the radius, squared */
    if (hundredths < 280)
        return hundredths > 72 && hundredths < 132 ? 215 : 35;
    cl_uint east = x + 4096, south = y + 4096, tile = hash(east / 48, south / 48);
    int texture = bumps(east, south, 6) / 3 + bumps(east, south, 4) / 6;
    texture += bumps(east, south, 2) / 12;
    if (tile % 5 == 0 && east % 48 < 30 && south % 48 < 22)
        return (tile & 256 ? 150 : 5) + texture / 2;
    return 50 + texture;
}

/* The sensor's noise: from -4 to 4, with a deviation of 2.3 grey levels. */
static int noise(void)
{
    seed = seed * 1664525 + 1013904223;
    return (int)((seed >> 29) + (seed >> 20 & 1)) - 4;
}

void world_capture(cl_uchar *frame)
{
    for (int y = -FRAME_HEIGHT / 2; y < FRAME_HEIGHT / 2; y++)
        for (int x = -FRAME_WIDTH / 2; x < FRAME_WIDTH / 2; x++)
            *frame++ = ground(centre_x + x, centre_y + y) + noise();
}

void world_move(const struct steering *steering)
{
    centre_x += steering->right + noise();
    centre_y += steering->down + noise();
    pad_radius += pad_radius < 24;
}
