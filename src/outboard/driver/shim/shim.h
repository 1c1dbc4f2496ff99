/* What the shim's files share. It has two fronts: one passes calls to a host process, and the other
   to the program's own Python. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vocabulary.h"

#define EXPORT __attribute__((visibility("default")))
#define ADDRESS(word) ((void *)(uintptr_t)(word))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Generated from cl/signatures.py, boot.py and transport/starter.py. */
extern void *const dispatch[];
extern const char boot[], starter[];

/* The platform and the device. Like every handle, each begins with the dispatch table. */
extern void *const *roots[2];

struct call {
    int slot;
    bool may_block;
    const char *format;    /* A letter for each kind of parameter; see generate.py. */
    const uint64_t *words; /* One for each C parameter. */
};

/* A value's size may be wrong, so only the page that it begins in is sure to be there. */
static inline bool is_safe(uint64_t size, uint64_t address) {
    return size <= sizeof(void *) || size <= 4096 - address % 4096;
}

/* Of a triple, or of a range. */
static inline size_t length_of(char kind, uint64_t dimensions) {
    return kind == 't' ? 3 : dimensions <= 3 ? dimensions : 0;
}

/* One step of a 64-bit hash. */
static inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) + 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size);

/* Runs a call's handler and returns its handle, if it makes one. `status` may be NULL. */
void *perform(const struct call *call, int32_t *status);

/* Whether the program's Python has been and gone or, with `or_lost`, its host has. */
bool ended(bool or_lost);

/* Gives a query's caller its answer. `wanted` are the three parameters that say where. */
int32_t give(const uint64_t *wanted, const void *answer, size_t size);

/* Writes to standard output or error. On Android the latter goes to the log. */
void print(int file, const char *text, size_t size);
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* What registration.py recorded about the Python that Outboard is installed in, or NULL. */
const struct manifest {
    const char *library, *executable, *home, *version, *paths;
} *manifest(void);

/* The host's front. `forward` leaves the status alone unless the call fails. */
bool reach_host(bool only_warm);
const char *warm_name(void);
void *forward(const struct call *call, int32_t *status);
void leave_host(bool last);
bool host_is_lost(void);

/* The embedded front, likewise. Builds for apps leave it out. */
#ifdef EMBEDDING
bool embed(void);
void *run_embedded(const struct call *call, int32_t *status);
void leave_embedded(bool last);
bool python_has_ended(void);
#else
#define embed() false
#define run_embedded(call, status) NULL
#define leave_embedded(last) (void)0
#define python_has_ended() false
#endif
