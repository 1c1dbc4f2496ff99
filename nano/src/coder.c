/* A lossless code for camera frames: differences, then a Rice code chosen for each 64 of them.
 * outboard/protocol/rice.py describes the format. */
#include "nano.h"

static void put_rice(const uint8_t *folded, unsigned shift)
{
    unsigned unary_bits = RICE_BLOCK, mask = (1u << shift) - 1;
    for (unsigned i = 0; i < RICE_BLOCK; i++)
        unary_bits += folded[i] >> shift;
    nano_put_byte(shift << RICE_LENGTH_BITS | (unary_bits + 7) / 8);

    unsigned bits = 0, count = 0;
    for (unsigned i = 0; shift && i < RICE_BLOCK; i++) {
        bits |= (folded[i] & mask) << count;
        if ((count += shift) >= 8) {
            nano_put_byte(bits & 255);
            bits >>= 8;
            count -= 8;
        }
    }
    for (unsigned i = 0; i < RICE_BLOCK; i++) {
        for (count += folded[i] >> shift; count >= 8; count -= 8) {
            nano_put_byte(bits);
            bits = 0;
        }
        bits |= 1u << count++;
    }
    nano_put_byte(bits);
}

void nano_put_coded(const uint8_t *bytes, size_t size)
{
    uint8_t folded[RICE_BLOCK], previous = 0;
    for (; size >= RICE_BLOCK && !nano.status; size -= RICE_BLOCK) {
        unsigned sum = 0, shift = 0;
        for (unsigned i = 0; i < RICE_BLOCK; i++) {
            unsigned step = (*bytes - previous) & 255;
            previous = *bytes++;
            sum += folded[i] = (step << 1 ^ -(step >> 7)) & 255;
        }
        /* This is close to the best shift, and keeps the unary part within 24 bytes. */
        while (sum >> shift > 2 * RICE_BLOCK)
            shift++;
        if (!sum) {
            nano_put_byte(0);
        } else if (shift < RICE_PLAIN_SHIFT - 1) {
            put_rice(folded, shift);
        } else {
            nano_put_byte(RICE_PLAIN_SHIFT << RICE_LENGTH_BITS);
            for (unsigned i = 0; i < RICE_BLOCK; i++)
                nano_put_byte(folded[i]);
        }
    }
    nano_put_payload(bytes, size);
}
