/* What a host asks of the program's process: its memory, its files and its terminal. */
#include "host.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t writes;

static void answer_number(uint64_t number) { answer(&number, sizeof number); }

static void answer_string(const char *string) { answer(string, string ? strlen(string) : 0); }

static uintptr_t allocate(size_t size) {
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block == MAP_FAILED ? 0 : (uintptr_t)block;
}

static int columns(void) {
    struct winsize window;
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || ioctl(STDERR_FILENO, TIOCGWINSZ, &window)) return 0;
    return window.ws_col ? window.ws_col : 80;
}

static void load(const char *path, uint64_t most) {
    struct stat about;
    int file = stat(path, &about) || !S_ISREG(about.st_mode) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    size_t size = file < 0 ? 0 : 1 + MIN(most, (uint64_t)about.st_size), done = 0;
    char *bytes = size ? malloc(size) : NULL;
    if (bytes) bytes[done++] = 1;
    for (ssize_t got; bytes && (got = read(file, bytes + done, size - done)) > 0;) done += got;
    answer(bytes, done);
    free(bytes);
    if (file >= 0) close(file);
}

void obey(const struct order *order, const char *bytes) {
    const uint64_t *n = order->numbers;
    switch (order->kind) {
    case ORDER_WRITE: writes++; return (void)take(ADDRESS(n[0]), order->size);
    case ORDER_READ: return answer(ADDRESS(n[0]), n[1]);
    case ORDER_READ_STRING: return answer_string(ADDRESS(n[0]));
    case ORDER_ALLOCATE: return answer_number(allocate(n[0]));
    case ORDER_FREE: return (void)munmap(ADDRESS(n[0]), n[1]);
    case ORDER_PRINT: return print(n[0] == STDOUT_FILENO ? n[0] : STDERR_FILENO, bytes, order->size);
    case ORDER_COLUMNS: return answer_number(columns());
    case ORDER_RESOLVE: return answer_string(realpath(bytes, (char[PATH_MAX]){0}));
    case ORDER_LOAD: return load(bytes, n[0]);
    case ORDER_KNOW: return know(n[0], n[1], n[2], n[3]);
    case ORDER_STOCK: return restock(bytes, order->size);
    default: return lose("the driver's host gave an order that makes no sense");
    }
}
