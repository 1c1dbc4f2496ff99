/* libFuzzer's input becomes a host's orders, which a program's calls then meet.

   A host is trusted with the program's memory, code and files, so each order's addresses and paths are
   made harmless. All else about it may be wrong. */
#include "host.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEAD = 8, MOST_ORDERS = 64 };

static int ends[2];
static char memory[257];

int dial(bool only_warm) { return ends[0]; }

/* The linker sends these here: the calling thread is to take every order. */
int __wrap_pthread_create(pthread_t *thread, void *attributes, void *body, void *argument) { return 0; }
int __wrap_pthread_detach(pthread_t thread) { return 0; }
static void (*start_afresh)(void);
int __wrap_pthread_atfork(void *before, void *parent, void (*child)(void)) { return !(start_afresh = child); }

static void called(void) {}

/* An order is a kind, a tag, four numbers, the size that it claims, and the size that it has. */
static size_t give_order(const uint8_t *data, size_t size, uint32_t *replies) {
    struct { struct order head; char bytes[256]; } order = {{data[0] % 16, data[1], {0}, data[6]}};
    uint64_t *n = order.head.numbers;
    size_t count = data[7] & 1 ? data[7] : data[6];
    if (count > size - HEAD) count = size - HEAD;
    for (int i = 0; i < 4; i++) n[i] = (int8_t)data[2 + i];
    memcpy(order.bytes, data + HEAD, count);
    switch (order.head.kind) {
    case ORDER_REPLY: order.head.tag += ++*replies; break;
    case ORDER_RUN: order.head.tag += *replies, n[0] = (uintptr_t)called; break;
    case ORDER_READ: n[1] = data[3]; /* Falls through. */
    case ORDER_WRITE: case ORDER_READ_STRING: n[0] = (uintptr_t)memory; break;
    case ORDER_ALLOCATE: n[0] |= UINT64_C(1) << 62; break;
    case ORDER_FREE: n[1] = 0; break;
    case ORDER_LOAD: case ORDER_RESOLVE: memset(order.bytes, data[3] & 1 ? '.' : 'x', count);
    }
    /* A claim that differs would make the next order's bytes into a head that was never made harmless. */
    bool last = count != order.head.size;
    send(ends[1], &order, sizeof order.head + (last && count > data[6] ? data[6] : count), 0);
    return last ? size : HEAD + count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (start_afresh) start_afresh();
    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends); /* One order arrives at a time. */
    uint32_t replies = 0;
    for (size_t at = 0, count = 0; at + HEAD <= size && count++ < MOST_ORDERS;)
        at += give_order(data + at, size - at, &replies);
    shutdown(ends[1], SHUT_WR);

    reach_host(false);
    void *handles[] = {(void *)8, (void *)16, (void *)24};
    for (int round = 0; round < 4; round++) {
        void *event = NULL;
        char answer[8];
        struct call calls[] = {
            {SLOT_clGetMemObjectInfo, 0, "pua", (uint64_t[]){24, 1, sizeof answer, (uintptr_t)answer, 0}},
            {SLOT_clSetKernelArg, 0, "puv", (uint64_t[]){16, 0, sizeof *handles, (uintptr_t)&handles[2]}},
            {SLOT_clEnqueueWriteBuffer, 0, "ppuzzdle",
             (uint64_t[]){8, 24, 0, 0, 4, (uintptr_t)memory, 1, (uintptr_t)handles, (uintptr_t)&event}},
            {round % 2 ? SLOT_clReleaseMemObject : SLOT_clRetainMemObject, 0, "p", (uint64_t[]){24}},
        };
        for (size_t i = 0; i < COUNT(calls); i++) forward(&calls[i], &(int32_t){0});
    }
    close(ends[0]), close(ends[1]);
    return 0;
}
