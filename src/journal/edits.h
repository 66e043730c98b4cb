/* What has changed since the last session, and which results no longer count because of it. */
#ifndef MT_JOURNAL_EDITS_H
#define MT_JOURNAL_EDITS_H

#include "journal/plan.h"

/* Why a task's earlier result no longer counts. */
enum mt_change {
    MT_UNCHANGED,
    MT_NEW,
    MT_CHANGED,
    MT_FORCED,
    MT_OUTDATED, /* it or a dependency was left out while the other ran */
    MT_DOWNSTREAM,
    MT_CHANGE_COUNT
};

struct mt_edits {
    const struct mt_plan *plan;
    const struct mt_workload *workload;
    const struct mt_history *history;
    uint8_t *changes; /* by task */
    bool any_change, any_new_anonymous;
    uint32_t earliest_absence; /* of the tasks that are being put back; or MT_NONE */
    struct mt_map task_by_fingerprint, def_by_key;
    struct mt_map forgetful_defs; /* the results of their absent elements no longer count */
};

/* The plan's workload is linked. */
struct mt_edits mt_edits_find(const struct mt_plan *plan, const struct mt_history *history,
                              const mt_strings *rerun);
void mt_edits_release(struct mt_edits *edits);
/* Which task of the plan an attempt of the history is of, or MT_NONE. */
uint32_t mt_edits_task_of(struct mt_edits *edits, const struct mt_attempt_record *attempt);
/* Whether the success of a task that the plan lacks should still count if it is put back. */
bool mt_edits_keep_absent(struct mt_edits *edits, uint32_t session, const struct mt_origin *origin);

#endif
