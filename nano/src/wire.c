/* The streams that packets form, and the little of MessagePack that nano needs. */
#include "nano.h"

enum {
    FIXED_ARRAY = 0x90, FIXED_TEXT = 0xA0, NIL = 0xC0, BINARY_8 = 0xC4, UNSIGNED_8 = 0xCC,
    SIGNED_8 = 0xD0, TEXT_8 = 0xD9, ARRAY_16 = 0xDC, FIXED_NEGATIVE = 0xE0
};

void nano_send_gathered(uint8_t kind)
{
    nano_send_packet(kind, nano_buffer(), nano.filled);
    nano.filled = 0;
}

void nano_put_bytes(const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    size_t capacity = nano.capacity < nano.largest_body ? nano.capacity : nano.largest_body;
    if (nano.measuring) {
        nano.measured += size;
        return;
    }
    while (size) {
        if (nano.filled == capacity)
            nano_send_gathered(KIND_DATA);
        size_t piece = size < capacity - nano.filled ? size : capacity - nano.filled;
        uint8_t *to = nano_buffer() + nano.filled;
        nano.filled += piece;
        size -= piece;
        for (const uint8_t *end = next + piece; next != end;)
            *to++ = *next++;
    }
}

void nano_put_byte(uint8_t byte)
{
    if (nano.measuring)
        nano.measured++;
    else if (nano.filled < nano.capacity && nano.filled < nano.largest_body)
        nano_buffer()[nano.filled++] = byte;
    else
        nano_put_bytes(&byte, 1);
}

void nano_put_payload(const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    if (size <= (size_t)(nano.capacity - nano.filled)) {
        nano_put_bytes(next, size);
        return;
    }
    if (nano.filled)
        nano_send_gathered(KIND_DATA);
    while (size && !nano.status) {
        size_t piece = size < nano.largest_body ? size : nano.largest_body;
        nano_send_packet(KIND_DATA, next, piece);
        next += piece;
        size -= piece;
    }
}

void nano_put_opening(uint16_t opening)
{
    nano_put_byte(opening >> 8);
    nano_put_byte(opening & 255);
}

void nano_open(uint16_t opening)
{
    nano.measuring = !nano.measured;
    nano_put_opening(opening);
}

bool nano_again(void)
{
    if (!nano.measuring) {
        nano.measured = 0;
        nano.sent++;
        nano.events += nano.events < 1u << 30;
        return false;
    }
    nano.measuring = false;
    if (nano.measured > UINT16_MAX)
        nano_fail(CL_OUT_OF_HOST_MEMORY);
    nano_put_byte(nano.measured & 255);
    nano_put_byte(nano.measured >> 8 & 255);
    return true;
}

/* MessagePack has three consecutive markers for a number of 1, 2 or 4 bytes. */
static void put_sized(uint8_t first_marker, uint32_t number)
{
    unsigned step = (number > UINT8_MAX) + (number > UINT16_MAX);
    nano_put_byte(first_marker + step);
    for (unsigned bytes = 1u << step; bytes--;)
        nano_put_byte(number >> 8 * bytes & 255);
}

void nano_put_number(uint32_t number)
{
    if (number < 128)
        nano_put_byte(number);
    else
        put_sized(UNSIGNED_8, number);
}

void nano_put_array(size_t count)
{
    if (count < 16) {
        nano_put_byte(FIXED_ARRAY + count);
    } else {
        nano_put_byte(ARRAY_16);
        nano_put_opening(count);
    }
}

void nano_put_nil(void)
{
    nano_put_byte(NIL);
}

void nano_put_binary(const void *bytes, size_t size)
{
    put_sized(BINARY_8, size);
    nano_put_bytes(bytes, size);
}

void nano_put_text(const void *text, size_t size)
{
    if (size < 32)
        nano_put_byte(FIXED_TEXT + size);
    else
        put_sized(TEXT_8, size);
    nano_put_bytes(text, size);
}

bool nano_next_packet(bool wait)
{
    const uint8_t *packet = nano_buffer();
    uint32_t no_time = 0;
    size_t length;
    while ((length = nano_receive_packet(wait ? &nano.patience : &no_time))) {
        if (length < HEADER_BYTES || packet[1] != nano.session || packet[0] == KIND_HELLO ||
            packet[0] == KIND_PROOF)
            continue; /* left over from an earlier session, or from a greeting that was repeated */
        uint16_t sequence = packet[2] | packet[3] << 8;
        if (packet[0] != KIND_DATA || sequence != nano.sequence_in++ || length == HEADER_BYTES)
            break;
        nano.position = HEADER_BYTES;
        nano.length = length;
        return true;
    }
    if (length || wait || !nano.patience)
        nano_fail(LINK_LOST);
    return false;
}

uint8_t nano_get_byte(void)
{
    if (nano.status || (nano.position == nano.length && !nano_next_packet(true)))
        return 0;
    return nano_buffer()[nano.position++];
}

static uint32_t get_bytes(uint32_t number, unsigned count)
{
    while (count--)
        number = number << 8 | nano_get_byte();
    return number;
}

/* The low 32 bits of an integer. The only signed ones that come are error codes. */
uint32_t nano_get_number(void)
{
    unsigned marker = nano_get_byte();
    if (marker < 128)
        return marker;
    if (marker >= FIXED_NEGATIVE)
        return marker - 256;
    if (marker - UNSIGNED_8 < 8)
        return get_bytes(marker >= SIGNED_8 ? UINT32_MAX : 0, 1u << (marker & 3));
    nano_fail(LINK_LOST);
    return 0;
}

uint32_t nano_get_binary_size(void)
{
    unsigned step = (unsigned)nano_get_byte() - BINARY_8;
    if (step < 3)
        return get_bytes(0, 1u << step);
    nano_fail(LINK_LOST);
    return 0;
}
