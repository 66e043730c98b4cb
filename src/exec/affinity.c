#include "exec/affinity.h"

#include <sched.h>
#include <string.h>

struct mt_affinity mt_affinity_own(void) {
    struct mt_affinity affinity;
    if (sched_getaffinity(0, sizeof affinity.bits, (cpu_set_t *)affinity.bits) != 0)
        memset(affinity.bits, 0xff, sizeof affinity.bits);
    return affinity;
}

struct mt_affinity mt_affinity_of(struct mt_reader processors) {
    struct mt_affinity affinity = {0};
    while (processors.left > 0) {
        uint64_t processor = mt_get_at_most(&processors, MT_MAX_PROCESSORS - 1);
        affinity.bits[processor / MT_MASK_WORD_BITS] |= 1UL << (processor % MT_MASK_WORD_BITS);
    }
    return affinity;
}

void mt_affinity_apply(const struct mt_affinity *affinity) {
    mt_affinity_apply_to(0, affinity);
}

void mt_affinity_apply_to(int thread, const struct mt_affinity *affinity) {
    sched_setaffinity(thread, sizeof affinity->bits, (const cpu_set_t *)affinity->bits);
}
