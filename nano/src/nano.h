/* Nano's insides. From the bottom: framing, wire, objects, session, then the OpenCL calls.
 *
 * A failure is sticky: it is kept in `nano.status`, and all sending and receiving stop until the
 * next session. So code in between need not check each step. */
#ifndef OUTBOARD_NANO_INSIDE_H
#define OUTBOARD_NANO_INSIDE_H

#include <CL/cl_ext.h>
#include <outboard_nano.h>

#include "protocol.h"

#define LINK_LOST CL_DEVICE_NOT_AVAILABLE

struct nano_state {
    const struct outboard_nano_config *config;
    cl_int status;
    uint32_t patience; /* what is left of this call's time-out */
    bool open;

    uint8_t session;
    uint16_t sequence_out, sequence_in;
    uint16_t largest_body;     /* of a packet on this link */
    uint16_t capacity, filled; /* of the buffer, while it gathers commands */
    uint16_t position, length; /* of the packet in it, while it holds a reply */
    uint8_t cpx_header[4], cpx_have;
    uint16_t cpx_left; /* bytes of a packet that a time-out interrupted */

    bool measuring;
    uint32_t measured;

    /* Commands are numbered on through all sessions, so that an old event is never taken for a
     * new one. The server counts from `first`. */
    uint32_t first, sent, flushed, done;
    uint32_t events; /* how many of the latest numbers belong to this session */
    uint8_t reports; /* asked for and not yet heard */
    struct answer *answer;

    size_t objects_used;
    uint32_t last_id;
};

#define nano outboard_nano_state
extern struct nano_state nano;

static inline void nano_fail(cl_int status)
{
    if (!nano.status)
        nano.status = status;
}

static inline uint8_t *nano_buffer(void)
{
    return nano.config->buffer;
}

/* framing.c: whole packets over the board's callbacks. */

void nano_send_packet(uint8_t kind, const uint8_t *body, size_t size);
/* The next packet's length, with its bytes in the buffer; or 0. It waits for the packet's first
 * byte only as long as `*wait` says. */
size_t nano_receive_packet(uint32_t *wait);

/* wire.c: the two streams, and MessagePack on them.
 *
 * A message follows its length, so it is put twice, first only to measure it:
 *     do { nano_open(OPEN_FREE); nano_put_number(id); } while (nano_again()); */

void nano_open(uint16_t opening);
bool nano_again(void);
void nano_put_byte(uint8_t byte);
void nano_put_bytes(const void *bytes, size_t size);
void nano_put_opening(uint16_t opening);
void nano_put_number(uint32_t number);
void nano_put_array(size_t count);
void nano_put_nil(void);
void nano_put_binary(const void *bytes, size_t size);
void nano_put_text(const void *text, size_t size);
void nano_put_payload(const void *bytes, size_t size);
void nano_send_gathered(uint8_t kind);

bool nano_next_packet(bool wait);
uint8_t nano_get_byte(void);
uint32_t nano_get_number(void);
uint32_t nano_get_binary_size(void);

/* coder.c */

void nano_put_coded(const uint8_t *bytes, size_t size);

/* hmac.c: HMAC-SHA-256. `result` gets PROOF_BYTES. */

void nano_hmac(const uint8_t *key, size_t key_size, const uint8_t *message, size_t size,
               uint8_t *result);

/* objects.c: records, end to end in the caller's memory. A handle is a record's id and not its
 * address, so records can close ranks and a stale handle finds nothing. Any call that adds,
 * grows or removes a record may move those after it. */

enum kind { CONTEXT, QUEUE, BUFFER, PROGRAM, KERNEL, READ };

struct object {
    uint32_t id; /* of a READ: its command's number */
    uint16_t extra_size;
    uint8_t kind, references;
    uint32_t value; /* BUFFER, READ: size. PROGRAM: build status. KERNEL: its program. */
    uint8_t extra[];
};

static inline void *nano_handle(uint32_t id)
{
    return (void *)(uintptr_t)id;
}

struct object *nano_next(enum kind kind, const struct object *after);
struct object *nano_find(enum kind kind, const void *handle);
struct object *nano_add(enum kind kind, uint32_t value, size_t extra_size);
size_t nano_room(void);
bool nano_grow(struct object *object, size_t at, size_t size);
void nano_remove(struct object *object);
bool nano_only_reads_remain(void);
void nano_move(void *target, const void *source, size_t size);
size_t nano_length(const char *text);

/* session.c */

struct answer {
    uint8_t *value; /* gets as much as `room` allows */
    size_t room, size;
    cl_int status;
    bool heard;
};

/* Starts a call's time-out. Gives the session's status, or `invalid` for a bad handle. */
cl_int nano_enter(enum kind kind, const void *handle, cl_int invalid);
cl_int nano_connect(void);
void nano_disconnect(void);
cl_int nano_flush(void);
void nano_poll(void);
cl_int nano_wait(uint32_t number);
cl_int nano_hear(struct answer *answer);
cl_int nano_ask(uint8_t subject, uint32_t number, const char *name, struct answer *answer);

static inline bool nano_is_done(uint32_t number)
{
    return nano.sent - number >= nano.sent - nano.done;
}

/* What the OpenCL calls share: context.c and events.c. */

#define THE_PLATFORM ((cl_platform_id)(uintptr_t)-1)
#define THE_DEVICE ((cl_device_id)(uintptr_t)-2)

void *nano_created(uint32_t id, cl_int result, cl_int *status);
cl_int nano_retain(enum kind kind, const void *handle, cl_int invalid);
cl_int nano_release(enum kind kind, const void *handle, cl_int invalid);
cl_int nano_give_info(const void *bytes, size_t size, size_t room, void *value, size_t *size_out);
cl_int nano_ask_info(uint8_t subject, uint32_t number, size_t room, void *value, size_t *size);
cl_int nano_enter_queue(cl_command_queue queue, cl_uint waits, const cl_event *wait_list);
cl_int nano_enqueued(bool blocking, cl_event *event);

#endif
