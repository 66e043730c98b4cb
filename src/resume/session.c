#include "resume/session.h"

#include "base/hash.h"
#include "base/units.h"
#include "journal/definitions.h"
#include "journal/migration.h"
#include "resume/numbering.h"
#include "resume/revisions.h"
#include "resume/upstream.h"

enum { MOST_NAMED = 8 };

struct mt_session_start {
    struct mt_session_request request;
    mt_submissions submissions;
    struct mt_matching *matching;
    struct mt_review review;
};

static struct mt_inspection *first_inspection(struct mt_session *session,
                                              const struct mt_history *history) {
    struct mt_inspection_setting setting = session->file_setting;
    setting.earlier_changes = &history->own_changes;
    return setting.start_dir && history->file.left > 0
               ? mt_inspection_create(session->identities->workload, &session->watch, setting)
               : NULL;
}

/* The session's number has served as a generation already, so this leader takes another. */
static void go_on_with(struct mt_session *session, const struct mt_history *history,
                       int64_t wall_clock_us) {
    enum { HIGH_BIT = 1 << 30 };
    const struct mt_run_record *run = &history->run;
    session->number = history->last_session;
    session->began_us = run->began_us;
    session->opened_us =
        MT_MAX(history->last_time_us, run->began_us + wall_clock_us - run->began_wall_clock_us);
    session->generation =
        (uint32_t)(mt_hash_pair(session->number, (uint64_t)session->opened_us) % HIGH_BIT) |
        HIGH_BIT;
}

struct mt_session *mt_session_open(struct mt_workload *workload, const struct mt_history *history,
                                   const struct mt_session_request *request,
                                   struct mt_error *error) {
    struct mt_session *session = mt_alloc(1, sizeof *session);
    struct mt_session_start *start = session->start = mt_alloc(1, sizeof *start);
    session->number = session->generation = history->last_session + 1;
    session->began_us = session->opened_us = history->last_time_us;
    if (request->wishes.is_handover)
        go_on_with(session, history, request->wall_clock_us);
    session->file_setting = (struct mt_inspection_setting){request->start_dir, request->env, NULL};
    start->request = *request;
    start->submissions = mt_submissions_of(history, request->wishes.is_handover);
    session->revisions = mt_revisions_create(session, workload);
    if (mt_revisions_restore(session->revisions, &start->submissions, error)) {
        session->identities = mt_identities_create(workload, session->generation);
        mt_inherit_identities(session->identities, history);
        const char *shared_files_of = request->has_shared_files ? request->run_dir : NULL;
        start->matching = mt_matching_create(session->identities, history, shared_files_of);
        mt_number_tasks(start->matching);
        if (mt_revisions_find_submitters(session->revisions)) {
            mt_matching_destroy(start->matching);
            start->matching = mt_matching_create(session->identities, history, shared_files_of);
        }
        start->review =
            (struct mt_review){.matching = start->matching,
                               .wishes = request->wishes,
                               .inspection = first_inspection(session, history),
                               .start_dir = request->start_dir,
                               .submitters = mt_revisions_list_submitters(session->revisions),
                               .generation = session->generation};
        if (mt_workload_resolve(workload, error) &&
            mt_review_both_ways(&start->review, &session->watch, error))
            return session;
    }
    mt_session_destroy(session);
    return NULL;
}

/* Some tasks, of which the first few are named. */
struct tally {
    uint32_t count;
    mt_buf names;
};

static void add_to_tally(struct tally *tally, const struct mt_workload *workload, uint32_t task) {
    if (tally->count++ >= MOST_NAMED)
        return;
    mt_buf_add_text(&tally->names, tally->count > 1 ? ", " : "");
    mt_def_add_task_id(&tally->names, &workload->defs.at[mt_workload_def_of(workload, task)], task);
}

static void tell_tally(mt_strings *messages, struct tally *tally, const char *what) {
    if (tally->count > MOST_NAMED)
        mt_buf_printf(&tally->names, " and %u more", tally->count - MOST_NAMED);
    if (tally->count > 0 && what)
        MT_PUSH(*messages, mt_format("%u task%s %s: %s", tally->count, mt_plural(tally->count),
                                     what, mt_buf_text(&tally->names)));
    MT_RELEASE(tally->names);
}

static void tell_changes(struct mt_session *session) {
    static const char *const what[MT_CHANGE_COUNT] = {
        [MT_NEW] = "new",
        [MT_CHANGED] = "changed",
        [MT_FORCED] = "to rerun",
        [MT_WAITER] = "to run again, having waited for tasks that do",
        [MT_MAKER] = "to run again, for tasks that change their output in place",
        [MT_OUTDATED] = "out of date, with other dependencies than before",
        [MT_DOWNSTREAM] = "to run again because of those"};
    const struct mt_workload *workload = session->identities->workload;
    struct tally tallies[MT_CHANGE_COUNT] = {0}, crashed = {0}, failed = {0};
    for (uint32_t task = 0; task < workload->task_count; task++)
        add_to_tally(&tallies[session->start->review.changes[task]], workload, task);
    for (int change = 0; change < MT_CHANGE_COUNT; change++) {
        tell_tally(&session->messages, &tallies[change], what[change]);
        if (change == MT_DRIFTED)
            mt_drifts_tell(&session->carried.outdated, workload, false, &session->messages);
    }
    /* A run with nothing to do says this in its summary, a moment later. */
    if (session->carried.succeeded < workload->task_count)
        mt_drifts_tell(&session->stale, workload, true, &session->messages);
    MT_EACH (task, session->carried.failed_by_crashes)
        add_to_tally(&crashed, workload, *task);
    tell_tally(&session->messages, &crashed, "failed at the crash_limit");
    MT_EACH (task, session->carried.kept_failures)
        add_to_tally(&failed, workload, *task);
    tell_tally(
        &session->messages, &failed,
        "failed again, and not tried until the work under after_any is done, or with --rerun");
}

static uint32_t count_lost_submitted(const struct mt_matching *matching) {
    uint32_t lost = 0;
    MT_EACH (def, matching->history->defs)
        lost += def->record.is_submitted ? def->record.task_count : 0;
    for (uint32_t id = 0; id < matching->identities->defs.count; id++) {
        const struct mt_past_def *past = mt_matching_past_def(matching, id);
        if (past && past->record.is_submitted)
            lost -= MT_MIN(past->record.task_count, lost);
    }
    return lost;
}

static void tell_damage(const struct mt_matching *matching, mt_strings *messages) {
    if (matching->history->damaged_bytes > 0)
        MT_PUSH(*messages, mt_format("warning: %zu bytes of the journal are damaged; tasks whose "
                                     "results were there run again",
                                     matching->history->damaged_bytes));
    if (matching->history->has_cut_tail)
        MT_PUSH(*messages,
                mt_strdup("warning: the journal's end is cut off or damaged; tasks whose "
                          "results were there run again"));
    bool is_damaged = matching->history->damaged_bytes > 0 || matching->history->has_cut_tail;
    uint32_t lost = is_damaged ? count_lost_submitted(matching) : 0;
    if (lost > 0)
        MT_PUSH(
            *messages,
            mt_format("warning: the damage took %u submitted task%s; submit again what should run",
                      lost, mt_plural(lost)));
}

static char *progress_message(uint32_t succeeded, uint32_t total, uint32_t stale) {
    if (succeeded < total || stale > 0)
        return mt_format("resuming: %u of %u tasks have already succeeded", succeeded, total);
    return mt_format(
        "nothing left to do: %u of %u tasks have already succeeded (--fresh starts over)", total,
        total);
}

static int64_t milliseconds(double time_us) {
    return (int64_t)MT_MIN(time_us / 1e3, 0x1p59);
}

static struct mt_run_record run_record_of(const struct mt_session *session) {
    const struct mt_workload *workload = session->identities->workload;
    const struct mt_history *history = session->start->matching->history;
    const struct mt_session_request *request = &session->start->request;
    return (struct mt_run_record){.session = session->number,
                                  .task_count = workload->task_count,
                                  .def_count = (uint32_t)workload->defs.count,
                                  .last_anonymous = session->identities->last_anonymous,
                                  .began_us = session->began_us,
                                  .began_wall_clock_us = request->wall_clock_us,
                                  .earlier_busy_ms = milliseconds(mt_history_busy_us(history)),
                                  .earlier_offered_ms =
                                      milliseconds(mt_history_offered_us(history)),
                                  .earlier_cpu_ms = milliseconds(mt_history_cpu_us(history)),
                                  .source = request->source,
                                  .start_dir = request->start_dir,
                                  .run_dir = request->run_dir,
                                  .name = workload->name,
                                  .is_simulated = request->is_simulated,
                                  .is_replay = request->is_replay};
}

/* Readers add up the session's last attempts themselves, so those stay out of the earlier sums. */
static void keep_totals(struct mt_run_record *run, const struct mt_history *history) {
    struct mt_usage rest = {history->busy_us, history->cpu_us};
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++) {
        if (attempt.session != run->session || attempt.end_us == MT_NO_TIME)
            continue;
        struct mt_usage usage = mt_history_attempt_usage(history, &attempt);
        rest.slot_us -= usage.slot_us;
        rest.cpu_us -= usage.cpu_us;
    }
    run->began_wall_clock_us = history->run.began_wall_clock_us;
    run->earlier_offered_ms = history->run.earlier_offered_ms;
    run->earlier_busy_ms = history->run.earlier_busy_ms + milliseconds(MT_MAX(rest.slot_us, 0));
    run->earlier_cpu_ms = history->run.earlier_cpu_ms + milliseconds(MT_MAX(rest.cpu_us, 0));
}

void mt_session_begin(struct mt_session *session, struct mt_sched *sched,
                      struct mt_new_journal *journal) {
    struct mt_session_start *start = session->start;
    struct mt_run_record run = run_record_of(session);
    if (start->request.wishes.is_handover)
        keep_totals(&run, start->matching->history);
    mt_put_run(&journal->pending, &run);
    mt_put_definitions(journal, session->identities, 0);
    bool is_continued = start->matching->history->file.left > 0;
    if (is_continued)
        session->carried = mt_carry(&start->review, sched, &session->watch, journal);
    session->unended = session->carried.unended;
    session->carried.unended = (struct mt_map){0};
    mt_revisions_begin(session->revisions, sched, !start->request.is_replay,
                       start->request.wishes.is_handover);
    if (!is_continued)
        return;
    session->stale = session->carried.stale;
    session->carried.stale = (struct mt_drifts){0};
    MT_EACH (submission, start->submissions) {
        mt_put_submission(&journal->pending, submission);
        mt_new_journal_spill(journal);
        if (submission->sender.kind != MT_SENT_BY_TASK)
            mt_map_put(&session->tokens, submission->token, 0);
        mt_receipts_add(&session->receipts, submission);
    }
    tell_damage(start->matching, &session->messages);
    MT_EACH (warning, start->review.warnings)
        MT_PUSH(session->messages, mt_strdup(*warning));
    MT_PUSH(session->messages, progress_message(session->carried.succeeded, run.task_count,
                                                session->stale.task_count));
    tell_changes(session);
    uint32_t removed = session->carried.removed_sharers,
             restored = session->carried.restored_sharers;
    if (restored > 0)
        MT_PUSH(session->messages, mt_format("a shared file was deleted; it is made again from the "
                                             "output of %u finished task%s",
                                             restored, mt_plural(restored)));
    if (removed > 0)
        MT_PUSH(session->messages,
                mt_format("%u task%s removed, whose output leaves the files that the others share",
                          removed, mt_plural(removed)));
}

enum mt_change mt_session_change(const struct mt_session *session, uint32_t task) {
    return (enum mt_change)session->start->review.changes[task];
}

void mt_session_drop_history(struct mt_session *session) {
    if (!session || !session->start)
        return;
    mt_carried_release(&session->carried);
    mt_review_release(&session->start->review);
    mt_matching_destroy(session->start->matching);
    mt_submissions_release(&session->start->submissions);
    free(session->start);
    session->start = NULL;
}

void mt_session_destroy(struct mt_session *session) {
    if (!session)
        return;
    mt_session_drop_history(session);
    mt_revisions_destroy(session->revisions);
    mt_identities_destroy(session->identities);
    mt_map_release(&session->tokens);
    mt_map_release(&session->unended);
    mt_receipts_release(&session->receipts);
    mt_watch_release(&session->watch);
    mt_drifts_release(&session->stale);
    mt_strings_release(&session->messages);
    free(session);
}
