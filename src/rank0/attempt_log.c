#include "rank0/attempt_log.h"

#include "base/units.h"
#include "model/task_files.h"
#include "rank0/attempt_copy.h"
#include "rank0/hub.h"
#include "resume/revisions.h"

/* Between these, the time is recorded to within a hundredth of the session's length. */
#define SHORTEST_CLOCK_INTERVAL_US MT_SECOND_US
#define LONGEST_CLOCK_INTERVAL_US (60 * MT_SECOND_US)

/* An end of which a relay has to hear, once the journal is on disk up to `position`. */
struct owed_word {
    const struct mt_job *job;
    uint32_t task, attempt;
    uint64_t position;
};

struct mt_attempt_log {
    const struct mt_run_context *run;
    struct mt_console *console;
    struct mt_settling *settling;
    MT_VEC(struct mt_attempt_record *) doubted;
    struct mt_map doubted_by_task;
    struct mt_map waiters; /* the tasks that have been in `wait`, until they succeed */
    MT_VEC(struct owed_word) owed;
    struct mt_sites sites;
    mt_buf stamps, first_stamps, scratch;
    uint32_t finished, awaited_ends;
    uint32_t def_without_columns; /* the last range whose elements have none to stamp */
    int64_t next_clock_us;        /* 0 while no task runs */
    bool has_dropped;             /* tasks, whose output may yet have to be cut out */
    bool is_closed;
    mt_attempt_ended_fn *on_ended;
    void *listener;
};

static void write_end(struct mt_attempt_log *log, const struct mt_attempt_record *record) {
    mt_put_attempt(mt_journal_of(log->run), MT_RECORD_END, record);
    log->on_ended(log->listener, record);
    if (mt_state_is_final(record->state))
        mt_call_table_end(log->run->calls, record->task, 1, record->state, record->reason);
    log->finished += record->state == MT_SUCCEEDED || record->state == MT_FAILED;
    if (record->state == MT_FAILED)
        mt_console_keep_failure(log->console, record);
    else if (record->state == MT_SUCCEEDED)
        mt_console_count_success(log->console, record);
}

/* A failure that may be the host's fault is recorded with the task still waiting. This keeps a copy
 * to record if the failure is confirmed. Only the copy has slots, so the time counts once. */
static void keep_doubted(struct mt_attempt_log *log, struct mt_attempt_record *record) {
    uint32_t place = mt_map_get(&log->doubted_by_task, record->task);
    if (place == MT_NONE) {
        place = (uint32_t)log->doubted.count;
        mt_map_put(&log->doubted_by_task, record->task, place);
        MT_PUSH(log->doubted, NULL);
    }
    free(log->doubted.at[place]);
    log->doubted.at[place] = mt_attempt_copy(record);
    record->slots = 0;
}

void mt_attempt_log_confirm_failure(struct mt_attempt_log *log, uint32_t task) {
    uint32_t place = mt_map_get(&log->doubted_by_task, task);
    struct mt_attempt_record *record = log->doubted.at[place];
    log->doubted.at[place] = log->doubted.at[--log->doubted.count];
    mt_map_put(&log->doubted_by_task, log->doubted.at[place]->task, place);
    mt_map_remove(&log->doubted_by_task, task);
    record->state = MT_FAILED;
    write_end(log, record);
    free(record);
}

/* A result that was made from a checkpoint rests on the files as its first part found them. */
static void use_first_stamps(struct mt_attempt_log *log, struct mt_attempt_record *record) {
    struct mt_reader parts =
        mt_deliveries_parts(mt_settling_deliveries(log->settling), record->task);
    log->first_stamps.count = 0;
    for (struct mt_attempt_record part; mt_next_attempt(&parts, &part);)
        mt_stamps_merge(&log->first_stamps, part.stamps);
    mt_stamps_merge(&log->first_stamps, record->stamps);
    record->stamps = mt_reader_of(log->first_stamps.at, log->first_stamps.count);
}

/* Completes the record's stamps, and keeps them for the session's last look. */
static void watch_files(struct mt_attempt_log *log, struct mt_attempt_record *record) {
    const struct mt_run_context *run = log->run;
    const struct mt_def *def = mt_sched_def_of(run->sched, record->task);
    uint32_t id = (uint32_t)(def - run->workload->defs.at);
    log->awaited_ends += mt_def_is_awaited(run->workload, def, record->task);
    if (record->first_part != 0 && record->state == MT_SUCCEEDED)
        use_first_stamps(log, record);
    mt_watch_note_writings(&run->session->watch, def->is_submitted, record->stamps);
    if (def->is_attached) { /* without stamps, its result is never stale */
        record->stamps = (struct mt_reader){0};
        return;
    }
    if (record->state == MT_SUCCEEDED)
        mt_watch_note_success(&run->session->watch, run->workload, id, record->task,
                              record->stamps);
    if (mt_array_kind(def->array) == MT_ELEMENTS_NONE || id == log->def_without_columns)
        return;
    log->stamps.count = 0;
    mt_buf_add(&log->stamps, record->stamps.at, record->stamps.left);
    mt_put_column_stamps(&log->stamps, def, record->task, &log->scratch);
    if (log->stamps.count == record->stamps.left && mt_array_kind(def->array) == MT_ELEMENTS_RANGES)
        log->def_without_columns = id;
    record->stamps = mt_reader_of(log->stamps.at, log->stamps.count);
}

static void drop_unsubmitted(struct mt_attempt_log *log, struct mt_submitting attempt,
                             mt_def_test_fn *leaves) {
    const struct mt_run_context *run = log->run;
    uint32_t left =
        mt_revisions_drop_unsubmitted(run->session->revisions, attempt, leaves,
                                      mt_settling_deliveries(log->settling), mt_run_time_us(run));
    if (left == 0)
        return;
    log->has_dropped |= leaves == NULL;
    mt_buf id = {0};
    mt_def_add_task_id(&id, mt_sched_def_of(run->sched, attempt.task), attempt.task);
    mt_console_say(log->console, "%u task%s left the run, since %s did not submit %s again", left,
                   mt_plural(left), mt_buf_text(&id), left == 1 ? "it" : "them");
    MT_RELEASE(id);
}

bool mt_attempt_log_awaits_cut(struct mt_attempt_log *log) {
    log->has_dropped = log->has_dropped && mt_revisions_await_cut(log->run->session->revisions);
    return log->has_dropped;
}

static bool adds_to_shared_file(void *deliveries, const struct mt_def *def) {
    return mt_deliveries_append_for(deliveries, def);
}

void mt_attempt_log_note_wait(struct mt_attempt_log *log, uint32_t task, uint32_t attempt,
                              bool is_for_all) {
    mt_map_put(&log->waiters, task, 0);
    /* A later attempt may continue one that was cut short, whose further rounds must stay. */
    if (is_for_all && attempt == 1)
        drop_unsubmitted(log, (struct mt_submitting){task, attempt, 0}, adds_to_shared_file);
}

/* This is recorded before the success, so that no kill leaves the one without the other. */
static void note_success(struct mt_attempt_log *log, struct mt_attempt_record *record) {
    drop_unsubmitted(log, (struct mt_submitting){record->task, record->attempt, record->first_part},
                     NULL);
    bool is_waiter = mt_map_get(&log->waiters, record->task) != MT_NONE;
    if (is_waiter)
        mt_map_remove(&log->waiters, record->task);
    /* What it did under another leader, or before a checkpoint, is not known here. */
    record->has_waited = is_waiter || record->first_part != 0 ||
                         mt_hub_has_adopted(log->run->hub, record->task, record->attempt);
}

static void owe_word_to_relays(struct mt_attempt_log *log, const struct mt_attempt_record *record) {
    const struct mt_job *last = NULL;
    for (struct mt_reader sites = record->sites; sites.left > 0;) {
        const struct mt_job *job = log->run->hub->by_id.at[mt_get_site(&sites).rank];
        if (job != last && job->is_relayed)
            MT_PUSH(log->owed, (struct owed_word){job, record->task, record->attempt,
                                                  mt_recorder_position(log->run->recorder)});
        last = job;
    }
}

static void tell_relays(struct mt_attempt_log *log) {
    if (log->owed.count == 0 || !mt_recorder_has_synced(log->run->recorder, log->owed.at->position))
        return;
    size_t left = 0;
    MT_EACH (word, log->owed) {
        if (!mt_recorder_has_synced(log->run->recorder, word->position)) {
            log->owed.at[left++] = *word;
            continue;
        }
        mt_buf *out = mt_to_job(log->run->hub, word->job, MT_JOB_RECORDED);
        mt_put_uint(out, word->task);
        mt_put_uint(out, word->attempt);
    }
    log->owed.count = left;
}

static void on_settled(void *context, struct mt_unsettled attempt,
                       struct mt_attempt_record *record) {
    struct mt_attempt_log *log = context;
    struct mt_sched *sched = log->run->sched;
    if (log->is_closed)
        return;
    if (record->outcome == MT_OUTCOME_SUCCEEDED && !mt_sched_is_cancelled(sched, record->task))
        note_success(log, record);
    mt_sched_settle(sched, attempt, record->outcome);
    mt_attempt_add_standing(sched, record);
    record->owes_output = mt_deliveries_owe(mt_settling_deliveries(log->settling), record->task);
    watch_files(log, record);
    char *verdict = NULL;
    if (record->outcome == MT_OUTCOME_LOST && record->state == MT_FAILED)
        record->reason = verdict =
            mt_format("%s; that makes %u, its crash_limit", record->reason, record->crashes);
    if (mt_sched_is_in_doubt(sched, record->task))
        keep_doubted(log, record);
    write_end(log, record);
    if (log->run->hub->has_had_others)
        owe_word_to_relays(log, record);
    mt_deliveries_note_end(mt_settling_deliveries(log->settling), record);
    free(verdict);
}

struct mt_attempt_log *mt_attempt_log_create(const struct mt_run_context *run,
                                             const struct mt_roster *roster,
                                             struct mt_console *console) {
    struct mt_attempt_log *log = mt_alloc(1, sizeof *log);
    *log = (struct mt_attempt_log){.run = run,
                                   .sites = {.run = run, .roster = roster},
                                   .console = console,
                                   .def_without_columns = MT_NONE,
                                   .settling = mt_settling_create(run, on_settled, log)};
    return log;
}

void mt_attempt_log_destroy(struct mt_attempt_log *log) {
    mt_settling_destroy(log->settling);
    MT_EACH (record, log->doubted)
        free(*record);
    MT_RELEASE(log->doubted);
    MT_RELEASE(log->owed);
    mt_sites_release(&log->sites);
    MT_RELEASE(log->stamps);
    MT_RELEASE(log->first_stamps);
    MT_RELEASE(log->scratch);
    mt_map_release(&log->doubted_by_task);
    mt_map_release(&log->waiters);
    free(log);
}

void mt_attempt_log_listen(struct mt_attempt_log *log, mt_attempt_ended_fn *on_ended,
                           void *context) {
    log->on_ended = on_ended;
    log->listener = context;
}

struct mt_settling *mt_attempt_log_settling(const struct mt_attempt_log *log) {
    return log->settling;
}

struct mt_sites *mt_attempt_log_sites(struct mt_attempt_log *log) {
    return &log->sites;
}

static struct mt_attempt_record attempt_on(struct mt_attempt_log *log, uint32_t booking,
                                           const struct mt_site *sites) {
    const struct mt_run_context *run = log->run;
    struct mt_attempt_record record =
        mt_attempt_on(run->session->identities, run->sched, booking, run->session->number);
    record.output_key = mt_hub_output_key(run->hub, record.task, record.attempt);
    record.sites = mt_sites_encode(&log->sites, booking, sites);
    record.first_part =
        mt_deliveries_first_part(mt_settling_deliveries(log->settling), record.task);
    return record;
}

void mt_attempt_log_start(struct mt_attempt_log *log, uint32_t booking) {
    struct mt_attempt_record record = attempt_on(log, booking, NULL);
    mt_attempt_add_standing(log->run->sched, &record);
    mt_put_attempt(mt_journal_of(log->run), MT_RECORD_START, &record);
}

void mt_attempt_log_end(struct mt_attempt_log *log, const struct mt_result *result,
                        const struct mt_site *sites) {
    struct mt_sched *sched = log->run->sched;
    struct mt_attempt_record record = attempt_on(log, result->ticket.booking, sites);
    record.end_us = MT_MAX(result->ended_us, record.start_us);
    if (result->run_us > 0)
        record.start_us = MT_MAX(record.start_us, record.end_us - result->run_us);
    record.outcome = result->outcome;
    record.exit_code = result->exit_code;
    record.signal = result->signal;
    record.cpu_us = result->cpu_us;
    record.max_rss_bytes = result->max_rss_bytes;
    record.reason = result->reason;
    record.stamps = result->stamps;
    record.cause = mt_result_cause(result);
    bool has_retry = result->outcome == MT_OUTCOME_FAILED &&
                     mt_sched_task(sched, record.task).failures <
                         mt_sched_def_of(sched, record.task)->terms->retries;
    struct mt_unsettled attempt =
        mt_sched_vacate(sched, record.end_us, result->ticket.booking, result->outcome);
    mt_call_table_note_result(log->run->calls, result);
    /* A call that raised an exception says nothing against its host. */
    if (result->reply.left > 0 && result->outcome == MT_OUTCOME_FAILED)
        attempt.host = MT_NONE;
    char *longer_reason = mt_attempt_raise_limit(sched, &attempt, &record);
    mt_settling_add(log->settling, attempt, &record,
                    result->is_unsaved && sites ? sites[0].rank : MT_NONE,
                    has_retry || attempt.asks_for_more);
    free(longer_reason);
}

int64_t mt_attempt_log_step(struct mt_attempt_log *log, int64_t now_us) {
    const struct mt_run_context *run = log->run;
    tell_relays(log);
    if (mt_sched_counts(run->sched)[MT_RUNNING] == 0) {
        log->next_clock_us = 0;
        return MT_NEVER;
    }
    if (now_us >= log->next_clock_us) {
        int64_t time_us = now_us + run->clock_offset_us;
        int64_t interval_us = (time_us - run->session->began_us) / 100;
        if (log->next_clock_us != 0)
            mt_put_clock(mt_journal_of(run), time_us);
        interval_us =
            MT_MIN(MT_MAX(interval_us, SHORTEST_CLOCK_INTERVAL_US), LONGEST_CLOCK_INTERVAL_US);
        log->next_clock_us =
            mt_next_multiple_us(now_us + interval_us - MT_SECOND_US / 2, MT_SECOND_US);
    }
    return log->next_clock_us;
}

uint32_t mt_attempt_log_finished(const struct mt_attempt_log *log) {
    return log->finished;
}

uint32_t mt_attempt_log_file_epoch(const struct mt_attempt_log *log) {
    return log->awaited_ends + (uint32_t)log->run->workload->defs.count;
}

void mt_attempt_log_close(struct mt_attempt_log *log) {
    log->is_closed = true;
}
