/* A binary min-heap of ids under a three-part key; equal keys are ordered by id. */
#ifndef MT_BASE_HEAP_H
#define MT_BASE_HEAP_H

#include "base/mem.h"

struct mt_key {
    int64_t first, second, third;
};

struct mt_heap_entry {
    struct mt_key key;
    uint32_t id;
    uint32_t value; /* the caller's; not compared */
};

/* A zeroed heap is empty. Use either push and pop, or set and remove. The latter two note in
 * `places` where each id stands (plus one). Heaps with disjoint ids can share one `places`. */
struct mt_heap {
    struct mt_heap_entry *at;
    size_t count, capacity;
};

bool mt_heap_before(const struct mt_heap_entry *a, const struct mt_heap_entry *b);

void mt_heap_push(struct mt_heap *heap, struct mt_heap_entry entry);
struct mt_heap_entry mt_heap_pop(struct mt_heap *heap);

void mt_heap_set(struct mt_heap *heap, mt_ids *places, struct mt_heap_entry entry);
void mt_heap_remove(struct mt_heap *heap, mt_ids *places, uint32_t id); /* absent is fine */
bool mt_heap_holds(const mt_ids *places, uint32_t id);

#endif
