/* Recognises a task from one session of a run to the next, and stamps its results.
 *
 * A definition's content is a hash of what it does and waits for, as the user wrote it, without
 * limits, priorities and resources. Its key says which definition it is: a hash of its id or, if it
 * has none, of its content and of how many equal ones come before it. A task's fingerprint is a
 * hash of the key, the content, and the task's number or item.
 *
 * A task's generation is the session that last decided to run it anew. A retry keeps the
 * generation, while an edit or --rerun begins a new one. So fingerprint and generation together
 * name one result, and are known before the task has run.
 *
 * A task's dependency stamp is a hash of the fingerprints and generations of all that it waits for.
 * A result is up to date if it has the fingerprint and the dependency stamp that its task has
 * now. */
#ifndef MT_MODEL_IDENTITY_H
#define MT_MODEL_IDENTITY_H

#include "model/workload.h"

/* Neighbouring elements that keep results of one generation. */
struct mt_kept_span {
    uint32_t first_task, count, generation;
};

/* An edge of the kind MT_AFTER_EACH. */
struct mt_pairing {
    uint32_t edge;
    uint64_t *group_stamps; /* of the results in each group of its join; NULL if it has none */
};

struct mt_array_identity {
    uint64_t *item_keys;              /* NULL for ranges and products */
    uint32_t last_number;             /* the highest ever given to one of its items */
    MT_VEC(struct mt_kept_span) kept; /* ascending */
    MT_VEC(struct mt_pairing) pairings;
    uint64_t results_stamp; /* of all its elements; 0 until a task needs it */
};

struct mt_identity {
    uint64_t key, content;
    uint64_t dependency_stamp;       /* without the share of after_each, which differs by element */
    struct mt_array_identity *array; /* NULL for a single task */
    uint32_t generation;             /* of its tasks, except the elements in `array->kept` */
    bool has_inherited_content;      /* `content` is the hash that journal format 1 gave it */
};

struct mt_identities {
    struct mt_workload *workload;
    MT_VEC(struct mt_identity) defs;
    uint32_t last_anonymous; /* the highest number ever given to a task without an id */
};

/* Identifies the definitions that the workload has, as tasks of the given generation. */
struct mt_identities *mt_identities_create(struct mt_workload *workload, uint32_t generation);
void mt_identities_destroy(struct mt_identities *identities);
/* These two identify the definitions that were added: all of them, or one that is a copy. */
void mt_identities_add_new(struct mt_identities *identities, uint32_t generation);
void mt_identities_add_copy(struct mt_identities *identities, uint32_t original);
/* These two follow mt_workload_drop_unresolved and mt_workload_remove. */
void mt_identities_truncate(struct mt_identities *identities, size_t count);
void mt_identities_remove(struct mt_identities *identities, const bool *is_removed);
/* Works the keys out again after contents have been changed. */
void mt_identities_renew_keys(struct mt_identities *identities);
/* Resolves, identifies and stamps the definitions that are not resolved yet. A failure leaves the
 * identities as they were. */
bool mt_identities_extend(struct mt_identities *identities, uint32_t generation,
                          struct mt_error *error);

/* Says that a task keeps a result of that generation. An array's tasks must come in order. */
void mt_identities_keep(struct mt_identities *identities, uint32_t def, uint32_t task,
                        uint32_t generation);
/* Stamps a resolved definition, once the generations of all that it waits for are settled. */
void mt_identities_stamp(struct mt_identities *identities, uint32_t def);
/* Takes back all that the last two have done. */
void mt_identities_unstamp(struct mt_identities *identities, uint32_t generation);

/* Joins the hash of a command with the definition's kind of elements and its dependencies. */
uint64_t mt_def_content_with(const struct mt_workload *workload, const struct mt_def *def,
                             uint64_t command_hash);
uint64_t mt_def_content(const struct mt_workload *workload, const struct mt_def *def);

/* Tells the elements of one array apart: a range's number, or the key of an item or a combination.
 */
uint64_t mt_task_element(const struct mt_identities *identities, uint32_t def, uint32_t task);
uint64_t mt_task_fingerprint(const struct mt_identities *identities, uint32_t def, uint32_t task);
uint32_t mt_task_generation(const struct mt_identities *identities, uint32_t def, uint32_t task);
/* The stamp is 0 for a task that waits for nothing. */
uint64_t mt_task_dependency_stamp(const struct mt_identities *identities, uint32_t def,
                                  uint32_t task);

#endif
