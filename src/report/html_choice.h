/* Chooses which tasks the HTML page lists, so that it stays small however large the run is. */
#ifndef MT_REPORT_HTML_CHOICE_H
#define MT_REPORT_HTML_CHOICE_H

#include "report/critical_path.h"

/* Returns task ids, ascending: all, or for a huge run the notable ones and a sample of the rest.
 * `blocks` is the timeline's count, since a few tasks on many agents take as much room as many
 * tasks on one. */
mt_ids mt_html_choose_tasks(const struct mt_history *history, const mt_path *path, size_t blocks);

#endif
