#include "model/array_encoding.h"

#include "model/product.h"

#include <string.h>

void mt_put_range(mt_buf *out, const struct mt_range *range) {
    mt_put_uint(out, (uint64_t)range->first);
    mt_put_uint(out, (uint64_t)range->step);
    mt_put_uint(out, range->count);
}

void mt_get_range(struct mt_reader *in, struct mt_array *array, uint32_t most_elements) {
    struct mt_range range = {.position = array->count};
    range.first = (int64_t)mt_get_at_most(in, MT_MAX_ELEMENT_NUMBER);
    range.step = (int64_t)mt_get_at_most(in, MT_MAX_ELEMENT_NUMBER);
    range.count = (uint32_t)mt_get_at_most(in, most_elements - array->count);
    in->bad |=
        range.step == 0 || range.count == 0 || range.count - 1 > MT_MAX_ELEMENT_NUMBER / range.step;
    if (in->bad)
        return;
    MT_PUSH(array->ranges, range);
    array->count += range.count;
}

void mt_put_table(mt_buf *out, const struct mt_table *table) {
    mt_put_uint(out, (uint8_t)table->separator);
    mt_put_uint(out, table->names_row);
    mt_put_uint(out, table->columns.count);
    MT_EACH (column, table->columns) {
        mt_put_text(out, column->name);
        mt_put_uint(out, column->role);
        mt_put_uint(out, column->is_repeated);
    }
}

/* Whatever is counted takes a byte at least. */
static size_t get_count(struct mt_reader *in) {
    return mt_get_at_most(in, MT_MIN(in->left, MT_MAX_TASKS));
}

void mt_get_table(struct mt_reader *in, struct mt_array *array) {
    struct mt_table *table = array->table = mt_alloc(1, sizeof *table);
    table->separator = (char)mt_get_at_most(in, INT8_MAX);
    table->names_row = mt_get_at_most(in, 1);
    for (size_t left = get_count(in); left > 0 && !in->bad; left--) {
        struct mt_table_column column = {.name = mt_get_text(in)};
        column.role = (enum mt_column_role)mt_get_at_most(in, MT_COLUMN_REQUEST);
        column.is_repeated = mt_get_at_most(in, 1);
        MT_PUSH(table->columns, column);
    }
    in->bad |= table->columns.count == 0 || array->ranges.count > 0 || array->product;
}

static void put_ids(mt_buf *out, const uint32_t *ids, size_t count) {
    mt_put_uint(out, count);
    for (size_t i = 0; i < count; i++)
        mt_put_uint(out, ids[i]);
}

static void get_ids(struct mt_reader *in, mt_ids *ids) {
    ids->count = 0;
    for (size_t left = get_count(in); left > 0 && !in->bad; left--)
        MT_PUSH(*ids, mt_get_u32(in));
}

static void put_values(mt_buf *out, const struct mt_entry *entry) {
    mt_put_text(out, entry->name);
    mt_put_uint(out, entry->width);
    mt_put_uint(out, entry->values->ranges.count);
    MT_EACH (range, entry->values->ranges)
        mt_put_range(out, range);
    mt_put_uint(out, entry->values->items.count);
    MT_EACH (item, entry->values->items)
        mt_put_text(out, *item);
    mt_put_uint(out, entry->values->table != NULL);
    if (entry->values->table)
        mt_put_table(out, entry->values->table);
}

static void get_values(struct mt_reader *in, struct mt_product *product) {
    struct mt_array *values = mt_alloc(1, sizeof *values);
    struct mt_entry entry = {.name = mt_get_text(in), .values = values};
    entry.width = (uint32_t)mt_get_at_most(in, MT_WIDEST_ITEM_NUMBER);
    in->bad |= mt_product_entry_named(product, entry.name) != NULL;
    MT_PUSH(product->entries, entry);
    for (size_t left = get_count(in); left > 0 && !in->bad; left--)
        mt_get_range(in, values, MT_MAX_TASKS);
    for (size_t left = get_count(in); left > 0 && !in->bad; left--)
        mt_array_add_item(values, mt_get_text(in));
    in->bad |= values->ranges.count > 0 && values->items.count > 0;
    if (mt_get_at_most(in, 1))
        mt_get_table(in, values);
}

static void put_slots(mt_buf *out, const struct mt_entry *entry) {
    for (size_t i = 0; i < entry->values->items.count; i++)
        mt_put_fixed(out, entry->keys[i], 8);
    put_ids(out, entry->slots, entry->slots ? entry->values->count : 0);
    mt_put_uint(out, entry->absent.count);
    MT_EACH (absent, entry->absent) {
        mt_put_fixed(out, absent->key, 8);
        mt_put_uint(out, absent->slot);
    }
}

static void get_slots(struct mt_reader *in, struct mt_entry *entry) {
    for (size_t i = 0; i < entry->values->items.count; i++)
        entry->keys[i] = mt_get_fixed(in, 8);
    mt_ids slots = {0};
    get_ids(in, &slots);
    entry->slots = slots.at;
    in->bad |= slots.at && slots.count != entry->values->count;
    for (size_t left = get_count(in); left > 0 && !in->bad; left--) {
        struct mt_absent_value absent = {.key = mt_get_fixed(in, 8)};
        absent.slot = mt_get_u32(in);
        MT_PUSH(entry->absent, absent);
    }
}

static void get_named(struct mt_reader *in, struct mt_product *product) {
    for (size_t left = get_count(in); left > 0 && !in->bad; left--) {
        struct mt_column column = {(uint32_t)mt_get_at_most(in, product->entries.count - 1), 0};
        const struct mt_table *table = product->entries.at[column.entry].values->table;
        column.field = (uint32_t)mt_get_at_most(in, table ? table->columns.count : 0) - 1;
        MT_PUSH(product->named, column);
    }
}

void mt_put_product(mt_buf *out, const struct mt_product *product) {
    mt_put_uint(out, product->entries.count);
    MT_EACH (entry, product->entries)
        put_values(out, entry);
    mt_put_uint(out, product->named.count);
    MT_EACH (column, product->named) {
        mt_put_uint(out, column->entry);
        mt_put_uint(out, (uint32_t)(column->field + 1));
    }
    MT_EACH (entry, product->entries)
        put_slots(out, entry);
    put_ids(out, product->axes.at, product->axes.count);
    put_ids(out, product->boxes.at, product->boxes.count);
}

void mt_get_product(struct mt_reader *in, struct mt_array *array) {
    struct mt_product *product = array->product = mt_alloc(1, sizeof *product);
    struct mt_error unused;
    for (size_t left = mt_get_at_most(in, MT_MOST_ENTRIES); left > 0 && !in->bad; left--)
        get_values(in, product);
    in->bad = in->bad || product->entries.count == 0 || !mt_product_complete(array, &unused);
    if (in->bad)
        return;
    get_named(in, product);
    MT_EACH (entry, product->entries)
        get_slots(in, entry);
    get_ids(in, &product->axes);
    get_ids(in, &product->boxes);
    in->bad = in->bad || !mt_product_accept_numbers(product);
}
