/* Prints the state of a run for `status`, and the reason for a task's state for `explain`. */
#ifndef MT_REPORT_STATUS_H
#define MT_REPORT_STATUS_H

#include "journal/history.h"
#include "model/naming.h"

/* Groups and hosts beyond `most_rows` are counted, not listed; those with failures come first. */
void mt_report_status(const char *run_dir, const struct mt_history *history, size_t most_rows);

/* Appends what only the live run knows about why the task of that id waits, or nothing. */
typedef void mt_ask_why_fn(const char *run_dir, const char *id, mt_buf *why);

/* For several tasks, which the user called `name`, it explains the first of each state. */
void mt_report_explanation(const char *run_dir, const struct mt_history *history,
                           const mt_spans *spans, const char *name, mt_ask_why_fn *ask);

#endif
