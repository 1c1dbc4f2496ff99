/* Outboard nano: what a board gives the library. The rest of the interface is <CL/cl.h>.
 *
 * There is no heap, no thread and no clock. Call from one thread, and never from an interrupt. */
#ifndef OUTBOARD_NANO_H
#define OUTBOARD_NANO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum outboard_nano_framing {
    OUTBOARD_NANO_CPX,      /* for `outboard serve --cpx`: a link that keeps bytes intact */
    OUTBOARD_NANO_SERIAL,   /* for `outboard serve --serial`: a wire that may drop or damage them */
    OUTBOARD_NANO_CPX_STM32 /* CPX from the Crazyflie's STM32, whose packets hold 98 bytes */
};

struct outboard_nano_config {
    /* Both callbacks wait at most `*patience` milliseconds, and take the time spent off it.
     * After either reports a failure, the link's next bytes must start a packet, both ways. */

    /* Send all the bytes; false if that failed. `last` marks the end of a packet. */
    bool (*send)(void *link, const void *bytes, size_t size, bool last, uint32_t *patience);
    /* Receive from 1 to `size` bytes and return how many: 0 if none came, -1 if the link failed. */
    int (*receive)(void *link, void *bytes, size_t size, uint32_t *patience);
    void *link;
    enum outboard_nano_framing framing;

    /* How long one OpenCL call may spend in the callbacks, in milliseconds. */
    uint32_t timeout;

    /* Code writes of 256 bytes or more, losslessly. It suits 8-bit camera frames. */
    bool compress;

    /* Commands gather here, and replies pass through: from 16 bytes, and 1020 at most are used. */
    void *buffer;
    size_t buffer_size;

    /* Room for the OpenCL objects that exist at one time. A context, queue, buffer or program
     * takes 12 bytes; a read that has not ended, 12 and a pointer; a kernel, 14, its name, and 2
     * and the value for each argument (4 for a buffer). Each is rounded up to a multiple of 4. */
    uint32_t *objects;
    size_t objects_size;

    /* The line that `outboard token NAME` prints on the server, exactly. It never crosses the link.
     * NULL will do only for a server that runs with `--no-link-token`. */
    const char *token;
};

/* Call this before OpenCL. It keeps `config`, and sends nothing. Calling it again drops all
 * objects. Returns CL_SUCCESS or CL_INVALID_VALUE. */
int32_t outboard_nano_start(const struct outboard_nano_config *config);

#ifdef __cplusplus
}
#endif
#endif
