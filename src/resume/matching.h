/* Finds what the history holds about each task of the workload.
 *
 * A task's place is its definition's key with its number or item. It outlasts an edit of the task,
 * which a fingerprint does not.
 *
 * A success whose task has been removed or has to run again is retired: the journal keeps it, and
 * it counts again if its stamps come to match. A retired result has a rival if some task may
 * overwrite what it made. That is the task now in its place, any task of its definition, or any
 * task without an id. The result is dropped as soon as a rival has started, or might have. */
#ifndef MT_RESUME_MATCHING_H
#define MT_RESUME_MATCHING_H

#include "base/hash.h"
#include "journal/history.h"
#include "model/identity.h"

/* A rival is a place, the key of a definition, or this. */
#define MT_ANY_ANONYMOUS_TASK UINT64_C(1)

static inline uint64_t mt_place(uint64_t def_key, uint64_t element) {
    return mt_hash_pair(def_key, element);
}

typedef MT_VEC(const struct mt_retired *) mt_retired_list;

/* The retired results that are not dropped, in the history's order. */
mt_retired_list mt_standing_retired(const struct mt_history *history, bool has_shared_files);

struct mt_matching {
    struct mt_identities *identities;
    const struct mt_history *history;
    const char *shared_files_of; /* the run directory, if it has a ledger */
    bool lacks_definitions;
    mt_retired_list retired; /* those that are not dropped */

    uint32_t *past_defs; /* by definition: its index in the history's, or MT_NONE */
    struct mt_map retired_by_fingerprint, task_by_fingerprint;
    uint32_t indexed_def; /* the one whose past items are in the next map */
    struct mt_map past_item_by_key;
};

struct mt_matching *mt_matching_create(struct mt_identities *identities,
                                       const struct mt_history *history,
                                       const char *shared_files_of);
void mt_matching_destroy(struct mt_matching *matching);

/* These two return NULL if the history has none. Items are indexed one definition at a time. */
const struct mt_past_def *mt_matching_past_def(const struct mt_matching *matching, uint32_t def);
const struct mt_past_item *mt_matching_past_item(struct mt_matching *matching, uint32_t def,
                                                 uint64_t key);

struct mt_match {
    uint32_t was;     /* the task of the history that had its place, or MT_NONE */
    bool has_attempt; /* the history has an attempt with the task's fingerprint */
    struct mt_attempt_record attempt;
    const struct mt_retired *retired; /* if the attempt is a retired one; else NULL */
};

void mt_match_task(struct mt_matching *matching, uint32_t def, uint32_t task,
                   struct mt_match *match);

/* Describes a task of the history whose result is being retired. The caller may set a rival. */
struct mt_origin mt_origin_of(const struct mt_history *history, uint32_t task);

#endif
