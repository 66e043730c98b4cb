/* Chooses which tasks the HTML page lists, and whose stderr it shows, so that the page stays small
 * however large the run is. */
#ifndef MT_REPORT_HTML_CHOICE_H
#define MT_REPORT_HTML_CHOICE_H

#include "report/critical_path.h"

/* Returns task ids, ascending: all, or for a huge run the notable ones and a sample of the rest.
 * `blocks` is the timeline's count, since a few tasks on many agents take as much room as many
 * tasks on one. */
mt_ids mt_html_choose_tasks(const struct mt_history *history, const mt_path *path, size_t blocks);

/* A tail is the last lines of a task's stderr. */
struct mt_tail {
    uint32_t row; /* its task's place among the chosen */
    mt_strings lines;
};

struct mt_tails {
    MT_VEC(struct mt_tail) kept;
    uint32_t unread; /* tasks that wrote something, and for which no room was left */
};

struct mt_tails mt_html_choose_tails(const struct mt_history *history, const char *run_dir,
                                     const mt_ids *tasks);
void mt_tails_release(struct mt_tails *tails);

#endif
