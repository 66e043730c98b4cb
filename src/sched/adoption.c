/* Takes in an attempt that an earlier leader of the run began. It runs already, so it is never
 * refused for lack of room: what is not free is owed to it, like a loan (see lending.c). */
#include "sched/core.h"

bool mt_sched_can_adopt(const struct mt_sched *sched, uint32_t task) {
    enum mt_phase phase = sched->tasks.at[task].phase;
    return phase >= MT_PHASE_READY && phase <= MT_PHASE_TOO_LATE;
}

uint32_t mt_sched_adopt(struct mt_sched *sched, int64_t now_us, const struct mt_adopted *attempt) {
    const struct mt_grant *wanted = attempt->grant;
    bool is_whole = true;
    MT_EACH (claim, wanted->claims) {
        int64_t amount = MT_MIN(sched->pool->counters.at[claim->counter].free, claim->amount);
        mt_pool_claim(sched->pool, &sched->offer, claim->counter, amount);
        is_whole &= amount == claim->amount;
    }
    MT_EACH (member, wanted->members)
        MT_PUSH(sched->offer.members, *member);
    sched->offer.slots = wanted->slots;
    mt_pool_end_pass(sched->pool);
    mt_ready_take_turn(sched, attempt->task);
    sched->tasks.at[attempt->task].attempts = attempt->number - 1;
    sched->now_us = attempt->started_us;
    mt_booking_start(sched, attempt->task);
    sched->now_us = now_us;
    uint32_t id = sched->actions.at[--sched->actions.count].booking;
    if (is_whole)
        return id;
    struct mt_booking *booking = &sched->bookings.at[id];
    for (size_t i = 0; i < wanted->claims.count; i++)
        MT_PUSH(booking->lent, wanted->claims.at[i].amount - booking->grant.claims.at[i].amount);
    booking->has_loan = true;
    MT_PUSH(sched->loans, id);
    return id;
}
