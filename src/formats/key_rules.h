/* Finds keys by their names, and knows which keys exclude each other. A set of keys is a word with
 * one bit for each tag. */
#ifndef MT_FORMATS_KEY_RULES_H
#define MT_FORMATS_KEY_RULES_H

#include "model/keys.h"

#define MT_BIT_OF(name) (UINT64_C(1) << MT_KEY_##name)
#define MT_ELEMENT_KEYS                                                                            \
    (MT_BIT_OF(ARRAY) | MT_BIT_OF(ITEMS) | MT_BIT_OF(ITEMS_FROM) | MT_BIT_OF(PRODUCT))
#define MT_WHOLE_NODE_KEYS (MT_BIT_OF(NODES) | MT_BIT_OF(HOSTS))
#define MT_WIDTH_KEYS (MT_BIT_OF(PROCS) | MT_WHOLE_NODE_KEYS)

static inline uint64_t mt_key_bit(enum mt_job_key key) {
    return UINT64_C(1) << key;
}

bool mt_task_key_exists(const char *key);
/* The error suggests the key that was meant. */
bool mt_task_key_find(const char *name, enum mt_job_key *key, struct mt_error *error);

/* Returns the keys that a task cannot have together with any of `keys`. */
uint64_t mt_keys_excluded_by(uint64_t keys);
/* Returns the name of a key that another of the set excludes, and says why; or returns NULL. */
const char *mt_keys_find_conflict(uint64_t keys, struct mt_error *error);

#endif
