/* What the drone's files share. */
#ifndef DRONE_H
#define DRONE_H

#include <CL/cl.h>

#define FRAME_WIDTH 324
#define FRAME_HEIGHT 244
#define FRAME_BYTES (FRAME_WIDTH * FRAME_HEIGHT)

struct steering {
    cl_short x, y, radius; /* the pad in the frame; a radius of 0 if there is none */
    cl_short right, down;
};

/* tracker.c: ordinary OpenCL, for nano and the desktop alike. */
cl_int tracker_open(void);
cl_int tracker_find(const cl_uchar *frame, struct steering *steering);
void tracker_close(void);

/* world.c: a simulated camera over simulated ground. */
void world_capture(cl_uchar *frame);
void world_move(const struct steering *steering);

/* flight.c. Returns 0 once it has steered by this many frames. */
int fly(cl_uchar *frame, int frames);

/* print.c */
void print(const char *label, cl_int number);

/* Each board supplies these. */
void board_print(const char *text);
void board_save(const cl_uchar *frame);
/* The board's measure of effort, such as instructions or microseconds, so far. */
cl_uint board_effort(void);

#endif
