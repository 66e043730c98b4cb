#include "report/summary.h"

#include "base/text.h"
#include "rundir/output.h"

#include <string.h>

enum { STDERR_LINES_SHOWN = 5, LONGEST_COMMAND_SHOWN = 2000 };

static int compare_times(const void *a, const void *b) {
    return MT_COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

struct mt_summary mt_summarize(const struct mt_history *history) {
    struct mt_summary summary = {0};
    mt_history_count(history, summary.counts);
    summary.stale = mt_history_count_stale(history);
    summary.usage = (struct mt_usage){mt_history_busy_us(history), mt_history_cpu_us(history)};
    MT_VEC(int64_t) completions = {0};
    double wait_us = 0, completion_us = 0, started = 0;
    int64_t last_us = 0;
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++) {
        const struct mt_past_def *def = mt_history_def_of(history, task);
        int64_t submit_at_us = def ? def->record.submit_at_us : 0;
        last_us = MT_MAX(last_us, MT_MAX(attempt.start_us, attempt.end_us));
        if (attempt.first_start_us != MT_NO_TIME) {
            wait_us += (double)(attempt.first_start_us - submit_at_us);
            started++;
        }
        if (mt_state_is_final(attempt.state) && attempt.end_us != MT_NO_TIME) {
            MT_PUSH(completions, attempt.end_us - submit_at_us);
            completion_us += (double)MT_LAST(completions);
        }
    }
    double offered_us = mt_history_offered_us(history);
    summary.makespan_s = (double)last_us / 1e6;
    summary.utilization = offered_us > 0 ? MT_MIN(summary.usage.slot_us / offered_us, 1) : 0;
    summary.mean_wait_s = started > 0 ? wait_us / started / 1e6 : 0;
    if (completions.count > 0) {
        mt_sort(completions.at, completions.count, sizeof *completions.at, compare_times);
        size_t p99 = completions.count * 99 / 100;
        summary.mean_completion_s = completion_us / (double)completions.count / 1e6;
        summary.p99_completion_s = (double)completions.at[p99] / 1e6;
    }
    MT_RELEASE(completions);
    return summary;
}

struct mt_usage mt_usage_of_def(const struct mt_history *history, const struct mt_past_def *def) {
    struct mt_usage sum = {0};
    for (uint32_t i = 0; i < def->record.task_count; i++) {
        struct mt_usage usage = mt_history_usage(history, def->record.first_task + i);
        sum.slot_us += usage.slot_us;
        sum.cpu_us += usage.cpu_us;
    }
    return sum;
}

struct mt_shown mt_show_core_time(double slot_us) {
    struct mt_shown shown;
    double seconds = MT_MIN(slot_us / 1e6, 1e15);
    if (seconds < 60)
        snprintf(shown.text, sizeof shown.text, "%.2f core-seconds", MT_MAX(seconds, 0));
    else
        snprintf(shown.text, sizeof shown.text, "%.2f core-hours", seconds / 3600);
    return shown;
}

void mt_summary_add_counts(mt_buf *out, const uint32_t counts[MT_STATE_COUNT]) {
    static const enum mt_state others[] = {MT_FAILED, MT_SKIPPED, MT_CANCELLED, MT_RUNNING,
                                           MT_WAITING};
    mt_buf_printf(out, "%u succeeded", counts[MT_SUCCEEDED]);
    for (size_t i = 0; i < MT_COUNT_OF(others); i++)
        if (counts[others[i]] > 0)
            mt_buf_printf(out, ", %u %s", counts[others[i]], mt_state_name(others[i]));
}

void mt_summary_add_stale(mt_buf *out, uint32_t stale) {
    if (stale > 0)
        mt_buf_printf(out, "; %u of the results %s stale", stale, stale == 1 ? "is" : "are");
}

void mt_summary_print_command(const char *command) {
    if (command && strlen(command) > LONGEST_COMMAND_SHOWN)
        mt_print_line(stdout, "  its command is long; mtsched explain prints it");
    else if (command)
        mt_print_line(stdout, "  $ %s", command);
}

void mt_summary_print_errors(const char *run_dir, const struct mt_attempt_record *attempt,
                             size_t most_lines) {
    mt_strings lines = mt_output_last_errors(run_dir, attempt, most_lines);
    MT_EACH (line, lines)
        mt_print_line(stdout, "  | %.300s", *line);
    mt_strings_release(&lines);
}

void mt_summary_print_failure(const char *run_dir, const char *label, const char *command,
                              const struct mt_attempt_record *attempt) {
    char attempts[40] = "";
    if (attempt->attempt > 1)
        snprintf(attempts, sizeof attempts, " (attempt %u)", attempt->attempt);
    mt_print_line(stdout, "%s failed%s: %s", label, attempts,
                  attempt->reason ? attempt->reason : "no reason was recorded");
    mt_summary_print_command(command);
    mt_summary_print_errors(run_dir, attempt, STDERR_LINES_SHOWN);
}
