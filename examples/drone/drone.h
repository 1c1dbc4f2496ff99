/* What the drone's files share. */
#ifndef DRONE_H
#define DRONE_H

#include <CL/cl.h>

#define FRAME_WIDTH 324
#define FRAME_HEIGHT 244
#define FRAME_BYTES (FRAME_WIDTH * FRAME_HEIGHT)
#define MOST_FAILURES 3 /* in a row */

#define TRY(call) do { if ((status = (call)) != CL_SUCCESS) return status; } while (0)
#define MAKE(object, call) do { if (!(object = (call))) return status; } while (0)
#define RELEASE(function, object) do { if (object) function(object); object = NULL; } while (0)

struct compute {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
};

struct steering {
    cl_short x, y, radius; /* the pad in the frame; a radius of 0 if there is none */
    cl_short right, down;
};

struct sighting {
    cl_ushort kind, permille; /* one of ImageNet's classes, and how sure the network is */
    char name[28];
};

/* compute.c */
cl_int compute_open(struct compute *compute, const char *source);
void compute_close(struct compute *compute);

/* classifier.c. `frame` and `sighting` are in use until `done` is. */
cl_int classifier_open(void);
cl_int classifier_start(const cl_uchar *frame, struct sighting *sighting, cl_event *done);
void classifier_close(void);

/* tracker.c: ordinary OpenCL, for nano and the desktop alike. */
cl_int tracker_open(void);
cl_int tracker_find(const cl_uchar *frame, struct steering *steering);
void tracker_close(void);

/* world.c: a simulated camera over simulated ground. */
void world_capture(cl_uchar *frame);
void world_move(const struct steering *steering);

/* flight.c or survey.c. Returns 0 after this many frames. `slots` has room for IN_FLIGHT. */
int fly(cl_uchar *slots, int frames);

/* print.c */
void print(const char *label, cl_int number);

/* Each board supplies these. */
void board_print(const char *text);
/* A camera that shows the frames in the file camera.grey, round and round. */
void board_capture(cl_uchar *frame);
void board_save(const cl_uchar *frame);
/* The board's measure of effort, such as instructions or microseconds, so far. */
cl_uint board_effort(void);

#endif
