/* The front that passes calls to a host process. protocol/shim.py has the protocol.

   forward.c decides which calls must wait, line.c carries them, orders.c does what the host asks,
   and dial.c finds the host. One lock covers them all, and only `await_reply` lets go of it. */
#include "shim.h"

#include <pthread.h>

extern pthread_mutex_t lock;

struct order {
    uint32_t kind, tag;
    uint64_t numbers[4], size;
};

/* dial.c: a socket to a host, or -1. Unless `only_warm`, it has then said why. */
int dial(bool only_warm);

/* blake2s.c: SECRET_BYTES of keyed BLAKE2s, over a message of 1 to 64 bytes. */
void authenticate(uint8_t *proof, const uint8_t *key, const void *message, size_t size);

/* line.c */
extern _Atomic enum state { CLOSED, OPEN, LOST } state;
void open_line(int socket);
void forget_line(void); /* In a forked child. */
bool is_intact(void);   /* Whether the descriptor is still the line's. */
void lose(const char *cause);

/* A call is `begin_call`, a `put_` for each argument, and `end_call`. Tag 0 gets no reply. */
void begin_call(int slot, size_t arguments);
void put_number(uint64_t number);
void put_signed(int64_t number);
void put_bytes(const void *bytes, size_t size); /* None, for NULL. */
void put_words(const size_t *words, size_t count);
void end_call(uint32_t tag, const void *carried, size_t size);
void flush(void);

/* Ends a call and waits for it. Returns the reply's bytes, to be freed. */
void *await_reply(const void *carried, size_t size, struct order *reply);

/* Takes an order's bytes, and sends its answer. */
bool take(void *bytes, size_t size);
void answer(const void *bytes, size_t size);

/* From now on the host may give orders while the program makes no call. */
void listen_in_background(void);

/* orders.c: all but REPLY and RUN. `bytes` end in a NUL, and are absent for WRITE. */
void obey(const struct order *order, const char *bytes);
extern uint64_t writes;

/* forward.c */
void know(uintptr_t handle, int retain, uint64_t family, uintptr_t queue);
void restock(const void *handles, size_t size);
