/* The core's actions become messages and records; agents' results become events and records. */
#include "model/replay.h"
#include "rank0/run_state.h"

#include <signal.h>

struct mt_ticket mt_running_ticket(const struct mt_run *run, uint32_t booking) {
    uint32_t task = mt_sched_booking(run->sched, booking)->task;
    return (struct mt_ticket){booking, task, mt_sched_task(run->sched, task).attempts};
}

static bool is_running(const struct mt_run *run, struct mt_ticket ticket) {
    return mt_sched_is_running(run->sched, ticket.booking, ticket.task, ticket.attempt);
}

static uint32_t lead_of(const struct mt_run *run, uint32_t booking) {
    return mt_sched_booking(run->sched, booking)->grant.members.at[0].agent;
}

/* A sleep as long as the task would take there, less what it did before it was preempted. */
static struct mt_reader replay_command(struct mt_run *run, const struct mt_def *def, uint32_t id) {
    const struct mt_booking *booking = mt_sched_booking(run->sched, id);
    double work_us = (double)mt_true_work_us(def, 0);
    if (def->terms->preempt != MT_PREEMPT_NEVER && def->estimate_us > 0)
        work_us = MT_MAX(work_us - (double)(def->estimate_us - booking->work_us), 0);
    run->replay.count = 0;
    mt_encode_sleep(&run->replay,
                    (int64_t)(work_us * mt_time_per_work(run->pool, def, &booking->grant)));
    return mt_reader_of(run->replay.at, run->replay.count);
}

struct mt_order mt_order_for(struct mt_run *run, struct mt_ticket ticket) {
    const struct mt_def *def = mt_sched_def_of(run->sched, ticket.task);
    struct mt_order order = {.ticket = ticket,
                             .instance = mt_instance_of(def, ticket.task, ticket.attempt),
                             .time_limit_us = def->terms->time_limit_us,
                             .memory_bytes = mt_def_shape(run->workload, def)->memory_bytes,
                             .placement.gpus = "",
                             .background = (enum mt_background)def->terms->background,
                             .is_awaited = mt_def_is_awaited(run->workload, def, ticket.task),
                             .process = MT_NONE};
    if (run->options->replay_scale > 0)
        order.instance.command = replay_command(run, def, ticket.booking);
    mt_deliveries_fill_order(run->deliveries, &order);
    return order;
}

static void send_order(struct mt_run *run, struct mt_ticket ticket) {
    const mt_buf *placements = &run->seats.at[ticket.booking].placements;
    struct mt_reader members = mt_reader_of(placements->at, placements->count),
                     only = mt_get_bytes(&members);
    struct mt_order order = mt_order_for(run, ticket);
    order.placement = mt_get_placement(&only);
    mt_put_order(mt_to_agent(run, lead_of(run, ticket.booking), MT_MSG_RUN), &order);
}

static void launch(struct mt_run *run, struct mt_ticket ticket) {
    if (mt_def_shape(run->workload, mt_sched_def_of(run->sched, ticket.task))->layout ==
        MT_LAYOUT_SINGLE)
        send_order(run, ticket);
    else
        mt_gangs_start(run, ticket);
}

/* Agents that only lend slots follow the members. */
static struct mt_reader with_lenders(struct mt_run *run, uint32_t booking,
                                     struct mt_reader member_sites) {
    const struct mt_grant *grant = &mt_sched_booking(run->sched, booking)->grant;
    const struct mt_member *next = grant->members.at, *end = next + grant->members.count;
    run->sites.count = 0;
    mt_buf_add(&run->sites, member_sites.at, member_sites.left);
    MT_EACH (claim, grant->claims) {
        const struct mt_counter *counter = &run->pool->counters.at[claim->counter];
        if (counter->kind == MT_COUNTER_SLOTS && next < end && counter->owner == next->agent)
            next++;
        else if (counter->kind == MT_COUNTER_SLOTS)
            mt_put_site(&run->sites,
                        (struct mt_site){.rank = run->roster.ranks.at[counter->owner]});
    }
    return mt_reader_of(run->sites.at, run->sites.count);
}

static struct mt_reader unread_sites(struct mt_run *run, uint32_t booking) {
    run->scratch.count = 0;
    MT_EACH (member, mt_sched_booking(run->sched, booking)->grant.members)
        mt_put_site(&run->scratch,
                    (struct mt_site){run->roster.ranks.at[member->agent], 0, MT_OUTPUT_TO_END});
    return mt_reader_of(run->scratch.at, run->scratch.count);
}

static void record_start(struct mt_run *run, uint32_t booking) {
    struct mt_attempt_record record =
        mt_attempt_on(run->session->identities, run->sched, booking, run->session->number);
    mt_attempt_add_standing(run->sched, &record);
    record.sites = with_lenders(run, booking, unread_sites(run, booking));
    record.first_part = mt_deliveries_first_part(run->deliveries, record.task);
    mt_put_attempt(mt_recorder_buffer(run->recorder), MT_RECORD_START, &record);
    run->seats.at[booking].is_start_unrecorded = false;
}

static void start(struct mt_run *run, uint32_t booking) {
    struct mt_ticket ticket = mt_running_ticket(run, booking);
    mt_seat_take(run, booking);
    record_start(run, booking);
    /* If a suspect brings the whole job down, the journal must show that it was running. */
    if (mt_sched_task(run->sched, ticket.task).is_suspect)
        MT_PUSH(run->held_starts, (struct mt_held_start){ticket, mt_recorder_mark(run->recorder)});
    else
        launch(run, ticket);
}

static void stop_cancelled(struct mt_run *run, uint32_t booking, uint32_t task) {
    if (mt_sched_booking(run->sched, booking)->task == task &&
        mt_sched_is_cancelled(run->sched, task))
        mt_dispatch_stop(run, &(struct mt_stop){mt_running_ticket(run, booking),
                                                MT_OUTCOME_CANCELLED, SIGTERM,
                                                run->options->kill_grace_us, MT_CANCELLED_REASON});
}

static void release_held_starts(struct mt_run *run) {
    for (size_t i = run->held_starts.count; i-- > 0;) {
        struct mt_held_start held = run->held_starts.at[i];
        if (!mt_recorder_has_synced(run->recorder, held.mark) && run->give_up_at_us == 0)
            continue;
        run->held_starts.at[i] = run->held_starts.at[--run->held_starts.count];
        if (is_running(run, held.ticket))
            launch(run, held.ticket);
        stop_cancelled(run, held.ticket.booking, held.ticket.task);
    }
}

static void record_end(struct mt_run *run, const struct mt_attempt_record *record) {
    mt_put_attempt(mt_recorder_buffer(run->recorder), MT_RECORD_END, record);
    run->finished += record->state == MT_SUCCEEDED || record->state == MT_FAILED;
    if (record->state == MT_FAILED)
        mt_console_keep_failure(run, record);
}

/* A failure in doubt is recorded as waiting, and again if it stands. Its slot time counts then. */
static void keep_doubted(struct mt_run *run, struct mt_attempt_record *record) {
    mt_map_put(&run->doubted_at, record->task, (uint32_t)run->doubted.count);
    mt_put_attempt(&run->doubted, MT_RECORD_END, record);
    record->slots = 0;
}

static void record_standing_failure(struct mt_run *run, uint32_t task) {
    size_t offset = mt_map_get(&run->doubted_at, task);
    enum mt_record_type type;
    struct mt_reader body;
    MT_ASSERT(mt_record_parse(mt_reader_of(run->doubted.at + offset, run->doubted.count - offset),
                              &type, &body) > 0);
    struct mt_attempt_record record = mt_get_attempt(&body, type);
    record.state = MT_FAILED;
    record_end(run, &record);
}

static void announce_bad_host(struct mt_run *run, const struct mt_action *action) {
    run->scratch.count = 0;
    mt_def_add_task_id(&run->scratch, mt_sched_def_of(run->sched, action->task), action->task);
    mt_console_note(run,
                    "host %s is set aside: it failed %u tasks in a row, and one of them (%s) works "
                    "elsewhere; they all run again on other hosts",
                    run->pool->host_names.at[action->cause], action->count,
                    mt_buf_text(&run->scratch));
}

void mt_dispatch_settled(void *context, struct mt_unsettled attempt,
                         struct mt_attempt_record *record) {
    struct mt_run *run = context;
    if (run->phase != MT_RUN_RUNNING)
        return;
    mt_sched_settle(run->sched, attempt, record->outcome);
    mt_attempt_add_standing(run->sched, record);
    char *verdict = NULL;
    if (record->outcome == MT_OUTCOME_LOST && record->state == MT_FAILED)
        record->reason = verdict =
            mt_format("%s; that makes %u, its crash_limit", record->reason, record->crashes);
    if (mt_sched_is_in_doubt(run->sched, record->task))
        keep_doubted(run, record);
    record_end(run, record);
    mt_deliveries_note_end(run->deliveries, record);
    free(verdict);
}

void mt_dispatch_conclude(struct mt_run *run, const struct mt_result *result,
                          struct mt_reader sites) {
    uint32_t booking = result->ticket.booking;
    struct mt_attempt_record record =
        mt_attempt_on(run->session->identities, run->sched, booking, run->session->number);
    record.end_us = MT_MAX(result->ended_us, record.start_us);
    if (result->run_us > 0)
        record.start_us = MT_MAX(record.start_us, record.end_us - result->run_us);
    record.sites = with_lenders(run, booking, sites);
    record.outcome = result->outcome;
    record.exit_code = result->exit_code;
    record.signal = result->signal;
    record.cpu_us = result->cpu_us;
    record.max_rss_bytes = result->max_rss_bytes;
    record.reason = result->reason;
    record.first_part = mt_deliveries_first_part(run->deliveries, record.task);
    record.cause = mt_result_cause(result);
    mt_settling_add(run->settling,
                    mt_sched_vacate(run->sched, record.end_us, booking, result->outcome), &record,
                    result->is_unsaved ? mt_get_site(&sites).rank : MT_NONE,
                    result->outcome == MT_OUTCOME_FAILED &&
                        mt_sched_task(run->sched, record.task).failures <
                            mt_sched_def_of(run->sched, record.task)->terms->retries);
    /* A queued task has taken over. Most end within the same batch, and need no START record. */
    struct mt_seat *seat = &run->seats.at[booking];
    bool goes_on = mt_sched_booking(run->sched, booking)->task != MT_NONE;
    if (goes_on && !seat->is_start_unrecorded)
        MT_PUSH(run->unrecorded_starts, booking);
    seat->is_start_unrecorded = goes_on;
    if (!goes_on)
        mt_seat_give_back(run, booking);
}

static void take_result(struct mt_run *run, uint32_t rank, const struct mt_result *result) {
    if (run->seats.at[result->ticket.booking].gang) {
        mt_gangs_result(run, rank, result);
        return;
    }
    run->scratch.count = 0;
    mt_put_site(&run->scratch, (struct mt_site){rank, result->output_offset, result->output_bytes});
    mt_dispatch_conclude(run, result, mt_reader_of(run->scratch.at, run->scratch.count));
}

void mt_dispatch_result(struct mt_run *run, uint32_t rank, struct mt_reader body) {
    int64_t sent_us = mt_get_int(&body);
    struct mt_result result = mt_get_result(&body);
    if (!is_running(run, result.ticket))
        return;
    /* Hosts' clocks differ, so only how long ago it ended is taken from the agent. */
    result.ended_us += mt_run_time_us(run) - sent_us;
    take_result(run, rank, &result);
}

void mt_dispatch_returned(struct mt_run *run, uint32_t rank, struct mt_ticket ticket) {
    if (mt_sched_task_returned(run->sched, ticket.booking, ticket.task)) {
        mt_deliveries_forget_order(run->deliveries, ticket.task);
        return;
    }
    if (!is_running(run, ticket))
        return;
    struct mt_result result =
        mt_result_of(ticket, MT_OUTCOME_INTERRUPTED, "interrupted before it began");
    result.ended_us = mt_run_time_us(run);
    take_result(run, rank, &result);
}

void mt_dispatch_stop(struct mt_run *run, const struct mt_stop *stop) {
    if (run->seats.at[stop->ticket.booking].gang)
        mt_gangs_stop(run, stop);
    else
        mt_put_stop_request(mt_to_agent(run, lead_of(run, stop->ticket.booking), MT_MSG_STOP),
                            stop);
}

static void orphan(struct mt_run *run, uint32_t booking) {
    uint32_t lost = lead_of(run, booking);
    MT_EACH (member, mt_sched_booking(run->sched, booking)->grant.members)
        if (run->roster.peers[run->roster.ranks.at[member->agent]].is_lost)
            lost = member->agent;
    char *reason = mt_format("lost with its agent, rank %u on %s", run->roster.ranks.at[lost],
                             mt_agent_host_name(run->pool, lost));
    struct mt_result result =
        mt_result_of(mt_running_ticket(run, booking), MT_OUTCOME_LOST, reason);
    result.ended_us = mt_run_time_us(run);
    if (run->seats.at[booking].gang)
        mt_gangs_orphaned(run, &result);
    else
        mt_dispatch_conclude(run, &result, unread_sites(run, booking));
    free(reason);
}

static void checkpoint(struct mt_run *run, uint32_t booking) {
    struct mt_ticket ticket = mt_running_ticket(run, booking);
    run->preemption.overhead_us +=
        mt_sched_def_of(run->sched, ticket.task)->terms->restart_overhead_us;
    mt_dispatch_stop(run, &(struct mt_stop){ticket, MT_OUTCOME_PREEMPTED, SIGUSR1,
                                            run->options->kill_grace_us,
                                            "preempted: told to checkpoint"});
}

static void set_paused(struct mt_run *run, uint32_t booking, bool is_paused) {
    run->preemption.suspensions += is_paused;
    mt_put_pause(mt_recorder_buffer(run->recorder),
                 (struct mt_pause_record){mt_running_ticket(run, booking).task, mt_run_time_us(run),
                                          is_paused});
    mt_seat_set_paused(run, booking, is_paused);
    MT_EACH (member, mt_sched_booking(run->sched, booking)->grant.members) {
        mt_buf *out = mt_to_agent(run, member->agent, MT_MSG_PAUSE);
        mt_put_ticket(out, mt_running_ticket(run, booking));
        mt_put_uint(out, is_paused);
    }
}

void mt_dispatch_actions(struct mt_run *run) {
    for (struct mt_action action; mt_sched_next_action(run->sched, &action);) {
        if (action.kind == MT_ACTION_START)
            start(run, action.booking);
        else if (action.kind == MT_ACTION_QUEUE)
            send_order(run,
                       (struct mt_ticket){action.booking, action.task,
                                          mt_sched_task(run->sched, action.task).attempts + 1});
        else if (action.kind == MT_ACTION_RECALL)
            mt_put_uint(mt_to_agent(run, lead_of(run, action.booking), MT_MSG_RECALL),
                        action.booking);
        else if (action.kind == MT_ACTION_ORPHANED)
            orphan(run, action.booking);
        else if (action.kind == MT_ACTION_FAILED)
            record_standing_failure(run, action.task);
        else if (action.kind == MT_ACTION_HOST_SET_ASIDE)
            announce_bad_host(run, &action);
        else if (action.kind == MT_ACTION_CHECKPOINT)
            checkpoint(run, action.booking);
        else if (action.kind == MT_ACTION_SUSPEND || action.kind == MT_ACTION_RESUME)
            set_paused(run, action.booking, action.kind == MT_ACTION_SUSPEND);
        else if (action.kind == MT_ACTION_STOP)
            stop_cancelled(run, action.booking, action.task);
        else if (action.kind == MT_ACTION_CANCELLED)
            mt_put_cancelled(mt_recorder_buffer(run->recorder), &action);
        else
            mt_put_skipped(mt_recorder_buffer(run->recorder), run->sched, &action);
    }
    if (run->doubted.count > 0 && !mt_sched_has_doubts(run->sched)) {
        run->doubted.count = 0;
        mt_map_release(&run->doubted_at);
    }
    MT_EACH (booking, run->unrecorded_starts)
        if (run->seats.at[*booking].is_start_unrecorded)
            record_start(run, *booking);
    run->unrecorded_starts.count = 0;
    release_held_starts(run);
}
