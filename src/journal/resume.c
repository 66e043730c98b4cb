#include "journal/resume.h"

#include "base/units.h"
#include "journal/edits.h"
#include "journal/submissions.h"
#include "model/command.h"

enum { MOST_NAMED = 8 };

struct tally {
    uint32_t count;
    mt_buf names;
};

struct resume {
    const struct mt_plan *plan;
    const struct mt_workload *workload;
    const struct mt_history *history;
    const struct mt_resume_request *request;
    struct mt_sched *sched;
    struct mt_new_journal *journal;
    struct mt_edits edits;
    struct mt_map sessions_in_use;
    uint32_t casualties;
    bool charges_interrupted;
    uint32_t kept;
    struct tally tallies[MT_CHANGE_COUNT], convicted;
};

static void add_to_tally(const struct resume *resume, struct tally *tally, uint32_t task) {
    if (tally->count++ >= MOST_NAMED)
        return;
    mt_buf_add_text(&tally->names, tally->count > 1 ? ", " : "");
    mt_def_add_task_id(&tally->names, mt_sched_def_of(resume->sched, task), task);
}

static void tally_changes(struct resume *resume) {
    MT_EACH (id, resume->workload->order) {
        const struct mt_def *def = &resume->workload->defs.at[*id];
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            enum mt_change change = resume->edits.changes[task];
            if (change != MT_UNCHANGED && change != MT_DOWNSTREAM)
                add_to_tally(resume, &resume->tallies[change], task);
        }
    }
}

static bool is_casualty(const struct resume *resume, const struct mt_attempt_record *attempt) {
    return resume->request->is_restart && attempt->session == resume->history->last_session &&
           (attempt->state == MT_RUNNING ||
            (resume->charges_interrupted && attempt->state == MT_WAITING &&
             attempt->outcome == MT_OUTCOME_INTERRUPTED));
}

/* An agent that reported its tasks as interrupted was not the one that died. Only if all did are
 * all of them charged. */
static void count_casualties(struct resume *resume) {
    struct mt_attempt_record attempt;
    for (int pass = 0; resume->request->is_restart && resume->casualties == 0 && pass < 2; pass++) {
        resume->charges_interrupted = pass == 1;
        for (uint32_t task = 0; mt_history_last_attempt(
                 resume->history, task = mt_history_next_recorded(resume->history, task), &attempt);
             task++)
            resume->casualties += is_casualty(resume, &attempt);
    }
}

static void charge(struct resume *resume, struct mt_attempt_record *attempt) {
    uint32_t limit = mt_sched_def_of(resume->sched, attempt->task)->terms->crash_limit;
    bool stood_alone = attempt->is_suspect || resume->casualties == 1;
    attempt->crashes++;
    attempt->outcome = MT_OUTCOME_LOST;
    attempt->state = attempt->crashes >= limit && stood_alone ? MT_FAILED : MT_WAITING;
    attempt->reason = attempt->state == MT_FAILED
                          ? "it was running in as many crashes as its crash_limit allows"
                          : "it was running when the MPI job crashed";

    attempt->is_suspect |= resume->casualties <= MT_MOST_ISOLATED || attempt->crashes + 2 >= limit;
    if (attempt->state == MT_FAILED)
        add_to_tally(resume, &resume->convicted, attempt->task);
}

static void reopen(struct resume *resume, struct mt_attempt_record *attempt) {
    if (is_casualty(resume, attempt)) {
        charge(resume, attempt);
        return;
    }
    /* Being skipped follows from the graph, so it is never taken on a record's word. */
    if (attempt->state == MT_SKIPPED)
        attempt->state = MT_WAITING;
    if (attempt->state == MT_RUNNING) {
        attempt->state = MT_WAITING;
        attempt->reason = "interrupted: the run ended while it ran";
    }
    if (!resume->request->is_restart && attempt->state != MT_SUCCEEDED &&
        attempt->state != MT_CANCELLED) {
        attempt->state = MT_WAITING;
        attempt->failures = attempt->crashes = 0;
        attempt->is_suspect = false;
    }
}

static void keep(struct resume *resume, const struct mt_attempt_record *attempt, bool has_files) {
    struct mt_carried *carried = resume->request->carried;
    if (carried && (carried->wants_kept || has_files))
        mt_map_put(&carried->kept, attempt->fingerprint, 0);
}

static void retire(struct resume *resume, const struct mt_attempt_record *attempt,
                   struct mt_origin origin) {
    if (attempt->state != MT_SUCCEEDED ||
        !mt_edits_keep_absent(&resume->edits, attempt->session, &origin))
        return;
    mt_map_put(&resume->sessions_in_use, attempt->session, 0);
    keep(resume, attempt, false);
    mt_put_retired(&resume->journal->pending, attempt, &origin);
    mt_new_journal_spill(resume->journal);
}

static bool may_have_output(const struct mt_attempt_record *attempt) {
    bool any = false;
    for (struct mt_reader sites = attempt->sites; sites.left > 0 && !sites.bad;)
        any |= mt_get_site(&sites).output_bytes > 0;
    return any;
}

/* `was` is the task's id in the history, and `last` its last attempt under its new id. */
static void carry_earlier(struct resume *resume, uint32_t was,
                          const struct mt_attempt_record *last) {
    struct mt_carried *carried = resume->request->carried;
    bool goes_on =
        carried && last->state != MT_SUCCEEDED &&
        mt_sched_def_of(resume->sched, last->task)->terms->preempt == MT_PREEMPT_CHECKPOINT;
    uint32_t first_part = goes_on ? mt_attempt_next_first_part(last) : 0;
    size_t end = 0, place = was == MT_NONE ? 0 : mt_history_earlier_of(resume->history, was, &end);
    for (; place < end; place++) {
        struct mt_attempt_record attempt =
            mt_history_attempt_at(resume->history, resume->history->earlier.at[place].offset);
        attempt.task = last->task;
        if (may_have_output(&attempt) || attempt.attempt == last->first_part)
            mt_put_attempt(&resume->journal->pending, MT_RECORD_EARLIER, &attempt);
        if (first_part != 0 && attempt.attempt >= first_part)
            mt_put_attempt(&carried->parts, MT_RECORD_EARLIER, &attempt);
    }
    /* An attempt that is accepted as a success is the last part itself. */
    if (first_part != 0 && mt_sched_task(resume->sched, last->task).state != MT_SUCCEEDED)
        mt_put_attempt(&carried->parts, MT_RECORD_EARLIER, last);
}

/* Returns whether the attempt counts as a success from now on. */
static bool accept_background(struct resume *resume, struct mt_attempt_record attempt) {
    if (!resume->request->carried || !attempt.left_background || attempt.state == MT_CANCELLED ||
        mt_sched_def_of(resume->sched, attempt.task)->terms->background != MT_BACKGROUND_KILL)
        return false;
    attempt.state = MT_SUCCEEDED;
    attempt.outcome = MT_OUTCOME_SUCCEEDED;
    attempt.exit_code = 0;
    attempt.reason = NULL;
    attempt.left_background = false;
    mt_put_attempt(&resume->request->carried->accepted, MT_RECORD_END, &attempt);
    return true;
}

static bool names_output_files(const struct mt_def *def) {
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    return command.paths[MT_PATH_STDOUT] || command.paths[MT_PATH_STDERR];
}

/* False if the plan has no such task. `was` is its id in the history, or MT_NONE if it had left. */
static bool carry(struct resume *resume, struct mt_attempt_record *attempt, uint32_t was) {
    uint32_t task = mt_edits_task_of(&resume->edits, attempt);
    if (task == MT_NONE)
        return false;
    enum mt_change change = resume->edits.changes[task];
    if (change == MT_DOWNSTREAM && attempt->state == MT_SUCCEEDED)
        add_to_tally(resume, &resume->tallies[MT_DOWNSTREAM], task);
    if (change != MT_UNCHANGED)
        return true;
    attempt->task = task;
    reopen(resume, attempt);
    enum mt_state state = accept_background(resume, *attempt) ? MT_SUCCEEDED : attempt->state;
    if (state == attempt->state && (state == MT_SUCCEEDED || state == MT_FAILED))
        keep(resume, attempt,
             resume->request->carried && names_output_files(mt_sched_def_of(resume->sched, task)));
    resume->kept += state == MT_SUCCEEDED;
    mt_sched_restore(resume->sched, task,
                     &(struct mt_past){state, attempt->attempt, attempt->failures, attempt->crashes,
                                       attempt->is_suspect});
    mt_map_put(&resume->sessions_in_use, attempt->session, 0);
    carry_earlier(resume, was, attempt);
    mt_put_attempt(&resume->journal->pending, MT_RECORD_END, attempt);
    mt_new_journal_spill(resume->journal);
    return true;
}

static void carry_all(struct resume *resume) {
    const struct mt_history *history = resume->history;
    struct mt_attempt_record attempt;
    MT_EACH (retired, history->retired) {
        attempt = mt_history_attempt_at(history, retired->offset);
        if (!carry(resume, &attempt, MT_NONE))
            retire(resume, &attempt, retired->origin);
    }
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        if (!carry(resume, &attempt, task))
            retire(resume, &attempt, mt_past_origin(history, task));
    MT_EACH (agent, history->agents)
        if (mt_map_get(&resume->sessions_in_use, agent->session) != MT_NONE)
            mt_put_agent(&resume->journal->pending, agent);
}

/* A cancelled task stays so, unless it is edited or named by --rerun. */
static void carry_cancellations(struct resume *resume) {
    struct mt_mark_record span = {.state = MT_CANCELLED};
    MT_EACH (mark, resume->history->marks) {
        for (uint32_t was = mark->first_task;
             mark->state == MT_CANCELLED && was < mark->first_task + mark->count; was++) {
            const struct mt_past_def *def = mt_history_def_of(resume->history, was);
            if (!def)
                break;
            uint32_t task = mt_edits_task_of(
                &resume->edits, &(struct mt_attempt_record){
                                    .task = was, .fingerprint = mt_past_fingerprint(def, was)});
            if (task == MT_NONE || resume->edits.changes[task] == MT_FORCED)
                continue;
            struct mt_past past = mt_sched_task(resume->sched, task);
            if (past.state == MT_SUCCEEDED)
                continue;
            past.state = MT_CANCELLED;
            mt_sched_restore(resume->sched, task, &past);
            if (span.count > 0 && span.first_task + span.count != task) {
                mt_put_mark(&resume->journal->pending, &span);
                span.count = 0;
            }
            span.first_task = span.count++ > 0 ? span.first_task : task;
            span.reason = mark->reason;
        }
    }
    if (span.count > 0)
        mt_put_mark(&resume->journal->pending, &span);
}

static void tell_tally(mt_strings *messages, struct tally *tally, const char *what) {
    if (tally->count > MOST_NAMED)
        mt_buf_printf(&tally->names, " and %u more", tally->count - MOST_NAMED);
    if (tally->count > 0)
        MT_PUSH(*messages, mt_format("%u task%s %s: %s", tally->count, mt_plural(tally->count),
                                     what, mt_buf_text(&tally->names)));
    MT_RELEASE(tally->names);
}

static mt_strings tell(struct resume *resume) {
    static const char *const what[MT_CHANGE_COUNT] = {"",
                                                      "new",
                                                      "changed",
                                                      "to rerun",
                                                      "out of date now that tasks are put back",
                                                      "to run again because of those"};
    const struct mt_history *history = resume->history;
    uint32_t total = resume->workload->task_count;
    mt_strings messages = {0};
    if (history->damaged_bytes > 0)
        MT_PUSH(messages, mt_format("warning: %zu bytes of the journal are damaged; tasks whose "
                                    "results were there run again",
                                    history->damaged_bytes));
    if (history->has_cut_tail)
        MT_PUSH(messages, mt_strdup("warning: the journal's end is cut off or damaged; tasks whose "
                                    "results were there run again"));
    uint32_t lost = mt_submissions_count_lost(resume->plan, history);
    if (lost > 0)
        MT_PUSH(
            messages,
            mt_format("warning: the damage took %u submitted task%s; submit again what should run",
                      lost, mt_plural(lost)));
    if (resume->kept == total)
        MT_PUSH(
            messages,
            mt_format(
                "nothing left to do: %u of %u tasks have already succeeded (--fresh starts over)",
                total, total));
    else
        MT_PUSH(messages,
                mt_format("resuming: %u of %u tasks have already succeeded", resume->kept, total));
    for (int change = MT_NEW; change < MT_CHANGE_COUNT; change++)
        tell_tally(&messages, &resume->tallies[change], what[change]);
    tell_tally(&messages, &resume->convicted, "failed at the crash_limit");
    return messages;
}

void mt_carried_release(struct mt_carried *carried) {
    mt_map_release(&carried->kept);
    MT_RELEASE(carried->parts);
    MT_RELEASE(carried->accepted);
}

bool mt_resume_check(const struct mt_plan *plan, const struct mt_resume_request *request,
                     struct mt_error *error) {
    struct mt_span span;
    MT_EACH (id, *request->rerun)
        if (!mt_workload_find(plan->workload, *id, &span, error))
            return mt_fail_in(error, "--rerun: ");
    return true;
}

struct mt_session mt_resume(const struct mt_plan *plan, const struct mt_history *history,
                            const struct mt_resume_request *request, struct mt_sched *sched,
                            struct mt_new_journal *journal) {
    const struct mt_workload *workload = plan->workload;
    struct mt_session session = {.number = history->last_session + 1,
                                 .began_us = history->last_time_us};
    mt_put_run(
        &journal->pending,
        &(struct mt_run_record){
            .session = session.number,
            .task_count = workload->task_count,
            .def_count = (uint32_t)workload->defs.count,
            .last_anonymous = plan->last_anonymous,
            .plan_hash = plan->hash,
            .began_us = session.began_us,
            .began_wall_clock_us = request->wall_clock_us,
            .earlier_busy_ms = (int64_t)MT_MIN(mt_history_busy_us(history) / 1e3, 0x1p59),
            .earlier_offered_ms = (int64_t)MT_MIN(mt_history_offered_us(history) / 1e3, 0x1p59),
            .source = request->source,
            .name = workload->name,
            .is_simulated = request->is_simulated,
            .is_replay = request->is_replay});
    mt_plan_write(plan, journal);
    if (history->file.left == 0)
        return session;
    struct resume resume = {.plan = plan,
                            .workload = workload,
                            .history = history,
                            .request = request,
                            .sched = sched,
                            .journal = journal,
                            .edits = mt_edits_find(plan, history, request->rerun)};
    tally_changes(&resume);
    count_casualties(&resume);
    carry_all(&resume);
    carry_cancellations(&resume);
    session.messages = tell(&resume);
    mt_edits_release(&resume.edits);
    mt_map_release(&resume.sessions_in_use);
    return session;
}
