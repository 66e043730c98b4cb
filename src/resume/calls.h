/* Adds a client's calls to a live run.
 *
 * The client holds a call's arguments and waits for its result, so a call is not recorded as a
 * submission, and the next session does not have it. Only a call that the client named, and that
 * succeeded, is kept. Calls without a name are the elements of an array that grows. Task ids are
 * dense, so once another definition follows the array, it can grow only into the spare ids that it
 * has reserved. */
#ifndef MT_RESUME_CALLS_H
#define MT_RESUME_CALLS_H

#include "resume/revisions.h"

/* `pattern` has one definition. This adds its like under `id`: as an array of `count` elements, or
 * as a single task if that is 0. It takes the place of the definition `replaced`, unless that is
 * MT_NONE. Returns the new definition, or MT_NONE. */
uint32_t mt_calls_define(struct mt_revisions *revisions, struct mt_workload *pattern,
                         const char *id, uint32_t count, uint32_t replaced, int64_t now_us,
                         struct mt_error *error);
/* Gives spare ids to the array that has just been defined. */
void mt_calls_reserve(struct mt_revisions *revisions, uint32_t count);
/* Appends elements to such an array. False if it can no longer grow. */
bool mt_calls_append(struct mt_revisions *revisions, uint32_t def, uint32_t count);
/* Records a definition, so that later sessions have it. */
void mt_calls_keep(struct mt_revisions *revisions, uint32_t def);

#endif
