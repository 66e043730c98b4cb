#include "rank0/allocation.h"

#include "base/units.h"
#include "os/worker.h"
#include "site/batch.h"

#define DEFAULT_DRAIN_US (60 * MT_SECOND_US)
#define SHORTEST_INTERVAL_US (2 * MT_SECOND_US)
#define LONGEST_INTERVAL_US (60 * MT_SECOND_US)
#define LONGEST_DOUBT_US (10 * MT_SECOND_US)
#define PRECISION_US (2 * MT_SECOND_US) /* answers are in whole seconds */

struct mt_allocation {
    const struct mt_run_options *options;
    struct mt_worker *worker; /* NULL if there is nobody to ask */
    struct mt_deadlines deadlines;
    bool has_changed, is_asking;
    int64_t asked_us;           /* when the last question was put */
    int64_t wake_us;            /* when the loop was last asked to come back */
    int64_t doubted_us;         /* the last deadline that was put in doubt */
    int64_t doubt_until_us;     /* after which that deadline holds without an answer */
    struct mt_batch_end answer; /* the worker thread owns this while it asks */
    int64_t answered_end_us;    /* and this too */
};

struct mt_deadlines mt_deadlines_of(const struct mt_run_options *options, int64_t start_us,
                                    int64_t end_us) {
    if (end_us == MT_NEVER)
        return (struct mt_deadlines){MT_NEVER, MT_NEVER, MT_NEVER, NULL};
    int64_t walltime_us = end_us - start_us, grace_us = options->kill_grace_us;
    int64_t drain_us =
        options->drain_us < 0 ? MT_MIN(DEFAULT_DRAIN_US, walltime_us / 10) : options->drain_us;
    /* The kill grace must not take up most of a short allocation. */
    if (grace_us > walltime_us / 3)
        grace_us = MT_MIN(grace_us, MT_MAX(drain_us, walltime_us / 20));
    return (struct mt_deadlines){end_us - MT_MAX(drain_us, grace_us), end_us - grace_us, end_us,
                                 NULL};
}

int64_t mt_grace_before(const struct mt_run_options *options, int64_t end_us, int64_t now_us) {
    return MT_MAX(MT_MIN(options->kill_grace_us, end_us - now_us - MT_SECOND_US / 2), 0);
}

static void set_end(struct mt_allocation *allocation, int64_t end_us, const char *source) {
    allocation->deadlines =
        mt_deadlines_of(allocation->options, allocation->options->process_start_us, end_us);
    allocation->deadlines.source = source;
}

struct mt_allocation *mt_allocation_create(struct mt_loop *loop,
                                           const struct mt_run_options *options) {
    struct mt_allocation *allocation = mt_alloc(1, sizeof *allocation);
    allocation->options = options;
    allocation->doubted_us = allocation->wake_us = MT_NEVER;
    if (options->walltime_us == 0 && mt_batch_job_id())
        allocation->worker = mt_worker_create(loop);
    if (options->walltime_us > 0)
        set_end(allocation, options->process_start_us + options->walltime_us, "--walltime");
    else
        set_end(allocation, MT_NEVER, NULL);
    return allocation;
}

void mt_allocation_destroy(struct mt_allocation *allocation) {
    if (allocation->worker)
        mt_worker_destroy(allocation->worker);
    if (!allocation->is_asking) /* else the abandoned thread still writes to it */
        free(allocation);
}

static int64_t end_of(struct mt_batch_end end) {
    return !end.source || end.left_us == MT_NEVER ? MT_NEVER : mt_now_us() + end.left_us;
}

void mt_allocation_find_end(struct mt_allocation *allocation) {
    if (!allocation->worker)
        return;
    allocation->asked_us = mt_now_us();
    struct mt_batch_end end = mt_batch_ask_end();
    if (!end.source)
        end = mt_batch_stated_end();
    set_end(allocation, end_of(end), end.source);
}

const struct mt_deadlines *mt_allocation_deadlines(const struct mt_allocation *allocation) {
    return &allocation->deadlines;
}

static void ask(void *context) {
    struct mt_allocation *allocation = context;
    allocation->answer = mt_batch_ask_end();
    allocation->answered_end_us = end_of(allocation->answer);
}

/* Without an answer, the end stays where it was. */
static void on_answered(void *context) {
    struct mt_allocation *allocation = context;
    int64_t old_us = allocation->deadlines.end_us, new_us = allocation->answered_end_us;
    allocation->is_asking = false;
    if (allocation->asked_us >= allocation->doubted_us)
        allocation->doubt_until_us = 0;
    if (allocation->answer.source && (new_us < old_us - PRECISION_US ||
                                      new_us - PRECISION_US - allocation->answer.lag_us > old_us)) {
        set_end(allocation, new_us, allocation->answer.source);
        allocation->has_changed = true;
        allocation->doubt_until_us = 0;
    }
}

/* The later of the two deadlines that have passed, or MT_NEVER. */
static int64_t passed_deadline(const struct mt_deadlines *deadlines, int64_t now_us) {
    return now_us >= deadlines->terminate_us ? deadlines->terminate_us
           : now_us >= deadlines->drain_us   ? deadlines->drain_us
                                             : MT_NEVER;
}

/* Holds a deadline back until the batch system confirms it, for about a quarter of the time left. A
 * run that is already past its end was suspended, so it can afford the longest wait. */
static void begin_doubt(struct mt_allocation *allocation, int64_t deadline_us, int64_t now_us) {
    int64_t left_us = allocation->deadlines.end_us - now_us;
    allocation->doubted_us = deadline_us;
    allocation->doubt_until_us =
        now_us + (left_us < -PRECISION_US
                      ? LONGEST_DOUBT_US
                      : MT_MIN(MT_MAX(left_us / 4, MT_SECOND_US), LONGEST_DOUBT_US));
}

int64_t mt_allocation_step(struct mt_allocation *allocation, int64_t now_us) {
    if (!allocation->worker)
        return MT_NEVER;
    int64_t passed_us = passed_deadline(&allocation->deadlines, now_us);
    bool needs_confirming = passed_us != MT_NEVER && allocation->asked_us < passed_us;
    if (needs_confirming &&
        (allocation->doubted_us == MT_NEVER || allocation->doubted_us < passed_us))
        begin_doubt(allocation, passed_us, now_us);
    else if (now_us - PRECISION_US > allocation->wake_us) /* the job may have been suspended */
        begin_doubt(allocation, now_us, now_us);
    /* The batch system serves all users, so it is asked rarely while the end is far off. */
    int64_t tenth_us = (allocation->deadlines.end_us - allocation->asked_us) / 10;
    int64_t due_us =
        allocation->asked_us + MT_MIN(MT_MAX(tenth_us, SHORTEST_INTERVAL_US), LONGEST_INTERVAL_US);
    if (!allocation->is_asking && (needs_confirming || now_us >= due_us)) {
        allocation->is_asking = true;
        allocation->asked_us = now_us;
        mt_worker_submit(allocation->worker, ask, on_answered, allocation);
    }
    allocation->wake_us = allocation->is_asking ? MT_NEVER : due_us;
    return mt_allocation_is_in_doubt(allocation, now_us) ? allocation->doubt_until_us
                                                         : allocation->wake_us;
}

bool mt_allocation_is_in_doubt(const struct mt_allocation *allocation, int64_t now_us) {
    return now_us < allocation->doubt_until_us;
}

bool mt_allocation_take_change(struct mt_allocation *allocation) {
    bool has_changed = allocation->has_changed;
    allocation->has_changed = false;
    return has_changed;
}
