/* When the batch allocation ends, and what that means for a run. */
#ifndef MT_RANK0_ALLOCATION_H
#define MT_RANK0_ALLOCATION_H

#include "base/mem.h"

/* The time left, or MT_NEVER outside a batch job and where it cannot be found. May run squeue or
 * qstat, and blocks for a few seconds at worst. */
int64_t mt_allocation_left_us(void);

/* By the monotonic clock; all MT_NEVER without an end. */
struct mt_deadlines {
    int64_t drain_us, terminate_us, end_us;
};

/* `drain_us` is -1 for the default. */
struct mt_deadlines mt_deadlines_for(int64_t start_us, int64_t end_us, int64_t drain_us,
                                     int64_t kill_grace_us);

#endif
