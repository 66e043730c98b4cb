#include "base/hash.h"

#include <string.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15U
#define CASTAGNOLI_REVERSED 0x82f63b78U

/* The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit. */
static uint64_t scramble(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

static uint64_t little_endian(const uint8_t *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word;
}

uint64_t mt_hash_pair(uint64_t first, uint64_t second) {
    return scramble(scramble(first + GOLDEN_RATIO) ^ second);
}

uint64_t mt_hash_bytes(const void *data, size_t size) {
    const uint8_t *bytes = data;
    uint64_t hash = size;
    for (; size >= 8; bytes += 8, size -= 8)
        hash = mt_hash_pair(hash, little_endian(bytes, 8));
    return mt_hash_pair(hash, size > 0 ? little_endian(bytes, size) : 0);
}

uint64_t mt_hash_text(const char *text) {
    return mt_hash_bytes(text, strlen(text));
}

/* crc_after[n][b] is the effect of byte b followed by n zero bytes. */
static uint32_t crc_after[8][256];

__attribute__((constructor)) static void fill_crc_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int zeros = 0; zeros < 8; zeros++) {
            for (int bit = 0; bit < 8; bit++)
                crc = (crc >> 1) ^ (crc & 1 ? CASTAGNOLI_REVERSED : 0);
            crc_after[zeros][byte] = crc;
        }
    }
}

/* Of four bytes that are followed by so many zero bytes. */
static inline uint32_t effect_of(uint32_t word, int zeros) {
    return crc_after[zeros + 3][word & 0xff] ^ crc_after[zeros + 2][word >> 8 & 0xff] ^
           crc_after[zeros + 1][word >> 16 & 0xff] ^ crc_after[zeros][word >> 24];
}

uint32_t mt_crc32c(const void *data, size_t size) {
    const uint8_t *bytes = data;
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; bytes += 8, size -= 8) {
        uint64_t word = little_endian(bytes, 8) ^ crc;
        crc = effect_of((uint32_t)word, 4) ^ effect_of((uint32_t)(word >> 32), 0);
    }
    if (size >= 4) {
        crc = effect_of((uint32_t)little_endian(bytes, 4) ^ crc, 0);
        bytes += 4;
        size -= 4;
    }
    for (; size > 0; bytes++, size--)
        crc = (crc >> 8) ^ crc_after[0][(crc ^ *bytes) & 0xff];
    return ~crc;
}

uint64_t mt_hash_lines(const char *text) {
    uint64_t sum = 0;
    for (size_t length; *(text += strspn(text, "\r\n")); text += length)
        sum += mt_hash_bytes(text, length = strcspn(text, "\r\n"));
    return sum;
}
