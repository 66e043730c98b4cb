/* The scheduling core: timestamped events in, actions out.
 *
 * It touches no MPI, clock, file or global state. Events only update the state; a driver reports
 * all that it has, calls mt_sched_round once, and carries out the actions. Times are microseconds
 * since the run began. */
#ifndef MT_SCHED_SCHED_H
#define MT_SCHED_SCHED_H

#include "model/state.h"
#include "sched/policy.h"
#include "sched/pool.h"

/* Suspects run one at a time. The loss of an agent with more slots than this makes no suspects
 * until their crash limit is near: isolating so many would cost more than further crashes. */
enum { MT_MOST_ISOLATED = 64 };

enum mt_dispatch { MT_DISPATCH_AUTO, MT_DISPATCH_PUSH, MT_DISPATCH_PULL };

struct mt_sched_options {
    const struct mt_policy *policy;
    enum mt_dispatch dispatch;
    bool backfill;
    bool stays;          /* an idle run is not over until it is stopped */
    bool watches_hosts;  /* for ones that fail everything; needs several, and no `max_failures` */
    bool isolates_early; /* a task caught in one agent loss is a suspect, not only near its limit */
    bool weighs_restarts; /* preempts only where that gains more than the restart costs */
    double bytes_per_us;  /* for planning; 0: transfers are free */
    uint64_t seed;
    const struct mt_learned_options *learned;
    uint32_t max_failures; /* 0: no limit */
    int64_t deadline_us;   /* a task starts only if its estimate ends by then; or MT_NEVER */
};

/* A grant in use. Tasks of the same shape can be queued behind the running one, and take the
 * grant over in turn without a round trip to the scheduler. Ids are reused. */
struct mt_booking {
    struct mt_grant grant;
    uint32_t task; /* the running one; MT_NONE if the booking is free */
    uint32_t queue;
    int64_t started_us, expected_end_us;
    uint64_t sequence; /* in the count of slots started */
    mt_ids queued;     /* the part from `next_queued` on */
    uint32_t next_queued;
    uint32_t live_index;
    bool is_recalling, wants_refill;

    /* Only for a task that may be preempted. */
    int64_t work_us; /* left by its estimate at `working_from_us`, at speed 1; or MT_UNKNOWN_US */
    int64_t working_from_us;
    double speed;
    bool is_leaving, is_suspended;
    struct mt_grant parked; /* the slots that it gives up while it is suspended */
};

enum mt_action_kind {
    MT_ACTION_START,      /* run `task` on the new `booking` */
    MT_ACTION_QUEUE,      /* send `task` to wait behind `booking` */
    MT_ACTION_RECALL,     /* ask for what is queued behind `booking` */
    MT_ACTION_ORPHANED,   /* `booking` lost a member: stop the rest, then report MT_OUTCOME_LOST */
    MT_ACTION_CHECKPOINT, /* have `booking` save itself and end; report MT_OUTCOME_PREEMPTED */
    MT_ACTION_SUSPEND,    /* stop `booking` in place; its slots count as free already */
    MT_ACTION_RESUME,
    MT_ACTION_CANCELLED, /* `count` tasks from `task` are cancelled, though some may still run */
    MT_ACTION_STOP,      /* end the cancelled `task`, if `booking` still runs it */
    MT_ACTION_FAILED,    /* the failure of `task`, which was left waiting, stands after all */
    MT_ACTION_HOST_SET_ASIDE, /* host `cause` failed `count` tasks, and `task` works elsewhere */
    MT_ACTION_SKIPPED, /* `count` tasks from `task` will not run, because of the task `cause` */
};

struct mt_action {
    enum mt_action_kind kind;
    uint32_t task, count;
    uint32_t booking;
    uint32_t cause; /* MT_NONE: an empty array that was skipped itself */
};

/* What a task brings along from earlier runs. */
struct mt_past {
    enum mt_state state; /* final, or MT_WAITING */
    uint32_t attempts, failures, crashes;
    bool is_suspect; /* of killing agents: runs apart from other suspects */
};

/* An attempt that has given up its booking, and whose outcome is not certain yet. */
struct mt_unsettled {
    uint32_t task, host;
    int64_t run_us;
};

struct mt_sched;

/* The resolved workload and the pool outlive it. Agents may be added to the pool at any time. */
struct mt_sched *mt_sched_create(const struct mt_workload *workload, struct mt_pool *pool,
                                 const struct mt_sched_options *options);
void mt_sched_destroy(struct mt_sched *sched);
void mt_sched_restore(struct mt_sched *sched, uint32_t task, const struct mt_past *past);
/* Takes in the definitions that are new since the last call. Comes after all restores. */
void mt_sched_admit(struct mt_sched *sched, int64_t now_us);

/* Whether a result is about the attempt that runs on that booking. Others are late: ignore them.
 * Ignore all that a lost agent sends, too: its queued tasks keep their attempt numbers. */
bool mt_sched_is_running(const struct mt_sched *sched, uint32_t booking, uint32_t task,
                         uint32_t attempt);
/* Afterwards the booking is free, or runs the next task that was queued behind it. */
void mt_sched_task_ended(struct mt_sched *sched, int64_t now_us, uint32_t booking,
                         enum mt_outcome outcome);
/* The same in two steps, for an attempt whose output has yet to be saved. Between them its slots
 * serve other tasks, and it still counts as running. */
struct mt_unsettled mt_sched_vacate(struct mt_sched *sched, int64_t now_us, uint32_t booking,
                                    enum mt_outcome outcome);
void mt_sched_settle(struct mt_sched *sched, struct mt_unsettled attempt, enum mt_outcome outcome);
/* A queued task came back unstarted. False if it is not queued there. */
bool mt_sched_task_returned(struct mt_sched *sched, uint32_t booking, uint32_t task);
/* Returns how many had not ended yet. Those end as cancelled, whatever their attempts report. */
uint32_t mt_sched_cancel(struct mt_sched *sched, const struct mt_span *spans, size_t count);
bool mt_sched_is_cancelled(const struct mt_sched *sched, uint32_t task);
void mt_sched_agent_lost(struct mt_sched *sched, uint32_t agent);
/* For a driver that knows better when a running task gets on with its work. */
void mt_sched_set_work(struct mt_sched *sched, uint32_t booking, int64_t work_us, int64_t from_us);
/* After a later deadline, tasks whose estimates did not fit are considered again. */
void mt_sched_set_deadline(struct mt_sched *sched, int64_t deadline_us);
/* Nothing starts from now on. The first reason given is kept. */
void mt_sched_stop(struct mt_sched *sched, enum mt_stop_reason reason);

bool mt_sched_is_stopping(const struct mt_sched *sched);

/* Starts what can start. Returns when it needs another round if no event comes, or MT_NEVER. */
int64_t mt_sched_round(struct mt_sched *sched, int64_t now_us);
bool mt_sched_next_action(struct mt_sched *sched, struct mt_action *action);
/* After a round: why the run is over, or MT_STOP_NONE while it goes on. */
enum mt_stop_reason mt_sched_verdict(const struct mt_sched *sched);

const struct mt_booking *mt_sched_booking(const struct mt_sched *sched, uint32_t booking);
const mt_ids *mt_sched_live_bookings(const struct mt_sched *sched);
const uint32_t *mt_sched_counts(const struct mt_sched *sched); /* by mt_state */
struct mt_past mt_sched_task(const struct mt_sched *sched, uint32_t task);
const struct mt_def *mt_sched_def_of(const struct mt_sched *sched, uint32_t task);
/* Whether the task was left out because its estimate ends after the deadline. */
bool mt_sched_is_too_late(const struct mt_sched *sched, uint32_t task);

/* Appends why a task waits, or nothing if only its dependencies or `submit_at` hold it back. It
 * visits every task. */
void mt_sched_explain(const struct mt_sched *sched, uint32_t task, mt_buf *out);

/* Whether the task, or any, has failed on a host that may be to blame. */
bool mt_sched_is_in_doubt(const struct mt_sched *sched, uint32_t task);
bool mt_sched_has_doubts(const struct mt_sched *sched);

/* How long a microsecond of the task's work takes there. The slowest member sets the pace. */
double mt_time_per_work(const struct mt_pool *pool, const struct mt_def *def,
                        const struct mt_grant *grant);
/* Without a plan, a planning policy only orders the tasks. */
bool mt_sched_can_plan(const struct mt_workload *workload, const struct mt_pool *pool);
#define MT_TOO_LARGE_TO_PLAN                                                                       \
    "too many tasks and slots to plan ahead; tasks go in the order of blevel"

/* Recomputes all derived state and compares. For tests: it visits everything. */
bool mt_sched_check(const struct mt_sched *sched, struct mt_error *error);

#endif
