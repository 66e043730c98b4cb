/* `mtsched report`: a run as a table for people, or as JSON. Both write to stdout. */
#ifndef MT_REPORT_REPORT_H
#define MT_REPORT_REPORT_H

#include "journal/history.h"

void mt_report_table(const struct mt_history *history);
/* `more_summary` is JSON text that ends the summary: empty, or `, "key": value`. */
void mt_report_json(const struct mt_history *history, const char *more_summary);

#endif
