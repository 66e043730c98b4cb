#include "journal/resume.h"

#include "base/units.h"
#include "journal/submissions.h"

#include <string.h>

enum { MOST_NAMED = 8 };

/* Why a task's earlier result no longer counts. */
enum change { UNCHANGED, NEW, CHANGED, FORCED, DOWNSTREAM, CHANGE_COUNT };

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
    uint8_t *changes; /* by task */
    bool any_change;
    struct mt_map task_by_fingerprint, sessions_in_use;
    uint32_t casualties;
    bool charges_interrupted;
    uint32_t kept;
    struct tally tallies[CHANGE_COUNT], convicted;
};

static void add_to_tally(const struct resume *resume, struct tally *tally, uint32_t task) {
    if (tally->count++ >= MOST_NAMED)
        return;
    mt_buf_add_text(&tally->names, tally->count > 1 ? ", " : "");
    mt_def_add_task_id(&tally->names, mt_sched_def_of(resume->sched, task), task);
}

static uint64_t fingerprint_of(const struct resume *resume, uint32_t task) {
    return mt_plan_fingerprint(
        resume->plan, (uint32_t)(mt_sched_def_of(resume->sched, task) - resume->workload->defs.at),
        task);
}

/* Most tasks stand where they stood; the index of all fingerprints is built only if one does not.
 */
static uint32_t task_of(struct resume *resume, const struct mt_attempt_record *attempt) {
    if (attempt->task < resume->workload->task_count &&
        fingerprint_of(resume, attempt->task) == attempt->fingerprint)
        return attempt->task;
    if (resume->task_by_fingerprint.count == 0)
        for (uint32_t task = 0; task < resume->workload->task_count; task++)
            mt_map_put(&resume->task_by_fingerprint, fingerprint_of(resume, task), task);
    return mt_map_get(&resume->task_by_fingerprint, attempt->fingerprint);
}

static void compare_def(struct resume *resume, uint32_t id) {
    const struct mt_def *def = &resume->workload->defs.at[id];
    const struct mt_identity *identity = &resume->plan->defs.at[id];
    const struct mt_past_def *past =
        identity->past == MT_NONE ? NULL : &resume->history->defs.at[identity->past];
    uint8_t *changes = resume->changes + def->first_task;
    if (past && past->record.content != identity->content) {
        memset(changes, CHANGED, def->task_count);
        return;
    }
    /* Without the plan's hash, what seems new may only have been lost with it. */
    if (!resume->history->has_run)
        return;
    if (!past) {
        memset(changes, NEW, def->task_count);
        return;
    }
    for (uint32_t i = 0; def->array && i < def->task_count; i++) {
        int64_t number = mt_array_number(def->array, i);
        bool is_new = identity->item_keys ? number > past->record.last_number
                                          : mt_past_def_task(past, number) == MT_NONE;
        changes[i] = is_new ? NEW : UNCHANGED;
    }
}

/* A result proves that its task is not new, even if the plan has forgotten it. */
static void clear_if_known(struct resume *resume, const struct mt_attempt_record *attempt) {
    uint32_t task = task_of(resume, attempt);
    if (task != MT_NONE && resume->changes[task] == NEW)
        resume->changes[task] = UNCHANGED;
}

static void find_edits(struct resume *resume) {
    const struct mt_history *history = resume->history;
    if (history->has_run && history->run.plan_hash == resume->plan->hash)
        return;
    for (uint32_t def = 0; def < resume->workload->defs.count; def++)
        compare_def(resume, def);
    struct mt_attempt_record attempt;
    MT_EACH (offset, history->retired) {
        attempt = mt_history_attempt_at(history, *offset);
        clear_if_known(resume, &attempt);
    }
    if (mt_plan_is_damaged(history))
        for (uint32_t task = 0; mt_history_last_attempt(
                 history, task = mt_history_next_recorded(history, task), &attempt);
             task++)
            clear_if_known(resume, &attempt);
}

static void mark_forced(struct resume *resume) {
    MT_EACH (id, *resume->request->rerun) {
        struct mt_span span;
        struct mt_error unused;
        if (mt_workload_find(resume->workload, *id, &span, &unused))
            memset(resume->changes + span.first_task, FORCED, span.count);
    }
}

static void mark_downstream(struct resume *resume) {
    const struct mt_workload *workload = resume->workload;
    bool *is_touched = mt_alloc(workload->defs.count, sizeof *is_touched);
    MT_EACH (id, workload->order) {
        const struct mt_def *def = &workload->defs.at[*id];
        bool all = false;
        for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
            const struct mt_edge *edge = &workload->edges.at[index];
            if (edge->kind != MT_AFTER_EACH)
                all |= edge->from_task == MT_NONE ? is_touched[edge->from]
                                                  : resume->changes[edge->from_task] != UNCHANGED;
            else if (is_touched[edge->from])
                for (uint32_t task = def->first_task; task < def->first_task + def->task_count;
                     task++)
                    if (!resume->changes[task] && resume->changes[mt_def_counterpart(
                                                      def, task, &workload->defs.at[edge->from])])
                        resume->changes[task] = DOWNSTREAM;
        }
        is_touched[*id] = all;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            if (all && !resume->changes[task])
                resume->changes[task] = DOWNSTREAM;
            is_touched[*id] |= resume->changes[task] != UNCHANGED;
            if (resume->changes[task] != UNCHANGED && resume->changes[task] != DOWNSTREAM)
                add_to_tally(resume, &resume->tallies[resume->changes[task]], task);
        }
        resume->any_change |= is_touched[*id];
    }
    free(is_touched);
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

static void carry(struct resume *resume, struct mt_attempt_record *attempt) {
    uint32_t task = task_of(resume, attempt);
    if (task == MT_NONE && (attempt->state != MT_SUCCEEDED || resume->any_change))
        return;
    if (task != MT_NONE && resume->changes[task] != UNCHANGED) {
        if (resume->changes[task] == DOWNSTREAM && attempt->state == MT_SUCCEEDED)
            add_to_tally(resume, &resume->tallies[DOWNSTREAM], task);
        return;
    }
    if (task != MT_NONE) {
        attempt->task = task;
        reopen(resume, attempt);
        resume->kept += attempt->state == MT_SUCCEEDED;
        mt_sched_restore(resume->sched, task,
                         &(struct mt_past){attempt->state, attempt->attempt, attempt->failures,
                                           attempt->crashes, attempt->is_suspect});
    }
    mt_map_put(&resume->sessions_in_use, attempt->session, 0);
    mt_put_attempt(&resume->journal->pending, task == MT_NONE ? MT_RECORD_RETIRED : MT_RECORD_END,
                   attempt);
    mt_new_journal_spill(resume->journal);
}

static void carry_all(struct resume *resume) {
    const struct mt_history *history = resume->history;
    struct mt_attempt_record attempt;
    MT_EACH (offset, history->retired) {
        attempt = mt_history_attempt_at(history, *offset);
        carry(resume, &attempt);
    }
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        carry(resume, &attempt);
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
            uint32_t task =
                task_of(resume, &(struct mt_attempt_record){
                                    .task = was, .fingerprint = mt_past_fingerprint(def, was)});
            if (task == MT_NONE || resume->changes[task] == FORCED)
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
    static const char *const what[CHANGE_COUNT] = {"", "new", "changed", "to rerun",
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
    for (int change = NEW; change < CHANGE_COUNT; change++)
        tell_tally(&messages, &resume->tallies[change], what[change]);
    tell_tally(&messages, &resume->convicted, "failed at the crash_limit");
    return messages;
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
            .is_simulated = request->is_simulated});
    mt_plan_write(plan, journal);
    if (history->file.left == 0)
        return session;
    struct resume resume = {.plan = plan,
                            .workload = workload,
                            .history = history,
                            .request = request,
                            .sched = sched,
                            .journal = journal,
                            .changes = mt_alloc(workload->task_count, 1)};
    find_edits(&resume);
    mark_forced(&resume);
    mark_downstream(&resume);
    count_casualties(&resume);
    carry_all(&resume);
    carry_cancellations(&resume);
    session.messages = tell(&resume);
    free(resume.changes);
    mt_map_release(&resume.task_by_fingerprint);
    mt_map_release(&resume.sessions_in_use);
    return session;
}
