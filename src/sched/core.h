/* The state of the scheduling core. Only the files of this folder may include this header.
 *
 *   sched.c         the life cycle, and what drivers may ask
 *   dependencies.c  which tasks become ready, and which are skipped
 *   requests.c      what each task asks for, and asking for more
 *   queues.c        which ready queue a task has: there is one per shape
 *   ready.c         the tasks in those queues, and the order of the queues
 *   bookings.c      starting and ending attempts
 *   round.c         choosing what starts
 *   backfill.c      holding room for a blocked task
 *   prefetch.c      queueing tasks behind running ones, and taking them back
 *   bulk.c          when long tasks are queued too, and a host's results travel together
 *   health.c        hosts that fail everything
 *   timetable.c     following a plan
 *   work.c          the work that tasks have left, and their order by it
 *   preempt.c       taking room from running tasks
 *   cancel.c        cancelling tasks
 *   holds.c         holding definitions back, and withdrawing them
 *   lending.c       tasks that wait for others
 *   watching.c      tasks that a client waits for
 *   demand.c        how large a pool the tasks could fill
 *   adoption.c      attempts that an earlier leader began
 *   explain.c       why a task waits
 *   check.c         the invariants */
#ifndef MT_SCHED_CORE_H
#define MT_SCHED_CORE_H

#include "model/variety.h"
#include "sched/sched.h"

enum mt_phase {
    MT_PHASE_BLOCKED, /* waits for a dependency or for `submit_at` */
    MT_PHASE_READY,
    MT_PHASE_AWAITS_TURN, /* a suspect that waits while another suspect has the turn */
    MT_PHASE_PLANNED,     /* ready, and kept for its lane of the timetable */
    MT_PHASE_TOO_LATE,
    MT_PHASE_IN_DOUBT, /* it failed, but perhaps through its host's fault */
    MT_PHASE_QUEUED,
    MT_PHASE_RUNNING,
    MT_PHASE_SUCCEEDED, /* from here on, in the order of mt_state */
    MT_PHASE_FAILED,
    MT_PHASE_SKIPPED,
    MT_PHASE_CANCELLED,
};

struct mt_task {
    uint32_t def;
    uint32_t attempts, failures;
    uint32_t unmet_each; /* after_each edges with a partner that has not succeeded */
    uint8_t phase;
    uint8_t crashes;
    bool is_suspect : 1, is_cancelled : 1, is_withdrawn : 1;
    /* Set if the task was queued on an agent that died. It is never queued again, so that each
     * start reaches the journal. */
    bool is_push_only : 1;
    bool is_watched : 1, is_followed : 1;
    /* Its attempt has succeeded, but is not settled. A cancellation counts only if that is spoiled.
     */
    bool has_ended_well : 1, was_cancelled_late : 1;
    struct mt_steps steps;
};

struct mt_def_state {
    int64_t order;
    uint32_t queue;            /* for the definition's own shape */
    uint32_t variety;          /* its place in `varieties` plus one; 0 if its elements are alike */
    uint32_t unmet;            /* edges other than after_each, plus one until `submit_at` */
    uint32_t unfinished;       /* an empty array counts as one, so that it passes dependencies on */
    uint32_t first_each;       /* the after_each edges out of it, chained through `each_edges` */
    bool is_spoiled;           /* some element ended without success */
    bool is_held, is_given_up; /* the second: its tasks were skipped while it was held */
};

/* The queues of one array that has `max_parallel`; or a band, whose shapes differ only in memory,
 * and by less than a quarter. Only a family's first queue is among the active ones, so that all can
 * be left out at once, however many they are. */
struct mt_family {
    struct mt_heap queues; /* those that have a task to start */
    uint32_t max_parallel; /* UINT32_MAX: no limit */
    uint32_t bookings;
    uint32_t active_queue; /* or MT_NONE */
    uint32_t passed;       /* its queues that are passed over for now */
    bool is_passed_over;   /* as a whole */
};

/* The ready tasks of one shape. An entry covers the task `id`, and those of its kind (see
 * model/variety.h) up to `value`. Those that are no longer ready here are dropped lazily. */
struct mt_queue {
    struct mt_heap entries;
    uint32_t ready, bookings;
    uint32_t family;               /* in `families`, or MT_NONE */
    uint64_t placeable_in_version; /* the pool's version when the shape was last found to fit */
    bool is_unplaceable;

    uint64_t served_at; /* `slots_started` when a task of this queue last started */
    /* Starved: others have passed the queue for too long. Blocked: its first task found no room. */
    bool is_starved, is_blocked;
    int64_t lendable_slots;
    uint64_t blocked_at, long_runners_before;
    mt_ids held_hosts; /* in a large pool: see add_some_hosts in backfill.c */
    uint64_t held_for;

    double mean_run_us; /* 0 until one has ended */
    uint32_t run_samples;
    double typical_run_us; /* a mean that long tasks count for in full; at first an estimate */
    uint32_t typical_samples;
    bool is_bulk, is_gathered; /* the second: one agent of each host starts its tasks */
    struct mt_shape shape;
};

/* What a task exceeded in an earlier run, until the pool is known. */
struct mt_overrun {
    uint32_t task;
    struct mt_exceeded exceeded;
};

/* What backfill keeps free for one blocked task. */
struct mt_hold {
    uint32_t queue;
    bool is_current;
    int64_t start_us; /* when the task should fit; MT_NEVER if estimates do not tell */
    struct mt_grant held;
    int64_t slots;       /* of those that are free, the ones that it keeps from others */
    uint64_t counted_at; /* `slots_started` when that was counted */
};

struct mt_deferred {
    uint32_t queue;
    struct mt_heap_entry entry;
};

struct mt_host_health {
    mt_ids doubted;
    uint32_t probe; /* the task that is being tried on another host, or MT_NONE */
    uint32_t false_alarms;
    int64_t last_failure_us, slowest_us;
    bool has_succeeded, is_known_bad;
};

/* An edge of the kind MT_AFTER_EACH. */
struct mt_each_edge {
    uint32_t next;
    /* By group of its join: the sources that have not succeeded, or MT_NONE once one never will. */
    uint32_t *unmet;
};

enum { MT_MAX_HOLDS = 4 };
/* Where withdrawn tasks are counted once they have ended. */
enum { MT_COUNT_WITHDRAWN = MT_STATE_COUNT };

struct mt_sched {
    const struct mt_workload *workload;
    struct mt_pool *pool;
    struct mt_sched_options options;
    int64_t now_us;
    enum mt_stop_reason stop_reason;
    uint32_t counts[MT_STATE_COUNT + 1];
    uint32_t failed_this_run, too_late_count;
    MT_VEC(struct mt_action) actions;
    size_t next_action;

    MT_VEC(struct mt_task) tasks;
    MT_VEC(struct mt_def_state) defs;
    size_t admitted;
    struct mt_estimate_sum estimates;
    MT_VEC(struct mt_each_edge) each_edges; /* by edge */
    mt_ids ended_tasks, ended_defs;         /* their dependents have not been updated yet */
    struct mt_heap arrivals;

    MT_VEC(struct mt_queue) queues;
    mt_ids queue_by_shape; /* for the workload's shapes */
    struct mt_map queue_by_hash, band_by_hash;
    MT_VEC(struct mt_variety *) varieties;
    MT_VEC(struct mt_overrun) overruns;
    MT_VEC(struct mt_family) families;
    mt_ids family_places;
    struct mt_heap active; /* queues that could start their first task, in that task's order */
    mt_ids active_places;
    mt_ids unplaceable;
    uint64_t pool_version;
    mt_ids suspects;
    size_t next_suspect;
    uint32_t suspect_out; /* the one suspect that has the turn to run, or MT_NONE */

    MT_VEC(struct mt_booking) bookings;
    mt_ids live, free_bookings;
    /* The live bookings of one member by that agent plus one, and first those of several. */
    MT_VEC(mt_ids) bookings_by_agent;
    uint64_t slots_started, next_starvation_check, next_full_plan;

    struct mt_grant offer; /* the placement under consideration */
    struct mt_hold holds[MT_MAX_HOLDS];
    size_t hold_count;
    mt_ids passed_queues;
    MT_VEC(struct mt_deferred) deferred;

    MT_VEC(struct mt_host_health) health;
    mt_ids doubted_hosts;

    struct mt_timetable timetable;
    size_t planned_tasks;
    struct mt_heap strays; /* planned tasks, by when they may leave their lane */
    int64_t plan_reached_us;
    int64_t plan_delay_us; /* how late the last task that started in its lane was */

    size_t preemptible, leaving; /* bookings that may be preempted, and those told to checkpoint */
    mt_ids suspended;
    struct mt_map work_left_at; /* by preempted task */
    MT_VEC(int64_t) work_left_us;

    mt_ids loans;     /* bookings that lend, or have yet to get something back */
    uint32_t lending; /* how many of those lend */
    mt_ids watched_ends;
    size_t next_watched_end;
    bool watches_all;

    mt_ids refills;
    int64_t lowest_priority;
    size_t queued_count, unsettled_count;
    int64_t last_sweep_us;
};

static inline enum mt_state mt_phase_state(enum mt_phase phase) {
    return phase < MT_PHASE_RUNNING ? MT_WAITING
                                    : (enum mt_state)(phase - MT_PHASE_RUNNING + MT_RUNNING);
}

static inline size_t mt_count_of(const struct mt_task *task, enum mt_phase phase) {
    return task->is_withdrawn && phase >= MT_PHASE_SUCCEEDED ? (size_t)MT_COUNT_WITHDRAWN
                                                             : (size_t)mt_phase_state(phase);
}

static inline enum mt_phase mt_final_phase(enum mt_state state) {
    return (enum mt_phase)(state - MT_RUNNING + MT_PHASE_RUNNING);
}

uint32_t mt_queue_at_steps(const struct mt_sched *sched, uint32_t task, struct mt_steps steps);

static inline uint32_t mt_queue_of(const struct mt_sched *sched, uint32_t id) {
    const struct mt_task *task = &sched->tasks.at[id];
    const struct mt_def_state *def = &sched->defs.at[task->def];
    return def->variety == 0 && task->steps.memory == 0 ? def->queue
                                                        : mt_queue_at_steps(sched, id, task->steps);
}

static inline const struct mt_shape *mt_queue_shape(const struct mt_sched *sched, uint32_t queue) {
    return &sched->queues.at[queue].shape;
}

static inline struct mt_family *mt_family_of(const struct mt_sched *sched, uint32_t queue) {
    uint32_t family = sched->queues.at[queue].family;
    return family == MT_NONE ? NULL : &sched->families.at[family];
}

static inline bool mt_queue_has_limit(const struct mt_sched *sched, const struct mt_queue *queue) {
    return queue->family != MT_NONE && sched->families.at[queue->family].max_parallel != UINT32_MAX;
}

/* Whether the task may be queued, or have others queued behind it. A suspect may not, since its
 * start must be in the journal before it runs. Nor may a task that can be preempted, since it may
 * lose its booking before it ends. */
static inline bool mt_is_steady(const struct mt_sched *sched, uint32_t task) {
    return !sched->tasks.at[task].is_suspect &&
           mt_sched_def_of(sched, task)->terms->preempt == MT_PREEMPT_NEVER;
}

static inline const struct mt_variety *mt_variety_of(const struct mt_sched *sched, uint32_t task) {
    uint32_t variety = sched->defs.at[sched->tasks.at[task].def].variety;
    return variety == 0 ? NULL : sched->varieties.at[variety - 1];
}

static inline int64_t mt_task_estimate_us(const struct mt_sched *sched, uint32_t task) {
    return mt_estimate_of(mt_sched_def_of(sched, task), task);
}

static inline size_t mt_booking_queued(const struct mt_booking *booking) {
    return booking->queued.count - booking->next_queued;
}

void mt_set_phase(struct mt_sched *sched, uint32_t task, enum mt_phase phase);
void mt_emit(struct mt_sched *sched, enum mt_action_kind kind, uint32_t task, uint32_t booking);

/* Emits an action for `task`. If the last action has the same kind and cause, and covers the tasks
 * up to this one, that action is lengthened instead. */
void mt_emit_span(struct mt_sched *sched, enum mt_action_kind kind, uint32_t task, uint32_t cause);

enum mt_edge_status { MT_EDGE_PENDING, MT_EDGE_MET, MT_EDGE_BROKEN };

/* `task` is the waiting element; only after_each looks at it. */
enum mt_edge_status mt_edge_status(const struct mt_sched *sched, const struct mt_edge *edge,
                                   uint32_t task);
void mt_deps_admit(struct mt_sched *sched, uint32_t def);
void mt_deps_meet_one(struct mt_sched *sched, uint32_t def);
void mt_deps_skip_def(struct mt_sched *sched, uint32_t def, uint32_t cause);
void mt_deps_release_arrivals(struct mt_sched *sched);
/* mt_deps_end gives a task its final state, mt_deps_update_dependents releases or skips the
 * dependents of the tasks that have ended, and mt_deps_finish does both. */
void mt_deps_end(struct mt_sched *sched, uint32_t task, enum mt_state state);
void mt_deps_update_dependents(struct mt_sched *sched);
void mt_deps_finish(struct mt_sched *sched, uint32_t task, enum mt_state state);

/* Applies what mt_sched_restore_exceeded was told. */
void mt_steps_restore(struct mt_sched *sched);

/* These make the queues that a new definition's tasks start in, and one for a later step. */
void mt_ready_open_queues(struct mt_sched *sched, uint32_t def);
void mt_ready_open_queue(struct mt_sched *sched, uint32_t def, const struct mt_shape *shape);
/* Makes the blocked tasks of a span ready, as far as after_each allows. */
void mt_ready_release(struct mt_sched *sched, uint32_t first_task, uint32_t count);
void mt_ready_add(struct mt_sched *sched, uint32_t task);
/* Brings the queue's place among the active ones up to date. */
void mt_ready_refresh(struct mt_sched *sched, uint32_t queue);
void mt_ready_next_suspect(struct mt_sched *sched);
/* Returns false if the task is a suspect and another suspect has the turn. The task then waits. */
bool mt_ready_take_turn(struct mt_sched *sched, uint32_t task);

/* These hide a queue, its first entry or its first task until mt_ready_bring_back is called. */
void mt_ready_pass_over(struct mt_sched *sched, uint32_t queue);
void mt_ready_defer_entry(struct mt_sched *sched, uint32_t queue);
void mt_ready_defer_task(struct mt_sched *sched, uint32_t queue);
void mt_ready_bring_back(struct mt_sched *sched);

/* Until the first deadline of the grant's jobs. */
int64_t mt_time_left_us(const struct mt_sched *sched, const struct mt_grant *grant);
bool mt_ends_in_time(const struct mt_sched *sched, uint32_t task, const struct mt_grant *grant);
/* On the fastest agent, for a task with an estimate. */
double mt_least_run_us(const struct mt_sched *sched, uint32_t task);
bool mt_is_too_late_anywhere(const struct mt_sched *sched, uint32_t task);

void mt_timetable_make(struct mt_sched *sched);
void mt_timetable_release(struct mt_sched *sched);
/* Keeps a task that has become ready for its lane, if it has one. */
bool mt_timetable_holds(struct mt_sched *sched, uint32_t task);
void mt_timetable_note_end(struct mt_sched *sched, uint32_t task);
/* Moves planned tasks to the ready queues: those that have waited too long, or `all`. */
void mt_timetable_let_stray(struct mt_sched *sched, bool all);
int64_t mt_timetable_next_stray_us(const struct mt_sched *sched);
void mt_timetable_start(struct mt_sched *sched);

/* The work left of a running task, and of one that is yet to start. Either can be MT_UNKNOWN_US. */
int64_t mt_work_left_us(const struct mt_sched *sched, const struct mt_booking *booking);
int64_t mt_work_to_do_us(const struct mt_sched *sched, uint32_t task);
void mt_work_begin(const struct mt_sched *sched, struct mt_booking *booking);
/* Remembers what a preempted task has left, for its next attempt. */
void mt_work_keep(struct mt_sched *sched, const struct mt_booking *booking);
/* The task's place in the policy's order, with that much work left. */
struct mt_key mt_work_key(const struct mt_sched *sched, uint32_t task, int64_t work_us);
/* The key of a ready task. Work done before a preemption counts only if the task `is_alone` in its
 * queue entry, since all tasks of an entry share one key. */
struct mt_key mt_ready_key(const struct mt_sched *sched, uint32_t task, bool is_alone);
/* How long the next attempt of a task with an estimate should take, after any preemptions. */
double mt_attempt_us(const struct mt_sched *sched, uint32_t task, double time_per_work);

void mt_preempt_note_start(struct mt_sched *sched, struct mt_booking *booking);
void mt_preempt_note_end(struct mt_sched *sched, uint32_t booking, enum mt_outcome outcome);
/* Whether some running task has a lower priority than `task` and may be preempted. */
bool mt_preempt_outranks_any(const struct mt_sched *sched, uint32_t task);
void mt_preempt_make_room(struct mt_sched *sched);
/* Continues the suspended tasks whose slots are free and that come ahead of `before` in the order.
 * With NULL, their place in the order does not matter. */
void mt_preempt_resume(struct mt_sched *sched, const struct mt_heap_entry *before);

/* Starts the task on `sched->offer`. */
void mt_booking_start(struct mt_sched *sched, uint32_t task);
/* How long the task should take on the grant, or MT_UNKNOWN_US. */
int64_t mt_expected_run_us(const struct mt_sched *sched, uint32_t task,
                           const struct mt_grant *grant);

void mt_backfill_mark_starved(struct mt_sched *sched);
void mt_backfill_note_blocked(struct mt_sched *sched, uint32_t queue);
enum mt_passage { MT_PASSES, MT_SHORTER_MAY_PASS, MT_SHAPE_MAY_NOT_PASS };
/* Refuses most tasks that may not pass by counting slots, which is far cheaper than placing them.
 * MT_PASSES only says that the task has to be tried. */
enum mt_passage mt_backfill_rule_out(struct mt_sched *sched, uint32_t queue, uint32_t task);
/* Decides whether the task, placed in `sched->offer`, may start ahead of the blocked tasks. If so,
 * the offer holds a placement afterwards, perhaps another one. If not, it is empty. */
enum mt_passage mt_backfill_try_pass(struct mt_sched *sched, uint32_t task);

void mt_health_note_success(struct mt_sched *sched, uint32_t task, uint32_t host);
/* Reports the failure of a task with no retries left. Returns true if the host may be to blame, so
 * that the task is now in doubt or ready again, and false if the failure is final. */
bool mt_health_doubts_failure(struct mt_sched *sched, uint32_t task, uint32_t host, int64_t run_us);
int64_t mt_health_review(struct mt_sched *sched);
/* Makes every failure in doubt final. This is for when nothing runs, so that no more evidence can
 * come. Returns whether any host was in doubt. */
bool mt_health_end_all_doubts(struct mt_sched *sched);

/* A definition that a task waits for has an order below this. */
#define MT_FAVOURED_ORDER (INT64_MIN / 2)
/* Gives the slots of the tasks that wait, and takes back what is free for those that go on. */
void mt_loans_settle(struct mt_sched *sched);
/* If nothing can run, has one waiting task lend more. Returns whether one did. */
bool mt_loans_raise(struct mt_sched *sched);
void mt_loan_end(struct mt_sched *sched, uint32_t booking);
void mt_loan_return_turn(struct mt_sched *sched, uint32_t booking);

void mt_bulk_note_end(struct mt_sched *sched, struct mt_queue *queue, int64_t run_us);
/* Comes just before the task starts on `sched->offer`, whose member it may change. */
void mt_bulk_prepare_start(struct mt_sched *sched, uint32_t task);

void mt_prefetch_note_end(struct mt_sched *sched, uint32_t booking, int64_t run_us);
void mt_prefetch_note_start(struct mt_sched *sched, uint32_t booking);
int64_t mt_prefetch_round(struct mt_sched *sched);

#endif
