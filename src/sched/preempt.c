/* Preempts running tasks that allow it, to make room for ready tasks that come before them: by
 * priority under any policy, and by work left under a policy with a weight.
 *
 * The victims are found by a trial, which goes through the running tasks (runners) and the ready
 * ones in order. A task that does not fit displaces runners that come after it, the last first, if
 * that makes it fit. Otherwise it is passed over; under a policy that holds room for blocked tasks,
 * no later ready task is then tried. A runner never moves. Finally the trial's placements are
 * undone, and the runners that are still displaced are preempted. */
#include "sched/core.h"

#include <math.h>
#include <string.h>

struct runner {
    struct mt_heap_entry order; /* `value` is its booking */
    struct mt_grant yields;     /* what it would give up; the claims belong to the booking */
    bool is_out;
};

struct newcomer {
    const struct mt_shape *shape;
    struct mt_grant grant;
};

struct trial {
    struct mt_sched *sched;
    MT_VEC(struct runner) runners; /* in order */
    size_t next;                   /* those before it are decided */
    MT_VEC(struct newcomer) newcomers;
    bool is_blocked; /* a ready task did not fit, and later ones may have to wait for it */
};

void mt_preempt_note_start(struct mt_sched *sched, struct mt_booking *booking) {
    if (mt_sched_def_of(sched, booking->task)->terms->preempt == MT_PREEMPT_NEVER)
        return;
    mt_work_begin(sched, booking);
    sched->preemptible++;
}

void mt_preempt_note_end(struct mt_sched *sched, uint32_t id, enum mt_outcome outcome) {
    struct mt_booking *booking = &sched->bookings.at[id];
    if (mt_sched_def_of(sched, booking->task)->terms->preempt == MT_PREEMPT_NEVER)
        return;
    if (outcome == MT_OUTCOME_PREEMPTED)
        mt_work_keep(sched, booking);
    if (booking->is_suspended)
        mt_ids_remove(&sched->suspended, id);
    sched->leaving -= booking->is_leaving;
    sched->preemptible--;
    booking->is_leaving = booking->is_suspended = false;
    booking->parked.claims.count = 0;
}

static bool is_available(const struct mt_pool *pool, const struct mt_grant *grant) {
    MT_EACH (claim, grant->claims) {
        int64_t wanted = 0; /* fractions of one GPU can be claimed twice */
        for (const struct mt_claim *other = claim; other < grant->claims.at + grant->claims.count &&
                                                   (other == claim || claim->amount < MT_GPU_MILLI);
             other++)
            wanted += other->counter == claim->counter ? other->amount : 0;
        if (pool->counters.at[claim->counter].free < wanted)
            return false;
    }
    return true;
}

static struct mt_heap_entry order_of(const struct mt_sched *sched, uint32_t id) {
    const struct mt_booking *booking = &sched->bookings.at[id];
    struct mt_key key = mt_work_key(sched, booking->task, mt_work_left_us(sched, booking));
    /* Without a weight, only a higher priority comes before a task that already runs. */
    key.third = booking->task;
    if (!sched->options.policy->weight)
        key = (struct mt_key){key.first, INT64_MIN, INT64_MIN + booking->task};
    return (struct mt_heap_entry){key, 0, id};
}

static int compare_runners(const void *a, const void *b) {
    return mt_heap_before(&((const struct runner *)a)->order, &((const struct runner *)b)->order)
               ? -1
               : 1;
}

/* Only running tasks that come after the first ready task can be displaced. */
static void gather_runners(struct trial *trial) {
    struct mt_sched *sched = trial->sched;
    MT_EACH (id, sched->live) {
        struct mt_booking *booking = &sched->bookings.at[*id];
        enum mt_preempt mode = mt_sched_def_of(sched, booking->task)->terms->preempt;
        if (mode == MT_PREEMPT_NEVER || booking->is_suspended || booking->has_loan)
            continue;
        struct runner runner = {order_of(sched, *id), booking->grant, false};
        if (!mt_heap_before(&sched->active.at[0], &runner.order))
            continue;
        if (mode == MT_PREEMPT_SUSPEND) {
            booking->parked.claims.count = 0;
            MT_EACH (claim, booking->grant.claims)
                if (sched->pool->counters.at[claim->counter].kind == MT_COUNTER_SLOTS)
                    MT_PUSH(booking->parked.claims, *claim);
            runner.yields.claims = booking->parked.claims;
        }
        MT_PUSH(trial->runners, runner);
    }
    mt_sort(trial->runners.at, trial->runners.count, sizeof *trial->runners.at, compare_runners);
}

/* Tries to give a displaced runner its room back by placing the newcomers again. They may have
 * taken its very slots or GPUs although others were free. */
static bool place_around(struct trial *trial, const struct runner *runner) {
    struct mt_pool *pool = trial->sched->pool;
    MT_VEC(struct mt_grant) moved = {0};
    MT_EACH (newcomer, trial->newcomers)
        mt_pool_give(pool, &newcomer->grant);
    bool is_back = is_available(pool, &runner->yields), all_fit = is_back;
    if (is_back)
        mt_pool_take(pool, &runner->yields);
    while (all_fit && moved.count < trial->newcomers.count) {
        MT_PUSH(moved, (struct mt_grant){0});
        all_fit = mt_pool_place(pool, trial->newcomers.at[moved.count - 1].shape, MT_NONE,
                                &MT_LAST(moved));
    }
    for (size_t i = 0; i < moved.count; i++) {
        if (!all_fit)
            mt_pool_give(pool, &moved.at[i]);
        mt_grant_release(all_fit ? &trial->newcomers.at[i].grant : &moved.at[i]);
        if (all_fit)
            trial->newcomers.at[i].grant = moved.at[i];
    }
    if (is_back && !all_fit)
        mt_pool_give(pool, &runner->yields);
    for (size_t i = 0; !all_fit && i < trial->newcomers.count; i++)
        mt_pool_take(pool, &trial->newcomers.at[i].grant);
    MT_RELEASE(moved);
    return all_fit;
}

static bool take_back(struct trial *trial, struct runner *runner) {
    struct mt_pool *pool = trial->sched->pool;
    if (runner->is_out && is_available(pool, &runner->yields)) {
        mt_pool_take(pool, &runner->yields);
        runner->is_out = false;
    } else if (runner->is_out && pool->tally.free_slots >= runner->yields.slots) {
        runner->is_out = !place_around(trial, runner);
    }
    return !runner->is_out;
}

/* Whether preempting the victim gains more than its restart costs. The gain is how much sooner the
 * ready task starts, less, at equal priority, how long the victim then waits for that task. */
static bool is_worth_it(const struct mt_sched *sched, const struct runner *victim, uint32_t task) {
    const struct mt_booking *booking = &sched->bookings.at[victim->order.value];
    const struct mt_terms *terms = mt_sched_def_of(sched, booking->task)->terms;
    int64_t gain_us = mt_work_left_us(sched, booking);
    if (!sched->options.weighs_restarts || task == MT_NONE)
        return true;
    if (mt_sched_def_of(sched, task)->terms->priority > terms->priority)
        return gain_us <= 0 || gain_us > terms->restart_overhead_us;
    return gain_us != MT_UNKNOWN_US &&
           gain_us - MT_MAX(mt_work_to_do_us(sched, task), 0) > terms->restart_overhead_us;
}

static bool try_to_admit(struct trial *trial, struct runner *runner, uint32_t task) {
    if (runner)
        return take_back(trial, runner);
    struct newcomer newcomer = {.shape =
                                    mt_queue_shape(trial->sched, mt_queue_of(trial->sched, task))};
    if (!mt_pool_place(trial->sched->pool, newcomer.shape, MT_NONE, &newcomer.grant))
        return false;
    if (!mt_ends_in_time(trial->sched, task, &newcomer.grant)) {
        mt_pool_undo_reserve(trial->sched->pool, &newcomer.grant);
        mt_grant_release(&newcomer.grant);
        return false;
    }
    MT_PUSH(trial->newcomers, newcomer);
    return true;
}

/* Finds room for a displaced `runner`, or for the ready `task` if `runner` is NULL. */
static bool admit(struct trial *trial, struct runner *runner, uint32_t task) {
    struct mt_sched *sched = trial->sched;
    const struct mt_shape *shape = runner ? NULL : mt_queue_shape(sched, mt_queue_of(sched, task));
    int64_t within_reach = sched->pool->tally.free_slots;
    for (size_t i = trial->next; i < trial->runners.count; i++)
        within_reach += trial->runners.at[i].is_out ? 0 : trial->runners.at[i].yields.slots;
    if (shape && within_reach < (int64_t)shape->width * shape->cpus)
        return false;
    size_t displaced = trial->runners.count;
    bool fits = try_to_admit(trial, runner, task);
    while (!fits && displaced > trial->next) {
        struct runner *victim = &trial->runners.at[--displaced];
        if (victim->is_out || !is_worth_it(sched, victim, task))
            continue;
        mt_pool_give(sched->pool, &victim->yields);
        victim->is_out = true;
        fits = try_to_admit(trial, runner, task);
    }
    for (; displaced < trial->runners.count; displaced++)
        take_back(trial, &trial->runners.at[displaced]);
    return fits;
}

static void consider_first_ready(struct trial *trial) {
    struct mt_sched *sched = trial->sched;
    uint32_t queue = sched->active.at[0].id, task = sched->queues.at[queue].entries.at[0].id;
    const struct mt_family *family = mt_family_of(sched, queue);
    size_t on_trial = 0;
    for (size_t i = 0; family && i < sched->deferred.count; i++)
        on_trial += mt_family_of(sched, sched->deferred.at[i].queue) == family;
    bool has_turn = (!family || family->bookings + on_trial < family->max_parallel) &&
                    !mt_is_too_late_anywhere(sched, task);
    if (has_turn && !sched->tasks.at[task].is_suspect && admit(trial, NULL, task)) {
        mt_ready_defer_task(sched, queue);
        return;
    }
    trial->is_blocked = !sched->options.policy->weight && has_turn &&
                        mt_pool_fits(sched->pool, mt_queue_shape(sched, queue), MT_WHEN_EMPTY);
    mt_ready_pass_over(sched, queue);
}

static void evict(struct mt_sched *sched, uint32_t id) {
    struct mt_booking *booking = &sched->bookings.at[id];
    if (mt_sched_def_of(sched, booking->task)->terms->preempt == MT_PREEMPT_CHECKPOINT) {
        booking->is_leaving = true;
        sched->leaving++;
        mt_emit(sched, MT_ACTION_CHECKPOINT, booking->task, id);
        return;
    }
    size_t kept = 0;
    MT_EACH (claim, booking->grant.claims)
        if (sched->pool->counters.at[claim->counter].kind != MT_COUNTER_SLOTS)
            booking->grant.claims.at[kept++] = *claim;
    booking->grant.claims.count = kept;
    mt_pool_give(sched->pool, &booking->parked);
    booking->work_us = mt_work_left_us(sched, booking);
    booking->is_suspended = true;
    MT_PUSH(sched->suspended, id);
    mt_emit(sched, MT_ACTION_SUSPEND, booking->task, id);
}

bool mt_preempt_outranks_any(const struct mt_sched *sched, uint32_t task) {
    int64_t priority = mt_sched_def_of(sched, task)->terms->priority;
    for (size_t i = 0; sched->preemptible > 0 && i < sched->live.count; i++) {
        const struct mt_booking *booking = &sched->bookings.at[sched->live.at[i]];
        const struct mt_terms *terms = mt_sched_def_of(sched, booking->task)->terms;
        if (terms->preempt != MT_PREEMPT_NEVER && terms->priority < priority)
            return true;
    }
    return false;
}

void mt_preempt_make_room(struct mt_sched *sched) {
    if (sched->preemptible == 0 || sched->active.count == 0 || sched->leaving > 0)
        return;
    struct trial trial = {.sched = sched};
    gather_runners(&trial);
    while (trial.next < trial.runners.count) {
        struct runner *runner = &trial.runners.at[trial.next];
        if (!trial.is_blocked && sched->active.count > 0 &&
            mt_heap_before(&sched->active.at[0], &runner->order)) {
            consider_first_ready(&trial);
            continue;
        }
        trial.next++;
        if (runner->is_out)
            admit(&trial, runner, MT_NONE);
    }
    mt_ready_bring_back(sched);
    MT_EACH (newcomer, trial.newcomers) {
        mt_pool_give(sched->pool, &newcomer->grant);
        mt_grant_release(&newcomer->grant);
    }
    MT_EACH (runner, trial.runners) {
        if (runner->is_out) {
            mt_pool_take(sched->pool, &runner->yields);
            evict(sched, runner->order.value);
        }
    }
    mt_pool_end_pass(sched->pool);
    MT_RELEASE(trial.newcomers);
    MT_RELEASE(trial.runners);
}

/* Withdraws a suspension that the driver has not seen yet. The round can place tasks differently
 * from the trial, and so leave a victim's slots free after all. */
static bool take_back_suspension(struct mt_sched *sched, uint32_t booking) {
    for (size_t i = sched->actions.count; i-- > sched->next_action;) {
        struct mt_action *action = &sched->actions.at[i];
        if (action->kind == MT_ACTION_SUSPEND && action->booking == booking) {
            memmove(action, action + 1, (--sched->actions.count - i) * sizeof *action);
            return true;
        }
    }
    return false;
}

void mt_preempt_resume(struct mt_sched *sched, const struct mt_heap_entry *before) {
    for (size_t i = 0; i < sched->suspended.count;) {
        uint32_t id = sched->suspended.at[i];
        struct mt_booking *booking = &sched->bookings.at[id];
        struct mt_heap_entry order = order_of(sched, id);
        if ((before && !mt_heap_before(&order, before)) ||
            !is_available(sched->pool, &booking->parked)) {
            i++;
            continue;
        }
        mt_pool_take(sched->pool, &booking->parked);
        MT_EACH (claim, booking->parked.claims)
            MT_PUSH(booking->grant.claims, *claim);
        booking->is_suspended = false;
        booking->working_from_us = sched->now_us;
        if (booking->work_us != MT_UNKNOWN_US)
            booking->expected_end_us =
                sched->now_us + llround((double)booking->work_us / fmax(booking->speed, 1e-3));
        mt_ids_remove(&sched->suspended, id);
        if (!take_back_suspension(sched, id))
            mt_emit(sched, MT_ACTION_RESUME, booking->task, id);
    }
}
