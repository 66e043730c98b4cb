#include "launch/chain_tending.h"

#include "api/protocol.h"
#include "launch/chain_run.h"
#include "os/files.h"
#include "os/loop.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define LARGEST_ENVIRONMENT_BYTES (64 * MT_MIB)

bool mt_tender_open(struct mt_tender *tender, const char *run_dir) {
    *tender = (struct mt_tender){0};
    return mt_chain_open(&tender->chain, run_dir);
}

void mt_tender_release(struct mt_tender *tender) {
    mt_chain_release(&tender->chain);
    mt_queue_entries_release(&tender->queue);
}

static char *script_path(const char *run_dir, uint64_t token) {
    char *name = mt_chain_script_name(token), *path = mt_format("%s/batch/%s", run_dir, name);
    free(name);
    return path;
}

/* A run directory that was removed and made anew has other jobs under the same numbers. */
static bool has_lost_its_chain(const struct mt_tender *tender) {
    if (tender->own_job == 0)
        return false;
    char *path =
        script_path(tender->chain.run_dir, mt_chain_job(&tender->chain, tender->own_job)->token);
    bool is_gone = !mt_exists_fresh(path) && errno == ENOENT;
    free(path);
    return is_gone;
}

bool mt_tender_record(struct mt_tender *tender, struct mt_chain_event event) {
    if (tender->only_looks) {
        event.time_us = mt_wall_clock_us();
        mt_chain_apply(&tender->chain, &event);
        return true;
    }
    if ((tender->has_failed = has_lost_its_chain(tender)))
        return mt_fail(&tender->error, "%s has been removed", tender->chain.run_dir);
    enum mt_chain_append result = mt_chain_append(&tender->chain, event, &tender->error);
    tender->has_failed = result == MT_NOT_WRITTEN;
    return result == MT_APPENDED;
}

/* Every job is submitted with the environment of the user's command, so none inherits another's. */
struct way_in {
    struct mt_queue_access access;
    mt_buf saved;
    MT_VEC(char *) variables;
    bool has_saved;
};

static void open_way(struct way_in *way, const struct mt_chain *chain) {
    const struct mt_chain_order *order = &chain->order;
    *way = (struct way_in){.access = {order->queue, &order->arguments, environ, order->user}};
    char *path = mt_chain_path(chain->run_dir, order->token, "env");
    mt_refresh_path(path);
    way->has_saved = mt_read_file(path, LARGEST_ENVIRONMENT_BYTES, &way->saved);
    free(path);
    if (!way->has_saved)
        return;
    char *variable = mt_buf_text(&way->saved), *end = variable + way->saved.count;
    for (; variable < end; variable += strlen(variable) + 1)
        MT_PUSH(way->variables, variable);
    MT_PUSH(way->variables, NULL);
    way->access.variables = way->variables.at;
}

static void close_way(struct way_in *way) {
    MT_RELEASE(way->saved);
    MT_RELEASE(way->variables);
}

static void list_queue(struct mt_tender *tender) {
    struct way_in way;
    open_way(&way, &tender->chain);
    mt_queue_entries_release(&tender->queue);
    tender->knows_queue = mt_queue_list(&way.access, &tender->queue, &tender->queue_error);
    close_way(&way);
}

/* An id can come to mean another job, so only the script's name proves that a job is ours. */
static const struct mt_queue_entry *entry_by_script(const struct mt_tender *tender,
                                                    const struct mt_chain_job *job) {
    char *name = mt_chain_script_name(job->token);
    const struct mt_queue_entry *found = NULL;
    MT_EACH (entry, tender->queue)
        found = strstr(entry->description, name) ? entry : found;
    free(name);
    return found;
}

/* A site's wrapper may have put the script into one of its own. */
const struct mt_queue_entry *mt_tender_entry(const struct mt_tender *tender,
                                             const struct mt_chain_job *job) {
    const struct mt_queue_entry *found = entry_by_script(tender, job);
    MT_EACH (entry, tender->queue)
        if (!found && job->id && strcmp(entry->id, job->id) == 0)
            found = entry;
    return found;
}

static bool has_asker_gone(const struct mt_chain *chain, const struct mt_chain_job *job) {
    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    if (mt_wall_clock_us() - job->asked_us > 2 * MT_SUBMIT_TIMEOUT_US)
        return true;
    if (job->asker)
        return mt_chain_job(chain, job->asker)->stage == MT_BATCH_ENDED;
    return job->asker_host && strcmp(job->asker_host, host) == 0 &&
           kill((pid_t)job->asker_pid, 0) != 0 && errno == ESRCH;
}

static bool has_left_queue(const struct mt_tender *tender, uint32_t number) {
    const struct mt_chain *chain = &tender->chain;
    /* That our job runs proves as much as a listing. */
    if (tender->own_job && mt_chain_job(chain, tender->own_job)->after == number)
        return true;
    return tender->knows_queue && !mt_tender_entry(tender, mt_chain_job(chain, number));
}

/* Returns false if the events have moved on, so that the listing is too old to judge by. */
static bool observe_job(struct mt_tender *tender, uint32_t number) {
    const struct mt_chain_job *job = mt_chain_job(&tender->chain, number);
    const struct mt_queue_entry *entry = mt_tender_entry(tender, job);
    if (job->stage == MT_BATCH_ASKED && entry)
        return mt_tender_record(
            tender,
            (struct mt_chain_event){.kind = MT_EVENT_QUEUED, .job = number, .text = entry->id});
    if (job->stage == MT_BATCH_ENDED || number == tender->own_job ||
        !has_left_queue(tender, number) ||
        (job->stage == MT_BATCH_ASKED && !has_asker_gone(&tender->chain, job)))
        return true;
    static const enum mt_chain_end ends[] = {[MT_BATCH_ASKED] = MT_BATCH_ABANDONED,
                                             [MT_BATCH_QUEUED] = MT_BATCH_VANISHED,
                                             [MT_BATCH_RUNNING] = MT_BATCH_KILLED};
    bool has_progress = job->stage == MT_BATCH_RUNNING &&
                        mt_chain_run_read(tender->chain.run_dir).progress != job->progress;
    return mt_tender_record(tender, (struct mt_chain_event){.kind = MT_EVENT_ENDED,
                                                            .job = number,
                                                            .end = ends[job->stage],
                                                            .has_progress = has_progress});
}

void mt_tender_observe(struct mt_tender *tender) {
    tender->has_failed = false;
    for (bool is_current = false; !is_current && !tender->has_failed;) {
        mt_chain_catch_up(&tender->chain);
        list_queue(tender);
        /* A job that has ended meanwhile has said how, and must not be taken for killed. */
        is_current = !mt_chain_catch_up(&tender->chain);
        for (uint32_t number = 1; is_current && number <= tender->chain.jobs.count; number++)
            is_current = observe_job(tender, number);
    }
}

static void add_quoted(mt_buf *script, const char *word) {
    mt_buf_add_text(script, " '");
    for (; *word; word++)
        mt_buf_add(script, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    mt_buf_add_text(script, "'");
}

/* The options stay in the events, so no text of the user's but two paths meets a shell. */
static char *write_script(const struct mt_chain *chain, uint64_t token, struct mt_error *error) {
    char *path = script_path(chain->order.run_dir, token);
    mt_buf script = {0};
    mt_buf_add_text(&script, "#!/bin/sh\nexec");
    add_quoted(&script, chain->order.program);
    mt_buf_add_text(&script, " " MT_BATCH_JOB_ARGUMENT);
    add_quoted(&script, chain->order.run_dir);
    mt_buf_printf(&script, " %" PRIx64 "\n", token);
    if (!mt_chain_write(chain->run_dir, path, &script, false, error)) {
        free(path);
        path = NULL;
    }
    MT_RELEASE(script);
    return path;
}

static enum mt_queue_answer ask_system(const struct mt_tender *tender, const struct way_in *way,
                                       const struct mt_chain_job *job, int64_t delay_us,
                                       mt_buf *answer) {
    const struct mt_chain *chain = &tender->chain;
    struct mt_error error = {"the environment that was saved for the jobs is gone"};
    char *script = way->has_saved ? write_script(chain, job->token, &error) : NULL;
    if (!script) {
        mt_buf_add_text(answer, error.text);
        return MT_QUEUE_REFUSED;
    }
    struct mt_queue_request request = {.script = script,
                                       .after =
                                           job->after ? mt_chain_job(chain, job->after)->id : NULL,
                                       .delay_us = delay_us,
                                       .is_first = mt_chain_total(chain) == 1};
    enum mt_queue_answer result = mt_queue_submit(&way->access, &request, answer);
    free(script);
    return result;
}

/* A job that was taken for refused and is in the queue all the same is cancelled later. */
static void record_answer(struct mt_tender *tender, uint32_t number, enum mt_queue_answer answer,
                          const char *text) {
    struct mt_chain_event event = {.kind = MT_EVENT_QUEUED, .job = number, .text = text};
    if (answer != MT_QUEUE_ACCEPTED) {
        mt_tender_observe(tender);
        event.kind = MT_EVENT_ENDED;
        event.end = MT_BATCH_REFUSED;
    }
    while (!tender->has_failed &&
           (answer == MT_QUEUE_ACCEPTED ||
            mt_chain_job(&tender->chain, number)->stage == MT_BATCH_ASKED) &&
           !mt_tender_record(tender, event))
        continue;
    tender->facts.was_just_refused = mt_chain_job(&tender->chain, number)->end == MT_BATCH_REFUSED;
}

static void submit(struct mt_tender *tender, struct mt_chain_decision decision) {
    char host[256] = {0};
    gethostname(host, sizeof host - 1);
    uint32_t number = (uint32_t)tender->chain.jobs.count + 1;
    struct way_in way;
    open_way(&way, &tender->chain);
    /* Our own job may have ended in the events, but it has not left the queue. */
    struct mt_chain_event event = {.kind = MT_EVENT_ASKED,
                                   .job = number,
                                   .text = host,
                                   .token = mt_unique_token(),
                                   .after = decision.why == MT_WHY_NO_JOB ? tender->own_job
                                                                          : decision.job,
                                   .asker = decision.why == MT_WHY_NO_JOB ? 0 : tender->own_job,
                                   .asker_pid = (uint32_t)getpid()};
    if (mt_tender_record(tender, event)) {
        mt_buf text = {0};
        enum mt_queue_answer answer = ask_system(tender, &way, mt_chain_job(&tender->chain, number),
                                                 decision.delay_us, &text);
        record_answer(tender, number, answer, mt_buf_text(&text));
        MT_RELEASE(text);
    }
    close_way(&way);
}

static bool is_unwanted(const struct mt_chain_job *job) {
    return job->end == MT_BATCH_WITHDRAWN || job->end == MT_BATCH_REFUSED ||
           job->end == MT_BATCH_ABANDONED;
}

static bool is_running(const struct mt_chain_job *job) {
    return job->stage == MT_BATCH_RUNNING;
}

/* A job that leaves the queue by itself meanwhile makes the command fail, which does no harm. */
static bool cancel_listed(struct mt_tender *tender,
                          bool (*is_chosen)(const struct mt_chain_job *)) {
    struct way_in way;
    open_way(&way, &tender->chain);
    bool are_cancelled = tender->knows_queue;
    MT_EACH (job, tender->chain.jobs) {
        const struct mt_queue_entry *entry = is_chosen(job) ? entry_by_script(tender, job) : NULL;
        if (entry && !entry->is_ending && mt_chain_number(&tender->chain, job) != tender->own_job)
            are_cancelled &= mt_queue_cancel(&way.access, entry->id, &tender->queue_error);
    }
    close_way(&way);
    return are_cancelled;
}

bool mt_tender_cancel_running(struct mt_tender *tender) {
    return cancel_listed(tender, is_running);
}

static void stop(struct mt_tender *tender, struct mt_chain_decision decision) {
    const char *details = decision.job ? mt_chain_job(&tender->chain, decision.job)->details : NULL;
    if (!details && (decision.stop == MT_CHAIN_NO_FIT || decision.stop == MT_CHAIN_NO_PROGRESS))
        details = tender->obstacle;
    mt_tender_record(tender, (struct mt_chain_event){
                                 .kind = MT_EVENT_STOPPED, .stop = decision.stop, .text = details});
}

struct mt_chain_decision mt_tender_act(struct mt_tender *tender) {
    struct mt_chain *chain = &tender->chain;
    uint64_t order = chain->order.token;
    size_t listed_jobs = chain->jobs.count;
    struct mt_chain_decision decision;
    tender->facts.was_just_refused = false;
    do {
        if (chain->order.token != order) /* the user has begun anew since the verdict */
            tender->facts.verdict = MT_CHAIN_GOES_ON;
        tender->facts.now_us = mt_wall_clock_us();
        decision = mt_chain_decide(chain, &tender->facts);
        if (decision.action == MT_CHAIN_STOP)
            stop(tender, decision);
        else if (decision.action == MT_CHAIN_WITHDRAW)
            mt_tender_record(tender, (struct mt_chain_event){.kind = MT_EVENT_ENDED,
                                                             .job = decision.job,
                                                             .end = MT_BATCH_WITHDRAWN});
        else if (decision.action == MT_CHAIN_SUBMIT && tender->may_submit)
            submit(tender, decision);
        else
            break;
    } while (!tender->has_failed);
    bool is_listing_old = false;
    for (size_t i = listed_jobs; i < chain->jobs.count; i++)
        is_listing_old |= is_unwanted(&chain->jobs.at[i]);
    if (is_listing_old)
        list_queue(tender);
    tender->knows_queue = cancel_listed(tender, is_unwanted);
    if (chain->stop != MT_CHAIN_GOES_ON) {
        char *environment = mt_chain_path(chain->run_dir, chain->order.token, "env");
        unlink(environment);
        free(environment);
    }
    return decision;
}
