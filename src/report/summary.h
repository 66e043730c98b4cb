/* Sums up a run, and prints the pieces of text that a live run and its reports share. */
#ifndef MT_REPORT_SUMMARY_H
#define MT_REPORT_SUMMARY_H

#include "base/units.h"
#include "report/task_text.h"

/* Means and the percentile are over the tasks that have the figure, and 0 without any. */
struct mt_summary {
    uint32_t counts[MT_STATE_COUNT];
    uint32_t stale;
    struct mt_usage usage; /* of all attempts, also those of tasks that have left the run */
    double makespan_s, utilization;
    double mean_wait_s, mean_completion_s, p99_completion_s;
};

struct mt_summary mt_summarize(const struct mt_history *history);

/* What all attempts of the definition's present tasks have used. */
struct mt_usage mt_usage_of_def(const struct mt_history *history, const struct mt_past_def *def);
/* Rounding may leave a sum just below zero, and damage far above any integer. */
static inline int64_t mt_usage_whole_us(double time_us) {
    return time_us > 0 ? (int64_t)MT_MIN(time_us, 0x1p62) : 0;
}

/* "1.50 core-hours", or "2.10 core-seconds" for less than a minute. */
struct mt_shown mt_show_core_time(double slot_us);

/* "3 succeeded, 1 failed" */
void mt_summary_add_counts(mt_buf *out, const uint32_t counts[MT_STATE_COUNT]);
/* "; 2 of the results are stale", or nothing. */
void mt_summary_add_stale(mt_buf *out, uint32_t stale);
/* Prints nothing for NULL. A part of a command is not safe to paste, so a long one is left out. */
void mt_summary_print_command(const char *command);
void mt_summary_print_errors(const char *run_dir, const struct mt_attempt_record *attempt,
                             size_t most_lines);
/* The reason, the command, then the last lines of stderr. */
void mt_summary_print_failure(const char *run_dir, const char *label, const char *command,
                              const struct mt_attempt_record *attempt);

#endif
