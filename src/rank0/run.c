#include "rank0/run.h"

#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "os/printer.h"
#include "os/worker.h"
#include "rank0/advice.h"
#include "rank0/callers.h"
#include "rank0/closing.h"
#include "rank0/handshake.h"
#include "rank0/heartbeats.h"
#include "rank0/job_demand.h"
#include "rank0/jobs.h"
#include "rank0/launch_report.h"
#include "rank0/reattaching.h"
#include "rank0/requests.h"
#include "rank0/reviser.h"
#include "rank0/setup.h"
#include "rundir/run_dir.h"

#include <signal.h>
#include <unistd.h>

#define LOAD_PATIENCE_US (2 * MT_SECOND_US)
#define LAST_LINES_US MT_SECOND_US

enum phase {
    GREETING,  /* until the agents of this job have said hello */
    LOADING,   /* the job file and the journal, on a thread */
    WELCOMING, /* until those agents are ready */
    RUNNING,
    CLOSING, /* until the journal is on disk and no thread is at work */
    PARTING, /* until the other jobs have heard of the end */
    OVER
};

struct mt_run {
    struct mt_run_context context;
    const char *host_name;
    enum phase phase;
    struct mt_roster roster;
    mt_hosts hosts;
    struct mt_console *console;
    struct mt_handshake handshake;
    struct mt_attempt_log *log;
    struct mt_dispatcher *dispatch;
    struct mt_heartbeats *heartbeats;
    struct mt_shutdown *shutdown;
    struct mt_jobs *jobs;
    int own_socket; /* see mt_lead */
    struct mt_clients *clients;
    struct mt_reattaching reattaching;
    struct mt_waits *waits;
    struct mt_request_server *requests;
    struct mt_call_table calls;
    struct mt_callers *callers;
    struct mt_reviser *reviser;
    struct mt_job_demand *job_demand;
    struct mt_worker *loader;
    struct mt_setup setup;

    const struct mt_peer *lost_at_start; /* an agent that died before the run began, or NULL */
    int64_t abandon_load_at_us;          /* 0 until a signal comes while it loads */
    bool expects_definitions;            /* a list may be about to be read */
    bool has_abandoned_load, has_lost_lead;
    struct mt_closing closing;
    enum mt_exit status;
};

bool mt_run_all_ranks_live(const struct mt_run *run) {
    /* A retired agent may not get through MPI_Finalize, but only that way can mpirun return 0. */
    MT_EACH (peer, run->roster.all)
        if ((*peer)->job->is_own &&
            ((*peer)->is_lost || ((*peer)->is_retired && run->status != MT_EXIT_OK)))
            return false;
    return mt_run_can_be_destroyed(run) &&
           (!mt_shutdown_has_interrupted(run->shutdown) ||
            !mt_job_has_bookings(&run->context, &run->roster, run->context.hub->own));
}

bool mt_run_can_be_destroyed(const struct mt_run *run) {
    return !run->has_abandoned_load && !run->has_lost_lead;
}

/* Whether `launch` should start the run again. */
static bool may_go_on(const struct mt_run *run) {
    enum mt_stop_reason reason = run->closing.stop_reason;
    bool was_cut_short =
        reason == MT_STOP_AGENTS_LOST ||
        (reason == MT_STOP_UNPLACEABLE && !mt_run_all_ranks_live(run)) ||
        (reason == MT_STOP_SIGNAL && !mt_shutdown_is_wished(run->shutdown, MT_WISH_DRAIN));
    bool has_work = run->status == MT_EXIT_UNFINISHED || run->context.options->sched.stays;
    return was_cut_short && has_work && !mt_shutdown_is_wished(run->shutdown, MT_WISH_CANCEL);
}

static void report_to_launch(void *context) {
    const struct mt_run *run = context;
    enum mt_launch_stage stage = run->phase == OVER      ? MT_LAUNCH_OVER
                                 : run->context.recorder ? MT_LAUNCH_RUNNING
                                                         : MT_LAUNCH_STARTING;
    if (run->context.options->launch_token)
        mt_launch_report_print(
            run->context.options->launch_token,
            &(struct mt_launch_report){stage, getpid(), (int)run->status, may_go_on(run),
                                       mt_run_all_ranks_live(run), run->host_name});
}

static void dismiss_agents(struct mt_run *run) {
    run->phase = OVER;
    report_to_launch(run);
    /* A launcher may kill rank 0 as soon as one of the agents exits. */
    int64_t patience_us =
        MT_MIN(LAST_LINES_US, mt_ping_interval_us(run->context.heartbeat_timeout_us));
    mt_printer_await(mt_now_us() + patience_us, -1);
    struct mt_dismissal dismissal = {mt_run_all_ranks_live(run), (int)mt_run_status(run)};
    MT_EACH (peer, run->roster.all)
        if (!(*peer)->job->is_relayed)
            mt_put_dismissal(mt_to_peer(&run->roster, *peer, MT_MSG_EXIT), dismissal);
}

/* The other jobs hear first, since a launcher may kill rank 0 once its own agents are gone. */
static void end(struct mt_run *run, enum mt_exit status) {
    /* A load that was abandoned is still at work, so the lock must last until the process ends. */
    if (mt_run_can_be_destroyed(run))
        mt_run_dir_unlock(&run->setup.lock);
    run->status = status;
    run->phase = PARTING;
    mt_jobs_dismiss(run->jobs, run->closing.hands_over || run->has_lost_lead ? -1 : (int)status);
}

static void set_up(void *run) {
    mt_setup_run(&((struct mt_run *)run)->setup);
}

static void on_loaded(void *context) {
    struct mt_run *run = context;
    const struct mt_run_author *author = run->context.options->author;
    struct mt_setup *setup = &run->setup;
    if (run->phase >= PARTING)
        return;
    if (author && author->see_hosts && run->roster.by_agent.count == setup->first_agents.count)
        author->see_hosts(author->context, &run->roster, &run->hosts, run->context.pool,
                          mt_allocation_deadlines(setup->allocation));
    if (setup->has_failed) {
        mt_say("%s", setup->error.text);
        end(run, setup->is_too_late ? MT_EXIT_UNFINISHED : MT_EXIT_USAGE);
        return;
    }
    run->phase = WELCOMING;
    run->context.recorder =
        mt_recorder_create(run->context.loop, run->context.run_dir, setup->journal, setup->lock);
    mt_buf_add(mt_journal_of(&run->context), setup->records.at, setup->records.count);
    mt_reviser_begin(run->reviser);
    report_to_launch(run);
    MT_EACH (peer, setup->first_agents)
        mt_peer_welcome(&run->context, &run->roster, *peer);
}

static void load(struct mt_run *run) {
    if (run->context.options->error) {
        mt_say("%s", run->context.options->error);
        end(run, MT_EXIT_USAGE);
        return;
    }
    run->phase = LOADING;
    report_to_launch(run);
    mt_worker_submit(run->loader, set_up, on_loaded, run);
}

static void take_over(struct mt_run *run) {
    const struct mt_job_record *own = &run->context.hub->own->record;
    mt_console_note(run->console, "job %u on %s takes the run over", own->number, own->host);
    mt_reattaching_begin(&run->reattaching, &run->context);
    if (run->setup.inherited == MT_STOP_CANCELLED)
        mt_shutdown_wish(run->shutdown, MT_WISH_CANCEL);
    else if (run->setup.inherited == MT_STOP_MAX_FAILURES)
        mt_sched_stop(run->context.sched, MT_STOP_MAX_FAILURES);
}

static void begin(struct mt_run *run, int64_t now_us) {
    run->phase = RUNNING;
    run->context.clock_offset_us = run->context.session->opened_us - now_us;
    mt_jobs_begin(run->jobs, run->own_socket, run->setup.source);
    mt_set_out_of_memory_status(MT_EXIT_UNFINISHED);
    const struct mt_run_author *author = run->context.options->author;
    if (!author)
        mt_console_begin(run->console, mt_allocation_deadlines(run->setup.allocation)->end_us);
    else if (author->begin)
        author->begin(author->context, run->context.loop, run->context.run_dir);
    else
        return;
    if (run->setup.is_handover) {
        take_over(run);
        return;
    }
    MT_EACH (message, run->context.session->messages)
        mt_console_say(run->console, "%s", *message);
    mt_advice_at_start(&run->context, &run->hosts, run->console);
}

static void on_lost(void *context, const struct mt_peer *peer, const char *sign) {
    struct mt_run *run = context;
    mt_clients_lose_relay(run->clients, peer->id);
    if (run->phase < RUNNING)
        run->lost_at_start = peer;
    if (run->phase != RUNNING || peer->agent == MT_NONE)
        return;
    if (sign)
        mt_console_note(run->console, "lost rank %u on %s: %s; its tasks wait for other agents",
                        peer->id, peer->hello.host, sign);
    mt_dispatch_lose_agent(run->dispatch, peer);
}

static void on_absent_death(void *run, uint32_t id) {
    mt_jobs_note_death(((struct mt_run *)run)->jobs, id);
}

static void on_leaving(struct mt_run *run, struct mt_peer *peer, const char *cause) {
    peer->is_retired |= cause != NULL;
    peer->is_leaving = true;
    if (run->phase == RUNNING && peer->agent != MT_NONE)
        mt_shutdown_agent_leaves(run->shutdown, peer, cause);
    else if (peer->job->is_relayed)
        return;
    else if (cause)
        run->lost_at_start = peer;
    else
        mt_shutdown_wish(run->shutdown, MT_WISH_TERMINATE);
}

static void on_message(void *context, mt_address from, enum mt_message type,
                       struct mt_reader body) {
    struct mt_run *run = context;
    struct mt_peer *peer = mt_roster_with_id(&run->roster, from);
    if (peer->is_lost || run->phase >= PARTING)
        return;
    peer->missed_pings = 0;
    if (type == MT_MSG_HELLO)
        mt_handshake_hello(&run->handshake, peer, body);
    else if (type == MT_MSG_READY)
        mt_handshake_ready(&run->handshake, peer, mt_get_optional_text(&body));
    else if (type == MT_MSG_LEAVING)
        on_leaving(run, peer, mt_get_optional_text(&body));
    else if (type == MT_MSG_WARNED)
        mt_shutdown_wish(run->shutdown, MT_WISH_DRAIN);
    else if (type == MT_MSG_FROM_CLIENT)
        mt_clients_relayed(run->clients, from, body);
    else if (type == MT_MSG_OUTPUT)
        mt_waits_take_output(run->waits, from, body);
    else if (type == MT_MSG_ALIVE)
        mt_heartbeats_take_answers(run->heartbeats, body);
    else if (run->phase == RUNNING)
        mt_dispatch_message(run->dispatch, peer, type, body);
}

void mt_run_signal(struct mt_run *run, int signal) {
    mt_shutdown_wish(run->shutdown, signal == SIGUSR1 ? MT_WISH_DRAIN : MT_WISH_TERMINATE);
}

static bool must_pause(const struct mt_run *run, int64_t now_us) {
    /* A failure that is still being saved may be the one that reaches --max-failures. */
    bool may_be_last_failure = run->context.options->sched.max_failures > 0 &&
                               mt_settling_has_failures(mt_attempt_log_settling(run->log));
    if ((mt_jobs_are_awaited(run->jobs) || run->reattaching.defs.count > 0) &&
        !mt_sched_is_stopping(run->context.sched))
        return true;
    return !mt_shutdown_has_interrupted(run->shutdown) &&
           (may_be_last_failure || mt_attempt_log_awaits_cut(run->log) ||
            mt_recorder_is_congested(run->context.recorder) ||
            mt_shutdown_is_in_doubt(run->shutdown, now_us));
}

static int64_t schedule(struct mt_run *run, int64_t now_us) {
    const struct mt_run_context *context = &run->context;
    mt_jobs_admit(run->jobs, run->expects_definitions);
    /* A client in a task is known by that task's attempt, which must first be adopted. */
    bool serves_clients = !mt_jobs_are_reporting(run->jobs);
    if (serves_clients)
        mt_clients_serve(run->clients);
    mt_waits_step(run->waits, false);
    if (mt_deliveries_cut_failure(run->setup.deliveries))
        mt_shutdown_wish(run->shutdown, MT_WISH_GIVE_UP);
    int64_t wake_us = mt_shutdown_step(run->shutdown, now_us);
    if (!mt_jobs_are_awaited(run->jobs)) {
        int64_t clients_us = mt_reattaching_step(&run->reattaching, context, now_us);
        wake_us = MT_MIN(wake_us, clients_us);
    }
    bool is_paused = must_pause(run, now_us);
    int64_t round_us =
        is_paused ? MT_NEVER : mt_sched_round(context->sched, now_us + context->clock_offset_us);
    bool needs_round = mt_reviser_step(run->reviser);
    run->expects_definitions = needs_round || mt_reviser_is_behind(run->reviser);
    mt_dispatch_actions(run->dispatch);
    bool has_wait_ended =
        mt_waits_step(run->waits, !needs_round && !mt_reviser_is_behind(run->reviser));
    if (!has_wait_ended && !is_paused && !needs_round && mt_sched_is_deadlocked(context->sched) &&
        !mt_reviser_is_behind(run->reviser) && !mt_job_demand_awaits_jobs(run->job_demand) &&
        !mt_jobs_are_entering(run->jobs))
        has_wait_ended = mt_waits_break_deadlock(run->waits);
    bool is_appending = mt_deliveries_record(run->setup.deliveries, mt_journal_of(context));
    enum mt_stop_reason verdict =
        is_paused || is_appending || needs_round || mt_reviser_is_behind(run->reviser)
            ? MT_STOP_NONE
            : mt_sched_verdict(context->sched);
    int64_t demand_us = mt_job_demand_step(run->job_demand, now_us);
    wake_us = MT_MIN(wake_us, demand_us);
    if (verdict == MT_STOP_UNPLACEABLE && mt_job_demand_awaits_jobs(run->job_demand))
        verdict = MT_STOP_NONE;
    if ((verdict == MT_STOP_DONE && mt_callers_keep_run(run->callers)) ||
        (verdict != MT_STOP_DONE && mt_jobs_are_entering(run->jobs) &&
         !mt_sched_is_stopping(context->sched)))
        verdict = MT_STOP_NONE;
    verdict = mt_shutdown_verdict(run->shutdown, verdict, now_us);
    if (verdict != MT_STOP_NONE) {
        mt_closing_begin(&run->closing, verdict);
        run->phase = CLOSING;
        return now_us;
    }
    int64_t jobs_us = mt_jobs_review(run->jobs, now_us),
            log_us = mt_attempt_log_step(run->log, now_us);
    wake_us = MT_MIN(wake_us, MT_MIN(jobs_us, log_us));
    int64_t dispatch_us = mt_dispatch_step(run->dispatch, now_us),
            console_us = mt_console_step(run->console, now_us),
            requests_us = serves_clients ? mt_clients_step(run->clients, now_us) : MT_NEVER;
    wake_us = needs_round || has_wait_ended ? now_us : wake_us;
    wake_us = MT_MIN(MT_MIN(wake_us, requests_us), MT_MIN(dispatch_us, console_us));
    return round_us == MT_NEVER ? wake_us : MT_MIN(wake_us, round_us - context->clock_offset_us);
}

/* Loading and planning cannot be interrupted, so after a signal the run ends without them. */
static int64_t abandon_slow_load(struct mt_run *run, int64_t now_us) {
    if (!mt_shutdown_is_wished(run->shutdown, MT_WISH_TERMINATE))
        return MT_NEVER;
    if (run->abandon_load_at_us == 0)
        run->abandon_load_at_us = now_us + LOAD_PATIENCE_US;
    if (now_us >= run->abandon_load_at_us) {
        mt_say("told to terminate while loading or planning; no task was started");
        run->has_abandoned_load = true;
        run->closing.stop_reason = MT_STOP_SIGNAL;
        end(run, MT_EXIT_UNFINISHED);
    }
    return run->abandon_load_at_us;
}

/* Moves the run through the phases before RUNNING. Returns when it next needs a turn. */
static int64_t start_up(struct mt_run *run, int64_t now_us) {
    if (run->phase == LOADING)
        return abandon_slow_load(run, now_us);
    if (run->lost_at_start) {
        if (run->context.recorder && !mt_recorder_close(run->context.recorder))
            return MT_NEVER;
        mt_say("rank %u died or fell silent while the run was starting", run->lost_at_start->id);
        run->closing.stop_reason = MT_STOP_AGENTS_LOST;
        end(run, MT_EXIT_UNFINISHED);
    } else if (run->phase == GREETING && run->handshake.hellos_due == 0) {
        load(run);
    } else if (run->phase == WELCOMING && run->handshake.answers_due == 0) {
        if (run->handshake.refusal)
            run->phase = CLOSING;
        else
            begin(run, now_us);
    }
    return MT_NEVER;
}

/* Its tasks are about to run elsewhere, and nothing that it writes counts any more. */
static void give_up_lead(struct mt_run *run) {
    mt_say("this job no longer holds the lock on %s, and another may have taken the run over; "
           "ending the tasks here",
           run->context.run_dir);
    run->has_lost_lead = true;
    run->closing.stop_reason = MT_STOP_AGENTS_LOST;
    MT_EACH (peer, run->context.hub->own->peers)
        mt_put_stop_request(
            mt_to_peer(&run->roster, *peer, MT_MSG_STOP),
            &(struct mt_stop){{.booking = MT_NONE}, MT_OUTCOME_LOST, SIGKILL, 0, "deposed"});
    end(run, MT_EXIT_UNFINISHED);
}

static int64_t step_phase(struct mt_run *run, int64_t now_us) {
    int64_t heartbeats_us = mt_heartbeats_step(run->heartbeats, now_us);
    int64_t phase_us = run->phase < RUNNING ? start_up(run, now_us) : MT_NEVER;
    struct mt_recorder *recorder = run->context.recorder;
    bool may_act = recorder && mt_recorder_holds_lock(recorder, now_us);
    if (run->phase == RUNNING && may_act)
        phase_us = schedule(run, now_us);
    enum mt_exit status;
    if (run->phase == CLOSING && may_act && mt_closing_step(&run->closing, &phase_us, &status))
        end(run, status);
    if (run->phase < PARTING && mt_jobs_have_lost_lead(run->jobs))
        give_up_lead(run);
    int64_t recorder_us =
        recorder && run->phase < PARTING ? mt_recorder_step(recorder, now_us) : MT_NEVER;
    return MT_MIN(MT_MIN(heartbeats_us, phase_us), recorder_us);
}

static int64_t step(void *context, int64_t now_us) {
    struct mt_run *run = context;
    if (run->phase == OVER) /* a relay still has its own end to see to */
        return run->setup.is_handover ? MT_NEVER : now_us;
    int64_t phase_us = run->phase < PARTING ? step_phase(run, now_us) : MT_NEVER;
    int64_t jobs_us = mt_jobs_step(run->jobs, now_us);
    if (run->phase != PARTING || !mt_jobs_are_dismissed(run->jobs))
        return MT_MIN(phase_us, jobs_us);
    dismiss_agents(run);
    return now_us;
}

static void add_first_job(struct mt_run *run, const struct mt_world *world, uint64_t token) {
    const struct mt_run_options *options = run->context.options;
    const char *batch_id = world->settings.batch_job;
    struct mt_job *job = mt_hub_add_job(
        run->context.hub,
        &(struct mt_job_record){.ranks = world->size,
                                .token = token,
                                .lease_us = mt_job_lease_us(run->context.heartbeat_timeout_us),
                                .left_us = MT_NO_TIME,
                                .batch_id = *batch_id ? batch_id : NULL,
                                .host = world->host_name},
        true);
    job->stage = MT_JOB_WORKING;
    job->idle_timeout_us = options->joins ? options->idle_timeout_us : MT_NEVER;
    for (uint32_t rank = !world->is_agent; rank < world->size; rank++) {
        MT_PUSH(job->peers, mt_roster_add(&run->roster, rank));
        MT_LAST(job->peers)->job = job;
    }
    run->setup.first_agents = job->peers;
    run->handshake = (struct mt_handshake){job->peers.count, job->peers.count, NULL};
}

struct mt_run *mt_run_create(const struct mt_world *world, struct mt_loop *loop,
                             struct mt_transport *transport, const struct mt_run_options *options) {
    return mt_run_lead(world, loop, transport, options, (struct mt_lead){-1, 0, -1, NULL});
}

struct mt_run *mt_run_lead(const struct mt_world *world, struct mt_loop *loop,
                           struct mt_transport *transport, const struct mt_run_options *options,
                           struct mt_lead lead) {
    struct mt_run *run = mt_alloc(1, sizeof *run);
    struct mt_run_context *context = &run->context;
    struct mt_hub *hub = mt_hub_create(transport);
    *context = (struct mt_run_context){.options = options,
                                       .loop = loop,
                                       .hub = hub,
                                       .transport = &hub->transport,
                                       .calls = &run->calls,
                                       .heartbeat_timeout_us = world->settings.heartbeat_timeout_us,
                                       .socket_name = mt_socket_name_draw(),
                                       .start_dir = lead.start_dir ? mt_strdup(lead.start_dir)
                                                                   : mt_current_folder(),
                                       .pool = mt_pool_create(options->slot_policy)};
    run->host_name = world->host_name;
    run->own_socket = lead.own_socket;
    run->roster.transport = &hub->transport;
    run->console = mt_console_create(context);
    run->log = mt_attempt_log_create(context, &run->roster, run->console);
    run->dispatch = mt_dispatch_create(context, &run->roster, &run->hosts, run->log, run->console);
    run->heartbeats = mt_heartbeats_create(
        context, &run->roster,
        (struct mt_heartbeat_handlers){on_lost, report_to_launch, on_absent_death, run});
    run->shutdown =
        mt_shutdown_create(context, &run->roster, run->dispatch, run->log, run->console);
    run->jobs =
        mt_jobs_create((struct mt_jobs_setting){context, &run->roster, &run->hosts, run->console,
                                                run->dispatch, run->heartbeats, run->shutdown});
    struct mt_deliveries *deliveries = mt_settling_deliveries(mt_attempt_log_settling(run->log));
    run->clients = mt_clients_create(context);
    run->waits = mt_waits_create(context, run->clients, run->dispatch, run->log);
    run->requests =
        mt_requests_create(context, run->clients, run->waits, run->shutdown, deliveries);
    run->callers = mt_callers_create(context, &run->roster, run->clients);
    run->reviser = mt_reviser_create(context, deliveries, run->console);
    run->job_demand = mt_job_demand_create(context);
    run->loader = mt_worker_create(loop);
    run->setup = (struct mt_setup){.run = context,
                                   .by_agent = &run->roster.by_agent,
                                   .hosts = &run->hosts,
                                   .allocation = mt_shutdown_allocation(run->shutdown),
                                   .deliveries = deliveries,
                                   .token = lead.token,
                                   .is_handover = !transport,
                                   .lock = lead.lock,
                                   .journal = -1};
    run->closing = (struct mt_closing){.run = context,
                                       .handshake = &run->handshake,
                                       .setup = &run->setup,
                                       .console = run->console,
                                       .log = run->log,
                                       .dispatch = run->dispatch,
                                       .heartbeats = run->heartbeats,
                                       .shutdown = run->shutdown,
                                       .jobs = run->jobs,
                                       .clients = run->clients,
                                       .waits = run->waits,
                                       .reviser = run->reviser,
                                       .job_demand = run->job_demand,
                                       .loader = run->loader};
    mt_transport_listen(&hub->transport, MT_ROLE_RANK0, on_message, run);
    if (transport) {
        add_first_job(run, world, lead.token);
        mt_transport_listen(transport, MT_ROLE_RANK0, on_message, run);
    }
    mt_loop_add_step(loop, step, run);
    return run;
}

void mt_run_destroy(struct mt_run *run) {
    mt_worker_destroy(run->loader);
    mt_job_demand_destroy(run->job_demand);
    mt_reviser_destroy(run->reviser);
    mt_requests_destroy(run->requests);
    mt_callers_destroy(run->callers);
    mt_call_table_release(&run->calls);
    mt_waits_destroy(run->waits);
    mt_clients_destroy(run->clients);
    mt_jobs_destroy(run->jobs);
    mt_shutdown_destroy(run->shutdown);
    mt_heartbeats_destroy(run->heartbeats);
    mt_dispatch_destroy(run->dispatch);
    mt_attempt_log_destroy(run->log);
    mt_console_destroy(run->console);
    mt_hosts_release(&run->hosts);
    mt_roster_release(&run->roster);
    free(run->setup.source);
    MT_RELEASE(run->setup.records);
    mt_closing_release(&run->closing);
    MT_RELEASE(run->reattaching.defs);
    struct mt_run_context *context = &run->context;
    mt_recorder_destroy(context->recorder);
    mt_hub_destroy(context->hub);
    mt_sched_destroy(context->sched);
    mt_pool_destroy(context->pool);
    mt_session_destroy(context->session);
    mt_workload_destroy(context->workload);
    free(context->start_dir);
    free(context->run_dir);
    free(run);
}

bool mt_run_is_over(const struct mt_run *run) {
    return run->phase == OVER;
}

/* `launch` reads the status from the report. A nonzero exit would make mpirun complain or hang. */
enum mt_exit mt_run_status(const struct mt_run *run) {
    return run->context.options->launch_token ? MT_EXIT_OK : run->status;
}
