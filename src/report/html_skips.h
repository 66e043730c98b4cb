/* Links each skipped task to all of its dependencies that failed, or were cancelled or skipped, so
 * that the HTML page can follow a failure to everything that it cost. */
#ifndef MT_REPORT_HTML_SKIPS_H
#define MT_REPORT_HTML_SKIPS_H

#include "journal/history.h"

/* A node is a task's place among the chosen. Higher numbers are junctions, which stand for many
 * elements, so that a dependency between arrays takes a link for each task and not for each pair.
 */
struct mt_skip_link {
    uint32_t from, to;
};

struct mt_skips {
    MT_VEC(struct mt_skip_link) links;
    bool is_partial; /* some links, or some skipped tasks, found no room */
};

/* `rows` gives the place in `tasks` of each task there. */
struct mt_skips mt_html_skips(const struct mt_history *history, const mt_ids *tasks,
                              const struct mt_map *rows);

#endif
