#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "rank0/run_state.h"

#include <signal.h>
#include <string.h>

#define LAST_WORDS_US (2 * MT_SECOND_US) /* for results to arrive after SIGKILL */

#define LOAD_PATIENCE_US (2 * MT_SECOND_US)

static uint32_t agent_count(const struct mt_run *run) {
    return run->roster.size - run->roster.first_agent_rank;
}

bool mt_run_all_ranks_live(const struct mt_run *run) {
    /* A retired agent may not get through MPI_Finalize, but only that way can mpirun return 0. */
    for (uint32_t rank = 0; rank < run->roster.size; rank++)
        if (run->roster.peers[rank].is_lost ||
            (run->roster.peers[rank].is_retired && run->status != MT_EXIT_OK))
            return false;
    return !run->has_abandoned_load &&
           (run->give_up_at_us == 0 || mt_sched_live_bookings(run->sched)->count == 0);
}

static void dismiss(struct mt_run *run, enum mt_exit status) {
    if (!run->has_abandoned_load) /* else the lock must last until the process ends */
        mt_run_dir_unlock(&run->lock);
    run->status = status;
    run->phase = MT_RUN_OVER;
    mt_console_report_to_launch(run);
    bool all_ranks_live = mt_run_all_ranks_live(run);
    for (uint32_t rank = run->roster.first_agent_rank; rank < run->roster.size; rank++) {
        mt_buf *out = mt_message_begin(run->transport, rank, MT_MSG_EXIT);
        mt_put_uint(out, all_ranks_live);
        mt_put_uint(out, mt_run_status(run));
    }
}

static void refuse(struct mt_run *run, const char *cause) {
    mt_say("%s", cause);
    dismiss(run, MT_EXIT_USAGE);
}

static void on_loaded(void *context) {
    struct mt_run *run = context;
    if (run->phase == MT_RUN_OVER)
        return;
    const struct mt_run_author *author = run->options->author;
    if (author && run->roster.ranks.count == agent_count(run))
        author->see_hosts(author->context, &run->roster, run->pool,
                          mt_allocation_deadlines(run->allocation));
    if (run->error.text[0]) {
        refuse(run, run->error.text);
        return;
    }
    run->phase = MT_RUN_CONFIGURING;
    run->unanswered = agent_count(run);
    run->recorder = mt_recorder_create(run->loop, run->run_dir, run->journal, run->lock);
    mt_buf_add(mt_recorder_buffer(run->recorder), run->accepted.at, run->accepted.count);
    mt_console_report_to_launch(run);
    struct mt_config config = {run->run_dir,
                               run->start_dir,
                               run->session->number,
                               run->options->kill_grace_us,
                               mt_lease_us(run->world->settings.heartbeat_timeout_us),
                               run->options->env};
    MT_EACH (rank, run->roster.ranks)
        mt_put_config(mt_message_begin(run->transport, *rank, MT_MSG_CONFIG), &config);
}

static void on_hello(struct mt_run *run, uint32_t rank, struct mt_reader body) {
    mt_roster_add_hello(&run->roster, rank, body);
    if (--run->unanswered > 0 || run->phase != MT_RUN_GREETING)
        return;
    if (run->options->error) {
        refuse(run, run->options->error);
        return;
    }
    run->phase = MT_RUN_LOADING;
    mt_console_report_to_launch(run);
    mt_worker_submit(run->loader, mt_setup, on_loaded, run);
}

static const struct mt_deadlines *deadlines(const struct mt_run *run) {
    return mt_allocation_deadlines(run->allocation);
}

static void pass_deadline_to_core(struct mt_run *run) {
    int64_t terminate_us = deadlines(run)->terminate_us;
    mt_sched_set_deadline(
        run->sched, terminate_us == MT_NEVER ? MT_NEVER : terminate_us + run->clock_offset_us);
}

static void begin(struct mt_run *run) {
    run->phase = MT_RUN_RUNNING;
    run->clock_offset_us = run->session->began_us - mt_now_us();
    pass_deadline_to_core(run);
    mt_set_out_of_memory_status(MT_EXIT_UNFINISHED);
    mt_console_begin(run);
    if (!run->options->author)
        mt_advice_at_start(run);
}

static void record_stop(struct mt_run *run, enum mt_stop_reason reason) {
    run->stop_reason = reason;
    mt_put_stop(mt_recorder_buffer(run->recorder),
                &(struct mt_stop_record){reason, mt_run_time_us(run), run->finished});
    run->final_mark = mt_recorder_mark(run->recorder);
}

static void on_configured(struct mt_run *run, struct mt_reader body) {
    const char *refusal = mt_get_optional_text(&body);
    if (refusal && !run->error.text[0])
        mt_error_set(&run->error, "%s", refusal);
    if (--run->unanswered > 0 || run->phase != MT_RUN_CONFIGURING)
        return;
    if (run->error.text[0])
        run->phase = MT_RUN_RECORDING;
    else
        begin(run);
}

static void on_saved(struct mt_run *run, struct mt_reader body) {
    struct mt_ticket ticket = mt_get_ticket(&body);
    mt_settling_saved(run->settling, ticket, mt_get_optional_text(&body));
}

static void on_message(void *context, uint32_t rank, enum mt_message type, struct mt_reader body) {
    struct mt_run *run = context;
    if (run->roster.peers[rank].is_lost)
        return;
    run->roster.peers[rank].silence_us = 0;
    if (type == MT_MSG_HELLO)
        on_hello(run, rank, body);
    else if (type == MT_MSG_CONFIGURED)
        on_configured(run, body);
    else if (type == MT_MSG_LEAVING)
        mt_liveness_leaving(run, rank, body);
    else if (type == MT_MSG_WARNED)
        run->wants_drain = true;
    else if (type == MT_MSG_ALIVE || run->phase != MT_RUN_RUNNING)
        return;
    else if (type == MT_MSG_RESULT)
        mt_dispatch_result(run, rank, body);
    else if (type == MT_MSG_SAVED)
        on_saved(run, body);
    else if (type == MT_MSG_RETURNED)
        mt_dispatch_returned(run, rank, mt_get_ticket(&body));
    else
        mt_gangs_message(run, type, body);
}

void mt_run_signal(struct mt_run *run, int signal) {
    *(signal == SIGUSR1 ? &run->wants_drain : &run->wants_stop) = true;
}

static void drain(struct mt_run *run, enum mt_stop_reason reason, int64_t now_us) {
    run->is_draining = true;
    mt_sched_stop(run->sched, reason);
    mt_console_say(run, "%s: starting nothing new",
                   reason == MT_STOP_WALLTIME ? "the allocation is about to end"
                                              : "received SIGUSR1");
    int64_t grace_us = deadlines(run)->end_us == MT_NEVER
                           ? MT_MAX(run->options->kill_grace_us, run->options->drain_us)
                           : deadlines(run)->end_us - now_us;
    MT_EACH (booking, *mt_sched_live_bookings(run->sched)) {
        struct mt_ticket ticket = mt_running_ticket(run, *booking);
        if (mt_sched_def_of(run->sched, ticket.task)->terms->preempt == MT_PREEMPT_CHECKPOINT)
            mt_dispatch_stop(run, &(struct mt_stop){
                                      ticket, MT_OUTCOME_INTERRUPTED, SIGUSR1, grace_us,
                                      "interrupted: told to checkpoint because the run is ending"});
    }
}

/* The launcher may follow up with SIGKILL within a second, so the stop is recorded first. */
static void interrupt(struct mt_run *run, enum mt_stop_reason reason, const char *cause,
                      int64_t now_us) {
    int64_t grace_us = MT_MAX(
        MT_MIN(run->options->kill_grace_us, deadlines(run)->end_us - now_us - LAST_WORDS_US / 4),
        0);
    run->is_draining = true;
    run->give_up_at_us = now_us + grace_us + LAST_WORDS_US;
    mt_sched_stop(run->sched, reason);
    record_stop(run, reason);
    size_t running = mt_sched_live_bookings(run->sched)->count;
    mt_console_say(run, "%s: stopping %zu running task%s", cause, running, mt_plural(running));
    char *task_reason = mt_format("interrupted: %s", cause);
    MT_EACH (rank, run->roster.ranks)
        mt_put_stop_request(
            mt_message_begin(run->transport, *rank, MT_MSG_STOP),
            &(struct mt_stop){
                {.booking = MT_NONE}, MT_OUTCOME_INTERRUPTED, SIGTERM, grace_us, task_reason});
    free(task_reason);
}

static int64_t follow_allocation(struct mt_run *run, int64_t now_us) {
    if (mt_allocation_take_change(run->allocation)) {
        int64_t end_us = deadlines(run)->end_us;
        pass_deadline_to_core(run);
        if (end_us == MT_NEVER)
            mt_console_note(run, "the allocation no longer has a time limit");
        else
            mt_console_note(run, "the allocation now ends in %s",
                            mt_show_duration(MT_MAX(end_us - now_us, 0)).text);
    }
    return run->give_up_at_us > 0 ? MT_NEVER : mt_allocation_step(run->allocation, now_us);
}

/* Returns when the next deadline is. */
static int64_t heed_stops(struct mt_run *run, int64_t now_us) {
    int64_t allocation_us = follow_allocation(run, now_us);
    bool is_sure = !mt_allocation_is_in_doubt(run->allocation, now_us);
    if (!run->is_draining && (run->wants_drain || (is_sure && now_us >= deadlines(run)->drain_us)))
        drain(run, run->wants_drain ? MT_STOP_SIGNAL : MT_STOP_WALLTIME, now_us);
    if (run->give_up_at_us > 0)
        mt_recorder_mark(run->recorder);
    else if (mt_recorder_failure(run->recorder))
        interrupt(run, MT_STOP_IO_ERROR, "the journal cannot be written", now_us);
    else if (run->wants_cancel)
        interrupt(run, MT_STOP_CANCELLED, "the run was cancelled", now_us);
    else if (run->wants_stop)
        interrupt(run, MT_STOP_SIGNAL, "the run was told to terminate", now_us);
    else if (is_sure && now_us >= deadlines(run)->terminate_us)
        interrupt(run, MT_STOP_WALLTIME, "the allocation ends", now_us);
    if (run->give_up_at_us > 0)
        return run->give_up_at_us;
    int64_t next_us = run->is_draining ? deadlines(run)->terminate_us : deadlines(run)->drain_us;
    return is_sure ? MT_MIN(next_us, allocation_us) : allocation_us;
}

static int64_t schedule(struct mt_run *run, int64_t now_us) {
    int64_t wake_us = heed_stops(run, now_us);
    mt_deliveries_step(run->deliveries);
    /* A failure that is still being saved may be the one that reaches --max-failures. */
    bool must_pause =
        now_us < run->paused_until_us || mt_recorder_is_congested(run->recorder) ||
        mt_allocation_is_in_doubt(run->allocation, now_us) ||
        (run->options->sched.max_failures > 0 && mt_settling_has_failures(run->settling));
    if (run->give_up_at_us == 0 && must_pause)
        return now_us < run->paused_until_us ? MT_MIN(wake_us, run->paused_until_us) : wake_us;
    int64_t round_us = mt_sched_round(run->sched, now_us + run->clock_offset_us);
    mt_dispatch_actions(run);
    enum mt_stop_reason verdict = mt_sched_verdict(run->sched);
    if (verdict == MT_STOP_NONE && run->give_up_at_us > 0 && now_us >= run->give_up_at_us)
        verdict = run->stop_reason;
    if (verdict != MT_STOP_NONE) {
        mt_advice_at_end(run);
        mt_put_preemption(mt_recorder_buffer(run->recorder), &run->preemption);
        record_stop(run, verdict);
        run->phase = MT_RUN_RECORDING;
        return now_us;
    }
    int64_t gangs_us = mt_gangs_step(run, now_us), console_us = mt_console_step(run, now_us);
    wake_us = MT_MIN(wake_us, MT_MIN(gangs_us, console_us));
    return round_us == MT_NEVER ? wake_us : MT_MIN(wake_us, round_us - run->clock_offset_us);
}

static void finish_recording(struct mt_run *run) {
    int failure = mt_recorder_failure(run->recorder);
    if ((!failure && !mt_recorder_has_synced(run->recorder, run->final_mark)) ||
        !mt_deliveries_close(run->deliveries) || !mt_steering_is_idle(&run->steering) ||
        !mt_recorder_close(run->recorder) || !mt_worker_is_idle(run->obituary_reader))
        return;
    if (run->error.text[0]) {
        refuse(run, run->error.text);
    } else if (failure) {
        run->stop_reason = MT_STOP_IO_ERROR;
        mt_console_say(run,
                       "cannot write the journal in %s: %s; results since then are not recorded. "
                       "Mend that, then run the same command to continue.",
                       run->run_dir, strerror(failure));
        dismiss(run, MT_EXIT_UNFINISHED);
    } else {
        if (!run->options->author)
            mt_console_summary(run);
        dismiss(run, mt_exit_for(mt_sched_counts(run->sched)));
    }
}

/* Planning can take long and cannot be interrupted, so after a signal the process leaves it behind.
 */
static int64_t abandon_slow_load(struct mt_run *run, int64_t now_us) {
    if (run->phase != MT_RUN_LOADING || !run->wants_stop)
        return MT_NEVER;
    if (run->abandon_load_at_us == 0)
        run->abandon_load_at_us = now_us + LOAD_PATIENCE_US;
    if (now_us >= run->abandon_load_at_us) {
        mt_say("told to terminate while loading or planning; no task was started");
        run->has_abandoned_load = true;
        run->stop_reason = MT_STOP_SIGNAL;
        dismiss(run, MT_EXIT_UNFINISHED);
    }
    return run->abandon_load_at_us;
}

static int64_t step(void *context, int64_t now_us) {
    struct mt_run *run = context;
    if (run->phase == MT_RUN_OVER)
        return now_us;
    int64_t liveness_us = mt_liveness_step(run, now_us), load_us = abandon_slow_load(run, now_us),
            wake_us = MT_MIN(liveness_us, load_us);
    if (run->startup_loss != MT_NONE && run->phase != MT_RUN_LOADING && !run->has_abandoned_load) {
        mt_say("rank %u died or fell silent while the run was starting", run->startup_loss);
        run->stop_reason = MT_STOP_AGENTS_LOST;
        dismiss(run, MT_EXIT_UNFINISHED);
    }
    int64_t schedule_us = run->phase == MT_RUN_RUNNING ? schedule(run, now_us) : MT_NEVER;
    int64_t steering_us = mt_steering_step(run, now_us);
    if (run->phase == MT_RUN_RECORDING)
        finish_recording(run);
    if (run->phase == MT_RUN_OVER)
        return now_us;
    int64_t recorder_us = run->recorder ? mt_recorder_step(run->recorder, now_us) : MT_NEVER;
    return MT_MIN(MT_MIN(wake_us, steering_us), MT_MIN(schedule_us, recorder_us));
}

struct mt_run *mt_run_create(struct mt_world *world, struct mt_loop *loop,
                             struct mt_transport *transport, const struct mt_run_options *options) {
    struct mt_run *run = mt_alloc(1, sizeof *run);
    *run = (struct mt_run){
        .options = options,
        .world = world,
        .loop = loop,
        .transport = transport,
        .roster = mt_roster_create(world),
        .loader = mt_worker_create(loop),
        .allocation = mt_allocation_create(loop, options),
        .obituary_reader = mt_worker_create(loop),
        .steering.worker = mt_worker_create(loop),
        .start_dir = mt_current_folder(),
        .lock = -1,
        .journal = -1,
        .pool = mt_pool_create(options->slot_policy),
        .startup_loss = MT_NONE,
        .next_ping_us = mt_now_us() + mt_ping_interval_us(world->settings.heartbeat_timeout_us)};
    run->settling = mt_settling_create(loop, mt_dispatch_settled, run);
    run->deliveries = mt_settling_deliveries(run->settling);
    run->unanswered = agent_count(run);
    mt_transport_listen(transport, MT_ROLE_RANK0, on_message, run);
    mt_loop_add_step(loop, step, run);
    return run;
}

void mt_run_destroy(struct mt_run *run) {
    MT_EACH (seat, run->seats) {
        MT_RELEASE(seat->cores);
        MT_RELEASE(seat->placements);
        mt_live_gang_destroy(seat->gang);
    }
    mt_recorder_destroy(run->recorder);
    mt_settling_destroy(run->settling);
    MT_RELEASE(run->accepted);
    mt_worker_destroy(run->loader);
    mt_allocation_destroy(run->allocation);
    mt_sched_destroy(run->sched);
    mt_pool_destroy(run->pool);
    mt_session_destroy(run->session);
    mt_workload_destroy(run->workload);
    mt_roster_release(&run->roster);
    mt_strings_release(&run->console.left_waiting);
    MT_RELEASE(run->console.failures);
    MT_RELEASE(run->seats);
    MT_RELEASE(run->unrecorded_starts);
    MT_RELEASE(run->held_starts);
    MT_RELEASE(run->gangs);
    MT_RELEASE(run->free_port_hints);
    MT_RELEASE(run->scratch);
    MT_RELEASE(run->sites);
    MT_RELEASE(run->replay);
    MT_RELEASE(run->doubted);
    mt_map_release(&run->doubted_at);
    mt_worker_destroy(run->obituary_reader);
    MT_RELEASE(run->obituaries);
    mt_steering_release(&run->steering);
    free(run->start_dir);
    free(run->run_dir);
    free(run);
}

bool mt_run_is_over(const struct mt_run *run) {
    return run->phase == MT_RUN_OVER;
}

/* `launch` has the status from the report. Any but 0 here would only make mpirun noisy, or hang. */
enum mt_exit mt_run_status(const struct mt_run *run) {
    return run->options->launch_token ? MT_EXIT_OK : run->status;
}
