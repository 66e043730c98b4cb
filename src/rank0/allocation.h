/* When the batch allocation ends, and what that means for a run. */
#ifndef MT_RANK0_ALLOCATION_H
#define MT_RANK0_ALLOCATION_H

#include "base/mem.h"

/* By the monotonic clock; all MT_NEVER without an end. */
struct mt_deadlines {
    int64_t drain_us, terminate_us, end_us;
};

/* `drain_us` is -1 for the default. */
struct mt_deadlines mt_deadlines_for(int64_t start_us, int64_t end_us, int64_t drain_us,
                                     int64_t kill_grace_us);

#endif
