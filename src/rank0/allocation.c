#include "rank0/allocation.h"

#include "base/units.h"

#define DEFAULT_DRAIN_US (60 * MT_SECOND_US)

struct mt_deadlines mt_deadlines_for(int64_t start_us, int64_t end_us, int64_t drain_us,
                                     int64_t kill_grace_us) {
    if (end_us == MT_NEVER)
        return (struct mt_deadlines){MT_NEVER, MT_NEVER, MT_NEVER};
    int64_t walltime_us = end_us - start_us;
    if (drain_us < 0)
        drain_us = MT_MIN(DEFAULT_DRAIN_US, walltime_us / 10);
    /* A grace period must not swallow a short allocation. */
    if (kill_grace_us > walltime_us / 3)
        kill_grace_us = MT_MIN(kill_grace_us, MT_MAX(drain_us, walltime_us / 20));
    return (struct mt_deadlines){end_us - MT_MAX(drain_us, kill_grace_us), end_us - kill_grace_us,
                                 end_us};
}
