#include "rank0/setup.h"

#include "api/mailbox.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/input.h"
#include "model/replay.h"
#include "os/files.h"
#include "rank0/handshake.h"
#include "resume/leftovers.h"
#include "rundir/environments.h"
#include "rundir/job_copy.h"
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
    mt_buf job_text; /* with --join: see rundir/job_copy.h */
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

static bool parse_job(struct mt_run_context *run, const char *name, mt_buf *text,
                      struct mt_error *error) {
    const struct mt_run_options *options = run->options;
    struct mt_read_options reading = options->reading;
    reading.needs_commands = options->replay_scale == 0;
    run->workload = text ? mt_workload_parse(name, mt_buf_text(text), &reading, error)
                         : options->author->read_job(options->author->context, &reading, error);
    if (run->workload && options->replay_scale > 0)
        mt_workload_make_replay(run->workload, options->replay_scale);
    return run->workload != NULL;
}

/* `file` may be NULL. The text is added to `kept`, unless that is NULL. */
static bool read_job(struct mt_run_context *run, const char *file, mt_buf *kept,
                     struct mt_error *error) {
    const struct mt_run_options *options = run->options;
    if (options->author && options->author->read_job)
        return parse_job(run, NULL, NULL, error);
    const char *stdin_copy = options->reading.stdin_copy;
    mt_buf text = {0};
    if (!file)
        mt_buf_add_text(&text, "[]");
    bool is_read = !file || mt_read_input(stdin_copy ? stdin_copy : file, &text, error);
    if (is_read && kept)
        mt_buf_add(kept, text.at, text.count);
    /* An edit takes effect in a chain's next job, and the user cannot know which is the last. */
    bool is_watched = options->batch_jobs > 0 && file && !mt_is_stdin(file);
    uint64_t hash = is_watched ? mt_hash_text(mt_buf_text(&text)) : 0;
    is_read = is_read && parse_job(run, file ? mt_input_name(file) : NO_FILE, &text, error);
    if (is_read && is_watched)
        MT_PUSH(run->workload->read_lists,
                (struct mt_read_list){run->workload->source, hash, MT_NONE});
    MT_RELEASE(text);
    return is_read;
}

bool mt_setup_workload(struct mt_run_context *run, struct mt_error *error) {
    run->run_dir = mt_setup_run_dir(run->options, run->start_dir);
    return read_job(run, run->options->file, NULL, error);
}

static bool fill_pool(struct mt_setup *setup) {
    struct mt_run_context *run = setup->run;
    MT_EACH (assignment, run->options->shared_resources)
        mt_pool_add_shared(run->pool, mt_need_of(&run->workload->resources, *assignment));
    if (!mt_hosts_add(setup->hosts, run, &setup->first_agents, setup->by_agent, &setup->error))
        return false;
    mt_allocation_find_end(setup->allocation);
    return true;
}

static bool open_session(struct mt_setup *setup, const struct past *past, struct mt_error *error) {
    struct mt_run_context *run = setup->run;
    struct mt_session_request request = mt_setup_request(run, setup->source);
    if (setup->is_handover)
        request.wishes = (struct mt_review_wishes){
            .rerun = &run->options->rerun, .keeps_failures = true, .is_handover = true};
    return (run->session = mt_session_open(run->workload, past->history, &request, error)) != NULL;
}

static bool load(struct mt_setup *setup, struct past *past) {
    struct mt_run_context *run = setup->run;
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &setup->error;
    return read_job(run, options->file, options->joins ? &past->job_text : NULL, error) &&
           fill_pool(setup) && (!mt_exists_fresh(run->run_dir) || lock_run_dir(setup, past)) &&
           (past->history = mt_setup_history(run, setup->source, error)) &&
           open_session(setup, past, error);
}

struct mt_session_request mt_setup_request(const struct mt_run_context *run, const char *source) {
    const struct mt_run_options *options = run->options;
    return (struct mt_session_request){.source = source,
                                       .wishes = {.rerun = &options->rerun,
                                                  .reruns_changed = options->reruns_changed,
                                                  .keeps_done = options->keeps_done,
                                                  .is_restart = options->is_restart,
                                                  .keeps_failures = options->is_continued,
                                                  .is_handover = false},
                                       .start_dir =
                                           options->replay_scale > 0 ? NULL : run->start_dir,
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

static bool open_with_copy(struct mt_setup *setup, struct past *past) {
    struct mt_run_context *run = setup->run;
    struct mt_error error = {""};
    mt_buf text = {0};
    mt_workload_destroy(run->workload);
    run->workload = NULL;
    MT_RELEASE(past->job_text);
    bool is_open = mt_job_copy_read(run->run_dir, &text);
    if (is_open)
        mt_buf_add(&past->job_text, text.at, text.count);
    is_open = is_open && parse_job(run, setup->source, &text, &error) &&
              open_session(setup, past, &error);
    MT_RELEASE(text);
    if (!is_open && !setup->error.text[0])
        mt_error_set(&setup->error, "cannot take the run over without its job file");
    return is_open;
}

/* A job file that is being edited or has been moved must not cost the run its jobs and their tasks.
 * A job that names no file goes on with the run's. */
static bool load_for_handover(struct mt_setup *setup, struct past *past) {
    struct mt_run_context *run = setup->run;
    struct mt_error *error = &setup->error;
    if (chdir(run->start_dir) != 0)
        return mt_fail(error, "cannot enter %s: %s", run->start_dir, strerror(errno));
    if (!(past->history = mt_history_open(run->run_dir, true, error)) ||
        !inherit_jobs(setup, past->history))
        return false;
    const char *file = run->options->file;
    if (!file) {
        free(setup->source);
        setup->source = mt_strdup(past->history->run.source);
        if (strcmp(setup->source, MT_STDIN_NAME) == 0)
            return open_with_copy(setup, past) && fill_pool(setup);
        file = strcmp(setup->source, NO_FILE) == 0 ? NULL : setup->source;
    }
    if (read_job(run, file, &past->job_text, error) && open_session(setup, past, error))
        return fill_pool(setup);
    if (!open_with_copy(setup, past))
        return false;
    mt_say("warning: %s; going on with the job file as the last leader read it", error->text);
    *error = (struct mt_error){""};
    return fill_pool(setup);
}

static bool begin_session(struct mt_setup *setup, struct past *past) {
    struct mt_run_context *run = setup->run;
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &setup->error;
    if (!lock_run_dir(setup, past))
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
    if (setup->is_handover || options->is_continued)
        mt_sched_count_earlier_failures(run->sched);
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
                                                         &setup->lock, &run->session->unended,
                                                         past->history->run.began_wall_clock_us},
                            &run->session->carried, error))
        return false;
    mt_job_copy_replace(run->run_dir, options->joins ? &past->job_text : NULL);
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
    setup->source = mt_setup_source(run);
    run->run_dir = mt_setup_run_dir(run->options, run->start_dir);
    struct past past = {.lock_renewer =
                            setup->lock >= 0 ? mt_lock_renewer_start(setup->lock) : NULL};
    setup->has_failed = !(setup->is_handover ? load_for_handover : load)(setup, &past) ||
                        !begin_session(setup, &past);
    MT_RELEASE(past.job_text);
    mt_lock_renewer_stop(past.lock_renewer);
    if (setup->journal >= 0)
        mt_run_dir_renew_lock(setup->lock);
    mt_session_drop_history(run->session);
    mt_history_destroy(past.history);
}
