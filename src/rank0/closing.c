#include "rank0/closing.h"

#include "base/text.h"
#include "journal/unstarted.h"
#include "resume/leftovers.h"

#include <string.h>

/* If not, none may come to take over, and the run must not look as if it had been killed. */
static bool another_job_works(const struct mt_hub *hub) {
    MT_EACH (job, hub->jobs)
        if (!(*job)->is_own && (*job)->stage != MT_JOB_GONE && (*job)->news.course == MT_JOB_WORKS)
            return true;
    return false;
}

void mt_closing_begin(struct mt_closing *closing, enum mt_stop_reason reason) {
    const struct mt_run_context *context = closing->run;
    enum mt_departure cause = mt_shutdown_cause(closing->shutdown);
    bool concerns_job =
        reason == MT_STOP_WALLTIME || reason == MT_STOP_SIGNAL || reason == MT_STOP_AGENTS_LOST;
    closing->hands_over = concerns_job && cause != MT_NOT_LEFT && context->hub->others > 0;
    mt_jobs_record_end(closing->jobs,
                       concerns_job && cause != MT_NOT_LEFT ? cause : MT_LEFT_WITH_RUN,
                       closing->hands_over);
    /* Why tasks wait is left out if agents were told to go: the reasons would only mislead. */
    if (!closing->hands_over && context->pool->tally.agents > 0 &&
        !mt_shutdown_any_agent_was_signalled(closing->shutdown))
        closing->left_waiting = mt_put_waiting_reasons(mt_journal_of(context), context->workload,
                                                       context->pool, context->sched);
    struct mt_preemption_record preemptions = mt_dispatch_preemptions(closing->dispatch);
    mt_put_preemption(mt_journal_of(context), &preemptions);
    mt_attempt_log_close(closing->log);
    mt_waits_close(closing->waits);
    closing->stop_reason = reason;
    closing->final_mark = closing->hands_over && another_job_works(context->hub)
                              ? mt_recorder_mark(context->recorder)
                              : mt_shutdown_record(closing->shutdown, reason);
    /* An interrupted run has no time for it, and promises nothing unless all its work is done. */
    closing->owes_last_look =
        context->session->file_setting.start_dir && !closing->hands_over &&
        (mt_attempt_log_finished(closing->log) > 0 || closing->setup->is_handover) &&
        (!mt_shutdown_has_interrupted(closing->shutdown) ||
         mt_exit_for(mt_sched_counts(context->sched), 0) != MT_EXIT_UNFINISHED);
}

static void take_last_look(void *context) {
    struct mt_closing *closing = context;
    mt_session_inspect_again(closing->run->session, closing->run->sched, &closing->last_records);
    closing->changed_list = mt_session_changed_list(closing->run->session);
}

static void on_last_look(void *context) {
    struct mt_closing *closing = context;
    closing->owes_last_look = false;
    if (closing->last_records.count == 0)
        return;
    mt_buf_add(mt_journal_of(closing->run), closing->last_records.at, closing->last_records.count);
    closing->final_mark = mt_recorder_mark(closing->run->recorder);
}

static void free_leftovers(void *closing) {
    mt_leftovers_free_at_end(((struct mt_closing *)closing)->run->run_dir);
}

static void on_leftovers_freed(void *closing) {
    ((struct mt_closing *)closing)->setup->has_leftovers = false;
}

/* A run that was stopped may be short of time, so it leaves this to its next start. */
static bool is_freeing_leftovers(struct mt_closing *closing) {
    struct mt_recorder *recorder = closing->run->recorder;
    if (!mt_worker_is_idle(closing->loader))
        return true;
    if (!closing->setup->has_leftovers || closing->stop_reason != MT_STOP_DONE ||
        mt_recorder_failure(recorder))
        return false;
    if (mt_recorder_has_synced(recorder, closing->final_mark))
        mt_worker_submit(closing->loader, free_leftovers, on_leftovers_freed, closing);
    return true;
}

static bool has_author_finished(const struct mt_closing *closing, int64_t *wake_us) {
    const struct mt_run_author *author = closing->run->options->author;
    const struct mt_recorder *recorder = closing->run->recorder;
    if (!author || !author->finish)
        return true;
    return (mt_recorder_failure(recorder) ||
            mt_recorder_has_synced(recorder, closing->final_mark)) &&
           author->finish(author->context,
                          mt_shutdown_is_wished(closing->shutdown, MT_WISH_TERMINATE), wake_us);
}

static bool is_all_at_rest(struct mt_closing *closing, int64_t *wake_us) {
    mt_waits_step(closing->waits, !mt_reviser_is_behind(closing->reviser));
    bool are_clients_served = mt_clients_close(closing->clients, wake_us);
    if (is_freeing_leftovers(closing))
        return false;
    struct mt_recorder *recorder = closing->run->recorder;
    int failure = mt_recorder_failure(recorder);
    bool is_idle = mt_settling_close(mt_attempt_log_settling(closing->log));
    is_idle &= mt_reviser_close(closing->reviser);
    is_idle &= mt_job_demand_close(closing->job_demand);
    is_idle &= are_clients_served;
    if (is_idle && closing->owes_last_look && mt_worker_is_idle(closing->loader))
        mt_worker_submit(closing->loader, take_last_look, on_last_look, closing);
    is_idle &= mt_heartbeats_close(closing->heartbeats);
    is_idle &= mt_jobs_close(closing->jobs);
    return is_idle && !closing->owes_last_look &&
           (failure || mt_recorder_has_synced(recorder, closing->final_mark)) &&
           mt_recorder_close(recorder);
}

/* Tells the user how the run has ended. */
static enum mt_exit conclude(struct mt_closing *closing) {
    const struct mt_run_context *run = closing->run;
    int failure = mt_recorder_failure(run->recorder);
    if (closing->handshake->refusal) {
        mt_say("%s", closing->handshake->refusal);
        return MT_EXIT_USAGE;
    }
    if (failure) {
        closing->stop_reason = MT_STOP_IO_ERROR;
        mt_console_say(closing->console,
                       "cannot write the journal in %s: %s; results since then are not recorded. "
                       "Mend that, then run the same command to continue.",
                       run->run_dir, strerror(failure));
        return MT_EXIT_UNFINISHED;
    }
    if (closing->hands_over) {
        mt_console_say(closing->console,
                       another_job_works(run->hub)
                           ? "this job leaves, and another takes over the run in %s"
                           : "this job leaves the run in %s, whose other jobs are ending too",
                       run->run_dir);
        return MT_EXIT_UNFINISHED;
    }
    if (!run->options->author)
        mt_console_summary(closing->console, closing->stop_reason, &closing->left_waiting,
                           closing->setup->deliveries);
    else if (run->options->author->begin)
        mt_console_loose_ends(closing->console, &closing->left_waiting);
    const char *debt = mt_deliveries_debt(closing->setup->deliveries);
    if (debt)
        mt_console_say(closing->console,
                       "some output is not yet in its shared file: %s; the same command appends it",
                       debt);
    const char *cut_failure = mt_deliveries_cut_failure(closing->setup->deliveries);
    if (cut_failure)
        mt_console_say(closing->console, "%s", cut_failure);
    if (closing->changed_list)
        mt_console_say(closing->console,
                       "\"%s\" has changed since it was read; the same command runs the changes. "
                       "If a task makes that file, list it under the task's outputs",
                       closing->changed_list);
    return debt || cut_failure || closing->changed_list || mt_reviser_is_behind(closing->reviser)
               ? MT_EXIT_UNFINISHED
               : mt_exit_for(mt_sched_counts(run->sched), run->session->stale.task_count);
}

bool mt_closing_step(struct mt_closing *closing, int64_t *wake_us, enum mt_exit *status) {
    if (!has_author_finished(closing, wake_us) || !is_all_at_rest(closing, wake_us))
        return false;
    *status = conclude(closing);
    return true;
}

void mt_closing_release(struct mt_closing *closing) {
    mt_strings_release(&closing->left_waiting);
    MT_RELEASE(closing->last_records);
}
