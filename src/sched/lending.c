/* A task that waits for others lends what it holds, so that it cannot deadlock the run.
 *
 * Its slots go at once. Its memory, GPUs, resources and its place under `max_parallel` are still in
 * use, so they go only when nothing else could run. When the wait is over the task goes on at once,
 * and takes back what is free ahead of any task that could start. To make it wait for its own
 * slots would tie it to whichever long task has borrowed them.
 *
 * What a task waits for goes before other tasks of the same priority. Otherwise every task that
 * will wait would start before any that is waited for. */
#include "sched/core.h"

void mt_sched_lend(struct mt_sched *sched, uint32_t id, bool is_lending) {
    struct mt_booking *booking = &sched->bookings.at[id];
    if (booking->is_lending == is_lending)
        return;
    booking->is_lending = is_lending;
    sched->lending += (uint32_t)(is_lending ? 1 : -1);
    if (is_lending && !booking->has_loan)
        MT_PUSH(sched->loans, id);
    booking->has_loan |= is_lending;
    if (is_lending && booking->task == sched->suspect_out)
        mt_ready_next_suspect(sched);
}

bool mt_sched_is_at_rest(const struct mt_sched *sched) {
    return sched->counts[MT_RUNNING] == sched->lending;
}

/* What only the deadline holds back is no deadlock: the run stops there, and can be continued. */
bool mt_sched_is_deadlocked(const struct mt_sched *sched) {
    return sched->lending > 0 && mt_sched_is_at_rest(sched) &&
           sched->live.count == sched->lending && sched->stop_reason == MT_STOP_NONE &&
           sched->now_us <= sched->options.deadline_us && sched->queued_count == 0 &&
           sched->arrivals.count == 0 && sched->active.count == 0 && sched->too_late_count == 0;
}

bool mt_sched_lacks_host(const struct mt_sched *sched) {
    return sched->unplaceable.count > 0;
}

/* Returns whether there was anything to give. A claim stays in its place, with less in it. */
static bool give(struct mt_sched *sched, struct mt_booking *booking, bool only_slots) {
    bool has_given = false;
    if (booking->is_suspended || booking->is_leaving)
        return false;
    while (booking->lent.count < booking->grant.claims.count)
        MT_PUSH(booking->lent, 0);
    MT_EACH (claim, booking->grant.claims) {
        if (claim->amount == 0 ||
            (only_slots && sched->pool->counters.at[claim->counter].kind != MT_COUNTER_SLOTS))
            continue;
        mt_pool_give(sched->pool, &(struct mt_grant){.claims = {claim, 1, 1}});
        booking->lent.at[claim - booking->grant.claims.at] += claim->amount;
        claim->amount = 0;
        has_given = true;
    }
    return has_given;
}

/* Returns whether it has everything back. */
static bool take_back(struct mt_sched *sched, struct mt_booking *booking) {
    bool is_whole = true;
    for (size_t i = 0; i < booking->lent.count; i++) {
        struct mt_claim *claim = &booking->grant.claims.at[i];
        struct mt_claim free = {
            claim->counter,
            MT_MIN(sched->pool->counters.at[claim->counter].free, booking->lent.at[i])};
        if (free.amount > 0)
            mt_pool_take(sched->pool, &(struct mt_grant){.claims = {&free, 1, 1}});
        claim->amount += free.amount;
        is_whole &= (booking->lent.at[i] -= free.amount) == 0;
    }
    return is_whole;
}

void mt_loan_end(struct mt_sched *sched, uint32_t id) {
    sched->bookings.at[id].has_loan = false;
    sched->bookings.at[id].lent.count = 0;
    mt_ids_remove(&sched->loans, id);
}

void mt_loans_settle(struct mt_sched *sched) {
    MT_EACH (id, sched->loans) {
        struct mt_booking *booking = &sched->bookings.at[*id];
        if (!booking->is_lending)
            continue;
        give(sched, booking, true);
        if (mt_booking_queued(booking) > 0 && !booking->is_recalling) {
            booking->is_recalling = true;
            mt_emit(sched, MT_ACTION_RECALL, booking->task, *id);
        }
    }
    for (size_t i = sched->loans.count; i-- > 0;) {
        struct mt_booking *booking = &sched->bookings.at[sched->loans.at[i]];
        if (!booking->is_lending && take_back(sched, booking))
            mt_loan_end(sched, sched->loans.at[i]);
    }
}

static bool give_turn(struct mt_sched *sched, struct mt_booking *booking) {
    struct mt_family *family = mt_family_of(sched, booking->queue);
    if (!family || booking->has_lent_turn || family->queues.count == 0 ||
        family->bookings < family->max_parallel)
        return false;
    booking->has_lent_turn = true;
    family->max_parallel++;
    mt_ready_refresh(sched, booking->queue);
    return true;
}

bool mt_loans_raise(struct mt_sched *sched) {
    /* A task that is on its way back from an agent may need nothing more. */
    if (sched->lending == 0 || !mt_sched_is_at_rest(sched) || sched->queued_count > 0 ||
        sched->arrivals.count > 0)
        return false;
    for (size_t i = sched->loans.count; sched->active.count > 0 && i-- > 0;)
        if (give(sched, &sched->bookings.at[sched->loans.at[i]], false))
            return true;
    for (size_t i = sched->loans.count; i-- > 0;)
        if (give_turn(sched, &sched->bookings.at[sched->loans.at[i]]))
            return true;
    return false;
}

void mt_loan_return_turn(struct mt_sched *sched, uint32_t id) {
    struct mt_booking *booking = &sched->bookings.at[id];
    booking->has_lent_turn = false;
    mt_family_of(sched, booking->queue)->max_parallel--;
    mt_ready_refresh(sched, booking->queue);
}

void mt_sched_favour(struct mt_sched *sched, struct mt_span span, uint32_t waiter) {
    int64_t order =
        MT_MIN(sched->defs.at[sched->tasks.at[waiter].def].order, MT_FAVOURED_ORDER) - 1;
    if (sched->defs.at[span.def].order <= order || span.def == sched->tasks.at[waiter].def)
        return;
    sched->defs.at[span.def].order = order;
    for (uint32_t task = span.first_task; task < span.first_task + span.count; task++) {
        if (sched->tasks.at[task].phase != MT_PHASE_READY || sched->tasks.at[task].is_suspect)
            continue;
        mt_set_phase(sched, task, MT_PHASE_BLOCKED);
        mt_ready_add(sched, task);
    }
}
