/* What a task is, across runs and edits of the job file.
 *
 * A definition's key says which one it is: its id, or without one its content and occurrence. Its
 * content covers what it does and what it waits for, but no limit, priority or resource. A task's
 * fingerprint joins both with its number or item, and every result carries it. */
#ifndef MT_JOURNAL_PLAN_H
#define MT_JOURNAL_PLAN_H

#include "journal/history.h"
#include "journal/run_dir.h"

struct mt_identity {
    uint64_t key, content;
    uint64_t *item_keys;
    uint32_t last_number;
    uint32_t past; /* its index in the history's definitions, or MT_NONE */
};

struct mt_plan {
    struct mt_workload *workload;
    MT_VEC(struct mt_identity) defs;
    uint64_t hash;
    uint32_t last_anonymous;
};

/* Identifies an unlinked workload's definitions, and gives items and tasks without an id the
 * numbers that they have in `history`. */
struct mt_plan *mt_plan_create(struct mt_workload *workload, const struct mt_history *history);
void mt_plan_destroy(struct mt_plan *plan);

uint64_t mt_plan_fingerprint(const struct mt_plan *plan, uint32_t def, uint32_t task);
/* The same for a task of a history. It matches nothing where damage took its item. */
uint64_t mt_past_fingerprint(const struct mt_past_def *def, uint32_t task);
/* Of a task of the history that the next session lacks. */
struct mt_origin mt_past_origin(const struct mt_history *history, uint32_t task);
/* Whether the history's plan lost records to damage. */
bool mt_plan_is_damaged(const struct mt_history *history);
/* Writes the linked definitions. */
void mt_plan_write(const struct mt_plan *plan, struct mt_new_journal *journal);

/* Identifies, numbers and links the definitions, all with ids, that the workload has gained. If
 * that fails, the plan is as it was. */
bool mt_plan_extend(struct mt_plan *plan, struct mt_error *error);
void mt_plan_write_from(const struct mt_plan *plan, uint32_t first_def, mt_buf *out);

#endif
