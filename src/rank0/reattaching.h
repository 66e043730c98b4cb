/* A task of `mtsched exec` lives no longer than its client. A handover cuts every client off, so
 * they get a moment to come back, and the tasks of those that do not leave the run. Nothing starts
 * meanwhile, since a task that runs again would send such a task a second time. */
#ifndef MT_RANK0_REATTACHING_H
#define MT_RANK0_REATTACHING_H

#include "rank0/context.h"

struct mt_reattaching {
    mt_ids defs;      /* whose clients are awaited */
    int64_t until_us; /* 0 until the clients are served */
};

void mt_reattaching_begin(struct mt_reattaching *reattaching, const struct mt_run_context *run);
/* Call this while clients are served. Returns until when it waits, or MT_NEVER if it does not. */
int64_t mt_reattaching_step(struct mt_reattaching *reattaching, const struct mt_run_context *run,
                            int64_t now_us);

#endif
