/* From a job file to a core that is ready to run, and a journal that is safely on disk. Nothing is
 * created or removed until the input has proved valid. */
#include "base/text.h"
#include "journal/shared_files.h"
#include "journal/submissions.h"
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

struct past {
    struct mt_history *history;
    mt_submissions submissions;
    struct mt_carried carried;
};

static bool open_past(struct mt_run *run, struct past *past, const char *source) {
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &run->error;
    if (mt_exists_fresh(run->run_dir) && !lock_run_dir(run))
        return false;
    const struct mt_history *history = past->history = mt_history_open(run->run_dir, true, error);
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
        mt_history_destroy(past->history);
        past->history = mt_history_empty();
    }
    past->submissions = mt_submissions_of(past->history);
    return true;
}

static bool link_workload(struct mt_workload *workload, struct mt_error *error) {
    if (mt_workload_link(workload, error))
        return true;
    struct mt_error cause = *error;
    if (mt_text_starts_with(cause.text, "submitted "))
        mt_error_set(error,
                     "%s. A task of the same id in the job file would replace the submitted one",
                     cause.text);
    return false;
}

static bool load(struct mt_run *run, struct past *past, const char *source) {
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
    if (!open_past(run, past, source) ||
        !mt_submissions_restore(&past->submissions, run->workload, error))
        return false;
    run->plan = mt_plan_create(run->workload, past->history);
    return link_workload(run->workload, error);
}

static bool begin_session(struct mt_run *run, struct past *past, const char *source) {
    const struct mt_run_options *options = run->options;
    struct mt_error *error = &run->error;
    struct mt_resume_request request = {.source = source,
                                        .rerun = &options->rerun,
                                        .is_restart = options->is_restart,
                                        .is_replay = options->replay_scale > 0,
                                        .wall_clock_us = mt_wall_clock_us(),
                                        .carried = &past->carried};
    if (!mt_resume_check(run->plan, &request, error) || !lock_run_dir(run))
        return false;
    if (options->is_fresh && !mt_run_dir_clear(run->run_dir, error))
        return false;
    /* After --fresh, session numbers repeat. */
    mt_run_dir_take_obituaries(run->run_dir, MT_NONE, &run->obituaries);
    mt_mailbox_open(run->run_dir);
    run->sched = mt_sched_create(run->workload, run->pool, &options->sched);
    past->carried.wants_kept = mt_shared_files_exist(run->run_dir);
    struct mt_new_journal journal = mt_new_journal_begin(run->run_dir);
    run->session = mt_resume(run->plan, past->history, &request, run->sched, &journal);
    MT_EACH (submission, past->submissions) {
        mt_put_submission(&journal.pending, submission);
        mt_new_journal_spill(&journal);
        mt_map_put(&run->steering.tokens, submission->token, 0);
    }
    for (uint32_t agent = 0; agent < run->roster.ranks.count; agent++) {
        uint32_t rank = run->roster.ranks.at[agent];
        const struct mt_hello *hello = &run->roster.peers[rank].hello;
        mt_put_agent(&journal.pending,
                     &(struct mt_agent_record){run->session.number, rank,
                                               (uint32_t)mt_agent_slots(run->pool, agent)->capacity,
                                               hello->host, hello->group});
    }
    mt_sched_admit(run->sched, run->session.began_us);
    run->journal = mt_new_journal_commit(&journal, run->run_dir, error);
    if (run->journal < 0 ||
        !mt_deliveries_open(
            run->deliveries,
            (struct mt_delivery_setting){run->run_dir, run->start_dir, run->plan, run->sched},
            &past->carried, error))
        return false;
    mt_buf_add(&run->accepted, past->carried.accepted.at, past->carried.accepted.count);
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
    struct past past = {0};
    if (load(run, &past, source) && begin_session(run, &past, source))
        run->error.text[0] = '\0';
    mt_lock_minder_stop(run->lock_minder);
    if (run->journal >= 0)
        mt_run_dir_renew_lock(run->lock);
    mt_submissions_release(&past.submissions);
    mt_carried_release(&past.carried);
    mt_history_destroy(past.history);
    free(source);
    free(default_dir);
}
