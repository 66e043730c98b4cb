/* Queues the encoded orders that wait behind a running task. A zeroed backlog is empty. */
#ifndef MT_EXEC_BACKLOG_H
#define MT_EXEC_BACKLOG_H

#include "comm/messages.h"

/* Results of short queued tasks travel in batches, but none is held longer than this. */
#define MT_RESULT_HOLD_US INT64_C(20000)

/* When a result must be sent at the latest. `hold_us` is its order's, `held` counts the unsent
 * results of its booking with this one, and `queued` the orders that wait there. */
static inline int64_t mt_result_due_us(const struct mt_result *result, int64_t hold_us, size_t held,
                                       size_t queued) {
    enum { IDLE_SHARE = 16 }; /* of the hold, for which a slot may wait for more work */
    if (result->outcome != MT_OUTCOME_SUCCEEDED)
        return 0;
    if (hold_us > 0)
        return result->ended_us + (queued > 0 ? hold_us : hold_us / IDLE_SHARE);
    /* By the time half the backlog is used, so that more work arrives before it runs dry. */
    return held >= queued ? 0 : result->ended_us + MT_RESULT_HOLD_US;
}

struct mt_backlog {
    mt_buf bytes;
    MT_VEC(size_t) ends;
    size_t first;
};

static inline size_t mt_backlog_count(const struct mt_backlog *backlog) {
    return backlog->ends.count - backlog->first;
}

void mt_backlog_push(struct mt_backlog *backlog, struct mt_reader order);
/* These two need a backlog that is not empty. The order is valid until the next push. */
struct mt_reader mt_backlog_take_first(struct mt_backlog *backlog);
struct mt_ticket mt_backlog_take_last(struct mt_backlog *backlog);
void mt_backlog_release(struct mt_backlog *backlog);

#endif
