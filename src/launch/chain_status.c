#include "launch/chain_status.h"

#include "base/text.h"
#include "launch/chain_run.h"
#include "model/state.h"
#include "os/loop.h"
#include "rundir/run_dir.h"

#include <string.h>

#define VIEW_LIFE_US (15 * MT_SECOND_US)
#define CONTINUES "the same `mtsched batch` continues the run"

enum { MOST_ENDED_SHOWN = 5 };

uint32_t mt_chain_wanted_now(const struct mt_chain *chain) {
    return mt_run_dir_is_live(chain->run_dir) && !mt_run_dir_is_starting(chain->run_dir)
               ? mt_chain_wanted(chain->run_dir)
               : 0;
}

const struct mt_tender *mt_chain_look(const char *run_dir) {
    static struct mt_tender view;
    static int64_t listed_us;
    bool is_current = view.chain.has_order && strcmp(view.chain.run_dir, run_dir) == 0 &&
                      mt_now_us() < listed_us + VIEW_LIFE_US && !mt_chain_catch_up(&view.chain);
    if (!is_current) {
        mt_tender_release(&view);
        if (!mt_tender_open(&view, run_dir))
            return NULL;
        view.only_looks = view.knows_queue = true;
        listed_us = mt_now_us();
        if (mt_chain_has_jobs_left(&view.chain))
            mt_tender_observe(&view);
    }
    view.facts.wanted_since_us = view.facts.now_us = mt_wall_clock_us();
    view.facts.wanted = mt_chain_wanted_now(&view.chain);
    return &view;
}

bool mt_chain_goes_on(const struct mt_tender *view) {
    return view && view->chain.stop == MT_CHAIN_GOES_ON && mt_chain_has_jobs_left(&view->chain);
}

bool mt_chain_has_work_left(const char *run_dir) {
    const struct mt_tender *view = mt_chain_look(run_dir);
    return view && mt_chain_owes_start(&view->chain, mt_chain_run_read(run_dir).session_began);
}

static void add_details(mt_buf *text, const char *details) {
    if (details && *details)
        mt_buf_printf(text, ": %s", details);
}

void mt_chain_describe_stop(mt_buf *text, const struct mt_chain *chain) {
    static const char *const causes[MT_CHAIN_STOP_COUNT] = {
        [MT_CHAIN_FINISHED] = "every task has ended",
        [MT_CHAIN_CANCELLED] = "the run was cancelled",
        [MT_CHAIN_MAX_TOTAL] = "--max-total is reached",
        [MT_CHAIN_MAX_FAILURES] = "--max-failures is reached",
        [MT_CHAIN_NO_PROGRESS] = "three jobs in a row brought no progress",
        [MT_CHAIN_NO_FIT] = "the tasks that are left fit in no job of this size and length",
        [MT_CHAIN_REFUSED] = "the batch system refused the next job",
        [MT_CHAIN_MOVED] = "the run directory was moved or copied"};
    mt_buf_add_text(text, causes[chain->stop] ? causes[chain->stop] : "");
    add_details(text, chain->stop_details);
}

static struct mt_shown show_seconds(int64_t time_us) {
    return mt_show_duration(MT_MAX(time_us / MT_SECOND_US, 1) * MT_SECOND_US);
}

static const char *id_of(const struct mt_chain *chain, uint32_t number) {
    const char *id = mt_chain_job(chain, number)->id;
    return id ? id : "-";
}

static void describe_end(mt_buf *text, const struct mt_chain_job *job) {
    static const char *const ends[MT_BATCH_END_COUNT] = {
        [MT_BATCH_NOT_ENDED] = "ended",
        [MT_BATCH_KILLED] = "killed, or its host failed",
        [MT_BATCH_VANISHED] = "cancelled, or failed before mtsched began; see the job's output",
        [MT_BATCH_WITHDRAWN] = "cancelled, as it was not needed",
        [MT_BATCH_REFUSED] = "refused",
        [MT_BATCH_ABANDONED] = "its submission was cut short",
        [MT_BATCH_ELSEWHERE] = "belongs to the directory that this one came from"};
    if (job->end == MT_BATCH_EXITED)
        mt_buf_printf(text, "exited with %u after %s", job->exit_code,
                      show_seconds(job->ended_us - job->began_us).text);
    else
        mt_buf_add_text(text, ends[job->end]);
    if (job->began_us > 0 && !job->has_progress && job->exit_code != MT_EXIT_OK)
        mt_buf_add_text(text, ", without progress");
    if (!job->has_progress)
        add_details(text, job->details);
}

static void describe_job(mt_buf *text, const struct mt_tender *view,
                         const struct mt_chain_job *job) {
    const struct mt_queue_entry *entry = mt_tender_entry(view, job);
    int64_t now_us = view->facts.now_us;
    if (job->stage == MT_BATCH_ENDED) {
        describe_end(text, job);
    } else if (job->stage == MT_BATCH_RUNNING) {
        mt_buf_printf(text, "running for %s", show_seconds(now_us - job->began_us).text);
    } else if (job->stage == MT_BATCH_ASKED) {
        mt_buf_add_text(text, "being submitted");
    } else if (entry && entry->has_started) {
        mt_buf_add_text(text, "starting");
    } else {
        mt_buf_printf(text, "queued for %s", show_seconds(now_us - job->asked_us).text);
        if (job->after && mt_chain_job(&view->chain, job->after)->stage != MT_BATCH_ENDED)
            mt_buf_printf(text, ", to follow %s", id_of(&view->chain, job->after));
        else
            add_details(text, entry ? entry->reason : NULL);
    }
}

static void describe_wait(mt_buf *text, const struct mt_chain *chain,
                          struct mt_chain_decision decision) {
    mt_buf_add_text(text, "nothing is being submitted: ");
    if (decision.why == MT_WHY_NEXT_IS_QUEUED)
        mt_buf_printf(text, "job %s has yet to start", id_of(chain, decision.job));
    else if (decision.why == MT_WHY_MAX_JOBS)
        mt_buf_add_text(text, "--max-jobs is reached, and the next job is queued");
    else if (decision.why == MT_WHY_NO_MORE_WORK)
        mt_buf_add_text(text, "the ready tasks can use no more jobs, and the next one is queued");
    else if (decision.why == MT_WHY_MAX_TOTAL)
        mt_buf_add_text(text, "--max-total is reached");
    else if (decision.why == MT_WHY_FRUITLESS)
        mt_buf_add_text(text, "the last job brought no progress");
    else
        mt_buf_add_text(text, "the batch system refused the last job");
    if (decision.delay_us > 0)
        mt_buf_printf(text, "; the next try is in %s", show_seconds(decision.delay_us).text);
}

static void describe_outlook(mt_buf *text, const struct mt_tender *view) {
    const struct mt_chain *chain = &view->chain;
    struct mt_chain_decision decision = mt_chain_decide(chain, &view->facts);
    if (chain->stop != MT_CHAIN_GOES_ON) {
        mt_buf_add_text(text, "no further job: ");
        mt_chain_describe_stop(text, chain);
        if (chain->stop == MT_CHAIN_CANCELLED || chain->stop == MT_CHAIN_MAX_TOTAL)
            mt_buf_add_text(text, "; " CONTINUES);
    } else if (!mt_chain_has_jobs_left(chain)) {
        mt_buf_add_text(text, "no further job: none is left to submit the next; " CONTINUES);
    } else if (decision.action == MT_CHAIN_STOP) {
        mt_buf_add_text(text, "the last jobs brought no progress, so the next will not run");
    } else if (decision.action == MT_CHAIN_WITHDRAW) {
        mt_buf_printf(text, "job %s is about to be cancelled", id_of(chain, decision.job));
    } else if (decision.action == MT_CHAIN_SUBMIT || decision.why == MT_WHY_SUBMITTING) {
        mt_buf_add_text(text, "the next job is being submitted");
    } else {
        describe_wait(text, chain, decision);
    }
}

void mt_chain_print(const struct mt_tender *view) {
    const struct mt_chain *chain = &view->chain;
    uint32_t total = mt_chain_total(chain);
    size_t ended = chain->ends.count;
    printf("\nbatch: %u job%s submitted, of at most %u; at most %u at a time\n", total,
           mt_plural(total), chain->order.max_total, chain->order.max_jobs);
    if (ended > MOST_ENDED_SHOWN)
        printf("  %zu earlier job%s, and:\n", ended - MOST_ENDED_SHOWN,
               mt_plural(ended - MOST_ENDED_SHOWN));
    mt_buf text = {0};
    MT_EACH (job, chain->jobs) {
        uint32_t number = mt_chain_number(chain, job);
        bool is_shown = job->stage != MT_BATCH_ENDED;
        for (size_t i = ended - MT_MIN(ended, MOST_ENDED_SHOWN); i < ended; i++)
            is_shown |= chain->ends.at[i] == number;
        text.count = 0;
        describe_job(&text, view, job);
        if (is_shown)
            mt_print_line(stdout, "  batch job %s: %s", id_of(chain, number), mt_buf_text(&text));
    }
    if (!view->knows_queue)
        mt_print_line(stdout, "this may be out of date, as the queue cannot be listed: %s",
                      view->queue_error.text);
    text.count = 0;
    describe_outlook(&text, view);
    mt_print_line(stdout, "%s", mt_buf_text(&text));
    MT_RELEASE(text);
}
