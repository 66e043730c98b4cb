/* From a job file to a core that is ready to run, and a journal that is safely on disk. Nothing is
 * created or removed until the input has proved valid. */
#include "journal/shared_files.h"
#include "model/replay.h"
#include "os/files.h"
#include "rank0/run_state.h"

#include <string.h>
#include <unistd.h>

/* A pipe has no real path. */
static char *source_path(const struct mt_run *run) {
    char *resolved = realpath(run->options->file, NULL);
    return resolved ? resolved : mt_path_from(run->start_dir, run->options->file);
}

static bool lock_run_dir(struct mt_run *run) {
    if (run->lock < 0 && (run->lock = mt_run_dir_lock(run->run_dir, &run->error)) >= 0)
        run->lock_minder = mt_lock_minder_start(run->lock);
    return run->lock >= 0;
}

static bool open_past(struct mt_run *run, struct mt_history **past, const char *source) {
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &run->error;
    if (mt_exists_fresh(run->run_dir) && !lock_run_dir(run))
        return false;
    const struct mt_history *history = *past = mt_history_open(run->run_dir, true, error);
    if (!history)
        return false;
    if (!options->run_dir && history->has_run && strcmp(history->run.source, source) != 0)
        return mt_fail(error,
                       "%s holds the run of another file, %s; name a directory with --run-dir "
                       "(this one, to continue it)",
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
    if (options->is_fresh) {
        mt_history_destroy(*past);
        *past = mt_history_empty();
    }
    return true;
}

static bool load(struct mt_run *run, struct mt_history **past, const char *source) {
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &run->error;
    struct mt_read_options reading = options->reading;
    reading.needs_commands = options->replay_scale == 0;
    run->workload = mt_workload_read(options->file, &reading, error);
    if (run->workload && options->replay_scale > 0)
        mt_workload_make_replay(run->workload, options->replay_scale);
    if (!run->workload ||
        !mt_roster_fill_pool(&run->roster, options, &run->workload->resources, run->pool, error))
        return false;
    mt_allocation_find_end(run->allocation);
    return open_past(run, past, source);
}

static bool begin_session(struct mt_run *run, struct mt_history **past, const char *source) {
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &run->error;
    struct mt_session_request request = {.source = source,
                                         .rerun = &options->rerun,
                                         .is_restart = options->is_restart,
                                         .is_replay = options->replay_scale > 0,
                                         .has_shared_files = mt_shared_files_exist(run->run_dir),
                                         .wall_clock_us = mt_wall_clock_us()};
    if (!(run->session = mt_session_open(run->workload, *past, &request, error)) ||
        !lock_run_dir(run))
        return false;
    if (options->is_fresh && !mt_run_dir_clear(run->run_dir, error))
        return false;
    /* After --fresh, session numbers repeat. */
    mt_run_dir_take_obituaries(run->run_dir, MT_NONE, &run->obituaries);
    mt_mailbox_open(run->run_dir);
    run->sched = mt_sched_create(run->workload, run->pool, &options->sched);
    struct mt_new_journal journal = mt_new_journal_begin(run->run_dir);
    mt_session_begin(run->session, run->sched, &journal);
    for (uint32_t agent = 0; agent < run->roster.ranks.count; agent++) {
        uint32_t rank = run->roster.ranks.at[agent];
        const struct mt_hello *hello = &run->roster.peers[rank].hello;
        mt_put_agent(&journal.pending,
                     &(struct mt_agent_record){run->session->number, rank,
                                               (uint32_t)mt_agent_slots(run->pool, agent)->capacity,
                                               hello->host, hello->group});
    }
    mt_sched_admit(run->sched, run->session->began_us);
    run->journal = mt_new_journal_commit(&journal, run->run_dir, error);
    if (run->journal < 0 ||
        !mt_deliveries_open(run->deliveries,
                            (struct mt_delivery_setting){run->run_dir, run->start_dir,
                                                         run->session->identities, run->sched},
                            &run->session->carried, error))
        return false;
    mt_buf_add(&run->accepted, run->session->carried.accepted.at,
               run->session->carried.accepted.count);
    return true;
}

void mt_setup(void *context) {
    struct mt_run *run = context;
    char *default_dir = mt_run_dir_default(run->options->file);
    run->run_dir =
        mt_path_from(run->start_dir, run->options->run_dir ? run->options->run_dir : default_dir);
    const struct mt_run_author *author = run->options->author;
    if (author)
        author->write_job(author->context, mt_roster_host_count(&run->roster));
    char *source = source_path(run);
    struct mt_history *past = NULL;
    if (load(run, &past, source) && begin_session(run, &past, source))
        run->error.text[0] = '\0';
    mt_lock_minder_stop(run->lock_minder);
    if (run->journal >= 0)
        mt_run_dir_renew_lock(run->lock);
    mt_session_drop_history(run->session);
    mt_history_destroy(past);
    free(source);
    free(default_dir);
}
