/* Nano's link on POSIX sockets. It listens as an AI-deck does, for `outboard serve --cpx`. */
#ifndef OUTBOARD_NANO_POSIX_H
#define OUTBOARD_NANO_POSIX_H

#include <outboard_nano.h>

struct outboard_nano_posix {
    int listener, connection;
};

/* Listens on an IPv4 address, and sets the config's callbacks, link and framing.
 * Returns the port, which the system picks if `port` is 0; or -1, with errno set. */
int outboard_nano_posix_listen(struct outboard_nano_posix *link, const char *host, uint16_t port,
                               struct outboard_nano_config *config);

#endif
