/* Checks that a task has made its `outputs`, and brings them to disk, before its success is
 * recorded. Rank 0 does this, on threads, because it is also what looks for them when the run is
 * continued. A network file system may show a new file late, so a missing one gets some time.
 *
 * It also stamps the files that the task has submitted, of which the task's agent cannot know. */
#ifndef MT_RANK0_OUTPUTS_H
#define MT_RANK0_OUTPUTS_H

#include "rank0/context.h"

/* `stamps` replace the attempt's. `failure` is NULL if all is well. */
typedef void mt_outputs_checked_fn(void *context, uint32_t task, struct mt_reader stamps,
                                   const char *failure);

struct mt_outputs;

struct mt_outputs *mt_outputs_create(const struct mt_run_context *run,
                                     mt_outputs_checked_fn *on_checked, void *context);
void mt_outputs_destroy(struct mt_outputs *outputs);

/* Whether the attempt has any such files. */
bool mt_outputs_concern(struct mt_outputs *outputs, const struct mt_attempt_record *attempt);
void mt_outputs_add(struct mt_outputs *outputs, const struct mt_attempt_record *attempt);
/* Returns when it next needs a turn. */
int64_t mt_outputs_step(struct mt_outputs *outputs, int64_t now_us);
bool mt_outputs_are_idle(const struct mt_outputs *outputs);

#endif
