/* Serves `submit`, `cancel` and `explain`: fetches requests from the mailbox on a thread, grants or
 * refuses them on the loop, and answers once their effects are safely in the journal. */
#ifndef MT_RANK0_STEERING_H
#define MT_RANK0_STEERING_H

#include "base/map.h"
#include "journal/mailbox.h"
#include "os/worker.h"

struct mt_steering {
    struct mt_worker *worker;
    mt_requests requests; /* the worker's, while it works */
    uint64_t mark;        /* the journal must have reached it before they are answered */
    int64_t next_look_us, last_request_us;
    struct mt_map granted; /* the names of this session's requests to submit */
    struct mt_map repeats; /* by token and attempt: how many of those were granted */
};

struct mt_run;

int64_t mt_steering_step(struct mt_run *run, int64_t now_us);
bool mt_steering_is_idle(const struct mt_steering *steering);
void mt_steering_release(struct mt_steering *steering);

#endif
