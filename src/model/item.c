#include "model/item.h"

#include "model/product.h"

#include <inttypes.h>
#include <string.h>

static void join_values(struct mt_item *item) {
    item->joined.count = 0;
    MT_EACH (pair, item->values) {
        mt_buf_add_text(&item->joined, pair == item->values.at ? "" : " ");
        mt_buf_add_text(&item->joined, pair->name);
        MT_PUSH(item->joined, '=');
        mt_buf_add_text(&item->joined, pair->value);
    }
    item->text = mt_buf_text(&item->joined);
}

/* Takes the pairs of one list, range or table. */
static void take_columns(struct mt_item *item, struct mt_words *pairs, const struct mt_table *table,
                         uint32_t entry) {
    size_t first_column = item->columns.count, first_value = item->values.count;
    for (size_t i = 0; pairs->size > 0 && i < (table ? table->columns.count : 1); i++) {
        struct mt_item_value column = {.name = mt_words_next(pairs), .entry = entry};
        column.value = mt_words_next(pairs);
        MT_PUSH(item->columns, column);
        if (table && table->columns.at[i].role == MT_COLUMN_NAMED)
            MT_PUSH(item->values, column);
    }
    if (item->values.count == first_value && item->columns.count > first_column)
        MT_PUSH(item->values, item->columns.at[first_column]);
}

static void read_columns(struct mt_item *item, const struct mt_array *array, uint32_t position) {
    item->pairs.count = 0;
    mt_array_add_columns(&item->pairs, array, position);
    struct mt_words pairs = mt_words_of(&item->pairs);
    if (array->table)
        take_columns(item, &pairs, array->table, 0);
    for (uint32_t i = 0; array->product && i < array->product->entries.count; i++)
        take_columns(item, &pairs, array->product->entries.at[i].values->table, i);
    if (array->product && array->product->named.count > 0)
        item->first_written.entry = array->product->named.at[0].entry;
}

/* `at` is the rest of the row. A journal may lack the table's header, and then has only these. */
static void read_written(struct mt_item *item, char *at, struct mt_words names, bool has_header) {
    while (names.size > 0 && (at = strchr(at, MT_COLUMN_SEPARATOR))) {
        *at++ = '\0';
        struct mt_item_value column = {.name = mt_words_next(&names), .value = at};
        if (!item->first_written.name)
            item->first_written = column;
        if (!has_header) {
            MT_PUSH(item->columns, column);
            MT_PUSH(item->values, column);
        }
    }
}

void mt_item_read(struct mt_item *item, const struct mt_instance *instance) {
    item->columns.count = item->values.count = item->row.count = 0;
    item->text = item->whole = NULL;
    item->first_written = (struct mt_item_value){0};
    if (instance->number < 0)
        return;
    struct mt_command command = mt_command_decode(instance->command);
    if (instance->product)
        mt_instance_item(instance, &item->row);
    else if (instance->item)
        mt_buf_add_text(&item->row, instance->item);
    else
        mt_buf_printf(&item->row, "%0*" PRId64, (int)command.item_width, instance->number);
    item->text = item->whole = mt_buf_text(&item->row);
    const struct mt_array *array = instance->product ? instance->product : instance->table;
    read_written(item, mt_buf_text(&item->row), command.columns, array != NULL);
    if (array)
        read_columns(item, array, instance->position);
    if (item->values.count == 1)
        item->text = item->values.at[0].value;
    else if (item->values.count > 1)
        join_values(item);
}

void mt_item_release(struct mt_item *item) {
    MT_RELEASE(item->columns);
    MT_RELEASE(item->values);
    MT_RELEASE(item->row);
    MT_RELEASE(item->pairs);
    MT_RELEASE(item->joined);
}
