/* Finds the chain that decided when a run ended: the task that ended last, that task's dependency
 * that ended last, and so on. It goes by recorded times, never by estimates. */
#ifndef MT_REPORT_CRITICAL_PATH_H
#define MT_REPORT_CRITICAL_PATH_H

#include "report/timeline.h"

struct mt_path_step {
    uint32_t task;
    int64_t ready_us; /* when the step before it ended, or its submit_at */
    int64_t end_us;
    int64_t run_us; /* how much of the time between those two it worked, in any attempt */
};

typedef MT_VEC(struct mt_path_step) mt_path;

/* In the order of time. A running task counts as ending with the timeline. */
mt_path mt_critical_path(const struct mt_history *history, const struct mt_timeline *timeline);

#endif
