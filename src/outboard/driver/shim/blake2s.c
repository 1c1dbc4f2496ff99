/* Keyed BLAKE2s (RFC 7693), for one short message. Android's NDK has no cryptography to link to. */
#include "host.h"

#include <string.h>

static const uint32_t initial[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                    0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};

/* The order in which each round takes the block's words, a hexadecimal digit for each. */
static const uint64_t schedule[10] = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
    0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
    0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0};

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void compress(uint32_t *hash, const void *bytes, size_t size, uint32_t total, bool last) {
    uint32_t block[16] = {0}, v[16];
    memcpy(block, bytes, size);
    memcpy(v, hash, 32);
    memcpy(v + 8, initial, 32);
    v[12] ^= total;
    if (last) v[14] = ~v[14];
    for (int round = 0; round < 10; round++)
        for (int step = 0; step < 16; step++) {
            /* Two steps for each column, and then for each diagonal. */
            int column = step / 2 % 4, slant = step / 8;
            uint32_t *a = v + column, *b = v + 4 + (column + slant) % 4;
            uint32_t *c = v + 8 + (column + 2 * slant) % 4, *d = v + 12 + (column + 3 * slant) % 4;
            *a += *b + block[schedule[round] >> (60 - 4 * step) & 15];
            *d = rotate(*d ^ *a, step % 2 ? 8 : 16);
            *c += *d;
            *b = rotate(*b ^ *c, step % 2 ? 7 : 12);
        }
    for (int i = 0; i < 8; i++) hash[i] ^= v[i] ^ v[i + 8];
}

void authenticate(uint8_t *proof, const uint8_t *key, const void *message, size_t size) {
    uint32_t hash[8];
    memcpy(hash, initial, sizeof hash);
    hash[0] ^= 0x01010000 | SECRET_BYTES << 8 | SECRET_BYTES;
    compress(hash, key, SECRET_BYTES, 64, false);
    compress(hash, message, size, 64 + size, true);
    memcpy(proof, hash, SECRET_BYTES);
}
