/* Explains a task's state in a sentence. If dependencies hold the task back, it follows them to the
 * task that is the root cause, and explains that one too. */
#include "base/text.h"
#include "base/units.h"
#include "report/drift_now.h"
#include "report/status.h"
#include "report/summary.h"

enum { STDERR_LINES = 10 };

struct question {
    const char *run_dir;
    const struct mt_history *history;
    int64_t now_us;
    mt_ask_why_fn *ask;
    struct mt_drifts drifts; /* as the files are now */
};

/* A blocker is a dependency that is not met: `unmet` of its `total` tasks hold the task back. */
struct blocker {
    uint32_t task; /* the first of those tasks, or MT_NONE */
    uint32_t unmet, total;
    const struct mt_past_edge *edge;
};

static bool owes(enum mt_state state, enum mt_edge_kind kind, bool was_skipped) {
    if (was_skipped)
        return kind != MT_AFTER_ANY && state > MT_SUCCEEDED;
    return kind == MT_AFTER_ANY ? !mt_state_is_final(state) : state != MT_SUCCEEDED;
}

/* Returns the task's first unmet dependency. `*others` gets the number of further ones. */
static struct blocker first_blocker(const struct mt_history *history, uint32_t task,
                                    uint32_t *others) {
    struct blocker first = {.task = MT_NONE};
    const struct mt_past_def *def = mt_history_def_of(history, task);
    enum mt_state own = mt_history_state(history, task);
    *others = 0;
    if (!def || (own != MT_WAITING && own != MT_SKIPPED))
        return first;
    for (size_t end, i = mt_history_edges_into(history, def->record.def, &end); i < end; i++) {
        struct mt_partners awaited = mt_history_awaited(history, &history->edges.at[i], task);
        struct blocker blocker = {MT_NONE, 0, awaited.count, &history->edges.at[i]};
        for (uint32_t k = 0; k < awaited.count; k++) {
            uint32_t other = mt_partner_at(awaited, k);
            if (owes(mt_history_state(history, other), blocker.edge->kind, own == MT_SKIPPED) &&
                blocker.unmet++ == 0)
                blocker.task = other;
        }
        *others += blocker.task != MT_NONE && first.task != MT_NONE;
        first = first.task == MT_NONE ? blocker : first;
    }
    return first;
}

static void add_blocker(const struct mt_history *history, struct blocker blocker, uint32_t others,
                        mt_buf *out) {
    struct mt_task_text text = {0};
    mt_task_text_read(&text, history, blocker.task);
    const char *goal = blocker.edge->kind == MT_AFTER_ANY ? "end" : "succeed";
    if (blocker.total > 1)
        mt_buf_printf(out,
                      blocker.edge->kind == MT_AFTER_EACH
                          ? "%u of its %u partners in %s have yet to %s"
                          : "%u of the %u tasks of %s have yet to %s",
                      blocker.unmet, blocker.total,
                      mt_history_def(history, blocker.edge->from)->record.id, goal);
    else
        mt_buf_printf(out, "%s has yet to %s", mt_task_text_label(&text), goal);
    if (others > 0)
        mt_buf_printf(out, ", and %u more of its dependencies", others);
    mt_task_text_release(&text);
}

static void add_why_not_live(const struct mt_history *history, mt_buf *out) {
    static const char *const causes[MT_STOP_COUNT] = {
        [MT_STOP_NONE] = "was killed",
        [MT_STOP_DONE] = "ended",
        [MT_STOP_WALLTIME] = "reached the end of its allocation",
        [MT_STOP_SIGNAL] = "was stopped by a signal",
        [MT_STOP_MAX_FAILURES] = "reached --max-failures",
        [MT_STOP_CANCELLED] = "was cancelled",
        [MT_STOP_UNPLACEABLE] = "had only tasks left that fit nowhere",
        [MT_STOP_AGENTS_LOST] = "lost its agents",
        [MT_STOP_IO_ERROR] = "could not write its journal or a shared file"};
    mt_buf_printf(out, "the run %s after %s, and has not been continued",
                  causes[history->stop.reason],
                  mt_show_duration(history->last_time_us - history->run.began_us).text);
}

static void add_why_it_waits(const struct question *question, const char *id, uint32_t task,
                             mt_buf *out) {
    const struct mt_history *history = question->history;
    const struct mt_past_def *def = mt_history_def_of(history, task);
    const struct mt_mark_record *mark = mt_history_mark(history, task);
    const char *recorded = mark ? mark->reason : NULL;
    size_t before = out->count;
    uint32_t others;
    struct blocker blocker = first_blocker(history, task, &others);
    if (recorded)
        mt_buf_add_text(out, recorded);
    else if (history->is_live)
        question->ask(question->run_dir, id, out);
    if (out->count > before)
        return;
    if (blocker.task != MT_NONE)
        add_blocker(history, blocker, others, out);
    else if (!history->is_live)
        add_why_not_live(history, out);
    else if (def && def->record.submit_at_us > question->now_us)
        mt_buf_printf(out, "its submit_at is %s, which is %s from now",
                      mt_show_duration(def->record.submit_at_us).text,
                      mt_show_duration(def->record.submit_at_us - question->now_us).text);
    else
        mt_buf_add_text(out, "nothing that it depends on holds it back, so it waits for room");
}

static void add_place(const struct mt_history *history, const struct mt_attempt_record *attempt,
                      mt_buf *out) {
    struct mt_reader sites = attempt->sites;
    uint32_t rank = mt_get_site(&sites).rank, more = 0;
    for (; sites.left > 0 && !sites.bad; more++)
        mt_get_site(&sites);
    /* With more agents than slots, the first only started the task, on the slots of the others. */
    more -= more > 0 && more == attempt->slots;
    MT_EACH (agent, history->agents)
        if (agent->session == attempt->session && agent->rank == rank && !sites.bad)
            mt_buf_printf(out, " on %s (rank %u)", agent->host, rank);
    if (more > 0)
        mt_buf_printf(out, " and %u more agent%s", more, mt_plural(more));
    if (attempt->attempt > 1)
        mt_buf_printf(out, ", in attempt %u", attempt->attempt);
}

static void print_drift(const struct question *question, uint32_t task) {
    const struct mt_drift_record *record = mt_history_drift(question->history, task);
    struct mt_drift now = mt_drifts_of(&question->drifts, task);
    if (!record && now.kind == MT_DRIFT_NONE)
        return;
    bool is_past = now.kind == MT_DRIFT_NONE && !record->is_stale;
    struct mt_drift drift = now.kind != MT_DRIFT_NONE ? now : record->drift;
    mt_buf why = {0};
    mt_drift_describe(&why, drift);
    if (is_past)
        mt_print_line(stdout, "  its earlier result was out of date: %s", mt_buf_text(&why));
    else if (mt_drift_outdates(drift.kind))
        mt_print_line(stdout, "  it is out of date: %s, so continuing the run redoes it",
                      mt_buf_text(&why));
    else
        mt_print_line(stdout, "  it is stale: %s; use --rerun-changed or --keep-done",
                      mt_buf_text(&why));
    MT_RELEASE(why);
}

static void explain_one(const struct question *question, uint32_t task) {
    const struct mt_history *history = question->history;
    struct mt_attempt_record attempt = mt_history_task(history, task);
    mt_buf id = {0}, line = {0};
    struct mt_task_text text = {0};
    mt_task_text_read(&text, history, task);
    mt_buf_printf(&line, "%s ", mt_task_text_label(&text));
    if (attempt.state == MT_WAITING) {
        mt_buf_add_text(&line, "waits: ");
        add_why_it_waits(question, mt_history_task_id(history, task, &id), task, &line);
    } else if (attempt.state == MT_SKIPPED) {
        mt_buf_printf(&line, "was skipped: %s",
                      attempt.reason ? attempt.reason : "no reason was recorded");
    } else if (attempt.state == MT_CANCELLED) {
        mt_buf_printf(&line, "was cancelled %s it started, and stays so unless --rerun names it",
                      attempt.attempt > 0 ? "after" : "before");
    } else if (attempt.state == MT_FAILED && attempt.attempt == 0) {
        mt_buf_printf(&line, "failed before it could start: %s", attempt.reason);
    } else if (mt_history_is_suspended(history, task)) {
        mt_buf_add_text(&line, "is suspended");
        add_place(history, &attempt, &line);
        mt_buf_add_text(&line, ": it was preempted, and goes on when its slots are free");
    } else {
        int64_t end_us = attempt.end_us == MT_NO_TIME ? question->now_us : attempt.end_us;
        mt_buf_printf(&line, "%s %s",
                      attempt.state == MT_RUNNING  ? "has been running for"
                      : attempt.state == MT_FAILED ? "failed after"
                                                   : "succeeded in",
                      mt_show_duration(MT_MAX(end_us - attempt.start_us, 0)).text);
        add_place(history, &attempt, &line);
        if (attempt.reason)
            mt_buf_printf(&line, ": %s", attempt.reason);
    }
    mt_print_line(stdout, "%s", mt_buf_text(&line));
    const char *command = mt_task_text_command(&text);
    if (command)
        printf("  $ %s\n", command);
    print_drift(question, task);
    bool has_tried =
        attempt.state == MT_WAITING && mt_history_last_attempt(history, task, &attempt);
    if (has_tried)
        mt_print_line(stdout, "  attempt %u: %s", attempt.attempt,
                      attempt.reason ? attempt.reason : "interrupted");
    if (attempt.outcome == MT_OUTCOME_FAILED && (has_tried || attempt.state == MT_FAILED))
        mt_summary_print_errors(question->run_dir, &attempt, STDERR_LINES);
    mt_task_text_release(&text);
    MT_RELEASE(id);
    MT_RELEASE(line);
}

static void explain_with_root(const struct question *question, uint32_t task) {
    explain_one(question, task);
    uint32_t root = task, steps = 0, others;
    /* The bound is for damaged journals, which can hold cycles. */
    for (struct blocker blocker;
         steps < question->history->defs.count &&
         (blocker = first_blocker(question->history, root, &others)).task != MT_NONE;
         steps++)
        root = blocker.task;
    if (steps > 1)
        printf("and %u more step%s up its dependencies:\n", steps - 1, mt_plural(steps - 1));
    if (steps > 0)
        explain_one(question, root);
}

void mt_report_explanation(const char *run_dir, const struct mt_history *history,
                           const mt_spans *spans, const char *name, mt_ask_why_fn *ask) {
    struct question question = {run_dir, history, history->last_time_us, ask,
                                mt_drifts_now(run_dir, history, spans)};
    uint32_t counts[MT_STATE_COUNT] = {0}, firsts[MT_STATE_COUNT] = {0};
    uint32_t total = mt_spans_count(spans), stale = 0;
    MT_EACH (span, *spans) {
        for (uint32_t task = span->first_task; task < span->first_task + span->count; task++) {
            enum mt_state state = mt_history_state(history, task);
            firsts[state] = counts[state]++ > 0 ? firsts[state] : task;
            bool is_stale = mt_history_is_stale(history, task) ||
                            mt_drifts_of(&question.drifts, task).kind != MT_DRIFT_NONE;
            if (is_stale && stale++ == 0)
                firsts[state] = task;
        }
    }
    if (total != 1) {
        mt_buf line = {0};
        mt_summary_add_counts(&line, counts);
        mt_summary_add_stale(&line, stale);
        mt_print_line(stdout, "%s has %u tasks: %s", name, total, mt_buf_text(&line));
        MT_RELEASE(line);
    }
    for (int state = 0; state < MT_STATE_COUNT; state++)
        if (counts[state] > 0 && (total == 1 || state != MT_SUCCEEDED || stale > 0))
            explain_with_root(&question, firsts[state]);
    mt_drifts_release(&question.drifts);
}
