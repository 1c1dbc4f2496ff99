/* A board that is a Linux process: with nano on a socket if NANO is defined, else on desktop OpenCL.
 *
 * usage: PROGRAM FRAMES [PORT BUFFER_BYTES COMPRESS [TIMEOUT_MS]]
 * Frames are saved to the file that DRONE_FRAMES names. Effort is in microseconds. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../drone.h"

static FILE *saved;

void board_print(const char *text)
{
    fputs(text, stdout);
}

void board_save(const cl_uchar *frame)
{
    if (saved)
        fwrite(frame, FRAME_BYTES, 1, saved);
}

cl_uint board_effort(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (cl_uint)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int argument(char **arguments, int index, int otherwise)
{
    while (index-- && *arguments)
        arguments++;
    return *arguments ? atoi(*arguments) : otherwise;
}

#ifdef NANO
#include "posix.h"

static void start_nano(char **arguments)
{
    static uint8_t buffer[1020];
    static uint32_t objects[64];
    static struct outboard_nano_posix link;
    static struct outboard_nano_config config = {
        .buffer = buffer, .objects = objects, .objects_size = sizeof objects};
    config.buffer_size = argument(arguments, 3, sizeof buffer);
    config.compress = argument(arguments, 4, 1);
    config.timeout = argument(arguments, 5, 10000);
    int port = outboard_nano_posix_listen(&link, "127.0.0.1", argument(arguments, 2, 5000), &config);
    if (port < 0 || outboard_nano_start(&config)) {
        fputs("cannot start nano: the port is taken, or the buffer is too small\n", stderr);
        exit(2);
    }
    printf("port=%d\n", port);
}
#endif

int main(int count, char **arguments)
{
    static cl_uchar frame[FRAME_BYTES];
    const char *path = getenv("DRONE_FRAMES");
    (void)count;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (path && !(saved = fopen(path, "wb"))) {
        perror(path);
        return 2;
    }
#ifdef NANO
    start_nano(arguments);
#endif
    return fly(frame, argument(arguments, 1, 8));
}
