/* SHA-256 (FIPS 180-4) and its HMAC (RFC 2104), so that the driver needs no library but C's own. */
#include "driver.h"
#include <math.h>

enum { BLOCK = 64, DIGEST = 32, ROUNDS = 64 };

struct hash {
    uint32_t state[8];
    uint8_t block[BLOCK];
    uint64_t size;
};

static uint32_t first_state[8], round_constants[ROUNDS];

static uint32_t fraction_bits(double root) { return (root - floor(root)) * 0x1p32; }

/* The standard takes its constants from the square and cube roots of the first primes. */
__attribute__((constructor)) static void derive_constants(void) {
    for (int candidate = 2, found = 0; found < ROUNDS; candidate++) {
        int divisor = 2;
        while (candidate % divisor) divisor++;
        if (divisor < candidate) continue;
        if (found < 8) first_state[found] = fraction_bits(sqrt(candidate));
        round_constants[found++] = fraction_bits(cbrt(candidate));
    }
}

static uint32_t rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void compress(uint32_t state[8], const uint8_t *block) {
    uint32_t words[ROUNDS];
    for (int i = 0; i < 16; i++, block += 4)
        words[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
    for (int i = 16; i < ROUNDS; i++) {
        uint32_t far = words[i - 15], near = words[i - 2];
        words[i] = words[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + words[i - 7] +
                   (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t choice = (e & f) ^ (~e & g), majority = (a & b) ^ (a & c) ^ (b & c);
        uint32_t sum = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice + round_constants[i] + words[i];
        h = g, g = f, f = e, e = d + sum;
        d = c, c = b, b = a, a = sum + (rotate(b, 2) ^ rotate(b, 13) ^ rotate(b, 22)) + majority;
    }
    const uint32_t result[] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) state[i] += result[i];
}

static struct hash begin(void) {
    struct hash hash = {0};
    memcpy(hash.state, first_state, sizeof first_state);
    return hash;
}

static void add(struct hash *hash, const void *data, size_t size) {
    for (const uint8_t *next = data; size;) {
        size_t used = hash->size % BLOCK, part = size < BLOCK - used ? size : BLOCK - used;
        memcpy(hash->block + used, next, part);
        next += part, size -= part, hash->size += part;
        if (used + part == BLOCK) compress(hash->state, hash->block);
    }
}

static void finish(struct hash *hash, uint8_t digest[DIGEST]) {
    static const uint8_t PADDING[BLOCK] = {0x80};
    uint8_t bits[8];
    for (int i = 0; i < 8; i++) bits[i] = hash->size * 8 >> (56 - 8 * i);
    add(hash, PADDING, BLOCK - (hash->size + sizeof bits) % BLOCK);
    add(hash, bits, sizeof bits);
    for (int i = 0; i < DIGEST; i++) digest[i] = hash->state[i / 4] >> (24 - 8 * (i % 4));
}

static void finish_in_hex(struct hash *hash, char hex[HEX_DIGEST + 1]) {
    uint8_t digest[DIGEST];
    finish(hash, digest);
    for (int i = 0; i < HEX_DIGEST; i++) hex[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
    hex[HEX_DIGEST] = 0;
}

void sha256(const void *data, size_t size, char hex[HEX_DIGEST + 1]) {
    struct hash hash = begin();
    add(&hash, data, size);
    finish_in_hex(&hash, hex);
}

static struct hash begin_with_key(const char *secret, uint8_t mask) {
    uint8_t key[BLOCK] = {0};
    struct hash hash = begin();
    size_t size = strlen(secret);
    if (size > BLOCK) {
        add(&hash, secret, size);
        finish(&hash, key);
        hash = begin();
    } else {
        memcpy(key, secret, size);
    }
    for (int i = 0; i < BLOCK; i++) key[i] ^= mask;
    add(&hash, key, BLOCK);
    return hash;
}

void hmac_sha256(const char *secret, const char *head, const void *rest, size_t size, char hex[HEX_DIGEST + 1]) {
    uint8_t digest[DIGEST];
    struct hash inner = begin_with_key(secret, 0x36), outer = begin_with_key(secret, 0x5c);
    add(&inner, head, strlen(head));
    add(&inner, rest, size);
    finish(&inner, digest);
    add(&outer, digest, DIGEST);
    finish_in_hex(&outer, hex);
}
