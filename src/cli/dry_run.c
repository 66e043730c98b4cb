/* `--dry-run` takes the steps with which a run begins, with its new journal kept in memory, and
 * says which tasks that journal leaves to run. It needs no MPI. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "comm/launcher.h"
#include "model/extras.h"
#include "os/files.h"
#include "rank0/setup.h"
#include "report/task_text.h"

#include <string.h>

enum { MOST_ELEMENTS_LISTED = 50 };

struct forecast {
    const struct mt_session *session;
    const struct mt_history *history; /* as the run would begin */
    struct mt_task_text text;
    mt_buf why;
    uint32_t runs;
};

static void describe_reason(const struct forecast *forecast, uint32_t task, mt_buf *out) {
    static const char *const reasons[MT_CHANGE_COUNT] = {
        [MT_UNCHANGED] = "it has not run yet",
        [MT_NEW] = "it is new",
        [MT_CHANGED] = "its definition has changed",
        [MT_FORCED] = "--rerun names it",
        [MT_WAITER] = "it waited for a task that runs again",
        [MT_MAKER] = "a task that has changed its output in place runs again",
        [MT_OUTDATED] = "it has other dependencies than before",
        [MT_DOWNSTREAM] = "something that it depends on runs again",
        [MT_DUE] = "it has no result that counts"};
    const struct mt_drift_record *record = mt_history_drift(forecast->history, task);
    struct mt_attempt_record last;
    if (record)
        mt_drift_describe(out, record->drift);
    else if (mt_history_last_attempt(forecast->history, task, &last))
        mt_buf_add_text(out,
                        last.outcome == MT_OUTCOME_FAILED ? "it failed" : "it was interrupted");
    else
        mt_buf_add_text(out, reasons[mt_session_change(forecast->session, task)]);
}

/* Returns NULL for a task of which there is nothing to say. */
static const char *verdict_on(struct forecast *forecast, uint32_t task) {
    bool is_stale = mt_history_is_stale(forecast->history, task);
    if (!is_stale && mt_history_state(forecast->history, task) != MT_WAITING)
        return NULL;
    forecast->why.count = 0;
    mt_buf_add_text(&forecast->why, is_stale ? "stays stale: " : "would run: ");
    const struct mt_workload *workload = forecast->session->identities->workload;
    const struct mt_def *def = &workload->defs.at[mt_workload_def_of(workload, task)];
    if (def->is_stand_in && def->has_made_list)
        mt_def_describe_list(&forecast->why, workload, def);
    else
        describe_reason(forecast, task, &forecast->why);
    return mt_buf_text(&forecast->why);
}

/* Neighbouring elements with one verdict get one line if there are many. */
static void print_def(struct forecast *forecast, const struct mt_def *def) {
    mt_buf verdict = {0}, first = {0};
    for (uint32_t task = def->first_task, end = task + def->task_count, next; task < end;
         task = next) {
        next = task + 1;
        if (!verdict_on(forecast, task))
            continue;
        verdict.count = 0;
        mt_buf_add(&verdict, forecast->why.at, forecast->why.count);
        for (const char *same; next < end && (same = verdict_on(forecast, next)) &&
                               strcmp(same, mt_buf_text(&verdict)) == 0;)
            next++;
        forecast->runs += mt_history_is_stale(forecast->history, task) ? 0 : next - task;
        uint32_t listed = next - task > MOST_ELEMENTS_LISTED ? 1 : next - task;
        for (uint32_t i = 0; i < listed; i++) {
            mt_task_text_read(&forecast->text, forecast->history, task + i);
            mt_print_line(stdout, "%s %s", mt_task_text_label(&forecast->text),
                          mt_buf_text(&verdict));
        }
        if (listed < next - task)
            mt_print_line(stdout, "  and so do the next %u, up to %s", next - task - 1,
                          mt_history_task_id(forecast->history, next - 1, &first));
    }
    MT_RELEASE(verdict);
    MT_RELEASE(first);
}

static void print_forecast(const struct mt_run_context *run, const struct mt_history *history) {
    struct forecast forecast = {.session = run->session, .history = history};
    MT_EACH (def, run->workload->defs)
        print_def(&forecast, def);
    uint32_t stale = run->session->stale.task_count;
    printf("mtsched: %u of %u task%s would run", forecast.runs, run->workload->task_count,
           mt_plural(run->workload->task_count));
    if (stale > 0)
        printf("; %u would stay stale without --rerun-changed or --keep-done", stale);
    printf("\n");
    mt_task_text_release(&forecast.text);
    MT_RELEASE(forecast.why);
}

static bool has_same_outcome(const struct mt_history *one, const struct mt_history *other) {
    uint32_t counts[2][MT_STATE_COUNT];
    mt_history_count(one, counts[0]);
    mt_history_count(other, counts[1]);
    bool is_same = mt_history_count_stale(one) == mt_history_count_stale(other);
    for (int state = 0; state < MT_STATE_COUNT; state++)
        is_same &= counts[0][state] == counts[1][state];
    return is_same;
}

static struct mt_forecast foresee(struct mt_run_context *run, const struct mt_history *past) {
    struct mt_new_journal journal = {.fd = -1};
    struct mt_error unused;
    mt_journal_put_header(&journal.pending);
    run->pool = mt_pool_create(run->options->slot_policy);
    run->sched = mt_sched_create(run->workload, run->pool, &run->options->sched);
    mt_session_begin(run->session, run->sched, &journal);
    mt_buf_add(&journal.pending, run->session->carried.accepted.at,
               run->session->carried.accepted.count);
    struct mt_history *history =
        mt_history_parse(mt_reader_of(journal.pending.at, journal.pending.count), &unused);
    if (run->options->is_dry)
        print_forecast(run, history);
    uint32_t counts[MT_STATE_COUNT], stale = run->session->stale.task_count;
    mt_history_count(history, counts);
    struct mt_forecast forecast = {
        stale, mt_exit_for(counts, stale),
        counts[MT_WAITING] == 0 && past->stop.reason == MT_STOP_DONE && !run->options->keeps_done &&
            run->session->carried.owing.count == 0 && has_same_outcome(past, history)};
    mt_history_destroy(history);
    MT_RELEASE(journal.pending);
    return forecast;
}

bool mt_forecast_run(struct mt_settings *settings, struct mt_forecast *forecast) {
    mt_buf env = {0};
    mt_env_add_shared(&env);
    settings->run.env = mt_words_of(&env);
    struct mt_error *error = &settings->error;
    struct mt_run_context run = {.options = &settings->run, .start_dir = mt_current_folder()};
    char *source = mt_setup_source(&run);
    struct mt_history *history =
        mt_setup_workload(&run, error) ? mt_setup_history(&run, source, error) : NULL;
    if (history) {
        struct mt_session_request request = mt_setup_request(&run, source);
        run.session = mt_session_open(run.workload, history, &request, error);
    }
    bool is_valid = run.session != NULL;
    if (history && is_valid) {
        MT_EACH (warning, run.workload->warnings)
            mt_say("warning: %s", *warning);
        *forecast = foresee(&run, history);
    }
    mt_sched_destroy(run.sched);
    if (run.pool)
        mt_pool_destroy(run.pool);
    mt_session_destroy(run.session);
    mt_history_destroy(history);
    mt_workload_destroy(run.workload);
    free(source);
    free(run.start_dir);
    free(run.run_dir);
    MT_RELEASE(env);
    return is_valid;
}

int mt_dry_run(struct mt_settings *settings) {
    if (settings->run.error)
        return mt_usage_error(settings->run.error);
    if (!mt_speaks_for_all())
        return MT_EXIT_OK;
    struct mt_forecast unused;
    return mt_forecast_run(settings, &unused) ? MT_EXIT_OK : mt_usage_error(settings->error.text);
}
