/* Hashes and checksums. Journals store them, so their values must never change. */
#ifndef MT_BASE_HASH_H
#define MT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t mt_hash_pair(uint64_t first, uint64_t second);
uint64_t mt_hash_bytes(const void *data, size_t size);
uint64_t mt_hash_text(const char *text);
/* It is the same in whichever order the lines stand, and 0 if all are empty. */
uint64_t mt_hash_lines(const char *text);
uint32_t mt_crc32c(const void *data, size_t size);

#endif
