/* Writes a run's history in each form of `mtsched report`. Functions without a sink use stdout. */
#ifndef MT_REPORT_REPORT_H
#define MT_REPORT_REPORT_H

#include "journal/history.h"
#include "model/naming.h"
#include "report/sink.h"

void mt_report_table(const struct mt_history *history);
/* `more_summary` is JSON text that ends the summary: empty, or `, "key": value`. */
void mt_report_json(const struct mt_history *history, const char *more_summary);
/* For `status`: the summary, and only these tasks. */
void mt_report_json_status(const struct mt_history *history, bool is_live, const mt_spans *spans);
void mt_report_csv(const struct mt_history *history, struct mt_sink *sink);
void mt_report_trace(const struct mt_history *history, struct mt_sink *sink);
void mt_report_html(const struct mt_history *history, const char *run_dir, struct mt_sink *sink);
/* Prints `lead` and a table of the run's jobs, unless there was only one, outside a batch system.
 * Returns whether it did. */
bool mt_report_jobs(const struct mt_history *history, const char *lead, size_t most_rows);

#endif
