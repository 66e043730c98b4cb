#include "rank0/dispatch.h"

#include "model/replay.h"
#include "rank0/gangs.h"
#include "rank0/hub.h"
#include "rank0/warrants.h"
#include "resume/revisions.h"

#include <signal.h>

/* An attempt that starts only when its START record has reached the disk. */
struct held_start {
    struct mt_ticket ticket;
    uint64_t mark;
};

struct mt_dispatcher {
    const struct mt_run_context *run;
    const struct mt_roster *roster;
    struct mt_console *console;
    struct mt_attempt_log *log;
    struct mt_settling *settling;
    struct mt_placements *placements;
    struct mt_gangs *gangs;
    MT_VEC(struct held_start) held_starts;
    /* Bookings on which a queued task has taken over. Most such tasks end within the same batch of
     * messages, and then need no START record. */
    mt_ids taken_over;
    MT_VEC(bool) lacks_start_record; /* by booking */
    struct mt_sites *sites;
    /* The last whole order of this batch of actions, which later ones to that agent refer to. */
    struct mt_order last_order;
    uint32_t last_receiver;
    mt_buf sleep_command;
    struct mt_preemption_record preemptions;
};

static bool is_running(const struct mt_dispatcher *dispatch, struct mt_ticket ticket) {
    return mt_sched_is_running(dispatch->run->sched, ticket.booking, ticket.task, ticket.attempt);
}

/* Begins a message to the booking's first member, which is the only one for a single process. */
static mt_buf *to_lead(const struct mt_dispatcher *dispatch, uint32_t booking,
                       enum mt_message type) {
    return mt_message_begin(dispatch->run->transport, mt_sites_first(dispatch->sites, booking),
                            type);
}

void mt_dispatch_lend(struct mt_dispatcher *dispatch, uint32_t booking, bool is_lending) {
    struct mt_sched *sched = dispatch->run->sched;
    mt_sched_lend(sched, booking, is_lending);
    mt_placements_set_paused(dispatch->placements, booking,
                             is_lending || mt_sched_booking(sched, booking)->is_suspended);
}

static void end_attempt(void *context, const struct mt_result *result,
                        const struct mt_site *sites) {
    struct mt_dispatcher *dispatch = context;
    uint32_t booking = result->ticket.booking;
    if (mt_sched_booking(dispatch->run->sched, booking)->is_lending)
        mt_dispatch_lend(dispatch, booking, false);
    mt_attempt_log_end(dispatch->log, result, sites);
    bool goes_on = mt_sched_booking(dispatch->run->sched, booking)->task != MT_NONE;
    if (goes_on && !dispatch->lacks_start_record.at[booking])
        MT_PUSH(dispatch->taken_over, booking);
    dispatch->lacks_start_record.at[booking] = goes_on;
    if (!goes_on)
        mt_placements_give_back(dispatch->placements, booking);
}

struct mt_dispatcher *mt_dispatch_create(const struct mt_run_context *run,
                                         const struct mt_roster *roster, mt_hosts *hosts,
                                         struct mt_attempt_log *log, struct mt_console *console) {
    struct mt_dispatcher *dispatch = mt_alloc(1, sizeof *dispatch);
    *dispatch =
        (struct mt_dispatcher){.run = run,
                               .roster = roster,
                               .console = console,
                               .log = log,
                               .settling = mt_attempt_log_settling(log),
                               .sites = mt_attempt_log_sites(log),
                               .last_receiver = MT_NONE,
                               .placements = mt_placements_create(run, hosts),
                               .gangs = mt_gangs_create(run, roster, hosts, end_attempt, dispatch)};
    return dispatch;
}

void mt_dispatch_destroy(struct mt_dispatcher *dispatch) {
    mt_gangs_destroy(dispatch->gangs);
    mt_placements_destroy(dispatch->placements);
    MT_RELEASE(dispatch->held_starts);
    MT_RELEASE(dispatch->taken_over);
    MT_RELEASE(dispatch->lacks_start_record);
    MT_RELEASE(dispatch->sleep_command);
    free(dispatch);
}

/* For --replay: a sleep as long as the task would take on this booking, less the work done. */
static struct mt_reader replay_command(struct mt_dispatcher *dispatch, const struct mt_def *def,
                                       uint32_t task, uint32_t id) {
    const struct mt_booking *booking = mt_sched_booking(dispatch->run->sched, id);
    double work_us = (double)mt_true_work_us(def, task, 0);
    if (def->terms->preempt != MT_PREEMPT_NEVER && def->estimate_us > 0)
        work_us = MT_MAX(work_us - (double)(mt_estimate_of(def, task) - booking->work_us), 0);
    mt_buf *command = &dispatch->sleep_command;
    command->count = 0;
    mt_encode_sleep(
        command, (int64_t)(work_us * mt_time_per_work(dispatch->run->pool, def, &booking->grant)));
    return mt_reader_of(command->at, command->count);
}

static struct mt_order make_order(struct mt_dispatcher *dispatch, struct mt_ticket ticket) {
    const struct mt_run_context *run = dispatch->run;
    const struct mt_def *def = mt_sched_def_of(run->sched, ticket.task);
    struct mt_task_request request = mt_sched_request(run->sched, ticket.task);
    const struct mt_shape *shape = &request.shape;
    struct mt_order order = {.ticket = ticket,
                             .instance = mt_instance_of(def, ticket.task, ticket.attempt),
                             .time_limit_us = request.time_limit_us,
                             .memory_bytes = shape->memory_bytes,
                             .placement.gpus = "",
                             .background = (enum mt_background)def->terms->background,
                             .is_awaited = mt_def_is_awaited(run->workload, def, ticket.task) ||
                                           mt_sched_is_watched(run->sched, ticket.task),
                             .is_followed = mt_sched_is_followed(run->sched, ticket.task),
                             .file_epoch = mt_attempt_log_file_epoch(dispatch->log),
                             .process = MT_NONE};
    /* In bulk there is plenty else to run, so only a client is worth a hurry. */
    if (!mt_sched_is_watched(run->sched, ticket.task))
        order.hold_us = mt_sched_hold_us(run->sched, ticket.booking);
    order.is_awaited &= order.hold_us == 0;
    if (run->options->replay_scale > 0)
        order.instance.command = replay_command(dispatch, def, ticket.task, ticket.booking);
    mt_deliveries_fill_order(mt_settling_deliveries(dispatch->settling), &order);
    mt_call_table_fill_order(run->calls, &order);
    return order;
}

static bool needs_gang(const struct mt_dispatcher *dispatch, uint32_t task) {
    const struct mt_run_context *run = dispatch->run;
    return mt_def_shape(run->workload, mt_sched_def_of(run->sched, task))->layout !=
           MT_LAYOUT_SINGLE;
}

static void send_order(struct mt_dispatcher *dispatch, struct mt_ticket ticket) {
    struct mt_order order = make_order(dispatch, ticket);
    mt_warrant_send(dispatch->run, dispatch->roster, dispatch->placements, ticket);
    if (needs_gang(dispatch, ticket.task)) {
        mt_gangs_start(dispatch->gangs, order, dispatch->placements);
        return;
    }
    order.placement = mt_placement_of(dispatch->placements, ticket.booking, 0, 0);
    uint32_t receiver = mt_sites_first(dispatch->sites, ticket.booking);
    if (receiver == dispatch->last_receiver && dispatch->run->options->replay_scale == 0 &&
        mt_orders_are_alike(&order, &dispatch->last_order)) {
        mt_put_own_part(to_lead(dispatch, ticket.booking, MT_MSG_RUN_ALIKE), &order);
        return;
    }
    mt_put_order(to_lead(dispatch, ticket.booking, MT_MSG_RUN), &order);
    dispatch->last_order = order;
    /* A relay drops the orders of attempts that it has given up, so each must stand alone. */
    dispatch->last_receiver =
        dispatch->run->hub->by_id.at[receiver]->is_relayed ? MT_NONE : receiver;
}

static void note_booking(struct mt_dispatcher *dispatch, uint32_t booking) {
    while (dispatch->lacks_start_record.count <= booking)
        MT_PUSH(dispatch->lacks_start_record, false);
    mt_sites_note_booking(dispatch->sites, booking);
}

static void start(struct mt_dispatcher *dispatch, uint32_t booking) {
    const struct mt_run_context *run = dispatch->run;
    struct mt_ticket ticket = mt_ticket_of(run, booking);
    note_booking(dispatch, booking);
    mt_placements_take(dispatch->placements, booking);
    mt_attempt_log_start(dispatch->log, booking);
    /* A suspect task may have caused an earlier crash. If it brings the whole job down, the journal
     * must show that it was running, so its order waits for the disk. */
    if (mt_sched_task(run->sched, ticket.task).is_suspect)
        MT_PUSH(dispatch->held_starts,
                (struct held_start){ticket, mt_recorder_mark(run->recorder)});
    else
        send_order(dispatch, ticket);
}

void mt_dispatch_adopt(struct mt_dispatcher *dispatch, uint32_t booking, const mt_ids *cores) {
    struct mt_ticket ticket = mt_ticket_of(dispatch->run, booking);
    note_booking(dispatch, booking);
    struct mt_deliveries *deliveries = mt_settling_deliveries(dispatch->settling);
    mt_deliveries_reopen(deliveries, ticket.task, ticket.attempt);
    mt_revisions_note_adoption(
        dispatch->run->session->revisions,
        (struct mt_submitting){ticket.task, ticket.attempt,
                               mt_deliveries_first_part(deliveries, ticket.task)});
    mt_placements_adopt(dispatch->placements, booking, cores);
    mt_attempt_log_start(dispatch->log, booking);
    struct mt_order order = make_order(dispatch, ticket);
    if (needs_gang(dispatch, ticket.task))
        mt_gangs_start(dispatch->gangs, order, NULL);
}

/* Returns whether the attempt was held, and so has reached no agent. */
static bool drop_held_start(struct mt_dispatcher *dispatch, struct mt_ticket ticket) {
    MT_EACH (held, dispatch->held_starts) {
        if (mt_ticket_equal(held->ticket, ticket)) {
            *held = dispatch->held_starts.at[--dispatch->held_starts.count];
            return true;
        }
    }
    return false;
}

/* An attempt that is still held is sent first, so that its agent reports it like any other. */
void mt_dispatch_stop(struct mt_dispatcher *dispatch, const struct mt_stop *stop) {
    if (drop_held_start(dispatch, stop->ticket))
        send_order(dispatch, stop->ticket);
    if (mt_gangs_has_booking(dispatch->gangs, stop->ticket.booking))
        mt_gangs_stop(dispatch->gangs, stop);
    else
        mt_put_stop_request(to_lead(dispatch, stop->ticket.booking, MT_MSG_STOP), stop);
}

static void release_held_starts(struct mt_dispatcher *dispatch) {
    struct mt_recorder *recorder = dispatch->run->recorder;
    for (size_t i = dispatch->held_starts.count; i-- > 0;) {
        struct held_start held = dispatch->held_starts.at[i];
        if (mt_recorder_has_synced(recorder, held.mark) || mt_recorder_failure(recorder)) {
            drop_held_start(dispatch, held.ticket);
            send_order(dispatch, held.ticket);
        }
    }
}

static void stop_cancelled(struct mt_dispatcher *dispatch, uint32_t booking, uint32_t task) {
    const struct mt_run_context *run = dispatch->run;
    if (mt_sched_booking(run->sched, booking)->task == task)
        mt_dispatch_stop(
            dispatch, &(struct mt_stop){mt_ticket_of(run, booking), MT_OUTCOME_CANCELLED, SIGTERM,
                                        run->options->kill_grace_us, MT_CANCELLED_REASON});
}

static void announce_bad_host(const struct mt_dispatcher *dispatch,
                              const struct mt_action *action) {
    mt_buf id = {0};
    mt_def_add_task_id(&id, mt_sched_def_of(dispatch->run->sched, action->task), action->task);
    mt_console_note(dispatch->console,
                    "host %s is set aside: it failed %u tasks in a row, and one of them (%s) works "
                    "elsewhere; they all run again on other hosts",
                    dispatch->run->pool->host_names.at[action->cause], action->count,
                    mt_buf_text(&id));
    MT_RELEASE(id);
}

static void end_as_lost(struct mt_dispatcher *dispatch, uint32_t booking) {
    const struct mt_run_context *run = dispatch->run;
    const struct mt_peer *lost = NULL;
    MT_EACH (member, mt_grant_of(run, booking)->members)
        if (!lost || dispatch->roster->by_agent.at[member->agent]->is_lost)
            lost = dispatch->roster->by_agent.at[member->agent];
    MT_ASSERT(lost);
    char *reason = mt_format("lost with its agent, rank %u on %s", lost->id, lost->hello.host);
    struct mt_result result = mt_result_of(mt_ticket_of(run, booking), MT_OUTCOME_LOST, reason);
    result.ended_us = mt_run_time_us(run);
    drop_held_start(dispatch, result.ticket);
    /* The lost agent will never return the orders that were queued behind this attempt. */
    const struct mt_booking *held = mt_sched_booking(run->sched, booking);
    for (size_t i = held->next_queued; i < held->queued.count; i++) {
        mt_deliveries_forget_order(mt_settling_deliveries(dispatch->settling), held->queued.at[i]);
        mt_revisions_note_lost_order(run->session->revisions, held->queued.at[i]);
    }
    if (mt_gangs_has_booking(dispatch->gangs, booking))
        mt_gangs_lose_members(dispatch->gangs, &result);
    else
        end_attempt(dispatch, &result, NULL);
    free(reason);
}

static void checkpoint(struct mt_dispatcher *dispatch, uint32_t booking) {
    const struct mt_run_context *run = dispatch->run;
    struct mt_ticket ticket = mt_ticket_of(run, booking);
    dispatch->preemptions.overhead_us +=
        mt_sched_def_of(run->sched, ticket.task)->terms->restart_overhead_us;
    mt_dispatch_stop(dispatch, &(struct mt_stop){ticket, MT_OUTCOME_PREEMPTED, SIGUSR1,
                                                 run->options->kill_grace_us,
                                                 "preempted: told to checkpoint"});
}

static void set_paused(struct mt_dispatcher *dispatch, uint32_t booking, bool is_paused) {
    const struct mt_run_context *run = dispatch->run;
    struct mt_ticket ticket = mt_ticket_of(run, booking);
    dispatch->preemptions.suspensions += is_paused;
    mt_put_pause(mt_journal_of(run),
                 (struct mt_pause_record){ticket.task, mt_run_time_us(run), is_paused});
    mt_placements_set_paused(dispatch->placements, booking, is_paused);
    MT_EACH (member, mt_grant_of(run, booking)->members) {
        mt_buf *out = mt_to_agent(dispatch->roster, member->agent, MT_MSG_PAUSE);
        mt_put_ticket(out, ticket);
        mt_put_uint(out, is_paused);
    }
}

static void carry_out(struct mt_dispatcher *dispatch, const struct mt_action *action) {
    const struct mt_run_context *run = dispatch->run;
    switch (action->kind) {
    case MT_ACTION_START:
        start(dispatch, action->booking);
        break;
    case MT_ACTION_QUEUE:
        send_order(dispatch,
                   (struct mt_ticket){action->booking, action->task,
                                      mt_sched_task(run->sched, action->task).attempts + 1});
        break;
    case MT_ACTION_RECALL:
        mt_put_uint(to_lead(dispatch, action->booking, MT_MSG_RECALL), action->booking);
        break;
    case MT_ACTION_ORPHANED:
        end_as_lost(dispatch, action->booking);
        break;
    case MT_ACTION_CHECKPOINT:
        checkpoint(dispatch, action->booking);
        break;
    case MT_ACTION_SUSPEND:
    case MT_ACTION_RESUME:
        set_paused(dispatch, action->booking, action->kind == MT_ACTION_SUSPEND);
        break;
    case MT_ACTION_CANCELLED:
        mt_put_cancelled(mt_journal_of(run), action);
        mt_call_table_end(run->calls, action->task, action->count, MT_CANCELLED, NULL);
        break;
    case MT_ACTION_STOP:
        stop_cancelled(dispatch, action->booking, action->task);
        break;
    case MT_ACTION_FAILED:
        mt_attempt_log_confirm_failure(dispatch->log, action->task);
        break;
    case MT_ACTION_HOST_SET_ASIDE:
        announce_bad_host(dispatch, action);
        break;
    case MT_ACTION_SKIPPED:
        mt_put_skipped(mt_journal_of(run), run->sched, action);
        mt_call_table_end(run->calls, action->task, action->count, MT_SKIPPED,
                          "it needs a task that did not succeed");
        break;
    }
}

void mt_dispatch_actions(struct mt_dispatcher *dispatch) {
    for (struct mt_action action; mt_sched_next_action(dispatch->run->sched, &action);)
        carry_out(dispatch, &action);
    MT_EACH (booking, dispatch->taken_over) {
        if (dispatch->lacks_start_record.at[*booking])
            mt_attempt_log_start(dispatch->log, *booking);
        dispatch->lacks_start_record.at[*booking] = false;
    }
    dispatch->taken_over.count = 0;
    release_held_starts(dispatch);
    dispatch->last_receiver = MT_NONE;
}

static void take_result(struct mt_dispatcher *dispatch, const struct mt_peer *from,
                        const struct mt_result *result) {
    if (mt_gangs_has_booking(dispatch->gangs, result->ticket.booking))
        mt_gangs_result(dispatch->gangs, from, result);
    else
        end_attempt(dispatch, result,
                    &(struct mt_site){from->id, result->output_offset, result->output_bytes});
}

/* In a large run each of these is a cache miss, and this lets the misses overlap. */
static void prefetch(const struct mt_dispatcher *dispatch, struct mt_reader result) {
    struct mt_ticket ticket = mt_get_ticket(&result);
    if (ticket.booking >= dispatch->lacks_start_record.count)
        return;
    mt_placements_prefetch(dispatch->placements, ticket.booking);
    __builtin_prefetch(&dispatch->sites->bookings.at[ticket.booking]);
    __builtin_prefetch(&dispatch->lacks_start_record.at[ticket.booking]);
    mt_sched_prefetch(dispatch->run->sched, ticket.booking, ticket.task);
}

static void on_result(struct mt_dispatcher *dispatch, const struct mt_peer *from,
                      struct mt_reader body) {
    int64_t sent_us = mt_get_int(&body);
    prefetch(dispatch, body);
    struct mt_result result = mt_get_result(&body);
    if (!is_running(dispatch, result.ticket))
        return;
    /* Hosts' clocks differ, so only how long ago it ended is taken from the agent. */
    result.ended_us += mt_run_time_us(dispatch->run) - sent_us;
    take_result(dispatch, from, &result);
}

static void on_returned(struct mt_dispatcher *dispatch, const struct mt_peer *from,
                        struct mt_ticket ticket) {
    if (mt_sched_task_returned(dispatch->run->sched, ticket.booking, ticket.task)) {
        mt_deliveries_forget_order(mt_settling_deliveries(dispatch->settling), ticket.task);
    } else if (is_running(dispatch, ticket)) {
        struct mt_result result =
            mt_result_of(ticket, MT_OUTCOME_INTERRUPTED, "interrupted before it began");
        result.ended_us = mt_run_time_us(dispatch->run);
        take_result(dispatch, from, &result);
    }
}

void mt_dispatch_message(struct mt_dispatcher *dispatch, const struct mt_peer *from,
                         enum mt_message type, struct mt_reader body) {
    if (type == MT_MSG_RESULT) {
        on_result(dispatch, from, body);
    } else if (type == MT_MSG_SAVED) {
        struct mt_ticket ticket = mt_get_ticket(&body);
        mt_settling_saved(dispatch->settling, ticket, mt_get_optional_text(&body));
    } else if (type == MT_MSG_RETURNED) {
        on_returned(dispatch, from, mt_get_ticket(&body));
    } else {
        mt_gangs_message(dispatch->gangs, type, body);
    }
}

void mt_dispatch_lose_agent(struct mt_dispatcher *dispatch, const struct mt_peer *peer) {
    mt_sched_agent_lost(dispatch->run->sched, peer->agent);
    mt_dispatch_actions(dispatch);
    mt_settling_lose_agent(dispatch->settling, peer->id);
}

int64_t mt_dispatch_step(struct mt_dispatcher *dispatch, int64_t now_us) {
    int64_t settling_us = mt_settling_step(dispatch->settling, now_us),
            gangs_us = mt_gangs_step(dispatch->gangs, now_us);
    return MT_MIN(settling_us, gangs_us);
}

struct mt_preemption_record mt_dispatch_preemptions(const struct mt_dispatcher *dispatch) {
    return dispatch->preemptions;
}
