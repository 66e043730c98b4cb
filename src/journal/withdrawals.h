/* Records that definitions have left a live run, and hides them from those who read the journal.
 *
 * A revision is its WITHDRAWN records, then the submission and the definitions that take their
 * place, the results that MOVED to those, and REVISED. It counts only if it is whole. A journal
 * with revisions is translated in memory into one that never had the withdrawn definitions.
 * The spare ids of an array of calls are left out in the same way. */
#ifndef MT_JOURNAL_WITHDRAWALS_H
#define MT_JOURNAL_WITHDRAWALS_H

#include "journal/records.h"

/* `count` tasks from `to` take over the successes of those from `from`. */
struct mt_move {
    uint32_t from, to, count;
};

void mt_put_withdrawn(mt_buf *out, struct mt_span tasks);
void mt_put_moved(mt_buf *out, struct mt_move move);
void mt_put_revised(mt_buf *out);

/* Whether a journal with this record needs the translation. */
bool mt_record_hides_tasks(enum mt_record_type type, struct mt_reader body);

/* What the translation leaves out. */
struct mt_hidden {
    bool has_attempts; /* of the last session */
    bool is_cut;       /* the journal ends within a revision */
};

/* The journal's first line and any damage are copied. */
struct mt_hidden mt_hide_withdrawn(struct mt_reader journal, size_t header_size, mt_buf *out);

#endif
