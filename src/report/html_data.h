/* Writes the run's data as JSON for the HTML page, where page/run.js reads it. */
#ifndef MT_REPORT_HTML_DATA_H
#define MT_REPORT_HTML_DATA_H

#include "journal/history.h"
#include "report/sink.h"

/* What it writes is safe inside a script element. */
void mt_html_write_data(const struct mt_history *history, const char *run_dir,
                        struct mt_sink *sink);

#endif
