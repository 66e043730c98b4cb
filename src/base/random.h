/* Random numbers that follow from a seed alone, the same on every machine. */
#ifndef MT_BASE_RANDOM_H
#define MT_BASE_RANDOM_H

#include "base/hash.h"

struct mt_random {
    uint64_t seed, draws;
};

static inline uint64_t mt_random_bits(struct mt_random *random) {
    return mt_hash_pair(random->seed, random->draws++);
}

static inline uint32_t mt_random_below(struct mt_random *random, uint32_t bound) {
    return bound > 0 ? (uint32_t)(mt_random_bits(random) % bound) : 0;
}

/* From `least` up to, but without, `most`. */
static inline double mt_random_between(struct mt_random *random, double least, double most) {
    return least + (most - least) * (double)(mt_random_bits(random) >> 11) * 0x1p-53;
}

#define mt_random_chance(random, probability) (mt_random_between(random, 0, 1) < (probability))

#endif
