#include "launch/chain_run.h"

#include "base/text.h"
#include "journal/history.h"
#include "rundir/run_dir.h"

static bool is_progress(const struct mt_attempt_record *attempt) {
    return attempt->state == MT_SUCCEEDED || attempt->state == MT_FAILED ||
           (attempt->reason && mt_text_starts_with(attempt->reason, MT_CHECKPOINT_REASON));
}

static void note_attempt(struct mt_chain_run *run, const struct mt_attempt_record *attempt) {
    run->has_attempts |= attempt->session == run->session;
    run->has_lost_agents |= attempt->session == run->session && attempt->outcome == MT_OUTCOME_LOST;
    if (is_progress(attempt))
        run->progress = MT_MAX(run->progress, attempt->end_us + 1);
}

static void find_obstacle(struct mt_chain_run *run, const struct mt_history *history) {
    MT_EACH (mark, history->marks) {
        if (mark->state != MT_WAITING || !mark->reason)
            continue;
        mt_buf id = {0};
        snprintf(run->obstacle, sizeof run->obstacle, "%s: %s",
                 mt_history_task_id(history, mark->first_task, &id), mark->reason);
        MT_RELEASE(id);
        return;
    }
}

struct mt_chain_run mt_chain_run_read(const char *run_dir) {
    struct mt_error unused;
    struct mt_chain_run run = {.is_live = mt_run_dir_is_live(run_dir)};
    struct mt_history *history = mt_history_open(run_dir, true, &unused);
    if (!history)
        return run;
    uint32_t counts[MT_STATE_COUNT];
    mt_history_count(history, counts);
    run.session_began = history->run.began_wall_clock_us;
    run.session = history->last_session;
    run.stop = history->stop.reason;
    run.unfinished = counts[MT_WAITING] + counts[MT_RUNNING];
    run.failed = counts[MT_FAILED];
    run.has_lost_agents = history->notes.count > 0;
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        note_attempt(&run, &attempt);
    MT_EACH (earlier, history->earlier) {
        attempt = mt_history_attempt_at(history, earlier->offset);
        note_attempt(&run, &attempt);
    }
    find_obstacle(&run, history);
    mt_history_destroy(history);
    return run;
}

bool mt_chain_awaits_first_start(const struct mt_chain *chain, int64_t session_began) {
    bool has_begun = false;
    for (size_t i = chain->earlier_jobs; i < chain->jobs.count; i++)
        has_begun |= chain->jobs.at[i].began_us > 0;
    return chain->order.earlier_session != MT_CHAIN_HAS_STARTED &&
           (!has_begun || session_began == chain->order.earlier_session);
}

/* Returns the job that ended last if it did not finish the run, or NULL. A run whose tasks have all
 * ended still exits with 75 if it owes output to a shared file, or if its job file has changed. */
static const struct mt_chain_job *job_that_left_work(const struct mt_chain *chain) {
    for (size_t i = chain->ends.count; i-- > 0;) {
        const struct mt_chain_job *job = mt_chain_job(chain, chain->ends.at[i]);
        if (job->began_us > 0)
            return job->end != MT_BATCH_EXITED || job->exit_code == MT_EXIT_UNFINISHED ||
                           job->exit_code == MT_EXIT_USAGE
                       ? job
                       : NULL;
    }
    return NULL;
}

bool mt_chain_owes_start(const struct mt_chain *chain, int64_t session_began) {
    const struct mt_chain_job *job = job_that_left_work(chain);
    return chain->stop != MT_CHAIN_FINISHED && (session_began == chain->order.earlier_session ||
                                                (job && session_began < job->ended_us));
}

enum mt_chain_stop mt_chain_verdict(const struct mt_chain *chain, const struct mt_chain_run *run,
                                    bool led_throughout) {
    if (run->is_live || run->stop == MT_STOP_NONE ||
        mt_chain_awaits_first_start(chain, run->session_began))
        return MT_CHAIN_GOES_ON;
    if (run->stop == MT_STOP_CANCELLED)
        return MT_CHAIN_CANCELLED;
    if (run->unfinished == 0)
        return job_that_left_work(chain) ? MT_CHAIN_GOES_ON : MT_CHAIN_FINISHED;
    if (chain->order.max_failures > 0 && run->failed >= chain->order.max_failures)
        return MT_CHAIN_MAX_FAILURES;
    bool is_too_long = run->stop == MT_STOP_WALLTIME && !run->has_attempts && run->obstacle[0];
    return led_throughout && !run->has_lost_agents &&
                   (run->stop == MT_STOP_UNPLACEABLE || is_too_long)
               ? MT_CHAIN_NO_FIT
               : MT_CHAIN_GOES_ON;
}
