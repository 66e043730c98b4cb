/* When the batch allocation ends, and what that means for a run. The end can move: an administrator
 * changes the limit, or the job is suspended. So the batch system is asked again from time to time,
 * off the loop, and always before the run acts on a deadline. */
#ifndef MT_RANK0_ALLOCATION_H
#define MT_RANK0_ALLOCATION_H

#include "os/loop.h"
#include "rank0/options.h"

/* When the run drains, when it stops its tasks, and when the allocation ends. The times are by the
 * monotonic clock, and are all MT_NEVER if there is no time limit. */
struct mt_deadlines {
    int64_t drain_us, terminate_us, end_us;
    const char *source; /* what stated the limit or its absence, or NULL if nothing did */
};

/* For an allocation that runs from `start_us` to `end_us`. */
struct mt_deadlines mt_deadlines_of(const struct mt_run_options *options, int64_t start_us,
                                    int64_t end_us);

/* The kill grace, shortened so that results can still arrive before `end_us`. */
int64_t mt_grace_before(const struct mt_run_options *options, int64_t end_us, int64_t now_us);

struct mt_allocation;

struct mt_allocation *mt_allocation_create(struct mt_loop *loop,
                                           const struct mt_run_options *options);
void mt_allocation_destroy(struct mt_allocation *allocation);

/* Finds the end for the first time. Blocks for some seconds at worst. */
void mt_allocation_find_end(struct mt_allocation *allocation);
const struct mt_deadlines *mt_allocation_deadlines(const struct mt_allocation *allocation);

/* Asks the batch system again if that is due. Returns when to call it next. */
int64_t mt_allocation_step(struct mt_allocation *allocation, int64_t now_us);
/* A deadline has passed, and the batch system has yet to say that it still holds. */
bool mt_allocation_is_in_doubt(const struct mt_allocation *allocation, int64_t now_us);
/* True once for each time that the end has moved. */
bool mt_allocation_take_change(struct mt_allocation *allocation);

#endif
