#define _POSIX_C_SOURCE 200809L
#include "posix.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#ifndef MSG_MORE
#define MSG_MORE 0
#endif

static uint32_t milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000 + (uint32_t)(now.tv_nsec / 1000000);
}

static void hang_up(struct outboard_nano_posix *link)
{
    if (link->connection >= 0)
        close(link->connection);
    link->connection = -1;
}

static void take_call(struct outboard_nano_posix *link)
{
    const int on = 1;
    link->connection = accept(link->listener, NULL, NULL);
    fcntl(link->connection, F_SETFL, O_NONBLOCK);
    setsockopt(link->connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

/* Waits until the connection is ready, or a server dials: 1 if ready, 0 if out of time, -1 if the
 * server dialled again, which means that it has given up on the old connection. */
static int await(struct outboard_nano_posix *link, short event, uint32_t *patience)
{
    do {
        struct pollfd files[] = {{link->connection, event, 0}, {link->listener, POLLIN, 0}};
        uint32_t began = milliseconds();
        poll(files, 2, *patience < INT32_MAX ? (int)*patience : INT32_MAX);
        uint32_t spent = milliseconds() - began;
        *patience -= spent < *patience ? spent : *patience;
        if (files[0].revents)
            return 1;
        if (files[1].revents && link->connection >= 0)
            return -1;
        if (files[1].revents)
            take_call(link);
    } while (*patience);
    return 0;
}

static int port_receive(void *opaque, void *bytes, size_t size, uint32_t *patience)
{
    struct outboard_nano_posix *link = opaque;
    int ready = await(link, POLLIN, patience);
    ssize_t got = ready > 0 ? recv(link->connection, bytes, size, 0) : -1;
    if (got > 0 || !ready)
        return ready ? (int)got : 0;
    hang_up(link);
    return -1;
}

static bool port_send(void *opaque, const void *bytes, size_t size, bool last, uint32_t *patience)
{
    struct outboard_nano_posix *link = opaque;
    const char *next = bytes;
    while (size) {
        ssize_t sent = send(link->connection, next, size, MSG_NOSIGNAL | (last ? 0 : MSG_MORE));
        if (sent > 0) {
            next += sent;
            size -= (size_t)sent;
        } else if ((errno != EAGAIN && link->connection >= 0) ||
                   await(link, POLLOUT, patience) < 1) {
            hang_up(link);
            return false;
        }
    }
    return true;
}

int outboard_nano_posix_listen(struct outboard_nano_posix *link, const char *host, uint16_t port,
                               struct outboard_nano_config *config)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    socklen_t size = sizeof address;
    const int on = 1;
    if (inet_pton(AF_INET, host, &address.sin_addr) != 1) {
        errno = EINVAL;
        return -1;
    }
    link->connection = -1;
    if ((link->listener = socket(AF_INET, SOCK_STREAM, 0)) < 0)
        return -1;
    if (setsockopt(link->listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        fcntl(link->listener, F_SETFL, O_NONBLOCK) ||
        bind(link->listener, (struct sockaddr *)&address, size) || listen(link->listener, 1) ||
        getsockname(link->listener, (struct sockaddr *)&address, &size)) {
        close(link->listener);
        return -1;
    }
    config->send = port_send;
    config->receive = port_receive;
    config->link = link;
    config->framing = OUTBOARD_NANO_CPX;
    return ntohs(address.sin_port);
}
