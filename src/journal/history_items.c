#include "journal/history_items.h"

#include "model/product.h"

#include <string.h>

/* Damage leaves gaps, so an item may stand before its position. */
static const char *recorded_item(const struct mt_past_def *def, uint32_t position) {
    size_t end = MT_MIN((size_t)position + 1, def->items.count);
    size_t low = end > 0 && def->items.at[end - 1].position == position ? end : 0;
    while (low < end) {
        size_t middle = (low + end) / 2;
        if (def->items.at[middle].position <= position)
            low = middle + 1;
        else
            end = middle;
    }
    return end > 0 && def->items.at[end - 1].position == position ? def->items.at[end - 1].text
                                                                  : NULL;
}

static bool find_element(const struct mt_past_def *def, uint32_t task,
                         struct mt_instance *instance) {
    uint32_t position = instance->position = task - def->record.first_task;
    if (def->record.elements == MT_ELEMENTS_NONE)
        return true;
    instance->number = mt_past_def_number(def, task);
    if (def->record.elements == MT_ELEMENTS_RANGES)
        return def->ranges && position < def->ranges->count;
    if (def->record.elements == MT_ELEMENTS_PRODUCT)
        return (instance->product = def->array) != NULL;
    instance->table = def->array && position < def->array->items.count ? def->array : NULL;
    return (instance->item = recorded_item(def, position)) != NULL;
}

static bool has_all_columns(const struct mt_instance *instance) {
    struct mt_words names = mt_command_decode(instance->command).columns;
    size_t values = instance->product ? instance->product->product->named.count : 0;
    for (const char *at = instance->item; at && (at = strchr(at, MT_COLUMN_SEPARATOR)); at++)
        values++;
    while (values-- > 0)
        mt_words_next(&names);
    return names.size == 0;
}

bool mt_history_instance(const struct mt_history *history, uint32_t task,
                         struct mt_instance *instance) {
    const struct mt_past_def *def = mt_history_def_of(history, task);
    if (!def || history->migrated.count > 0 || !mt_command_is_valid(def->record.command))
        return false;
    struct mt_attempt_record last;
    *instance = (struct mt_instance){
        .def_id = def->record.id,
        .number = -1,
        .attempt = mt_history_last_attempt(history, task, &last) ? MT_MAX(last.attempt, 1) : 1,
        .command = def->record.command};
    return find_element(def, task, instance) && has_all_columns(instance);
}

static bool find_def(const void *run, const char *id, struct mt_span *span) {
    const struct mt_history *history = run;
    MT_EACH (def, history->defs) {
        if (strcmp(def->record.id, id) == 0) {
            *span =
                (struct mt_span){def->record.def, def->record.first_task, def->record.task_count};
            return true;
        }
    }
    return false;
}

static bool find_id(const void *history, const char *id, struct mt_span *span,
                    struct mt_error *error) {
    return mt_history_find(history, id, span, error);
}

static bool instance_of(const void *history, uint32_t def, uint32_t task,
                        struct mt_instance *instance) {
    (void)def;
    return mt_history_instance(history, task, instance);
}

bool mt_history_find_named(const struct mt_history *history, const char *name,
                           struct mt_named *named, struct mt_error *error) {
    return mt_find_named(&(struct mt_task_source){history, find_def, find_id, instance_of}, &name,
                         1, named, error);
}
