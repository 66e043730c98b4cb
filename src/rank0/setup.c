#include "rank0/setup.h"

#include "api/mailbox.h"
#include "formats/input.h"
#include "model/replay.h"
#include "os/files.h"
#include "rank0/handshake.h"
#include "resume/leftovers.h"
#include "rundir/environments.h"
#include "rundir/run_dir.h"
#include "rundir/shared_files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define NO_FILE "(no file)"

/* The job file may be a pipe, for which realpath fails. */
char *mt_setup_source(const struct mt_run_context *run) {
    if (!run->options->file)
        return mt_strdup(NO_FILE);
    if (mt_is_stdin(run->options->file))
        return mt_strdup(MT_STDIN_NAME);
    char *resolved = realpath(run->options->file, NULL);
    return resolved ? resolved : mt_path_from(run->start_dir, run->options->file);
}

struct past {
    struct mt_history *history;
    struct mt_lock_renewer *lock_renewer;
};

static bool lock_run_dir(struct mt_setup *setup, struct past *past) {
    if (setup->lock < 0 && (setup->lock = mt_run_dir_lock(setup->run->run_dir, &setup->error)) >= 0)
        past->lock_renewer = mt_lock_renewer_start(setup->lock);
    return setup->lock >= 0;
}

static bool may_continue(const struct mt_run_context *run, const struct mt_history *history,
                         const char *source, struct mt_error *error) {
    const struct mt_run_options *options = run->options;
    if (!options->run_dir && history->has_run && strcmp(history->run.source, source) != 0)
        return mt_fail(error,
                       "%s holds the run of another file, %s; name a directory with --run-dir "
                       "(this one, to continue it)",
                       run->run_dir, history->run.source);
    if (!options->file && !options->is_fresh && history->has_run &&
        strcmp(history->run.source, source) != 0)
        return mt_fail(error,
                       "%s holds the run of %s; name that file too, or choose another --run-dir",
                       run->run_dir, history->run.source);
    if (history->run.is_simulated && !options->is_fresh)
        return mt_fail(
            error, "%s holds a simulation; replace it with --fresh, or choose another --run-dir",
            run->run_dir);
    if (options->replay_scale > 0 && history->file.left > 0 && !history->run.is_replay &&
        !options->is_fresh)
        return mt_fail(
            error,
            "%s holds a real run, whose results a replay would replace; choose another --run-dir",
            run->run_dir);
    return true;
}

struct mt_history *mt_setup_history(const struct mt_run_context *run, const char *source,
                                    struct mt_error *error) {
    struct mt_history *history = mt_history_open(run->run_dir, true, error);
    bool is_valid = history && may_continue(run, history, source, error);
    if (is_valid && !run->options->is_fresh)
        return history;
    mt_history_destroy(history);
    return is_valid ? mt_history_empty() : NULL;
}

char *mt_setup_run_dir(const struct mt_run_options *options, const char *folder) {
    char *default_dir = options->run_dir ? NULL : mt_run_dir_default(mt_input_name(options->file));
    char *run_dir = mt_path_from(folder, options->run_dir ? options->run_dir : default_dir);
    free(default_dir);
    return run_dir;
}

bool mt_setup_workload(struct mt_run_context *run, struct mt_error *error) {
    const struct mt_run_options *options = run->options;
    run->run_dir = mt_setup_run_dir(options, run->start_dir);
    struct mt_read_options reading = options->reading;
    reading.needs_commands = options->replay_scale == 0;
    const struct mt_run_author *author = options->author;
    if (author && author->read_job)
        run->workload = author->read_job(author->context, &reading, error);
    else if (options->file)
        run->workload = mt_workload_read(options->file, &reading, error);
    else
        run->workload = mt_workload_parse(NO_FILE, (char[]){"[]"}, &reading, error);
    if (run->workload && options->replay_scale > 0)
        mt_workload_make_replay(run->workload, options->replay_scale);
    return run->workload != NULL;
}

static bool load(struct mt_setup *setup, struct past *past, const char *source) {
    struct mt_run_context *run = setup->run;
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &setup->error;
    if (setup->is_handover && chdir(run->start_dir) != 0)
        return mt_fail(error, "cannot enter %s: %s", run->start_dir, strerror(errno));
    if (!mt_setup_workload(run, error))
        return false;
    MT_EACH (assignment, options->shared_resources)
        mt_pool_add_shared(run->pool, mt_need_of(&run->workload->resources, *assignment));
    if (!mt_hosts_add(setup->hosts, run, &setup->first_agents, setup->by_agent, error))
        return false;
    mt_allocation_find_end(setup->allocation);
    if (mt_exists_fresh(run->run_dir) && !lock_run_dir(setup, past))
        return false;
    return (past->history = mt_setup_history(run, source, error)) != NULL;
}

struct mt_session_request mt_setup_request(const struct mt_run_context *run, const char *source) {
    const struct mt_run_options *options = run->options;
    return (struct mt_session_request){
        .source = source,
        .wishes = {&options->rerun, options->reruns_changed, options->keeps_done,
                   options->is_restart, options->is_continued},
        .start_dir = options->replay_scale > 0 ? NULL : run->start_dir,
        .env = options->env,
        .is_replay = options->replay_scale > 0,
        .wall_clock_us = mt_wall_clock_us(),
        .run_dir = run->run_dir,
        .has_shared_files = mt_shared_files_exist(run->run_dir)};
}

/* Puts the session's jobs into the hub. Fails if this job is no longer among them. */
static bool inherit_jobs(struct mt_setup *setup, const struct mt_history *history) {
    struct mt_hub *hub = setup->run->hub;
    uint32_t term = 0;
    MT_EACH (job, history->jobs) {
        if (job->session != history->last_session)
            continue;
        mt_hub_add_job(hub, job, job->token == setup->token && job->end == MT_NOT_LEFT);
        term = MT_MAX(term, job->term);
    }
    setup->is_too_late = !hub->own;
    if (!hub->own)
        return mt_fail(&setup->error, "this job was cut off, and the run has gone on without it");
    MT_EACH (agent, history->agents)
        if (agent->session == history->last_session && agent->rank < hub->by_id.count &&
            hub->by_id.at[agent->rank])
            MT_PUSH(hub->by_id.at[agent->rank]->recorded_agents, agent->rank);
    hub->own->record.term = ++term;
    hub->ticket_offset = mt_ticket_offset(term);
    setup->inherited = history->stop.reason;
    return true;
}

static void record_own_job(const struct mt_setup *setup, const struct mt_history *history,
                           mt_buf *out) {
    const struct mt_run_context *run = setup->run;
    struct mt_hub *hub = run->hub;
    hub->next_number = history->jobs.count > 0 ? MT_LAST(history->jobs).number + 1 : 0;
    if (setup->is_handover) {
        MT_EACH (note, history->notes)
            mt_put_note(out, run->session->opened_us, *note);
    } else {
        hub->own->record.number = hub->next_number++;
        hub->own->record.session = run->session->number;
        hub->own->record.came_us = run->session->began_us;
    }
    mt_put_job(out, &hub->own->record);
}

static bool begin_session(struct mt_setup *setup, struct past *past, const char *source) {
    struct mt_run_context *run = setup->run;
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &setup->error;
    struct mt_session_request request = mt_setup_request(run, source);
    if (setup->is_handover) {
        request.wishes = (struct mt_review_wishes){
            .rerun = &options->rerun, .keeps_failures = true, .is_handover = true};
        if (!inherit_jobs(setup, past->history))
            return false;
    }
    if (!(run->session = mt_session_open(run->workload, past->history, &request, error)) ||
        !lock_run_dir(setup, past))
        return false;
    if (options->is_fresh && !mt_run_dir_clear(run->run_dir, error))
        return false;
    /* Old death notices are discarded, since session numbers repeat after --fresh. */
    if (!setup->is_handover)
        mt_run_dir_take_death_notices(run->run_dir, MT_NONE, &(mt_ids){0});
    mt_mailbox_open(run->run_dir);
    if (!mt_address_publish(run->run_dir, run->socket_name.text))
        return mt_fail(error, "cannot write in %s: %s", run->run_dir, strerror(errno));
    if (past->history->submitted.count == 0)
        mt_environments_remove(run->run_dir);
    run->sched = mt_sched_create(run->workload, run->pool, &options->sched);
    struct mt_new_journal journal = mt_new_journal_begin(run->run_dir);
    mt_session_begin(run->session, run->sched, &journal);
    record_own_job(setup, past->history, &journal.pending);
    MT_EACH (peer, setup->first_agents) {
        struct mt_agent_record record = mt_peer_record(run, *peer);
        mt_put_agent(&journal.pending, &record);
    }
    mt_sched_admit(run->sched, run->session->opened_us);
    /* Another job takes the lock from one that is stopped for long. */
    if (setup->is_handover && !mt_run_dir_holds_lock(run->run_dir, setup->lock)) {
        setup->is_too_late = true;
        mt_close(&journal.fd);
        MT_RELEASE(journal.pending);
        return mt_fail(error, "another job has taken the run over");
    }
    setup->journal = mt_new_journal_commit(&journal, run->run_dir, error);
    if (setup->journal < 0 ||
        !mt_deliveries_open(setup->deliveries,
                            (struct mt_delivery_setting){run->run_dir, run->start_dir,
                                                         run->session->identities, run->sched,
                                                         &setup->lock},
                            &run->session->carried, error))
        return false;
    setup->has_leftovers =
        mt_leftovers_free_at_start(run->run_dir, past->history, run->session->carried.succeeded);
    mt_buf_add(&setup->records, run->session->carried.accepted.at,
               run->session->carried.accepted.count);
    return true;
}

/* A host's id is its lowest rank, and rank 0 has a host even if it is no agent. */
static uint32_t count_hosts(const mt_peers *first_agents) {
    uint32_t hosts = 1;
    MT_EACH (peer, *first_agents)
        hosts += (*peer)->id > 0 && (*peer)->hello.host_id == (*peer)->id;
    return hosts;
}

void mt_setup_run(struct mt_setup *setup) {
    struct mt_run_context *run = setup->run;
    const struct mt_run_author *author = run->options->author;
    if (author)
        author->write_job(author->context, count_hosts(&setup->first_agents));
    const char *source = setup->source = mt_setup_source(run);
    struct past past = {.lock_renewer =
                            setup->lock >= 0 ? mt_lock_renewer_start(setup->lock) : NULL};
    setup->has_failed = !load(setup, &past, source) || !begin_session(setup, &past, source);
    mt_lock_renewer_stop(past.lock_renewer);
    if (setup->journal >= 0)
        mt_run_dir_renew_lock(setup->lock);
    mt_session_drop_history(run->session);
    mt_history_destroy(past.history);
}
