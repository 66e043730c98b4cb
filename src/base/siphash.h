/* SipHash-2-4, the keyed hash of Aumasson and Bernstein. Its values prove knowledge of the key, and
 * reveal nothing of it. */
#ifndef MT_BASE_SIPHASH_H
#define MT_BASE_SIPHASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t mt_siphash(const uint64_t key[2], const void *data, size_t size);

#endif
