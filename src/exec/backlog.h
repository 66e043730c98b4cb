/* Queues the encoded orders that wait behind a running task. A zeroed backlog is empty. */
#ifndef MT_EXEC_BACKLOG_H
#define MT_EXEC_BACKLOG_H

#include "comm/messages.h"

/* Results of queued tasks travel in batches, but none is held longer than this. */
#define MT_RESULT_HOLD_US INT64_C(20000)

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
