/* The drone's tracker with no server: the same kernels, compiled as C for the microcontroller. */
#include "drone.h"

typedef cl_uchar uchar;
typedef cl_uint uint;
static int ids[2];

#define kernel static inline
#define global
#define constant static const
#define get_global_id(dimension) ids[dimension]
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#define atomic_max(pointer, value) (*(pointer) = max(*(pointer), (value)))
#include "programs/track.cl"

#define FOR_EACH(width, height) \
    for (ids[1] = 0; ids[1] < (height); ids[1]++) \
        for (ids[0] = 0; ids[0] < (width); ids[0]++)

cl_int tracker_find(const cl_uchar *frame, struct steering *steering)
{
    static uchar small[WIDTH * HEIGHT];
    uint best = 0;
    FOR_EACH(WIDTH, HEIGHT) shrink(frame, small);
    FOR_EACH(WIDTH - 2 * MARGIN, HEIGHT - 2 * MARGIN) match(small, &best);
    steer(&best, &steering->x);
    return CL_SUCCESS;
}

cl_int tracker_open(void)
{
    return CL_SUCCESS;
}

void tracker_close(void)
{
}
