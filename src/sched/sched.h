/* The scheduling core decides which task runs where and when. Timestamped events go in, and actions
 * come out.
 *
 * It touches no MPI, clock, file or global state. Events only update the state: a driver (rank 0,
 * the simulator or a test) reports all events that it has, calls mt_sched_round once, and carries
 * out the actions. Times are microseconds since the run began. */
#ifndef MT_SCHED_SCHED_H
#define MT_SCHED_SCHED_H

#include "model/requests.h"
#include "model/state.h"
#include "sched/policy.h"
#include "sched/pool.h"

/* A suspect is a task that may have killed its agent. Suspects run one at a time, so that the next
 * crash shows which is guilty. The tasks of a lost agent with more slots than this become suspects
 * only near their crash limit: isolating so many would cost more than further crashes. */
enum { MT_MOST_ISOLATED = 64 };

enum mt_dispatch { MT_DISPATCH_AUTO, MT_DISPATCH_PUSH, MT_DISPATCH_PULL };

struct mt_sched_options {
    const struct mt_policy *policy;
    enum mt_dispatch dispatch;
    bool backfill;
    bool stays;           /* an idle run is not over until it is stopped */
    bool watches_hosts;   /* see health.c; needs several hosts, and no `max_failures` */
    bool isolates_early;  /* one lost agent is enough to make its tasks suspects */
    bool weighs_restarts; /* preempts only where that gains more than the restart costs */
    double bytes_per_us;  /* for planning; 0: transfers are free */
    uint64_t seed;
    const struct mt_learned_options *learned;
    uint32_t max_failures; /* 0: no limit */
    uint32_t bulk_from;    /* the bookings at which bulk.c begins, for tests; 0: its own number */
    int64_t deadline_us;   /* a task starts only if its estimate ends by then; or MT_NEVER */
};

/* A grant in use. Tasks of the same shape can be queued behind the running one, and take the
 * grant over in turn without a round trip to the scheduler. Ids are reused. */
struct mt_booking {
    uint32_t task; /* the running one; MT_NONE if the booking is free */
    uint32_t queue;
    int64_t started_us, expected_end_us;
    int64_t expected_run_us; /* as it was at the start; or MT_UNKNOWN_US */
    uint64_t sequence;       /* the slots started in the run before this attempt */
    mt_ids queued;           /* the tasks that wait behind it are those from `next_queued` on */
    uint32_t next_queued;
    uint32_t likely_next; /* only a hint at the first of those, for prefetching */
    uint32_t host;        /* of its only member, or MT_NONE */
    bool is_recalling, wants_refill, is_gathered;
    /* These three are only for a task that has waited for others: see lending.c. */
    bool is_lending, has_loan, has_lent_turn;
    struct mt_grant grant;
    uint32_t live_index, agent_index;
    MT_VEC(int64_t) lent; /* what each claim of the grant lacks */

    /* Only for a task that may be preempted. */
    int64_t work_us; /* estimated work left at `working_from_us`, at speed 1; or MT_UNKNOWN_US */
    int64_t working_from_us;
    double speed;
    bool is_leaving, is_suspended;
    struct mt_grant parked; /* the slots that it gives up while it is suspended */
};

enum mt_action_kind {
    MT_ACTION_START,      /* run `task` on the new `booking` */
    MT_ACTION_QUEUE,      /* send `task` to wait behind `booking` */
    MT_ACTION_RECALL,     /* ask the agent to return the tasks queued behind `booking` */
    MT_ACTION_ORPHANED,   /* `booking` lost a member: stop the rest, then report MT_OUTCOME_LOST */
    MT_ACTION_CHECKPOINT, /* have `booking` save itself and end; report MT_OUTCOME_PREEMPTED */
    MT_ACTION_SUSPEND,    /* stop `booking` in place; its slots count as free already */
    MT_ACTION_RESUME,
    MT_ACTION_CANCELLED, /* `count` tasks from `task` are cancelled, though some may still run */
    MT_ACTION_STOP,      /* end the cancelled `task`, if `booking` still runs it */
    MT_ACTION_FAILED,    /* the failure of `task` was in doubt, and is now final */
    MT_ACTION_HOST_SET_ASIDE, /* host `cause` failed `count` tasks, and `task` works elsewhere */
    MT_ACTION_SKIPPED, /* `count` tasks from `task` will not run, because of the task `cause` */
};

struct mt_action {
    enum mt_action_kind kind;
    uint32_t task, count;
    uint32_t booking;
    uint32_t cause; /* MT_NONE if a skip was caused by an empty array that was itself skipped */
};

/* What a task brings along from earlier runs. */
struct mt_past {
    enum mt_state state; /* final, or MT_WAITING */
    uint32_t attempts, failures, crashes;
    bool is_suspect; /* it may have killed an agent, so it runs apart from other suspects */
};

/* An attempt that has given up its booking, and whose outcome is not certain yet. */
struct mt_unsettled {
    uint32_t task, host;
    int64_t run_us;
    bool asks_for_more; /* it exceeded a limit, and the task runs again with a higher one */
};

enum mt_raise {
    MT_RAISE_NONE, /* it exceeded no limit, or the last in its list */
    MT_RAISE_GRANTED,
    MT_RAISE_FITS_NOWHERE,
};

struct mt_sched;

/* The workload must be resolved, and both it and the pool must outlive the core. Agents may be
 * added to the pool at any time. */
struct mt_sched *mt_sched_create(const struct mt_workload *workload, struct mt_pool *pool,
                                 const struct mt_sched_options *options);
void mt_sched_destroy(struct mt_sched *sched);
/* Makes room for new definitions, so that their tasks can be restored or held. */
void mt_sched_cover(struct mt_sched *sched);
void mt_sched_restore(struct mt_sched *sched, uint32_t task, const struct mt_past *past);
/* Follows mt_sched_restore. The task starts with the first limits in its lists that are above
 * these, or else with the largest that fit. */
void mt_sched_restore_exceeded(struct mt_sched *sched, uint32_t task, struct mt_exceeded exceeded);
/* Takes in the definitions that are new since the last call. Comes after all restores. */
void mt_sched_admit(struct mt_sched *sched, int64_t now_us);
/* Takes in new elements of an array of like tasks that wait for nothing, and for which nothing
 * waits. Other new ids of the workload are that array's spare ones. */
void mt_sched_grow(struct mt_sched *sched, struct mt_span added);

/* Comes before the definition is admitted. None of its tasks starts until it is let go. */
void mt_sched_hold(struct mt_sched *sched, uint32_t def);
void mt_sched_let_go(struct mt_sched *sched, uint32_t def);
/* Whether it is held, and all dependencies that its tasks have in common are met. */
bool mt_sched_is_only_held(const struct mt_sched *sched, uint32_t def);
/* These two end the waiting tasks of a held definition. The second emits no action for them. */
void mt_sched_skip_held(struct mt_sched *sched, uint32_t def, uint32_t cause);
void mt_sched_fail_held(struct mt_sched *sched, uint32_t def);
/* Cancels the definitions, which must include all their dependents. Once their tasks have ended,
 * they are in no count. */
void mt_sched_withdraw(struct mt_sched *sched, const mt_ids *defs);

/* An attempt that an earlier leader of the run began. The claims of its grant are yet to be made.
 */
struct mt_adopted {
    uint32_t task, number;
    const struct mt_grant *grant;
    int64_t started_us;
};

/* Whether the task waits for nothing but room. */
bool mt_sched_can_adopt(const struct mt_sched *sched, uint32_t task);
/* Returns its booking, and emits no action. */
uint32_t mt_sched_adopt(struct mt_sched *sched, int64_t now_us, const struct mt_adopted *attempt);

/* Has the processor fetch what the end of that attempt will touch. */
void mt_sched_prefetch(const struct mt_sched *sched, uint32_t booking, uint32_t task);
/* Whether a result is about the attempt that runs on that booking. The driver must ignore any other
 * result as late. It must also ignore all that a lost agent sends: tasks that were queued there
 * keep their attempt numbers, so this check would not catch their results. */
bool mt_sched_is_running(const struct mt_sched *sched, uint32_t booking, uint32_t task,
                         uint32_t attempt);
/* Afterwards the booking is free, or runs the next task that was queued behind it. */
void mt_sched_task_ended(struct mt_sched *sched, int64_t now_us, uint32_t booking,
                         enum mt_outcome outcome);
/* These do what mt_sched_task_ended does in two steps, for an attempt whose output has yet to be
 * saved. Between the steps its slots serve other tasks, and it still counts as running. */
struct mt_unsettled mt_sched_vacate(struct mt_sched *sched, int64_t now_us, uint32_t booking,
                                    enum mt_outcome outcome);
void mt_sched_settle(struct mt_sched *sched, struct mt_unsettled attempt, enum mt_outcome outcome);
/* Comes between those two steps. If the attempt failed for exceeding a limit, this moves its task
 * on to the next in the list, and the failure then uses no retry. Unless the answer is
 * MT_RAISE_NONE, `*next_limit` is that limit, in bytes or microseconds. */
enum mt_raise mt_sched_raise_limit(struct mt_sched *sched, struct mt_unsettled *attempt,
                                   enum mt_cause cause, int64_t *next_limit);
/* A queued task came back unstarted. False if it is not queued there. */
bool mt_sched_task_returned(struct mt_sched *sched, uint32_t booking, uint32_t task);
/* Returns how many of the tasks had not ended yet. They end as cancelled, whatever their attempts
 * report. */
uint32_t mt_sched_cancel(struct mt_sched *sched, const struct mt_span *spans, size_t count);
bool mt_sched_is_cancelled(const struct mt_sched *sched, uint32_t task);
/* The running task waits for others from now on, or does so no more: see lending.c. */
void mt_sched_lend(struct mt_sched *sched, uint32_t booking, bool is_lending);
void mt_sched_favour(struct mt_sched *sched, struct mt_span awaited, uint32_t waiter);
/* Whether no task runs but those that wait for others. */
bool mt_sched_is_at_rest(const struct mt_sched *sched);
/* After a round: whether there are such tasks, and time alone will start no other. */
bool mt_sched_is_deadlocked(const struct mt_sched *sched);
/* After a round: whether a task is ready that fits no host. */
bool mt_sched_lacks_host(const struct mt_sched *sched);

/* The end of a watched task is handed out once, however it comes about. A followed task is one
 * whose output is wanted too. */
void mt_sched_watch(struct mt_sched *sched, uint32_t task, bool wants_output);
void mt_sched_watch_all(struct mt_sched *sched, bool watches);
bool mt_sched_is_watched(const struct mt_sched *sched, uint32_t task);
bool mt_sched_is_followed(const struct mt_sched *sched, uint32_t task);
uint32_t mt_sched_next_watched_end(struct mt_sched *sched); /* or MT_NONE */

void mt_sched_agent_lost(struct mt_sched *sched, uint32_t agent);
/* Corrects the core's estimate: the running task has `work_us` of work left at `from_us`. */
void mt_sched_set_work(struct mt_sched *sched, uint32_t booking, int64_t work_us, int64_t from_us);
/* After a later deadline, tasks whose estimates did not fit are considered again. */
void mt_sched_set_deadline(struct mt_sched *sched, int64_t deadline_us);
/* Nothing starts from now on. The first reason given is kept. */
void mt_sched_stop(struct mt_sched *sched, enum mt_stop_reason reason);
/* The tasks that are failed already count towards `max_failures`. */
void mt_sched_count_earlier_failures(struct mt_sched *sched);
/* Takes a stop back, if it was for that reason. */
void mt_sched_go_on(struct mt_sched *sched, enum mt_stop_reason reason);

bool mt_sched_is_stopping(const struct mt_sched *sched);

/* Starts what can start. Returns when it needs another round if no event comes, or MT_NEVER. */
int64_t mt_sched_round(struct mt_sched *sched, int64_t now_us);
bool mt_sched_next_action(struct mt_sched *sched, struct mt_action *action);
/* After a round: why the run is over, or MT_STOP_NONE while it goes on. */
enum mt_stop_reason mt_sched_verdict(const struct mt_sched *sched);

const struct mt_booking *mt_sched_booking(const struct mt_sched *sched, uint32_t booking);
/* How long the agent may keep the booking's results, to send them with others; mostly 0. */
int64_t mt_sched_hold_us(const struct mt_sched *sched, uint32_t booking);
const mt_ids *mt_sched_live_bookings(const struct mt_sched *sched);
const uint32_t *mt_sched_counts(const struct mt_sched *sched); /* by mt_state */
uint32_t mt_sched_task_count(const struct mt_sched *sched);    /* the sum of those */
/* Whether the task is withdrawn, or only a spare id. */
bool mt_sched_is_hidden(const struct mt_sched *sched, uint32_t task);
/* Whether it waits on an agent, which may have started it by now. */
bool mt_sched_is_queued(const struct mt_sched *sched, uint32_t task);
/* How many tasks of the definition have yet to end. */
uint32_t mt_sched_unfinished(const struct mt_sched *sched, uint32_t def);
struct mt_past mt_sched_task(const struct mt_sched *sched, uint32_t task);
const struct mt_def *mt_sched_def_of(const struct mt_sched *sched, uint32_t task);
/* What the task's running or next attempt asks for. */
struct mt_task_request mt_sched_request(const struct mt_sched *sched, uint32_t task);
struct mt_exceeded mt_sched_exceeded(const struct mt_sched *sched, uint32_t task);
/* Whether the task was left out because its estimate ends after the deadline. */
bool mt_sched_is_too_late(const struct mt_sched *sched, uint32_t task);

/* Appends why a task waits, or nothing if only its dependencies or `submit_at` hold it back. It
 * visits every task. */
void mt_sched_explain(const struct mt_sched *sched, uint32_t task, mt_buf *out);

struct mt_demand_limits {
    double most_pools;  /* counting may stop here */
    int64_t longest_us; /* a task that is too late for this pool counts if it takes no longer */
    bool groups_grow;   /* further pools would add to a group, so that wider tasks fit */
};

struct mt_demand {
    double pools;     /* how many pools like this one the running and the ready tasks could fill */
    bool has_waiting; /* some of those tasks do not run */
    bool awaits_growth; /* some fit only in a larger group */
};

/* It visits every shape, and may visit every task. */
struct mt_demand mt_sched_demand(const struct mt_sched *sched, struct mt_demand_limits limits);

/* Whether the task, or any, has failed on a host that may be to blame. */
bool mt_sched_is_in_doubt(const struct mt_sched *sched, uint32_t task);
bool mt_sched_has_doubts(const struct mt_sched *sched);

/* How long a microsecond of the task's work takes on the grant's slowest member. */
double mt_time_per_work(const struct mt_pool *pool, const struct mt_def *def,
                        const struct mt_grant *grant);
/* Whether the run is small enough to plan. If not, a planning policy only orders the tasks. */
bool mt_sched_can_plan(const struct mt_workload *workload, const struct mt_pool *pool);
#define MT_TOO_LARGE_TO_PLAN                                                                       \
    "too many tasks and slots to plan ahead; tasks go in the order of blevel"

/* Recomputes all derived state and compares. For tests: it visits everything. */
bool mt_sched_check(const struct mt_sched *sched, struct mt_error *error);

#endif
