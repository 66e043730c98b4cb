/* Lists the tasks whose results have drifted, for the journal and for the user. */
#ifndef MT_RESUME_DRIFTS_H
#define MT_RESUME_DRIFTS_H

#include "journal/drift.h"
#include "journal/writer.h"
#include "model/workload.h"

struct mt_drifts {
    MT_VEC(struct mt_drift_record) records;
    struct mt_names names;
    uint32_t task_count;
};

/* Tasks must come in ascending order. */
void mt_drifts_add(struct mt_drifts *drifts, uint32_t first_task, uint32_t count,
                   struct mt_drift drift);
struct mt_drift mt_drifts_of(const struct mt_drifts *drifts, uint32_t task);
void mt_drifts_release(struct mt_drifts *drifts);

void mt_drifts_put(struct mt_new_journal *journal, const struct mt_drifts *drifts, bool are_stale);
/* Appends a line for each of the first few files, and for stale results one on what to do. */
void mt_drifts_tell(const struct mt_drifts *drifts, const struct mt_workload *workload,
                    bool are_stale, mt_strings *lines);

#endif
