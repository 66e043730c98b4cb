#include "base/heap.h"

bool mt_heap_before(const struct mt_heap_entry *a, const struct mt_heap_entry *b) {
    if (a->key.first != b->key.first)
        return a->key.first < b->key.first;
    if (a->key.second != b->key.second)
        return a->key.second < b->key.second;
    if (a->key.third != b->key.third)
        return a->key.third < b->key.third;
    return a->id < b->id;
}

static void store(struct mt_heap *heap, mt_ids *places, size_t at,
                  const struct mt_heap_entry *entry) {
    heap->at[at] = *entry;
    if (places)
        places->at[entry->id] = (uint32_t)at + 1;
}

/* Moves the hole at `at` up or down to where `entry` belongs. */
static void settle(struct mt_heap *heap, mt_ids *places, size_t at, struct mt_heap_entry entry) {
    while (at > 0 && mt_heap_before(&entry, &heap->at[(at - 1) / 2])) {
        store(heap, places, at, &heap->at[(at - 1) / 2]);
        at = (at - 1) / 2;
    }
    for (size_t child = 2 * at + 1; child < heap->count; child = 2 * at + 1) {
        child += child + 1 < heap->count && mt_heap_before(&heap->at[child + 1], &heap->at[child]);
        if (!mt_heap_before(&heap->at[child], &entry))
            break;
        store(heap, places, at, &heap->at[child]);
        at = child;
    }
    store(heap, places, at, &entry);
}

static void append(struct mt_heap *heap, mt_ids *places, struct mt_heap_entry entry) {
    MT_PUSH(*heap, entry);
    settle(heap, places, heap->count - 1, entry);
}

static void delete_at(struct mt_heap *heap, mt_ids *places, size_t at) {
    if (at < --heap->count)
        settle(heap, places, at, heap->at[heap->count]);
}

void mt_heap_push(struct mt_heap *heap, struct mt_heap_entry entry) {
    append(heap, NULL, entry);
}

struct mt_heap_entry mt_heap_pop(struct mt_heap *heap) {
    MT_ASSERT(heap->count > 0);
    struct mt_heap_entry top = heap->at[0];
    delete_at(heap, NULL, 0);
    return top;
}

bool mt_heap_holds(const mt_ids *places, uint32_t id) {
    return id < places->count && places->at[id] != 0;
}

void mt_heap_set(struct mt_heap *heap, mt_ids *places, struct mt_heap_entry entry) {
    while (places->count <= entry.id)
        MT_PUSH(*places, 0);
    if (mt_heap_holds(places, entry.id))
        settle(heap, places, places->at[entry.id] - 1, entry);
    else
        append(heap, places, entry);
}

void mt_heap_remove(struct mt_heap *heap, mt_ids *places, uint32_t id) {
    if (!mt_heap_holds(places, id))
        return;
    delete_at(heap, places, places->at[id] - 1);
    places->at[id] = 0;
}
