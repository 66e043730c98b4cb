/* Takes definitions out of a workload.
 *
 * In a live run, tasks keep their numbers. So a definition that leaves is only withdrawn: it stays
 * where it is, but has no id any more, and nothing new can wait for it. */
#ifndef MT_MODEL_WITHDRAWAL_H
#define MT_MODEL_WITHDRAWAL_H

#include "model/workload.h"

/* Appends the definitions that wait directly for any task of `def` and are not withdrawn. */
void mt_def_list_dependents(const struct mt_workload *workload, uint32_t def, mt_ids *dependents);
/* Adds the dependencies that the user wrote for `def` to the definition that is added next. */
void mt_workload_repeat_edges(struct mt_workload *workload, uint32_t def);
/* Appends an unresolved copy of a definition, which shares its array. */
void mt_workload_repeat_def(struct mt_workload *workload, uint32_t def);

/* Before the workload is resolved, definitions can still go without a trace. */
void mt_workload_remove(struct mt_workload *workload, const bool *is_removed);

#endif
