/* A hash map from 64-bit keys to ids, and a table of interned names. Zeroed means empty. */
#ifndef MT_BASE_MAP_H
#define MT_BASE_MAP_H

#include "base/mem.h"

struct mt_map {
    uint64_t *keys;
    uint32_t *values; /* the id plus one, so that 0 marks a free place */
    size_t count, capacity;
};

uint32_t mt_map_get(const struct mt_map *map, uint64_t key); /* MT_NONE if absent */
void mt_map_put(struct mt_map *map, uint64_t key, uint32_t value);
/* Counts `key`, and returns how often it was counted before. */
uint32_t mt_map_tally(struct mt_map *map, uint64_t key);
void mt_map_remove(struct mt_map *map, uint64_t key); /* absent is fine */
/* Steps through the keys, in no order. `place` starts at 0, and the map must not change meanwhile.
 */
bool mt_map_next(const struct mt_map *map, size_t *place, uint64_t *key);
void mt_map_release(struct mt_map *map);

/* Gives each distinct name the next dense id. */
struct mt_names {
    mt_strings names;
    struct mt_map by_hash;
};

uint32_t mt_names_find(const struct mt_names *table, const char *name); /* MT_NONE if absent */
uint32_t mt_names_intern(struct mt_names *table, const char *name);
void mt_names_release(struct mt_names *table);

#endif
