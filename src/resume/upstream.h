/* Finds the tasks that must run again because of a later one, against the dependency order:
 *
 * - A task that has waited for what it submitted may have used those results.
 * - A task that changes a file in place needs it afresh from its maker, or it would apply its
 *   change twice. */
#ifndef MT_RESUME_UPSTREAM_H
#define MT_RESUME_UPSTREAM_H

#include "resume/review.h"

/* Like mt_review, which it repeats until it finds no more of them. */
bool mt_review_both_ways(struct mt_review *review, struct mt_watch *watch, struct mt_error *error);

#endif
