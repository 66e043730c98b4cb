/* Reads the ends of what attempts printed, as much as the HTML page has room for. */
#ifndef MT_REPORT_HTML_TAILS_H
#define MT_REPORT_HTML_TAILS_H

#include "journal/history.h"
#include "rundir/output.h"

/* A tail is the last lines of an attempt's stderr or, where that is empty, of its stdout. */
struct mt_tail {
    uint32_t row; /* its task's place among the chosen */
    uint32_t attempt;
    enum mt_stream stream;
    mt_strings lines; /* as a terminal would have left them, without colours */
};

struct mt_tails {
    MT_VEC(struct mt_tail) kept;
    uint32_t unread; /* attempts that wrote something, and for which no room was left */
};

struct mt_tails mt_html_read_tails(const struct mt_history *history, const char *run_dir,
                                   const mt_ids *tasks);
void mt_tails_release(struct mt_tails *tails);

#endif
