/* Chooses a front, and has the entry points that cl/signatures.py leaves to the shim. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#ifdef __ANDROID__
#include <syslog.h>
#endif

#define MANIFEST_FORMAT "2"

enum { NO_PLATFORM = -1001 };

void *const *roots[2] = {dispatch, dispatch};

static _Atomic enum front { UNCHOSEN, ABSENT, EMBEDDED, HOSTED } front;

uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, MIN(sizeof word, size - at));
        hash = mix(hash, word);
    }
    return mix(hash, size);
}

void print(int file, const char *text, size_t size) {
#ifdef __ANDROID__
    syslog(file == STDERR_FILENO ? LOG_WARNING : LOG_INFO, "%.*s", (int)size, text);
#endif
    for (ssize_t done; size && (done = TEMP_FAILURE_RETRY(write(file, text, size))) > 0;)
        text += done, size -= done;
}

void say(const char *format, ...) {
    char words[400], line[sizeof words + 20];
    va_list from;
    va_start(from, format);
    vsnprintf(words, sizeof words, format, from);
    va_end(from);
    print(STDERR_FILENO, line, snprintf(line, sizeof line, "outboard: %s\n", words));
}

static struct manifest recorded;

/* The manifest lies beside the link that the shim was opened by. Its fields end in NUL. */
static void read_manifest(void) {
    static char *fields[6];
    Dl_info self;
    char path[PATH_MAX];
    if (!dladdr(roots, &self)) return;
    const char *slash = strrchr(self.dli_fname, '/');
    int folder = slash ? slash + 1 - self.dli_fname : 0;
    snprintf(path, sizeof path, "%.*smanifest", folder, self.dli_fname);
    FILE *file = fopen(path, "re");
    if (!file) return;
    bool whole = true;
    for (size_t i = 0; i < COUNT(fields); i++)
        whole &= getdelim(&fields[i], &(size_t){0}, '\0', file) > 0;
    fclose(file);
    if (whole && !strcmp(fields[0], MANIFEST_FORMAT))
        recorded = (struct manifest){fields[1], fields[2], fields[3], fields[4], fields[5]};
}

const struct manifest *manifest(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_manifest);
    return recorded.executable ? &recorded : NULL;
}

static void leave(bool last) {
    if (front == HOSTED) leave_host(last);
    if (front == EMBEDDED) leave_embedded(last);
}

static void begin_exit(void) { leave(false); }

/* Later than atexit, so that all of the program's own exit handlers still have a driver. */
__attribute__((destructor)) static void end_exit(void) { leave(true); }

static enum front choose(void) {
    const char *asked = getenv("OUTBOARD_FRONT"), *token = getenv("OUTBOARD_HOST");
    bool hosted = (asked && !strcmp(asked, "host")) || (token && *token);
    bool embedded = asked && !strcmp(asked, "embedded");
    if (asked && *asked && !embedded && strcmp(asked, "host"))
        say("OUTBOARD_FRONT=%s is ignored. It may be `host` or `embedded`.", asked);
    if (!embedded && reach_host(true)) return HOSTED;
    if (!hosted && embed()) return EMBEDDED;
    return reach_host(false) ? HOSTED : ABSENT;
}

/* Threads may race through here, since one that waited while holding the GIL would hang. */
static bool start(void) {
    /* Outboard's own processes look for real drivers, and must not find this one. */
    if (front == UNCHOSEN && !getenv("OUTBOARD_INSIDE")) {
        enum front unchosen = UNCHOSEN;
        atomic_compare_exchange_strong(&front, &unchosen, choose());
        atexit(begin_exit);
    }
    return front > ABSENT;
}

bool ended(bool or_lost) {
    return front == EMBEDDED ? python_has_ended() : or_lost && front == HOSTED && host_is_lost();
}

static void *run(const struct call *call, int32_t *status) {
    if (front == EMBEDDED) {
        void *handle = run_embedded(call, status);
        if (*status != TO_HOST) return handle;
        *status = 0;
        reach_host(false);
        front = HOSTED;
    }
    return forward(call, status);
}

/* Programs set the same arguments again and again, so this keeps a hash of each one's value. A
   handle's meaning can change whenever an object is made or released, and that begins a new epoch. */
static _Atomic uint64_t arguments[4096], epoch;

static void set_argument(const struct call *call, int32_t *status) {
    const uint64_t *word = call->words; /* The kernel, the index, the size and the value. */
    uint64_t hash = mix(mix(0, word[0]), word[1]);
    _Atomic uint64_t *present = &arguments[hash % COUNT(arguments)];
    bool readable = word[3] && is_safe(word[2], word[3]);
    hash = readable ? mix_bytes(mix(hash, epoch), ADDRESS(word[3]), word[2]) : 0;
    if (readable && *present == hash) return;
    run(call, status);
    atomic_store_explicit(present, *status ? 0 : hash, memory_order_relaxed);
}

void *perform(const struct call *call, int32_t *status) {
    int32_t unwanted;
    if (!status) status = &unwanted;
    *status = start() ? 0 : OUT_OF_RESOURCES;
    if (*status) return NULL;
    if (call->slot == SLOT_clSetKernelArg) return set_argument(call, status), NULL;
    void *handle = run(call, status);
    if (handle || call->slot == SLOT_clReleaseMemObject || call->slot == SLOT_clReleaseKernel ||
        call->slot == SLOT_clReleaseSampler || call->slot == SLOT_clCreateKernelsInProgram)
        epoch++;
    return handle;
}

int32_t give(const uint64_t *wanted, const void *answer, size_t size) {
    void *value = ADDRESS(wanted[1]);
    size_t *told = ADDRESS(wanted[2]);
    if (value && wanted[0] < size) return INVALID_VALUE;
    if (value && size) memcpy(value, answer, size);
    if (told) *told = size;
    return 0;
}

EXPORT int32_t clGetPlatformIDs(uint32_t room, void **platforms, uint32_t *count) {
    if (platforms ? !room : !count) return INVALID_VALUE;
    bool present = start();
    if (count) *count = present;
    if (platforms && present) *platforms = roots;
    return present ? 0 : NO_PLATFORM;
}

EXPORT __typeof__(clGetPlatformIDs) clIcdGetPlatformIDsKHR
    __attribute__((alias("clGetPlatformIDs")));

EXPORT void *clGetExtensionFunctionAddress(const char *name) {
    if (!name) return NULL;
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return clGetPlatformIDs;
    if (!strcmp(name, "clGetPlatformInfo")) return dispatch[SLOT_clGetPlatformInfo];
    if (!strcmp(name, "clCreateProgramWithILKHR")) return dispatch[SLOT_clCreateProgramWithIL];
    if (!strcmp(name, "clGetKernelSubGroupInfoKHR")) return dispatch[SLOT_clGetKernelSubGroupInfoKHR];
    return NULL;
}

EXPORT void *clGetExtensionFunctionAddressForPlatform(void *asked, const char *name) {
    return asked == roots ? clGetExtensionFunctionAddress(name) : NULL;
}

EXPORT void *clSVMAlloc(void *context, uint64_t flags, size_t size, uint32_t alignment) {
    return NULL;
}

EXPORT void clSVMFree(void *context, void *address) {}
