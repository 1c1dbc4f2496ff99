/* HMAC (RFC 2104) with SHA-256 (FIPS 180-4). It runs once a session, so it is small, not fast. */
#include "nano.h"

#define BLOCK_BYTES 64
#define LENGTH_BYTES 8

enum pad { NO_KEY = 0, INNER = 0x36, OUTER = 0x5C };

struct sha256 {
    uint32_t length, state[8], block[BLOCK_BYTES / 4];
};

static const uint32_t initial_state[8] = {
    0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19,
};

static const uint32_t round_constants[64] = {
    0x428A2F98, 0x71374491, 0xB5C0FBCF, 0xE9B5DBA5, 0x3956C25B, 0x59F111F1, 0x923F82A4, 0xAB1C5ED5,
    0xD807AA98, 0x12835B01, 0x243185BE, 0x550C7DC3, 0x72BE5D74, 0x80DEB1FE, 0x9BDC06A7, 0xC19BF174,
    0xE49B69C1, 0xEFBE4786, 0x0FC19DC6, 0x240CA1CC, 0x2DE92C6F, 0x4A7484AA, 0x5CB0A9DC, 0x76F988DA,
    0x983E5152, 0xA831C66D, 0xB00327C8, 0xBF597FC7, 0xC6E00BF3, 0xD5A79147, 0x06CA6351, 0x14292967,
    0x27B70A85, 0x2E1B2138, 0x4D2C6DFC, 0x53380D13, 0x650A7354, 0x766A0ABB, 0x81C2C92E, 0x92722C85,
    0xA2BFE8A1, 0xA81A664B, 0xC24B8B70, 0xC76C51A3, 0xD192E819, 0xD6990624, 0xF40E3585, 0x106AA070,
    0x19A4C116, 0x1E376C08, 0x2748774C, 0x34B0BCB5, 0x391C0CB3, 0x4ED8AA4A, 0x5B9CCA4F, 0x682E6FF3,
    0x748F82EE, 0x78A5636F, 0x84C87814, 0x8CC70208, 0x90BEFFFA, 0xA4506CEB, 0xBEF9A3F7, 0xC67178F2,
};

static uint32_t rotate(uint32_t word, unsigned bits)
{
    return word >> bits | word << (32 - bits);
}

/* The block serves as a ring that holds the next 16 words of the message schedule. */
static void compress(struct sha256 *hash)
{
    uint32_t v[8], *w = hash->block;
    nano_move(v, hash->state, sizeof v);
    for (unsigned i = 0; i < 64; i++) {
        uint32_t a = v[0], e = v[4], x = w[(i + 1) % 16], y = w[(i + 14) % 16];
        uint32_t t1 = v[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                      ((e & v[5]) ^ (~e & v[6])) + round_constants[i] + w[i % 16];
        uint32_t t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) +
                      ((a & v[1]) ^ (a & v[2]) ^ (v[1] & v[2]));
        w[i % 16] += (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + w[(i + 9) % 16] +
                     (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
        nano_move(v + 1, v, sizeof v - sizeof *v);
        v[4] += t1;
        v[0] = t1 + t2;
    }
    for (unsigned i = 0; i < 8; i++)
        hash->state[i] += v[i];
}

/* SHA-256's words are big-endian, and the microcontroller's are not. */
static uint8_t *byte_of(uint32_t *words, unsigned index)
{
    return (uint8_t *)words + (index ^ 3);
}

static void absorb(struct sha256 *hash, uint8_t byte)
{
    *byte_of(hash->block, hash->length % BLOCK_BYTES) = byte;
    if (++hash->length % BLOCK_BYTES == 0)
        compress(hash);
}

/* Hashes the padded key, if there is one, and then the message. `result` may be the message. */
static void digest(const uint8_t *key, size_t key_size, const uint8_t *message, size_t size,
                   uint8_t *result, enum pad pad)
{
    struct sha256 hash;
    hash.length = 0;
    nano_move(hash.state, initial_state, sizeof hash.state);
    for (unsigned i = 0; pad != NO_KEY && i < BLOCK_BYTES; i++)
        absorb(&hash, (i < key_size ? key[i] : 0) ^ pad);
    while (size--)
        absorb(&hash, *message++);
    uint32_t bits = 8 * hash.length;
    absorb(&hash, 0x80);
    while (hash.length % BLOCK_BYTES != BLOCK_BYTES - LENGTH_BYTES)
        absorb(&hash, 0);
    hash.block[14] = 0;
    hash.block[15] = bits;
    compress(&hash);
    for (unsigned i = 0; i < PROOF_BYTES; i++)
        result[i] = *byte_of(hash.state, i);
}

void nano_hmac(const uint8_t *key, size_t key_size, const uint8_t *message, size_t size,
               uint8_t *result)
{
    uint8_t short_key[PROOF_BYTES];
    if (key_size > BLOCK_BYTES) {
        digest(NULL, 0, key, key_size, short_key, NO_KEY);
        key = short_key;
        key_size = sizeof short_key;
    }
    digest(key, key_size, message, size, result, INNER);
    digest(key, key_size, result, PROOF_BYTES, result, OUTER);
}
