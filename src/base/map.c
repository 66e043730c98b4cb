#include "base/map.h"

#include "base/hash.h"

#include <string.h>

static size_t place_of(const struct mt_map *map, uint64_t key) {
    size_t mask = map->capacity - 1;
    size_t place = mt_hash_pair(0, key) & mask;
    while (map->values[place] != 0 && map->keys[place] != key)
        place = (place + 1) & mask;
    return place;
}

uint32_t mt_map_get(const struct mt_map *map, uint64_t key) {
    return map->count > 0 ? map->values[place_of(map, key)] - 1 : MT_NONE;
}

static void enlarge(struct mt_map *map) {
    struct mt_map old = *map;
    map->capacity = MT_MAX(old.capacity * 2, 16);
    map->keys = mt_alloc(map->capacity, sizeof *map->keys);
    map->values = mt_alloc(map->capacity, sizeof *map->values);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.values[i] == 0)
            continue;
        size_t place = place_of(map, old.keys[i]);
        map->keys[place] = old.keys[i];
        map->values[place] = old.values[i];
    }
    mt_map_release(&old);
}

void mt_map_put(struct mt_map *map, uint64_t key, uint32_t value) {
    MT_ASSERT(value != MT_NONE);
    if (map->count * 4 >= map->capacity * 3)
        enlarge(map);
    size_t place = place_of(map, key);
    map->count += map->values[place] == 0;
    map->keys[place] = key;
    map->values[place] = value + 1;
}

/* The entries that follow are inserted again, since a search for them would stop at the hole. */
void mt_map_remove(struct mt_map *map, uint64_t key) {
    if (mt_map_get(map, key) == MT_NONE)
        return;
    size_t place = place_of(map, key);
    map->values[place] = 0;
    map->count--;
    while (map->values[place = (place + 1) & (map->capacity - 1)] != 0) {
        uint32_t value = map->values[place];
        map->values[place] = 0;
        size_t home = place_of(map, map->keys[place]);
        map->keys[home] = map->keys[place];
        map->values[home] = value;
    }
}

uint32_t mt_map_tally(struct mt_map *map, uint64_t key) {
    uint32_t earlier = mt_map_get(map, key) + 1;
    mt_map_put(map, key, earlier);
    return earlier;
}

bool mt_map_next(const struct mt_map *map, size_t *place, uint64_t *key) {
    while (*place < map->capacity && map->values[*place] == 0)
        ++*place;
    if (*place == map->capacity)
        return false;
    *key = map->keys[(*place)++];
    return true;
}

void mt_map_release(struct mt_map *map) {
    free(map->keys);
    free(map->values);
    *map = (struct mt_map){0};
}

/* Names whose hashes collide take the following keys. */
static uint64_t key_of(const struct mt_names *table, const char *name) {
    for (uint64_t key = mt_hash_text(name);; key++) {
        uint32_t id = mt_map_get(&table->by_hash, key);
        if (id == MT_NONE || strcmp(table->names.at[id], name) == 0)
            return key;
    }
}

uint32_t mt_names_find(const struct mt_names *table, const char *name) {
    return mt_map_get(&table->by_hash, key_of(table, name));
}

uint32_t mt_names_intern(struct mt_names *table, const char *name) {
    uint32_t id = mt_names_find(table, name);
    if (id == MT_NONE) {
        id = (uint32_t)table->names.count;
        mt_map_put(&table->by_hash, key_of(table, name), id);
        MT_PUSH(table->names, mt_strdup(name));
    }
    return id;
}

void mt_names_release(struct mt_names *table) {
    mt_strings_release(&table->names);
    mt_map_release(&table->by_hash);
}
