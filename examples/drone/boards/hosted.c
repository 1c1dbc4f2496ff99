/* A board that is a Linux process: on nano and a socket if NANO is defined, else desktop OpenCL.
 *
 * Its arguments are settings such as `frames=8`; nano's are port, buffer, compress, timeout and
 * serial, and its token is in OUTBOARD_TOKEN. Effort is in microseconds. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../drone.h"

void board_print(const char *text)
{
    fputs(text, stdout);
}

void board_capture(cl_uchar *frame)
{
    static FILE *camera;
    if (!camera && !(camera = fopen("camera.grey", "rb"))) {
        perror("camera.grey");
        exit(2);
    }
    for (int tries = 0; tries < 2 && !fread(frame, FRAME_BYTES, 1, camera); tries++)
        rewind(camera);
}

void board_save(const cl_uchar *frame)
{
    (void)frame;
}

cl_uint board_effort(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (cl_uint)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int setting(char **arguments, const char *name, int otherwise)
{
    while (*++arguments)
        if (!strncmp(*arguments, name, strlen(name)))
            return atoi(*arguments + strlen(name));
    return otherwise;
}

#ifdef NANO
#include "posix.h"

static void start_nano(char **arguments)
{
    static uint8_t buffer[1020];
    static uint32_t objects[OBJECTS / 4];
    static struct outboard_nano_posix link;
    static struct outboard_nano_config config = {
        .buffer = buffer, .objects = objects, .objects_size = sizeof objects};
    config.buffer_size = setting(arguments, "buffer=", sizeof buffer);
    config.compress = setting(arguments, "compress=", 1);
    config.timeout = setting(arguments, "timeout=", 10000);
    config.token = getenv("OUTBOARD_TOKEN");
    int port = setting(arguments, "port=", 5000);
    port = outboard_nano_posix_listen(&link, "127.0.0.1", port, &config);
    if (setting(arguments, "serial=", 0))
        config.framing = OUTBOARD_NANO_SERIAL;
    if (port < 0 || outboard_nano_start(&config)) {
        fputs("cannot start nano: the port is taken, or the buffer is too small\n", stderr);
        exit(2);
    }
    printf("port=%d\n", port);
}
#endif

int main(int count, char **arguments)
{
    static cl_uchar slots[IN_FLIGHT * FRAME_BYTES];
    (void)count;
    setvbuf(stdout, NULL, _IOLBF, 0);
#ifdef NANO
    start_nano(arguments);
#endif
    return fly(slots, setting(arguments, "frames=", 8));
}
