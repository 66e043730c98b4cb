#include "model/product.h"

#include "base/hash.h"
#include "base/text.h"

#include <string.h>

static void number_afresh(struct mt_product *product) {
    product->axes.count = product->boxes.count = 0;
    MT_EACH (entry, product->entries) {
        free(entry->slots);
        free(entry->value_in_slot);
        entry->slots = entry->value_in_slot = NULL;
        MT_RELEASE(entry->absent);
        MT_PUSH(product->axes, (uint32_t)(entry - product->entries.at));
        MT_PUSH(product->boxes, entry->values->count);
    }
}

static void sort_by_name(struct mt_product *product) {
    const struct mt_entry *entries = product->entries.at;
    for (uint32_t index = 0; index < product->entries.count; index++) {
        MT_PUSH(product->by_name, index);
        uint32_t *place = &MT_LAST(product->by_name);
        for (; place > product->by_name.at &&
               strcmp(entries[place[-1]].name, entries[index].name) > 0;
             place--)
            *place = place[-1];
        *place = index;
    }
}

static void mark_shared_names(struct mt_product *product) {
    struct mt_map uses = {0};
    MT_EACH (entry, product->entries) {
        if (!entry->values->table)
            mt_map_tally(&uses, mt_hash_text(entry->name));
        else
            MT_EACH (column, entry->values->table->columns)
                mt_map_tally(&uses, mt_hash_text(column->name));
    }
    MT_EACH (entry, product->entries)
        if (entry->values->table)
            MT_EACH (column, entry->values->table->columns)
                column->is_shared = mt_map_get(&uses, mt_hash_text(column->name)) > 0;
    mt_map_release(&uses);
}

/* A product's {item} shows a table's header, so that counts for a task that names whole rows. */
static uint64_t name_key_of(const struct mt_entry *entry) {
    uint64_t key = mt_hash_text(entry->name);
    const struct mt_table *table = entry->values->table;
    for (size_t i = 0; table && table->names_row && i < table->columns.count; i++)
        key = mt_hash_pair(key, mt_hash_text(table->columns.at[i].name));
    return key;
}

bool mt_product_complete(struct mt_array *array, struct mt_error *error) {
    struct mt_product *product = array->product;
    uint64_t combinations = 1; /* as if an empty entry had one value */
    bool is_empty = false;
    for (size_t i = product->entries.count; i-- > 0;) {
        struct mt_entry *entry = &product->entries.at[i];
        entry->stride = (uint32_t)combinations;
        is_empty |= entry->values->count == 0;
        combinations *= MT_MAX(entry->values->count, 1);
        if (combinations > MT_MAX_TASKS)
            return mt_fail(error, "has more combinations than the limit of %d", MT_MAX_TASKS);
        entry->name_key = name_key_of(entry);
        if (entry->values->ranges.count == 0)
            entry->keys = mt_array_item_keys(entry->values);
    }
    array->count = is_empty ? 0 : (uint32_t)combinations;
    sort_by_name(product);
    mark_shared_names(product);
    number_afresh(product);
    return true;
}

const char *mt_entry_column_in(const struct mt_entry *entry, const char *name) {
    size_t length = strlen(entry->name);
    return mt_text_starts_with(name, entry->name) && name[length] == '.' ? name + length + 1 : NULL;
}

const struct mt_entry *mt_product_entry_named(const struct mt_product *product, const char *name) {
    MT_EACH (entry, product->entries)
        if (strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

uint64_t mt_entry_key(const struct mt_entry *entry, uint32_t value) {
    if (entry->keys)
        return entry->keys[value];
    char digits[MT_WIDEST_ITEM_NUMBER], *end = digits + sizeof digits, *start = end;
    uint64_t number = (uint64_t)mt_array_number(entry->values, value);
    do
        *--start = (char)('0' + number % 10);
    while ((number /= 10) > 0 || end - start < entry->width);
    return mt_hash_pair(mt_hash_bytes(start, (size_t)(end - start)), 0);
}

uint64_t mt_product_key(const struct mt_product *product, uint32_t position) {
    uint64_t sum = 0;
    MT_EACH (entry, product->entries)
        sum +=
            mt_hash_pair(entry->name_key, mt_entry_key(entry, mt_entry_value_at(entry, position)));
    return mt_hash_pair(sum, (uint64_t)mt_product_number(product, position));
}

/* Returns false unless the values' slots are distinct, and among the first `count`. */
static bool index_slots(struct mt_entry *entry, uint32_t count) {
    if (!entry->slots)
        return true;
    entry->value_in_slot = mt_alloc(count, sizeof *entry->value_in_slot);
    memset(entry->value_in_slot, 0xff, count * sizeof *entry->value_in_slot);
    for (uint32_t value = 0; value < entry->values->count; value++) {
        uint32_t slot = entry->slots[value];
        if (slot >= count || entry->value_in_slot[slot] != MT_NONE)
            return false;
        entry->value_in_slot[slot] = value;
    }
    return true;
}

static void set_slot(struct mt_entry *entry, uint32_t value, uint32_t slot) {
    if (!entry->slots && slot != value) {
        entry->slots = mt_alloc(entry->values->count, sizeof *entry->slots);
        for (uint32_t earlier = 0; earlier < value; earlier++)
            entry->slots[earlier] = earlier;
    }
    if (entry->slots)
        entry->slots[value] = slot;
}

/* Returns false if `past` makes no sense, as when two of its values share a slot. */
static bool inherit_slots(struct mt_entry *entry, const struct mt_entry *past) {
    /* Ranges can be too long for a map. */
    bool goes_by_number = !entry->keys && !past->keys && entry->width == past->width;
    struct mt_map slot_by_key = {0};
    MT_EACH (absent, past->absent)
        mt_map_put(&slot_by_key, absent->key, absent->slot);
    for (uint32_t value = 0; !goes_by_number && value < past->values->count; value++)
        mt_map_put(&slot_by_key, mt_entry_key(past, value), mt_entry_slot_of(past, value));
    uint32_t count = mt_entry_slot_count(past);
    for (uint32_t value = 0; value < entry->values->count; value++) {
        uint32_t was = goes_by_number
                           ? mt_array_position(past->values, mt_array_number(entry->values, value))
                           : MT_NONE;
        uint32_t slot = was != MT_NONE ? mt_entry_slot_of(past, was)
                                       : mt_map_get(&slot_by_key, mt_entry_key(entry, value));
        set_slot(entry, value, slot != MT_NONE ? slot : count++);
    }
    mt_map_release(&slot_by_key);
    if (!index_slots(entry, count))
        return false;
    MT_EACH (absent, past->absent)
        if (mt_entry_value_in(entry, absent->slot) == MT_NONE)
            MT_PUSH(entry->absent, *absent);
    for (uint32_t value = 0; value < past->values->count; value++)
        if (mt_entry_value_in(entry, mt_entry_slot_of(past, value)) == MT_NONE)
            MT_PUSH(entry->absent, (struct mt_absent_value){mt_entry_key(past, value),
                                                            mt_entry_slot_of(past, value)});
    return mt_entry_slot_count(entry) == count;
}

static bool has_too_many_cells(const struct mt_product *product) {
    double cells = 1;
    MT_EACH (entry, product->entries)
        cells *= MT_MAX(mt_entry_slot_count(entry), 1);
    return cells > MT_MAX_ELEMENT_NUMBER;
}

void mt_product_inherit_numbers(struct mt_product *product, const struct mt_product *past) {
    size_t count = product->entries.count;
    bool has_same_entries = count == past->entries.count;
    MT_EACH (entry, product->entries)
        has_same_entries &= mt_product_entry_named(past, entry->name) != NULL;
    if (!has_same_entries)
        return;
    bool is_sound = true;
    product->boxes.count = 0;
    MT_EACH (extent, past->boxes)
        MT_PUSH(product->boxes, *extent);
    for (size_t axis = 0; axis < count; axis++) {
        const struct mt_entry *was = &past->entries.at[past->axes.at[axis]];
        product->axes.at[axis] =
            (uint32_t)(mt_product_entry_named(product, was->name) - product->entries.at);
        struct mt_entry *entry = &product->entries.at[product->axes.at[axis]];
        is_sound &= inherit_slots(entry, was);
        for (size_t i = 0; mt_entry_slot_count(entry) > mt_entry_slot_count(was) && i < count;
             i++) {
            uint32_t extent = product->boxes.at[product->boxes.count - count];
            MT_PUSH(product->boxes, i == axis ? mt_entry_slot_count(entry) : extent);
        }
    }
    if (!is_sound || has_too_many_cells(product))
        number_afresh(product);
}

static bool do_boxes_grow_by_one_axis(const struct mt_product *product) {
    size_t count = product->axes.count;
    for (size_t box = count; box < product->boxes.count; box += count) {
        size_t grown = 0;
        for (size_t i = box; i < box + count; i++) {
            if (product->boxes.at[i] < product->boxes.at[i - count])
                return false;
            grown += product->boxes.at[i] > product->boxes.at[i - count];
        }
        if (grown != 1)
            return false;
    }
    return true;
}

bool mt_product_accept_numbers(struct mt_product *product) {
    size_t count = product->entries.count;
    if (count == 0 || product->axes.count != count || product->boxes.count < count ||
        product->boxes.count % count != 0 || has_too_many_cells(product))
        return false;
    uint64_t seen = 0;
    for (size_t axis = 0; axis < count; axis++) {
        uint32_t index = product->axes.at[axis];
        if (index >= count || (seen >> index & 1))
            return false;
        seen |= UINT64_C(1) << index;
        struct mt_entry *entry = &product->entries.at[index];
        if (product->boxes.at[product->boxes.count - count + axis] != mt_entry_slot_count(entry) ||
            !index_slots(entry, mt_entry_slot_count(entry)))
            return false;
        MT_EACH (absent, entry->absent)
            if (absent->slot >= mt_entry_slot_count(entry) ||
                mt_entry_value_in(entry, absent->slot) != MT_NONE)
                return false;
    }
    return do_boxes_grow_by_one_axis(product);
}
