/* A session with the server: starting it, asking for reports, and hearing them. */
#include "nano.h"

#define HELLO_INTERVAL 250 /* milliseconds; a hello is lost if the server has not yet dialled */
#define MOST_REPORTS 4     /* that may be on their way while nano is not listening */

struct nano_state nano;

cl_int outboard_nano_start(const struct outboard_nano_config *config)
{
    if (!config || !config->send || !config->receive || !config->timeout || !config->objects ||
        !config->buffer || config->buffer_size < SMALLEST_PACKET)
        return CL_INVALID_VALUE;
    size_t packet = config->framing == OUTBOARD_NANO_CPX_STM32 ? CPX_STM32_BYTES : PACKET_BYTES;
    nano.config = config;
    nano.largest_body = packet - HEADER_BYTES;
    nano.capacity = config->buffer_size < packet ? config->buffer_size : packet;
    nano.objects_used = nano.events = nano.cpx_have = nano.cpx_left = 0;
    nano.open = false;
    return CL_SUCCESS;
}

cl_int nano_enter(enum kind kind, const void *handle, cl_int invalid)
{
    if (!nano_find(kind, handle))
        return invalid;
    nano.patience = nano.config->timeout;
    return nano.status;
}

/* Sends a packet until one of its kind comes back. Gives the answer's first byte, or -1. */
static int exchange(uint8_t kind, const uint8_t *body, size_t size)
{
    const uint8_t *packet = nano_buffer();
    while (nano.patience) {
        uint32_t before = nano.patience;
        nano.status = CL_SUCCESS;
        nano_send_packet(kind, body, size);

        uint32_t turn = nano.patience < HELLO_INTERVAL ? nano.patience : HELLO_INTERVAL;
        uint32_t later = nano.patience - turn;
        nano.patience = turn;
        size_t length;
        while ((length = nano_receive_packet(&nano.patience)))
            if (length > HEADER_BYTES && packet[0] == kind && packet[1] == nano.session)
                break;
        nano.patience += later;
        if (length)
            return packet[HEADER_BYTES];
        if (nano.patience == before)
            nano.patience--; /* A link that fails at once must still run out of time. */
    }
    return -1;
}

/* Asks for a challenge, and proves with it that the firmware has a token. */
static cl_int greet(void)
{
    const char *token = nano.config->token;
    const uint8_t hello[] = {
        PROTOCOL_VERSION, sizeof(size_t), nano.capacity & 255, nano.capacity >> 8};
    uint8_t proof[PROOF_BYTES];
    if (exchange(KIND_HELLO, hello, sizeof hello) != PROTOCOL_VERSION)
        return LINK_LOST;
    nano_hmac((const uint8_t *)token, nano_length(token), nano_buffer() + HEADER_BYTES,
              CHALLENGE_BYTES, proof);
    int verdict = exchange(KIND_PROOF, proof, sizeof proof);
    if (verdict == VERDICT_ADMITTED)
        return CL_SUCCESS;
    return verdict == VERDICT_REFUSED ? CL_INVALID_OPERATION : LINK_LOST;
}

/* Keeps a session that is well, and otherwise drops all objects and starts a new one. */
cl_int nano_connect(void)
{
    nano.patience = nano.config->timeout;
    if (nano.open && !nano.status)
        return CL_SUCCESS;
    nano.open = false;
    nano.session++;
    nano.objects_used = nano.events = nano.filled = nano.reports = 0;
    if ((nano.status = greet()))
        return nano.status;
    nano.sequence_out = nano.sequence_in = nano.position = nano.length = 0;
    nano.first = nano.flushed = nano.done = ++nano.sent;
    nano.events = 1;
    nano.open = true;
    return CL_SUCCESS;
}

void nano_disconnect(void)
{
    nano_send_packet(KIND_RESET, nano_buffer(), 0);
    nano_fail(LINK_LOST);
    nano.objects_used = 0;
    nano.open = false;
}

static void expect(bool condition)
{
    if (!condition)
        nano_fail(LINK_LOST);
}

static void get_into(uint8_t *target, size_t room, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++) {
        uint8_t byte = nano_get_byte();
        if (nano.status)
            return;
        if (i < room)
            target[i] = byte;
    }
}

static void hear_data(void)
{
    struct object *read = nano_next(READ, NULL);
    uint8_t *target;
    expect(read && nano_get_binary_size() == read->value);
    if (nano.status)
        return;
    nano_move(&target, read->extra, sizeof target);
    get_into(target, read->value, read->value);
    nano_remove(read);
}

static void hear_answer(struct answer *answer)
{
    expect(answer && !answer->heard);
    if (nano.status)
        return;
    answer->heard = true;
    answer->status = (cl_int)nano_get_number();
    answer->size = nano_get_binary_size();
    get_into(answer->value, answer->room, answer->size);
    expect(answer->status <= 0);
}

static void hear_done(void)
{
    uint32_t done = nano.first + nano_get_number();
    const struct object *read = nano_next(READ, NULL);
    nano_get_byte(); /* an empty list of times */
    expect(nano.position == nano.length);
    expect(done - nano.done - 1 < nano.flushed - nano.done);
    expect(!read || nano.sent - read->id < nano.sent - done);
    if (!nano.status) {
        nano.done = done;
        nano.reports--;
    }
}

static bool hear_report(bool wait)
{
    if (nano.status || !nano_next_packet(wait))
        return false;
    while (!nano.status) {
        unsigned opening = (unsigned)nano_get_byte() << 8;
        switch (opening | nano_get_byte()) {
        case OPEN_DATA:
            hear_data();
            break;
        case OPEN_ANSWER:
            hear_answer(nano.answer);
            break;
        case OPEN_FAILED: {
            nano_get_number();
            cl_int status = (cl_int)nano_get_number();
            nano_fail(status < 0 ? status : LINK_LOST);
            break;
        }
        case OPEN_DONE:
            hear_done();
            return true;
        default:
            nano_fail(LINK_LOST);
        }
    }
    return false;
}

cl_int nano_flush(void)
{
    if (nano.flushed != nano.sent) {
        nano.flushed = nano.sent;
        nano_send_gathered(KIND_FLUSH);
        if (++nano.reports > MOST_REPORTS)
            hear_report(true);
    }
    return nano.status;
}

void nano_poll(void)
{
    nano_flush();
    while (nano.done != nano.flushed && hear_report(false))
        continue;
}

cl_int nano_wait(uint32_t number)
{
    if (!nano_is_done(number))
        nano_flush();
    while (!nano_is_done(number) && hear_report(true))
        continue;
    return nano.status;
}

/* Waits for the answer to the message just put. */
cl_int nano_hear(struct answer *answer)
{
    answer->heard = false;
    nano.answer = answer;
    nano_wait(nano.sent);
    nano.answer = NULL;
    expect(answer->heard);
    return nano.status ? nano.status : answer->status;
}

cl_int nano_ask(uint8_t subject, uint32_t number, const char *name, struct answer *answer)
{
    do {
        nano_open(OPEN_ASK);
        nano_put_number(subject);
        nano_put_number(number);
        nano_put_text(name, nano_length(name));
    } while (nano_again());
    return nano_hear(answer);
}
