/* Finds the chain that decided when a run ended: the task that ended last, that task's dependency
 * that ended last, and so on. It goes by recorded times, never by estimates. */
#ifndef MT_REPORT_CRITICAL_PATH_H
#define MT_REPORT_CRITICAL_PATH_H

#include "journal/history.h"

struct mt_path_step {
    uint32_t task;
    int64_t ready_us; /* when the step before it ended, or its submit_at */
    int64_t first_start_us, end_us;
};

typedef MT_VEC(struct mt_path_step) mt_path;

/* In the order of time. A running task counts as ending at `now_us`. */
mt_path mt_critical_path(const struct mt_history *history, int64_t now_us);

#endif
