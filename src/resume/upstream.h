/* Finds the tasks that must run again because of a later one, against the dependency order:
 *
 * - A task that has waited for what it submitted may have used those results.
 * - A task that changes a file in place needs it afresh from its maker, or it would apply its
 *   change twice. */
#ifndef MT_RESUME_UPSTREAM_H
#define MT_RESUME_UPSTREAM_H

#include "resume/review.h"

/* Sets `awaited_until_us`, for a review that has `submitters`. */
void mt_find_waiters(struct mt_review *review);
/* Marks them in `changes`, once all tasks are judged. Returns whether it found any more. */
bool mt_mark_upstream(struct mt_review *review);

#endif
