#include "resume/carry.h"

#include "journal/job_uses.h"
#include "journal/maps.h"
#include "model/command.h"
#include "rundir/shared_files.h"

struct carrier {
    struct mt_review *review;
    struct mt_matching *matching;
    const struct mt_history *history;
    struct mt_sched *sched;
    struct mt_watch *watch;
    struct mt_new_journal *journal;
    struct mt_carried *carried;
    uint8_t *has_place; /* a bit for each task of the history that the workload has too */
    bool *is_matched;   /* one for each of the history's retired results */
    struct mt_map sessions_in_use;
    struct mt_map shared_output; /* see mt_shared_files_owners */
    bool has_read_ledger;
    struct mt_mark_record cancelled; /* the span of cancelled tasks that is being gathered */
    struct mt_usage unrecorded;      /* what the task at hand has used beyond its carried records */
    bool is_restart, charges_interrupted;
    uint32_t caught_count;
};

static bool was_caught_in_crash(const struct carrier *carrier,
                                const struct mt_attempt_record *attempt) {
    return carrier->is_restart && attempt->session == carrier->history->last_session &&
           (attempt->state == MT_RUNNING ||
            (carrier->charges_interrupted && attempt->state == MT_WAITING &&
             attempt->outcome == MT_OUTCOME_INTERRUPTED));
}

/* An agent that reported its tasks as interrupted was not the one that died, so those tasks are
 * charged with the crash only if no task was left running. */
static void count_caught(struct carrier *carrier) {
    struct mt_attempt_record attempt;
    for (int pass = 0; carrier->is_restart && carrier->caught_count == 0 && pass < 2; pass++) {
        carrier->charges_interrupted = pass == 1;
        for (uint32_t task = 0; mt_history_last_attempt(
                 carrier->history, task = mt_history_next_recorded(carrier->history, task),
                                   &attempt);
             task++)
            carrier->caught_count += was_caught_in_crash(carrier, &attempt);
    }
}

static void charge_crash(struct carrier *carrier, struct mt_attempt_record *attempt) {
    uint32_t limit = mt_sched_def_of(carrier->sched, attempt->task)->terms->crash_limit;
    bool ran_alone = attempt->is_suspect || carrier->caught_count == 1;
    attempt->crashes++;
    attempt->outcome = MT_OUTCOME_LOST;
    attempt->state = attempt->crashes >= limit && ran_alone ? MT_FAILED : MT_WAITING;
    attempt->reason = attempt->state == MT_FAILED
                          ? "it was running in as many crashes as its crash_limit allows"
                          : "it was running when the MPI job crashed";

    attempt->is_suspect |=
        carrier->caught_count <= MT_MOST_ISOLATED || attempt->crashes + 2 >= limit;
    if (attempt->state == MT_FAILED)
        MT_PUSH(carrier->carried->failed_by_crashes, attempt->task);
}

/* Sets the state in which the new session finds the task. */
static void reopen(struct carrier *carrier, struct mt_attempt_record *attempt) {
    if (carrier->review->wishes.is_handover && attempt->end_us == MT_NO_TIME &&
        !mt_state_is_final(attempt->state)) {
        mt_map_put(&carrier->carried->unended, attempt->task, attempt->attempt);
        /* It goes on, and its end will account for all of its time. */
        carrier->unrecorded.slot_us -= mt_history_attempt_usage(carrier->history, attempt).slot_us;
    }
    if (was_caught_in_crash(carrier, attempt)) {
        charge_crash(carrier, attempt);
        return;
    }
    /* Whether a task is skipped follows from its dependencies, so it is worked out again. */
    if (attempt->state == MT_SKIPPED)
        attempt->state = MT_WAITING;
    if (attempt->state == MT_RUNNING) {
        attempt->state = MT_WAITING;
        attempt->reason = "interrupted: the run ended while it ran";
    }
    if (!carrier->is_restart && !carrier->review->wishes.keeps_failures &&
        attempt->state != MT_SUCCEEDED && attempt->state != MT_CANCELLED) {
        attempt->state = MT_WAITING;
        attempt->failures = attempt->crashes = 0;
        attempt->is_suspect = false;
    }
}

/* Says that the attempt's output stays in the files that it went to. */
static void keep_output(struct carrier *carrier, const struct mt_attempt_record *attempt,
                        bool names_files) {
    if (carrier->matching->shared_files_of || names_files)
        mt_map_put(&carrier->carried->kept, attempt->fingerprint, 0);
}

/* Returns an enum mt_shared_output, or MT_NONE. */
static uint32_t shared_output_of(struct carrier *carrier, uint64_t fingerprint) {
    if (carrier->matching->shared_files_of && !carrier->has_read_ledger)
        carrier->shared_output = mt_shared_files_owners(carrier->matching->shared_files_of);
    carrier->has_read_ledger = true;
    return mt_map_get(&carrier->shared_output, fingerprint);
}

/* Its output is cut out of the shared files, and owed to them if the result counts again. */
static void retire(struct carrier *carrier, struct mt_attempt_record attempt,
                   struct mt_origin origin) {
    if (attempt.state != MT_SUCCEEDED || origin.key == 0)
        return;
    uint32_t shared = shared_output_of(carrier, attempt.fingerprint);
    if (shared == MT_SHARED_HAS_NO_COPY || (shared != MT_NONE && attempt.first_part != 0))
        return;
    attempt.owes_output |= shared != MT_NONE;
    mt_map_put(&carrier->sessions_in_use, attempt.session, 0);
    attempt.first_part = 0; /* its earlier attempts are not kept */
    mt_put_retired(&carrier->journal->pending, &attempt, &origin);
    mt_new_journal_spill(carrier->journal);
}

static void put_attempt(struct carrier *carrier, enum mt_record_type type,
                        const struct mt_attempt_record *attempt) {
    if (attempt->end_us != MT_NO_TIME)
        carrier->unrecorded.slot_us -=
            (double)(attempt->end_us - attempt->start_us) * attempt->slots;
    carrier->unrecorded.cpu_us -= (double)MT_MAX(attempt->cpu_us, 0);
    mt_put_attempt(&carrier->journal->pending, type, attempt);
}

static bool may_have_output(const struct mt_attempt_record *attempt) {
    bool any = false;
    for (struct mt_reader sites = attempt->sites; sites.left > 0 && !sites.bad;)
        any |= mt_get_site(&sites).output_bytes > 0;
    return any;
}

/* `was` is the task's id in the history, and `last` its last attempt under its new id. */
static void carry_earlier(struct carrier *carrier, uint32_t was,
                          const struct mt_attempt_record *last) {
    mt_buf *parts = &carrier->carried->parts;
    bool goes_on =
        (last->state != MT_SUCCEEDED || last->owes_output) &&
        mt_sched_def_of(carrier->sched, last->task)->terms->preempt == MT_PREEMPT_CHECKPOINT;
    uint32_t first_part = !goes_on            ? 0
                          : last->owes_output ? last->first_part
                                              : mt_attempt_next_first_part(last);
    size_t end = 0, place = was == MT_NONE ? 0 : mt_history_earlier_of(carrier->history, was, &end);
    for (; place < end; place++) {
        struct mt_attempt_record attempt =
            mt_history_attempt_at(carrier->history, carrier->history->earlier.at[place].offset);
        attempt.task = last->task;
        /* A task that fails silently at every start must not make the journal grow. */
        bool is_dropped = attempt.outcome == MT_OUTCOME_FAILED && last->state != MT_SUCCEEDED &&
                          place + 1 < end && !may_have_output(&attempt);
        if (!is_dropped) {
            mt_map_put(&carrier->sessions_in_use, attempt.session, 0);
            put_attempt(carrier, MT_RECORD_EARLIER, &attempt);
        }
        if (first_part != 0 && attempt.attempt >= first_part)
            mt_put_attempt(parts, MT_RECORD_EARLIER, &attempt);
    }
    /* The last attempt is a part too, unless it is about to be delivered as the task's end. */
    if (first_part != 0 && !last->owes_output &&
        mt_sched_task(carrier->sched, last->task).state != MT_SUCCEEDED)
        mt_put_attempt(parts, MT_RECORD_EARLIER, last);
}

/* Returns whether the attempt counts as a success from now on. */
static bool accept_background(struct carrier *carrier, struct mt_attempt_record attempt) {
    if (attempt.state == MT_SUCCEEDED ||
        !mt_counts_as_success(mt_sched_def_of(carrier->sched, attempt.task), &attempt))
        return false;
    attempt.state = MT_SUCCEEDED;
    attempt.outcome = MT_OUTCOME_SUCCEEDED;
    attempt.exit_code = 0;
    attempt.reason = NULL;
    attempt.cause = MT_CAUSE_NONE;
    mt_put_attempt(&carrier->carried->accepted, MT_RECORD_END, &attempt);
    return true;
}

static void carry_stamps(struct carrier *carrier, uint32_t def, uint32_t task,
                         struct mt_match *match) {
    const struct mt_review *review = carrier->review;
    struct mt_inspected result = mt_inspected_of(def, task, match);
    struct mt_drift drift = mt_inspection_drift(review->inspection, task);
    if (result.is_unstamped || (drift.kind != MT_DRIFT_NONE && review->wishes.keeps_done)) {
        match->attempt.stamps = mt_inspection_restamp(review->inspection, &result);
        mt_watch_note_writings(carrier->watch,
                               review->matching->identities->workload->defs.at[def].is_submitted,
                               match->attempt.stamps);
    } else if (drift.kind != MT_DRIFT_NONE) {
        mt_drifts_add(&carrier->carried->stale, task, 1, drift);
    }
    mt_watch_note_success(carrier->watch, review->matching->identities->workload, def, task,
                          match->attempt.stamps);
}

static void carry_attempts(struct carrier *carrier, uint32_t id, uint32_t task,
                           struct mt_match *match) {
    const struct mt_identities *identities = carrier->matching->identities;
    const struct mt_def *def = &identities->workload->defs.at[id];
    struct mt_attempt_record *attempt = &match->attempt;
    if (carrier->review->inspection && mt_counts_as_success(def, attempt))
        carry_stamps(carrier, id, task, match);
    bool stays_failed = mt_review_keeps_failure(carrier->review, id, attempt);
    attempt->task = task;
    attempt->generation = mt_task_generation(identities, id, task);
    attempt->dependency_stamp = mt_task_dependency_stamp(identities, id, task);
    if (stays_failed)
        MT_PUSH(carrier->carried->kept_failures, task);
    else
        reopen(carrier, attempt);
    enum mt_state state = accept_background(carrier, *attempt) ? MT_SUCCEEDED : attempt->state;
    bool stands = state == attempt->state && (state == MT_SUCCEEDED || state == MT_FAILED);
    /* In the middle of a session, a file that has gone was moved or removed by a task. */
    bool was_deleted = !carrier->review->wishes.is_handover && stands &&
                       shared_output_of(carrier, attempt->fingerprint) == MT_SHARED_WAS_DELETED;
    carrier->carried->restored_sharers += was_deleted;
    attempt->owes_output = (attempt->owes_output && stands) || was_deleted;
    /* What it may have appended already is cut out, and all is appended anew. */
    if (attempt->owes_output)
        mt_put_attempt(&carrier->carried->owing, MT_RECORD_END, attempt);
    else if (stands)
        keep_output(carrier, attempt,
                    mt_command_names_files(mt_reader_of(def->command, def->command_size)));
    carrier->carried->succeeded += state == MT_SUCCEEDED;
    mt_sched_restore(carrier->sched, task,
                     &(struct mt_past){state, attempt->attempt, attempt->failures, attempt->crashes,
                                       attempt->is_suspect});
    mt_sched_restore_exceeded(carrier->sched, task, mt_attempt_exceeded(attempt));
    mt_map_put(&carrier->sessions_in_use, attempt->session, 0);
    carry_earlier(carrier, match->retired ? MT_NONE : match->was, attempt);
    put_attempt(carrier, MT_RECORD_END, attempt);
}

static void flush_cancelled(struct carrier *carrier) {
    if (carrier->cancelled.count > 0)
        mt_put_mark(&carrier->journal->pending, &carrier->cancelled);
    carrier->cancelled.count = 0;
}

static void carry_cancellation(struct carrier *carrier, uint32_t task, uint32_t was) {
    const struct mt_mark_record *mark = mt_history_mark(carrier->history, was);
    if (!mark || mark->state != MT_CANCELLED)
        return;
    struct mt_past past = mt_sched_task(carrier->sched, task);
    if (past.state == MT_SUCCEEDED)
        return;
    past.state = MT_CANCELLED;
    mt_sched_restore(carrier->sched, task, &past);
    if (carrier->cancelled.first_task + carrier->cancelled.count != task)
        flush_cancelled(carrier);
    if (carrier->cancelled.count == 0)
        carrier->cancelled = (struct mt_mark_record){task, 0, MT_CANCELLED, mark->reason};
    carrier->cancelled.count++;
}

/* The task will run again. Its successes count once more if the edit is undone before it starts. */
static void retire_replaced(struct carrier *carrier, uint32_t id, uint32_t task,
                            const struct mt_match *match) {
    const struct mt_identities *identities = carrier->matching->identities;
    uint64_t place = mt_place(identities->defs.at[id].key, mt_task_element(identities, id, task));
    struct mt_attempt_record last;
    if (mt_history_last_attempt(carrier->history, match->was, &last)) {
        struct mt_origin origin = mt_origin_of(carrier->history, match->was);
        origin.rival = place;
        retire(carrier, last, origin);
    }
    if (match->retired) {
        struct mt_origin origin = match->retired->origin;
        origin.rival = origin.rival != 0 ? origin.rival : place;
        retire(carrier, match->attempt, origin);
    }
}

static void carry_task(struct carrier *carrier, uint32_t def, uint32_t task) {
    struct mt_match match;
    mt_match_task(carrier->matching, def, task, &match);
    enum mt_change change = carrier->review->changes[task];
    if (match.retired)
        carrier->is_matched[match.retired - carrier->history->retired.at] = true;
    carrier->unrecorded = mt_history_usage(carrier->history, match.was);
    if (change == MT_UNCHANGED && match.has_attempt)
        carry_attempts(carrier, def, task, &match);
    else if (!mt_change_is_final(change))
        retire_replaced(carrier, def, task, &match);
    if (change == MT_DRIFTED)
        mt_drifts_add(&carrier->carried->outdated, task, 1,
                      mt_inspection_drift(carrier->review->inspection, task));
    if (match.was == MT_NONE)
        return;
    carrier->has_place[match.was / 8] |= (uint8_t)(1 << match.was % 8);
    if (carrier->unrecorded.slot_us != 0 || carrier->unrecorded.cpu_us != 0)
        mt_put_usage(&carrier->journal->pending,
                     (struct mt_usage_record){task, carrier->unrecorded});
    /* A cancelled task stays so, unless it is edited or named by --rerun. */
    if (change != MT_CHANGED && change != MT_FORCED)
        carry_cancellation(carrier, task, match.was);
}

static void retire_absent(struct carrier *carrier, struct mt_attempt_record attempt,
                          struct mt_origin origin) {
    origin.rival = mt_review_rival(carrier->review, &origin);
    retire(carrier, attempt, origin);
}

/* A client's call that has left the run never comes back. */
static bool was_call(const struct mt_history *history, uint32_t task) {
    const struct mt_past_def *def = mt_history_def_of(history, task);
    return def && mt_command_has_caller(def->record.command);
}

/* A script that carries on does not send its finished calls again, so their output must stay. */
static void keep_output_of_calls(struct carrier *carrier) {
    const struct mt_history *history = carrier->history;
    struct mt_map kept = {0};
    uint64_t fingerprint;
    for (size_t place = 0; mt_map_next(&history->calls_output, &place, &fingerprint);)
        mt_map_put(&kept, fingerprint, 0);
    struct mt_attempt_record attempt;
    for (uint32_t was = 0; (was = mt_history_next_recorded(history, was)) != MT_NONE; was++)
        if (!(carrier->has_place[was / 8] >> was % 8 & 1) && was_call(history, was) &&
            mt_history_last_attempt(history, was, &attempt) && mt_state_is_final(attempt.state) &&
            shared_output_of(carrier, attempt.fingerprint) != MT_NONE)
            mt_map_put(&kept, attempt.fingerprint, 0);
    for (size_t place = 0; mt_map_next(&kept, &place, &fingerprint);)
        mt_map_put(&carrier->carried->kept, fingerprint, 0);
    mt_put_map(&carrier->journal->pending, MT_RECORD_CALLS_OUTPUT, &kept);
    mt_map_release(&kept);
}

static void retire_all_absent(struct carrier *carrier) {
    const struct mt_history *history = carrier->history;
    MT_EACH (retired, carrier->matching->retired)
        if (!carrier->is_matched[*retired - history->retired.at])
            retire_absent(carrier, mt_history_attempt_at(history, (*retired)->offset),
                          (*retired)->origin);
    struct mt_attempt_record attempt;
    for (uint32_t was = 0; (was = mt_history_next_recorded(history, was)) != MT_NONE; was++)
        if (!(carrier->has_place[was / 8] >> was % 8 & 1) && !was_call(history, was) &&
            mt_history_last_attempt(history, was, &attempt)) {
            retire_absent(carrier, attempt, mt_origin_of(history, was));
            carrier->carried->removed_sharers +=
                shared_output_of(carrier, attempt.fingerprint) != MT_NONE;
        }
}

/* An allocation stays on record even if nothing came of it. */
static void carry_jobs(const struct carrier *carrier) {
    const struct mt_history *history = carrier->history;
    MT_EACH (recorded, history->jobs) {
        struct mt_job_record job = *recorded;
        if (job.end == MT_NOT_LEFT && !carrier->review->wishes.is_handover) {
            job.end = MT_LEFT_LOST;
            job.left_us = history->last_time_us;
        }
        if (job.batch_id || mt_map_get(&carrier->sessions_in_use, job.session) != MT_NONE)
            mt_put_job(&carrier->journal->pending, &job);
    }
}

struct mt_carried mt_carry(struct mt_review *review, struct mt_sched *sched, struct mt_watch *watch,
                           struct mt_new_journal *journal) {
    const struct mt_history *history = review->matching->history;
    const struct mt_workload *workload = review->matching->identities->workload;
    struct mt_carried carried = {0};
    struct carrier carrier = {.review = review,
                              .matching = review->matching,
                              .history = history,
                              .sched = sched,
                              .watch = watch,
                              .journal = journal,
                              .carried = &carried,
                              .has_place = mt_alloc(history->task_count / 8 + 1, 1),
                              .is_matched = mt_alloc(history->retired.count, sizeof(bool)),
                              .is_restart = review->wishes.is_restart};
    count_caught(&carrier);
    for (uint32_t id = 0; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            carry_task(&carrier, id, task);
            mt_new_journal_spill(journal);
        }
    }
    flush_cancelled(&carrier);
    retire_all_absent(&carrier);
    if (review->matching->shared_files_of && (review->wishes.is_handover || carrier.is_restart))
        keep_output_of_calls(&carrier);
    mt_drifts_put(journal, &carried.stale, true);
    mt_drifts_put(journal, &carried.outdated, false);
    mt_put_map(&journal->pending, MT_RECORD_OWN_CHANGES, &watch->own_changes);
    if (review->wishes.is_handover)
        mt_map_put(&carrier.sessions_in_use, history->last_session, 0);
    carry_jobs(&carrier);
    mt_carry_job_uses(&journal->pending, history);
    MT_EACH (agent, history->agents)
        if (mt_map_get(&carrier.sessions_in_use, agent->session) != MT_NONE)
            mt_put_agent(&journal->pending, agent);
    mt_map_release(&carrier.sessions_in_use);
    mt_map_release(&carrier.shared_output);
    free(carrier.has_place);
    free(carrier.is_matched);
    return carried;
}

void mt_carried_release(struct mt_carried *carried) {
    mt_map_release(&carried->kept);
    mt_map_release(&carried->unended);
    mt_drifts_release(&carried->stale);
    mt_drifts_release(&carried->outdated);
    MT_RELEASE(carried->parts);
    MT_RELEASE(carried->accepted);
    MT_RELEASE(carried->owing);
    MT_RELEASE(carried->failed_by_crashes);
    MT_RELEASE(carried->kept_failures);
}
