/* Finds the tasks that a wait is for. A task of the run that waits for "all" means those that it
 * has submitted, and cannot wait for itself or for what comes after it. */
#ifndef MT_RANK0_AWAITED_H
#define MT_RANK0_AWAITED_H

#include "model/naming.h"
#include "rank0/context.h"
#include "resume/revisions.h"

struct mt_brood {
    uint32_t attempt;
    mt_buf ids;
};

/* What each task has submitted in its latest attempt. It starts zeroed. */
struct mt_broods {
    MT_VEC(struct mt_brood) list;
    struct mt_map place_of_task;
};

void mt_broods_add(struct mt_broods *broods, uint32_t task, uint32_t attempt, struct mt_words ids);
/* Appends the ids, less those of tasks that have left the run or come after `task`. */
void mt_broods_list(const struct mt_broods *broods, const struct mt_run_context *run,
                    struct mt_submitting attempt, mt_buf *ids);
void mt_broods_release(struct mt_broods *broods);

bool mt_find_awaited(const struct mt_workload *workload, struct mt_words names,
                     struct mt_named *named, struct mt_error *error);
/* Whether the span cannot end before `task` has. */
bool mt_span_needs_task(const struct mt_run_context *run, struct mt_span span, uint32_t task);
/* If one of the tasks fits no host, it appends which and why, and returns true. */
bool mt_spans_explain_misfit(const struct mt_run_context *run, const mt_spans *spans, mt_buf *out);

#endif
