#include "rank0/lenders.h"

#include <signal.h>

/* A task that waits on an agent may have begun its next attempt before rank 0 hears of that. */
uint32_t mt_task_of_client(const struct mt_run_context *run, const struct mt_client *client) {
    struct mt_span span;
    struct mt_error unused;
    bool is_latest = client->task_id && client->attempt > 0 &&
                     mt_workload_find(run->workload, client->task_id, &span, &unused) &&
                     span.count == 1 &&
                     client->attempt == mt_sched_task(run->sched, span.first_task).attempts +
                                            mt_sched_is_queued(run->sched, span.first_task);
    return is_latest ? span.first_task : MT_NONE;
}

static uint64_t key_of(uint32_t task, uint32_t attempt) {
    return (uint64_t)task << 32 | attempt;
}

static bool is_running(const struct mt_lenders *lenders, struct mt_ticket ticket) {
    return mt_sched_is_running(lenders->run->sched, ticket.booking, ticket.task, ticket.attempt);
}

void mt_lenders_begin_wait(struct mt_lenders *lenders, uint32_t task, uint32_t attempt) {
    uint32_t place = mt_map_get(&lenders->place_of_attempt, key_of(task, attempt));
    if (place == MT_NONE) {
        place = (uint32_t)lenders->list.count;
        mt_map_put(&lenders->place_of_attempt, key_of(task, attempt), place);
        MT_PUSH(lenders->list, (struct mt_lender){.ticket = {MT_NONE, task, attempt}});
        lenders->has_unplaced = true;
    }
    lenders->list.at[place].waits++;
}

void mt_lenders_end_wait(struct mt_lenders *lenders, uint32_t task, uint32_t attempt) {
    uint32_t place = mt_map_get(&lenders->place_of_attempt, key_of(task, attempt));
    struct mt_lender *lender = &lenders->list.at[place];
    if (--lender->waits > 0)
        return;
    if (is_running(lenders, lender->ticket))
        mt_dispatch_lend(lenders->dispatch, lender->ticket.booking, false);
    *lender = lenders->list.at[--lenders->list.count];
    mt_map_put(&lenders->place_of_attempt, key_of(lender->ticket.task, lender->ticket.attempt),
               place);
    mt_map_remove(&lenders->place_of_attempt, key_of(task, attempt));
}

static void find_bookings(struct mt_lenders *lenders) {
    const struct mt_run_context *run = lenders->run;
    lenders->has_unplaced = false;
    MT_EACH (booking, *mt_sched_live_bookings(run->sched)) {
        struct mt_ticket ticket = mt_ticket_of(run, *booking);
        uint32_t place =
            mt_map_get(&lenders->place_of_attempt, key_of(ticket.task, ticket.attempt));
        if (place == MT_NONE || lenders->list.at[place].ticket.booking != MT_NONE)
            continue;
        lenders->list.at[place].ticket = ticket;
        mt_dispatch_lend(lenders->dispatch, *booking, true);
    }
    MT_EACH (lender, lenders->list)
        lenders->has_unplaced |= lender->ticket.booking == MT_NONE &&
                                 mt_sched_is_queued(run->sched, lender->ticket.task);
}

void mt_lenders_step(struct mt_lenders *lenders) {
    const struct mt_run_context *run = lenders->run;
    if (lenders->has_unplaced)
        find_bookings(lenders);
    if (lenders->list.count == 0 || !mt_sched_is_stopping(run->sched) ||
        !mt_sched_is_at_rest(run->sched))
        return;
    /* What they wait for will not start, so they return to waiting and the run can end. */
    MT_EACH (lender, lenders->list) {
        if (!lender->is_stopped && is_running(lenders, lender->ticket))
            mt_dispatch_stop(lenders->dispatch,
                             &(struct mt_stop){lender->ticket, MT_OUTCOME_INTERRUPTED, SIGTERM,
                                               run->options->kill_grace_us,
                                               "interrupted: the run starts no more of the tasks "
                                               "that it waited for"});
        lender->is_stopped = true;
    }
}

void mt_lenders_release(struct mt_lenders *lenders) {
    MT_RELEASE(lenders->list);
    mt_map_release(&lenders->place_of_attempt);
}
