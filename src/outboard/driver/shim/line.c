/* The socket to the host. A thread that waits for a reply reads it, since a hand-off between threads
   costs more than a small call. If several wait, the first reads for all. A background thread covers
   the times when nobody waits. */
#include "host.h"

#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BATCH_BYTES = 16384, SPIN_NANOSECONDS = 300000, NAP_MICROSECONDS = 1000 };
enum { NIL = 0xc0, BYTES = 0xc6, UNSIGNED = 0xcf, SIGNED = 0xd3, ARRAY = 0xdd, SHORT_ARRAY = 0x90 };
enum { BATCH_HEAD = 8 + 5 }; /* The frame's size, and the list's. */

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic enum state state;

struct waiter {
    uint32_t tag;
    struct order order; /* The one that it has yet to act on, if that has a kind. */
    void *bytes;
    pthread_cond_t woken;
    struct waiter *next;
};

static struct line {
    int socket;
    struct stat identity;
    struct { char *bytes; size_t size, room; uint32_t calls; } out;
    struct { char bytes[65536]; size_t at, end; } in;
    uint32_t tags;
    struct waiter *waiters, for_callbacks;
    bool led, listening, calling_back;
} line;

void open_line(int socket) {
    line.socket = socket;
    line.out.size = line.out.calls = line.in.at = line.in.end = 0;
    fstat(socket, &line.identity);
    state = OPEN;
}

void forget_line(void) {
    if (is_intact()) close(line.socket);
    memset(&line, 0, sizeof line);
    state = CLOSED;
}

bool is_intact(void) {
    struct stat now;
    return state == OPEN && !fstat(line.socket, &now) && now.st_ino == line.identity.st_ino &&
           now.st_dev == line.identity.st_dev;
}

void lose(const char *cause) {
    if (state != OPEN) return;
    if (is_intact()) shutdown(line.socket, SHUT_RDWR);
    else cause = "the program closed the driver's socket";
    state = LOST;
    if (cause) say("%s, so OpenCL calls fail from now on.", cause);
    for (struct waiter *each = line.waiters; each; each = each->next) pthread_cond_signal(&each->woken);
}

static void fail(ssize_t result) {
    bool faulty = result < 0 && errno == EFAULT;
    lose(faulty ? "the program gave an address that is not in its memory" : "the driver's host ended");
}

/* Sending */

static void transmit(const char *bytes, size_t size, int flags) {
    if (!is_intact()) lose(NULL);
    while (size && state == OPEN) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(line.socket, bytes, size, flags | MSG_NOSIGNAL));
        if (sent <= 0) return fail(sent);
        bytes += sent, size -= sent;
    }
}

void answer(const void *bytes, size_t size) {
    transmit((char *)&(uint64_t){~(uint64_t)size}, 8, size ? MSG_MORE : 0);
    transmit(bytes, size, 0);
}

static void append(const void *bytes, size_t size) {
    if (line.out.size + size > line.out.room) {
        size_t room = 2 * (line.out.size + size);
        char *larger = realloc(line.out.bytes, room);
        if (!larger) return lose("the program is out of memory");
        line.out.bytes = larger, line.out.room = room;
    }
    memcpy(line.out.bytes + line.out.size, bytes, size);
    line.out.size += size;
}

/* MessagePack: a type, and then a number in `width` bytes. */
static void put(uint8_t type, uint64_t number, size_t width) {
    uint8_t bytes[9];
    memcpy(bytes + 1, &(uint64_t){htobe64(number)}, 8);
    bytes[8 - width] = type;
    append(bytes + 8 - width, width + 1);
}

void put_number(uint64_t number) { put(UNSIGNED, number, 8); }
void put_signed(int64_t number) { put(SIGNED, number, 8); }

void put_bytes(const void *bytes, size_t size) {
    if (!bytes) return put(NIL, 0, 0);
    put(BYTES, size, 4);
    append(bytes, size);
}

void put_words(const size_t *words, size_t count) {
    put(ARRAY, count, 4);
    while (count--) put_number(*words++);
}

void begin_call(int slot, size_t arguments) {
    if (!line.out.calls++) append((char[BATCH_HEAD]){0}, BATCH_HEAD);
    put(SHORT_ARRAY + 4, 0, 0);
    put_number(slot);
    put(ARRAY, arguments, 4);
}

void end_call(uint32_t tag, const void *carried, size_t size) {
    put_number(tag);
    if (carried) {
        put(SHORT_ARRAY + 3, 0, 0);
        put_number((uintptr_t)carried);
        put_number(writes);
    }
    put_bytes(carried, size);
    if (line.out.size > BATCH_BYTES) flush();
}

void flush(void) {
    if (line.out.calls && state == OPEN) {
        memcpy(line.out.bytes, &(uint64_t){line.out.size - 8}, 8);
        line.out.bytes[8] = (char)ARRAY;
        memcpy(line.out.bytes + 9, &(uint32_t){htobe32(line.out.calls)}, 4);
        transmit(line.out.bytes, line.out.size, 0);
    }
    line.out.size = line.out.calls = 0;
}

/* Receiving */

bool take(void *bytes, size_t size) {
    for (char *to = bytes; size && state == OPEN;) {
        size_t count = MIN(size, line.in.end - line.in.at);
        if (count) {
            memcpy(to, line.in.bytes + line.in.at, count);
            line.in.at += count, to += count, size -= count;
            continue;
        }
        bool direct = size >= sizeof line.in.bytes;
        size_t room = direct ? size : sizeof line.in.bytes;
        ssize_t got = TEMP_FAILURE_RETRY(recv(line.socket, direct ? to : line.in.bytes, room, 0));
        if (got <= 0) fail(got);
        else if (direct) to += got, size -= got;
        else line.in.at = 0, line.in.end = got;
    }
    return state == OPEN;
}

static bool start_thread(void *(*body)(void *)) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all); /* The program's signals are for its own threads. */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, body, NULL)) lose("the program may start no more threads");
    else pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return true;
}

static void run(struct waiter *waiter) {
    struct order order = waiter->order;
    const uint64_t *n = order.numbers;
    waiter->order.kind = 0;
    pthread_mutex_unlock(&lock);
    /* Every ABI that has OpenCL passes these in registers, so a callback may take fewer. */
    ((void (*)(uintptr_t, uintptr_t, uintptr_t))(uintptr_t)n[0])(n[1], n[2], n[3]);
    pthread_mutex_lock(&lock);
}

static void tell_returned(uint32_t tag) {
    begin_call(OWN_RETURNED, 1);
    put_number(tag);
    end_call(0, NULL, 0);
    flush();
}

static void *call_back(void *unused) {
    /* A callback into a Python that has ended would crash the program as it exits. */
    int (*python_runs)(void) = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (python_runs && !python_runs()) python_runs = NULL;
    struct waiter *self = &line.for_callbacks;
    pthread_mutex_lock(&lock);
    while (state == OPEN) {
        while (!self->order.kind) pthread_cond_wait(&self->woken, &lock);
        if (!python_runs || python_runs()) run(self);
        else self->order.kind = 0;
        tell_returned(0);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Hands a REPLY or a RUN to the thread that it is for. */
static bool deliver(const struct order *order, void *bytes) {
    struct waiter *waiter = line.waiters;
    while (waiter && waiter->tag != order->tag) waiter = waiter->next;
    if (!order->tag && order->kind == ORDER_RUN) {
        waiter = &line.for_callbacks;
        line.calling_back = line.calling_back || start_thread(call_back);
    }
    if (!waiter || waiter->order.kind || (bytes && order->kind == ORDER_RUN)) return false;
    waiter->order = *order, waiter->bytes = bytes;
    pthread_cond_signal(&waiter->woken);
    return true;
}

/* Call it when the socket has something to read. */
static void receive(void) {
    struct order order;
    if (!is_intact()) lose(NULL);
    while (take(&order, sizeof order)) {
        bool has_bytes = order.size && order.kind != ORDER_WRITE;
        char *bytes = has_bytes && order.size < INT32_MAX ? calloc(order.size + 1, 1) : NULL;
        if (has_bytes && !(bytes && take(bytes, order.size))) lose("the program is out of memory");
        else if (order.kind != ORDER_REPLY && order.kind != ORDER_RUN) obey(&order, bytes ? bytes : "");
        else if (deliver(&order, bytes)) bytes = NULL;
        else lose("the driver's host answered a call that was not made");
        free(bytes);
        if (line.in.at == line.in.end) return;
    }
}

static bool is_readable(int socket, int milliseconds) {
    return poll(&(struct pollfd){socket, POLLIN, 0}, 1, milliseconds) > 0;
}

static int64_t now(void) {
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return clock.tv_sec * INT64_C(1000000000) + clock.tv_nsec;
}

/* Waking from sleep costs more than a small call, so this spins while replies come quickly. */
static void lead(void) {
    static bool quick;
    int socket = line.socket;
    line.led = true;
    pthread_mutex_unlock(&lock);
    int64_t soon = now() + SPIN_NANOSECONDS;
    while (!is_readable(socket, quick && now() < soon ? 0 : -1)) sched_yield();
    quick = now() < soon;
    pthread_mutex_lock(&lock);
    line.led = false;
    receive();
}

void *await_reply(const void *carried, size_t size, struct order *reply) {
    line.tags = line.tags % INT32_MAX + 1;
    struct waiter self = {.tag = line.tags, .woken = PTHREAD_COND_INITIALIZER, .next = line.waiters};
    line.waiters = &self;
    end_call(self.tag, carried, size);
    flush();
    while (state == OPEN && self.order.kind != ORDER_REPLY) {
        if (self.order.kind) run(&self), tell_returned(self.tag);
        else if (line.led) pthread_cond_wait(&self.woken, &lock);
        else lead();
    }
    struct waiter **link = &line.waiters;
    while (*link != &self) link = &(*link)->next;
    *link = self.next;
    if (line.waiters && !line.led) pthread_cond_signal(&line.waiters->woken);
    pthread_cond_destroy(&self.woken);
    bool replied = self.order.kind == ORDER_REPLY;
    *reply = replied ? self.order : (struct order){.numbers = {OUT_OF_RESOURCES}};
    return self.bytes;
}

static void *listen_forever(void *unused) {
    int socket = line.socket;
    while (state == OPEN) {
        is_readable(socket, -1);
        pthread_mutex_lock(&lock);
        bool wanted = !line.led && is_readable(socket, 0);
        if (wanted) receive();
        pthread_mutex_unlock(&lock);
        if (!wanted) usleep(NAP_MICROSECONDS); /* The program is reading for itself. */
    }
    return NULL;
}

void listen_in_background(void) { line.listening = line.listening || start_thread(listen_forever); }
