/* A product has one element for each combination of its entries' values. Only the values are
 * stored: an element's position is a number with one digit for each entry, and the last entry
 * varies fastest.
 *
 * The numbers in the elements' ids outlast edits, and take no memory for each element either. Every
 * value has a slot in its entry, which it keeps for the whole run, also while it is absent. The
 * slots of all entries span a box, whose cells are numbered from 1. When an entry gains values the
 * box grows along that axis, and the added cells get the next numbers. */
#ifndef MT_MODEL_PRODUCT_H
#define MT_MODEL_PRODUCT_H

#include "model/columns.h"

enum { MT_MOST_ENTRIES = 64 };

struct mt_absent_value {
    uint64_t key;
    uint32_t slot;
};

struct mt_entry {
    const char *name;
    struct mt_array *values; /* ranges, items or a table */
    uint32_t width;          /* zeros pad the numbers of ranges to this many digits */
    uint32_t stride;         /* how many elements in a row share a value */
    uint64_t name_key;
    uint64_t *keys; /* of items, as from mt_array_item_keys; NULL for ranges */
    /* By value and by slot. Both are NULL while each value's slot is its place in `values`. */
    uint32_t *slots, *value_in_slot;
    MT_VEC(struct mt_absent_value) absent;
};

struct mt_product {
    MT_VEC(struct mt_entry) entries;
    MT_VEC(struct mt_column) named; /* one for each of the command's `columns` */
    mt_ids by_name;                 /* the entries, sorted */
    mt_ids axes;  /* the entries, in the order in which they were first numbered */
    mt_ids boxes; /* each size that the box has had, as its extent along every axis */
};

/* Completes an array whose product has its entries, and gives it the numbers of a new run. */
bool mt_product_complete(struct mt_array *array, struct mt_error *error);

/* The place in the entry's `values` of an element's value. */
static inline uint32_t mt_entry_value_at(const struct mt_entry *entry, uint32_t position) {
    return position / entry->stride % entry->values->count;
}

static inline uint32_t mt_entry_slot_of(const struct mt_entry *entry, uint32_t value) {
    return entry->slots ? entry->slots[value] : value;
}

static inline uint32_t mt_entry_slot_count(const struct mt_entry *entry) {
    return entry->values->count + (uint32_t)entry->absent.count;
}

static inline uint32_t mt_entry_value_in(const struct mt_entry *entry, uint32_t slot) {
    if (entry->value_in_slot)
        return entry->value_in_slot[slot];
    return slot < entry->values->count ? slot : MT_NONE;
}

static inline int64_t mt_product_volume(const struct mt_product *product, const uint32_t *box) {
    int64_t volume = 1;
    for (size_t axis = 0; axis < product->axes.count; axis++)
        volume *= box[axis];
    return volume;
}

/* Returns COLUMN if `name` is "ENTRY.COLUMN" for this entry, or else NULL. */
const char *mt_entry_column_in(const struct mt_entry *entry, const char *name);
const struct mt_entry *mt_product_entry_named(const struct mt_product *product, const char *name);
/* A number of a range has the same key as an item with its text. */
uint64_t mt_entry_key(const struct mt_entry *entry, uint32_t value);
/* A hash of the element's values, and of its number, which a task can see in {id}. */
uint64_t mt_product_key(const struct mt_product *product, uint32_t position);

int64_t mt_product_number(const struct mt_product *product, uint32_t position);
uint32_t mt_product_position(const struct mt_product *product, int64_t number); /* or MT_NONE */
/* Gives the elements the numbers that they had in `past`, if that has the same entries. */
void mt_product_inherit_numbers(struct mt_product *product, const struct mt_product *past);
/* Checks slots, axes and boxes that were decoded, and works out `value_in_slot`. */
bool mt_product_accept_numbers(struct mt_product *product);

#endif
