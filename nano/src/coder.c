/* A lossless code for camera frames: differences, then a Rice code chosen for each 64 of them.
 * outboard/protocol/rice.py describes the format. */
#include "nano.h"

/* A block is coded in place: its bytes never catch up with the differences still to be read. */
struct block {
    uint8_t head, bytes[RICE_BLOCK];
};

/* The unary part is at most 3 bits a value, since the shift is chosen to make it so. */
#define UNARY_BYTES (3 * RICE_BLOCK / 8)
#define UNARY_WORDS (UNARY_BYTES / 4)

static size_t code_rice(struct block *block, unsigned shift)
{
    uint32_t unary[UNARY_WORDS];
    unsigned mask = (1u << shift) - 1, bits = 0, count = 0, place = 0;
    uint8_t *out = block->bytes;
    for (unsigned i = 0; i < UNARY_WORDS; i++)
        unary[i] = 0;
    for (const uint8_t *in = out; in < block->bytes + RICE_BLOCK; in++, place++) {
        unsigned folded = *in;
        place += folded >> shift;
        unary[place / 32] |= (uint32_t)1 << place % 32;
        bits |= (folded & mask) << count;
        if ((count += shift) >= 8) {
            *out++ = bits & 255;
            bits >>= 8;
            count -= 8;
        }
    }
    unsigned length = (place + 7) / 8;
    for (unsigned i = 0; i < length; i++)
        *out++ = unary[i / 4] >> 8 * (i % 4) & 255;
    block->head = shift << RICE_LENGTH_BITS | length;
    return (size_t)(out - block->bytes);
}

void nano_put_coded(const uint8_t *bytes, size_t size)
{
    struct block block;
    unsigned previous = 0;
    for (; size >= RICE_BLOCK && !nano.status; size -= RICE_BLOCK) {
        unsigned sum = 0, shift = 0;
        for (uint8_t *folded = block.bytes; folded < block.bytes + RICE_BLOCK; folded++) {
            unsigned step = (*bytes - previous) & 255;
            previous = *bytes++;
            sum += *folded = (step << 1 ^ -(step >> 7)) & 255;
        }
        while (sum >> shift > 2 * RICE_BLOCK)
            shift++;
        size_t length = sum ? RICE_BLOCK : 0;
        block.head = sum ? RICE_PLAIN_SHIFT << RICE_LENGTH_BITS : 0;
        if (sum && shift * RICE_BLOCK / 8 + UNARY_BYTES <= RICE_BLOCK)
            length = code_rice(&block, shift);
        nano_put_bytes(&block, 1 + length);
    }
    nano_put_payload(bytes, size);
}
