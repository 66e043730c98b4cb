/* The numbers in ids. Items, and tasks without an id, keep theirs when the job file is edited. */
#ifndef MT_JOURNAL_NUMBERING_H
#define MT_JOURNAL_NUMBERING_H

#include "journal/plan.h"

/* The number that an id consists of, or 0. */
uint32_t mt_id_as_number(const char *id);
void mt_number_anonymous(struct mt_plan *plan, const struct mt_history *history);
/* Numbers the items of the definitions that are not linked yet. `history` may be NULL. */
void mt_number_items(struct mt_plan *plan, const struct mt_history *history);

#endif
