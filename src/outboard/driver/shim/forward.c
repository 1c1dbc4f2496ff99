/* Passes calls to the host, and spares the program the wait wherever the host has allowed that.

   A call's shape is a hash of all that its checks could depend on. With each reply the host says what
   may be done with later calls of that shape (hosting/shapes.py). A handle counts by its object's
   serial number, so a shape ends when one of its objects does. Each table here may forget anything:
   that only makes a call wait. */
#include "host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { KEPT_ANSWER_BYTES = 4096 };

static struct known {
    struct object {
        uintptr_t handle;
        uint64_t serial;
        uint64_t family;           /* Its members pass the same checks, as a value or in a list. */
        uint32_t references, told; /* The program's count, and the host's. */
        int retain;                /* A slot. The next one releases. */
        uintptr_t queue;           /* An event's. */
    } objects[8192];
    struct memo { uint64_t shape; int keep; size_t size; void *answer; } memos[4096];
    uintptr_t stock[STOCK_HANDLES];
    size_t stocked;
    uint64_t serials;
} known;

/* Each thread's call in progress. */
static pthread_key_t calling;

/* Objects */

static struct object *place_of(uintptr_t handle) {
    return &known.objects[handle / sizeof handle % COUNT(known.objects)];
}

static struct object *find(uintptr_t handle) {
    struct object *object = place_of(handle);
    return object->references && object->handle == handle ? object : NULL;
}

/* Brings the host's count to the program's. */
static void settle(struct object *object) {
    while (object->told != object->references) {
        bool releasing = object->told > object->references;
        object->told += releasing ? -1 : 1;
        begin_call(object->retain + releasing, 1);
        put_number(object->handle);
        end_call(0, NULL, 0);
    }
}

void know(uintptr_t handle, int retain, uint64_t family, uintptr_t queue) {
    settle(place_of(handle));
    *place_of(handle) = (struct object){handle, ++known.serials, family, 1, 1, retain, queue};
    listen_in_background();
}

void restock(const void *handles, size_t size) {
    size_t count = MIN(size / sizeof(uintptr_t), STOCK_HANDLES - known.stocked);
    memcpy(known.stock + known.stocked, handles, count * sizeof(uintptr_t));
    known.stocked += count;
}

/* The host hears of retains only when the count is asked for, and of the releases that matter. */
static bool count(const struct call *call) {
    struct object *object = *call->format == 'p' ? find(call->words[0]) : NULL;
    if (!object) return false;
    if (call->slot == object->retain) return ++object->references;
    if (call->slot != object->retain + 1) return false;
    if (--object->references < object->told) settle(object);
    /* An event's end can set off no destructor while its queue lives, so that news can wait. */
    if (!object->references && !find(object->queue)) flush();
    return true;
}

/* Shapes */

struct shape {
    uint64_t hash;
    size_t arguments;       /* How many the handler takes. */
    bool is_stable;         /* Whether each handle in it is known. */
    bool has_known_value;   /* Whether its value is a known handle, or NULL. */
    const void *source;     /* The program's bytes that it reads. */
    size_t source_size;
    uintptr_t *event;
    const uint64_t *wanted; /* Where its answer goes. */
};

static uint64_t identity(uintptr_t handle, bool of_family, struct shape *shape) {
    struct object *object = find(handle);
    if (object) return of_family ? mix(object->family, object->retain) : object->serial;
    shape->is_stable &= !handle || handle == (uintptr_t)roots || handle == (uintptr_t)(roots + 1);
    return handle;
}

static uint64_t shape_of_value(const void *bytes, size_t size, struct shape *shape) {
    uintptr_t handle;
    if (size != sizeof handle) return 0;
    memcpy(&handle, bytes, size);
    shape->has_known_value = !handle || find(handle);
    return find(handle) ? identity(handle, true, shape) : !handle;
}

static struct shape shape_of(const struct call *call) {
    struct shape shape = {.is_stable = true};
    const uint64_t *word = call->words;
    uint64_t hash = mix(0, call->slot), dimensions = 0;
    for (const char *kind = call->format; *kind; kind++, word++, shape.arguments++) {
        const size_t *array = ADDRESS(*word);
        uint64_t part = *word != 0;
        switch (*kind) {
        case 'p': part = identity(*word, false, &shape); break;
        case 'u': part = dimensions = *word; break;
        case 'i': case 'z': part = *word; break;
        case 'd': shape.source = array, shape.source_size = word[-1]; break;
        case 'f': shape.source = array, shape.source_size = word[1]; break;
        case 'e': shape.event = ADDRESS(*word); break;
        case 's': shape.is_stable = false; break;
        case 'l':
            array = ADDRESS(*++word);
            part = mix(0, 2 * word[-1] + !array);
            for (size_t i = 0; array && i < word[-1]; i++)
                part = mix(part, identity(array[i], true, &shape));
            break;
        case 't': case 'r':
            for (size_t i = 0; array && i < length_of(*kind, dimensions); i++)
                part = mix(part, array[i]);
            break;
        case 'v':
            array = ADDRESS(*++word);
            part = mix(0, 2 * word[-1] + !array);
            if (array && !is_safe(word[-1], *word)) shape.is_stable = false;
            else if (array) part = mix(part, shape_of_value(array, word[-1], &shape));
            break;
        case 'a': case 'A':
            shape.wanted = word;
            shape.arguments += *kind == 'a' ? -1 : 1;
            part = 0;
        }
        hash = mix(hash, part);
    }
    shape.hash = hash;
    return shape;
}

static void remember(const struct shape *shape, const struct order *reply, void **answer) {
    uint64_t keep = reply->numbers[2];
    if (keep == KEEP_DEFER_IF_KNOWN) keep = shape->has_known_value ? KEEP_DEFER : KEEP_NOTHING;
    if (keep == KEEP_NOTHING || !shape->is_stable || reply->size > KEPT_ANSWER_BYTES) return;
    struct memo *memo = &known.memos[shape->hash % COUNT(known.memos)];
    void *spent = memo->answer;
    *memo = (struct memo){shape->hash, keep, reply->size, *answer};
    *answer = spent;
}

/* Calls */

/* cl/signatures.py says what a handler receives for each kind. */
static void put_arguments(const struct call *call, const struct shape *shape, uintptr_t event) {
    const uint64_t *word = call->words;
    uint64_t dimensions = 0;
    begin_call(call->slot, shape->arguments);
    for (const char *kind = call->format; *kind; kind++, word++) {
        const void *address = ADDRESS(*word);
        switch (*kind) {
        case 'u': put_number(dimensions = *word); break;
        case 'i': put_signed(*word); break;
        case 'e': put_number(event ? event : *word); break;
        case 's': put_bytes(address, address ? strlen(address) : 0); break;
        case 'l':
            address = ADDRESS(*++word);
            !word[-1] == !address ? put_words(address, word[-1]) : put_bytes(NULL, 0);
            break;
        case 't': case 'r':
            address ? put_words(address, length_of(*kind, dimensions)) : put_bytes(NULL, 0);
            break;
        case 'v':
            address = ADDRESS(*++word);
            if (!address) put_number(word[-1]);
            else if (is_safe(word[-1], *word)) put_bytes(address, word[-1]);
            else put_words((size_t[]){*word, word[-1]}, 2);
            break;
        case 'A': put_number(word[0]), put_number(word[1]); break;
        case 'a': break;
        default: put_number(*word);
        }
    }
}

static void defer(const struct call *call, const struct shape *shape) {
    uintptr_t queue = call->words[0], event = shape->event ? known.stock[--known.stocked] : 0;
    put_arguments(call, shape, event);
    end_call(0, shape->source, shape->source_size);
    if (event) know(*shape->event = event, SLOT_clRetainEvent, find(queue)->family, queue);
    if (call->slot != SLOT_clSetKernelArg) flush();
}

static void *pass_on(const struct call *call, int32_t *status) {
    if (count(call)) return NULL;
    struct shape shape = shape_of(call);
    const struct memo *memo = &known.memos[shape.hash % COUNT(known.memos)];
    int keep = shape.is_stable && memo->shape == shape.hash ? memo->keep : KEEP_NOTHING;
    if (keep == KEEP_ANSWER) {
        if (shape.wanted) *status = give(shape.wanted, memo->answer, memo->size);
        return NULL;
    }
    if (shape.source && shape.source_size > CARRIED_BYTES) keep = KEEP_NOTHING;
    if (keep == KEEP_DEFER && (!shape.event || (known.stocked && find(call->words[0])))) {
        defer(call, &shape);
        if (state != OPEN) *status = OUT_OF_RESOURCES;
        return NULL;
    }

    struct order reply;
    if (shape.wanted && find(call->words[0])) settle(find(call->words[0]));
    put_arguments(call, &shape, 0);
    void *bytes = await_reply(keep ? shape.source : NULL, shape.source_size, &reply);
    if (reply.numbers[0]) *status = reply.numbers[0];
    else if (shape.wanted) *status = give(shape.wanted, bytes, reply.size);
    remember(&shape, &reply, &bytes);
    free(bytes);
    return ADDRESS(reply.numbers[1]);
}

/* The process's life */

static int32_t ask(const struct call *call) {
    int32_t status = 0;
    pass_on(call, &status);
    return status;
}

/* A program may close every descriptor. Until it has an object, a new host does as well. */
static bool connect_host(bool only_warm) {
    if (state == OPEN && !known.serials && !is_intact()) state = CLOSED;
    if (state != CLOSED) return state == OPEN;
    int socket = dial(only_warm);
    if (!only_warm) state = LOST;
    if (socket < 0) return false;
    open_line(socket);
    writes = 0;
    uint64_t words[] = {PROTOCOL, (uintptr_t)roots, (uintptr_t)getenv("OUTBOARD_TELEMETRY")};
    if (ask(&(struct call){OWN_HELLO, true, "zzs", words})) lose(NULL); /* The host has said why. */
    return state == OPEN;
}

/* In a forked child the host is still the parent's, so every old object is void. */
static void in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    forget_line();
    memset(&known, 0, sizeof known);
}

static void prepare(void) {
    pthread_key_create(&calling, NULL);
    pthread_atfork(NULL, NULL, in_child);
}

bool reach_host(bool only_warm) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    pthread_mutex_lock(&lock);
    bool reached = connect_host(only_warm);
    pthread_mutex_unlock(&lock);
    return reached;
}

bool host_is_lost(void) { return state == LOST; }

void *forward(const struct call *call, int32_t *status) {
    void *handle = NULL, *outer = pthread_getspecific(calling);
    pthread_setspecific(calling, call);
    pthread_mutex_lock(&lock);
    if (connect_host(false)) handle = pass_on(call, status);
    else *status = OUT_OF_RESOURCES;
    pthread_mutex_unlock(&lock);
    pthread_setspecific(calling, outer);
    return handle;
}

/* A program that exits from a signal handler, in the middle of a call, may hold the lock. */
void leave_host(bool last) {
    if (pthread_getspecific(calling)) return;
    pthread_mutex_lock(&lock);
    if (is_intact()) ask(&(struct call){OWN_LEAVE, true, "z", (uint64_t[]){last}});
    pthread_mutex_unlock(&lock);
}
