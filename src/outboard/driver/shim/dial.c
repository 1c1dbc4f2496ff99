/* Finds a host: the one that a token names, one that has stayed warm, or else a new one. */
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef BUILT_IN_TOKEN
#define BUILT_IN_TOKEN ""
#endif
#ifdef __ANDROID__
#define SHELL "/system/bin/sh"
#else
#define SHELL "/bin/sh"
#endif

enum { HOST_FILE = 3, GREETING_SECONDS = 2 };

extern char **environ;

/* If the program has closed its standard files, a new descriptor would be taken for one. */
static int aside(int file) {
    if (file < 0 || file > HOST_FILE) return file;
    int moved = fcntl(file, F_DUPFD_CLOEXEC, HOST_FILE + 1);
    close(file);
    return moved;
}

static int discard(int file) {
    if (file >= 0) close(file);
    return -1;
}

static void set_patience(int file, int seconds) {
    setsockopt(file, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){seconds, 0}, sizeof(struct timeval));
    setsockopt(file, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){seconds, 0}, sizeof(struct timeval));
}

/* Any app may listen on a port, and a host can do as it likes with the program's memory. So each
   side proves that it has the key, and neither shows it. hosting/apps.py is the other side. */
static const char *greet(int file, const uint8_t *key, uint16_t port) {
    struct { uint8_t ours[SECRET_BYTES], theirs[SECRET_BYTES], port[2], side; } facts = {
        .port = {port >> 8, port}};
    uint8_t heard[2][SECRET_BYTES], proof[SECRET_BYTES], difference = 0;
    if (getentropy(facts.ours, SECRET_BYTES) ||
        send(file, facts.ours, SECRET_BYTES, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(file, heard, sizeof heard, MSG_WAITALL)) != sizeof heard)
        return "the host does not answer";
    memcpy(facts.theirs, heard[0], SECRET_BYTES);
    facts.side = 'h';
    authenticate(proof, key, &facts, sizeof facts);
    for (size_t i = 0; i < SECRET_BYTES; i++) difference |= proof[i] ^ heard[1][i];
    if (difference) return "the host has another token";
    facts.side = 'a';
    authenticate(proof, key, &facts, sizeof facts);
    return send(file, proof, SECRET_BYTES, MSG_NOSIGNAL) < 0 ? "the host does not answer" : NULL;
}

static int dial_token(const char *token) {
    uint8_t key[SECRET_BYTES];
    uint16_t port;
    int at = 0;
    bool whole = sscanf(token, "%hu-%n", &port, &at) == 1 && at &&
                 strspn(token + at, "0123456789abcdefABCDEF") == 2 * SECRET_BYTES;
    if (!whole) return say("the host's token is mistyped. Copy it from `outboard host`."), -1;
    for (size_t i = 0; i < SECRET_BYTES; i++) sscanf(token + at + 2 * i, "%2hhx", &key[i]);

    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int file = aside(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (file < 0) {
        say("cannot open a socket (%s). An app needs the INTERNET permission.", strerror(errno));
        return -1;
    }
    setsockopt(file, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    set_patience(file, GREETING_SECONDS);
    bool absent = connect(file, (struct sockaddr *)&address, sizeof address);
    const char *fault = absent ? "there is no host" : greet(file, key, port);
    set_patience(file, 0);
    if (!fault) return file;
    say("%s on port %d, so there is no platform. Run `outboard host`, and use its token.", fault, port);
    return discard(file);
}

/* A warm host must be as one started here would be, so its name is a hash of what it inherits. */
static uint64_t inheritance(const struct manifest *python) {
    static const char *const passing[] = {"_=", "PWD=", "OLDPWD=", "SHLVL=", "OUTBOARD_TELEMETRY="};
    struct { struct rlimit limits[RLIM_NLIMITS]; cpu_set_t cores; } facts;
    struct stat mounts = {0};
    memset(&facts, 0, sizeof facts);
    for (int i = 0; i < RLIM_NLIMITS; i++) getrlimit(i, &facts.limits[i]);
    sched_getaffinity(0, sizeof facts.cores, &facts.cores);
    stat("/proc/self/ns/mnt", &mounts);
    long ids[] = {geteuid(), getegid(), getpriority(PRIO_PROCESS, 0), mounts.st_ino};
    uint64_t hash = mix_bytes(mix_bytes(PROTOCOL, ids, sizeof ids), &facts, sizeof facts);
    hash = mix_bytes(hash, python->paths, strlen(python->paths));
    for (char **variable = environ; variable && *variable; variable++) {
        bool lasting = true;
        for (size_t i = 0; i < COUNT(passing); i++)
            lasting &= strncmp(*variable, passing[i], strlen(passing[i])) != 0;
        if (lasting) hash += mix_bytes(0, *variable, strlen(*variable));
    }
    return hash;
}

static char chosen_name[40];

static void choose_name(void) {
    unsigned long long hash = inheritance(manifest());
    snprintf(chosen_name, sizeof chosen_name, "outboard-host-%016llx", hash);
}

const char *warm_name(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_name);
    return chosen_name;
}

/* Any user could have taken the name. */
static int dial_warm(const char *name) {
    struct sockaddr_un address = {AF_UNIX};
    struct ucred peer;
    strcpy(address.sun_path + 1, name);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name);
    int file = aside(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    bool ours = !connect(file, (struct sockaddr *)&address, size) && !fcntl(file, F_SETFL, 0) &&
                !getsockopt(file, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
                peer.uid == geteuid();
    /* One that is just ending, or has been stopped, never sends its first byte. */
    set_patience(file, GREETING_SECONDS);
    if (!ours || TEMP_FAILURE_RETRY(recv(file, &(char){0}, 1, 0)) != 1) return discard(file);
    set_patience(file, 0);
    return file;
}

/* Through a shell that ends at once, so that the program's `wait` and Ctrl-C never see the host. */
static int spawn(const struct manifest *python, const char *name, int socket) {
    const char *command[] = {SHELL, "-c", "\"$@\" &", "outboard", python->executable, "-I", "-c",
                             starter, "outboard.driver.hosting.main", "4", python->paths, name, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t shell;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, HOST_FILE);
    for (int file = 0; file < (getenv("OUTBOARD_DEBUG") ? 2 : 3); file++)
        posix_spawn_file_actions_addopen(&files, file, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawn(&shell, SHELL, &files, &attributes, (char **)command, environ);
    if (!error) TEMP_FAILURE_RETRY(waitpid(shell, NULL, 0));
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int dial_new(const struct manifest *python, const char *name) {
    int ends[2] = {-1, -1};
    if (!access(python->executable, X_OK)) socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    int ours = aside(ends[0]), theirs = aside(ends[1]);
    int error = ours < 0 || theirs < 0 ? errno : spawn(python, name, theirs);
    discard(theirs);
    if (!error) return ours;
    say("cannot start %s (%s). Run `outboard doctor`.", python->executable, strerror(error));
    return discard(ours);
}

int dial(bool only_warm) {
    const char *token = getenv("OUTBOARD_HOST");
    if (!token || !*token) token = BUILT_IN_TOKEN;
    int warm = !*token && manifest() ? dial_warm(warm_name()) : -1;
    if (warm >= 0 || only_warm) return warm;
    if (*token) return dial_token(token);
    if (manifest()) return dial_new(manifest(), warm_name());
    say("the driver has neither a host's token nor a registration of this version. Set "
        "OUTBOARD_HOST, or run `outboard install` again.");
    return -1;
}
