/* Finds a rank's origin: the process whose CPU mask and variables say what the job may use. The
 * rank's own can mislead: mpirun binds a rank to one core, even one outside the job, and carries
 * the first host's variables to the others. The launcher's process on this host, such as mpirun or
 * its daemon, still has what the batch system or the user gave it, so that is the origin. Under
 * srun, or without a launcher, a rank is its own origin. */
#ifndef MT_SITE_ORIGIN_H
#define MT_SITE_ORIGIN_H

#include "base/buf.h"

enum { MT_MAX_PROCESSORS = 8192, MT_MASK_WORD_BITS = 8 * sizeof(unsigned long) };

struct mt_affinity {
    unsigned long bits[MT_MAX_PROCESSORS / MT_MASK_WORD_BITS];
};

static inline bool mt_affinity_has(const struct mt_affinity *mask, uint64_t processor) {
    return processor < MT_MAX_PROCESSORS &&
           (mask->bits[processor / MT_MASK_WORD_BITS] >> (processor % MT_MASK_WORD_BITS) & 1);
}

/* The first call of either finds the origin, and must come before MPI_Init and any thread. */
const struct mt_affinity *mt_origin_affinity(void);
const char *mt_origin_variable(const char *name); /* or NULL */

#endif
