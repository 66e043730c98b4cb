/* Sums up a run, and prints the pieces of text that a live run and its reports share. */
#ifndef MT_REPORT_SUMMARY_H
#define MT_REPORT_SUMMARY_H

#include "journal/history.h"

/* Means and the percentile are over the tasks that have the figure, and 0 without any. */
struct mt_summary {
    uint32_t counts[MT_STATE_COUNT];
    double makespan_s, utilization;
    double mean_wait_s, mean_completion_s, p99_completion_s;
};

struct mt_summary mt_summarize(const struct mt_history *history);

/* "3 succeeded, 1 failed" */
void mt_summary_add_counts(mt_buf *out, const uint32_t counts[MT_STATE_COUNT]);
void mt_summary_print_errors(const char *run_dir, const struct mt_attempt_record *attempt,
                             size_t most_lines);
/* The reason, then the last lines of stderr. */
void mt_summary_print_failure(const char *run_dir, const char *id,
                              const struct mt_attempt_record *attempt);

#endif
