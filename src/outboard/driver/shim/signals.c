/* Python runs a program's signal handlers between any two bytecodes of its main thread, and that
   includes the driver's. KeyboardInterrupt would leave the engine half-way through a change and
   then be lost at the API's edge. So signals wait for the call to end, as with a native driver. */
#include "python.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

static const int watched[] = {SIGINT, SIGALRM, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD};
#define WATCHED (sizeof watched / sizeof *watched)

static void (*python_handler)(int);
static atomic_bool holding;
static atomic_uint held;
static PyObject *late[3];
static __thread enum { UNKNOWN, MAIN, OTHER } role;

static void pass_on(void) {
    unsigned numbers = atomic_exchange(&held, 0);
    for (size_t i = 0; i < WATCHED; i++)
        if (numbers >> watched[i] & 1) python_handler(watched[i]);
}

static void intercept(int number) {
    held |= 1u << number;
    if (!holding) pass_on();
}

/* Python has one C handler for all signals. faulthandler's differs by its flags. */
static bool is_pythons(const struct sigaction *action) {
    void (*handler)(int) = action->sa_handler;
    if (handler == SIG_DFL || handler == SIG_IGN) return false;
    if (python_handler) return handler == python_handler;
    Dl_info found, python;
    return !(action->sa_flags & (SA_SIGINFO | SA_RESTART)) && dladdr(handler, &found) &&
           dladdr(py.Py_IsInitialized, &python) && found.dli_fbase == python.dli_fbase;
}

/* The program may set a handler at any time, and only a system call for each signal tells. So look
   at them all now and then, and at the likeliest before each call that may block. */
enum { LOOK_NANOSECONDS = 500000, LIKELIEST = 2 };

static void stand_in_front(bool may_block) {
    static int64_t looked;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = clock.tv_sec * INT64_C(1000000000) + clock.tv_nsec;
    size_t count = may_block ? LIKELIEST : 0;
    if (now - looked >= LOOK_NANOSECONDS) looked = now, count = WATCHED;
    for (size_t i = 0; i < count; i++) {
        struct sigaction action;
        sigaction(watched[i], NULL, &action);
        if (!is_pythons(&action)) continue;
        python_handler = action.sa_handler;
        action.sa_handler = intercept;
        sigaction(watched[i], &action, NULL);
    }
}

static int raise_now(void *exception) {
    PyObject **parts = exception;
    py.PyErr_Restore(parts[0], parts[1], parts[2]);
    free(parts);
    return -1;
}

void raise_later(void) {
    for (size_t i = 0; i < 3; i++) py.Py_DecRef(late[i]);
    py.PyErr_Fetch(&late[0], &late[1], &late[2]);
}

void hold_signals(bool may_block) {
    if (role == UNKNOWN) role = syscall(SYS_gettid) == getpid() ? MAIN : OTHER;
    if (role != MAIN) return;
    stand_in_front(may_block);
    holding = true;
    /* Whatever came just before the call, or during the last one, is already due. */
    while (py.Py_MakePendingCalls() < 0) raise_later();
}

void deliver_signals(void) {
    if (role != MAIN) return;
    holding = false;
    if (held) pass_on();
    PyObject **parts = late[0] ? malloc(sizeof late) : NULL;
    if (!parts) return;
    py.Py_AddPendingCall(raise_now, memcpy(parts, late, sizeof late));
    memset(late, 0, sizeof late);
}
