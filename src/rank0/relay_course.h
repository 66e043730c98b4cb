/* Follows the end of a job that has joined a run: it works, then drains, then stops its tasks. The
 * causes are the same as for a leader, but what to do about them is for the relay and the leader.
 */
#ifndef MT_RANK0_RELAY_COURSE_H
#define MT_RANK0_RELAY_COURSE_H

#include "comm/job_frames.h"
#include "rank0/allocation.h"

struct mt_relay_course {
    struct mt_allocation *allocation;
    struct mt_job_news news;
    bool was_warned, was_terminated; /* by signals */
};

/* Returns whether the news has changed. `*wake_us` gets the time of the next change. */
bool mt_relay_course_step(struct mt_relay_course *course, int64_t now_us, int64_t *wake_us);

#endif
