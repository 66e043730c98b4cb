#include "resume/numbering.h"

#include "base/hash.h"
#include "model/product.h"
#include "resume/rows.h"

#include <stdio.h>

/* Hands out each number once: the preferred one if it is free, else one never used before. */
struct numbering {
    struct mt_map taken;
    uint32_t last;
};

static bool take_number(struct numbering *numbering, int64_t number) {
    if (number < 1 || number >= INT32_MAX || mt_map_tally(&numbering->taken, (uint64_t)number) > 0)
        return false;
    numbering->last = MT_MAX(numbering->last, (uint32_t)number);
    return true;
}

static uint32_t new_number(struct numbering *numbering, int64_t wished) {
    if (take_number(numbering, wished))
        return (uint32_t)wished;
    mt_map_tally(&numbering->taken, ++numbering->last);
    return numbering->last;
}

/* The numbers of retired results: by the definition's key, or by the place of an item. */
struct retired_numbers {
    struct mt_map of_anonymous, of_item, last_of_list;
};

static struct retired_numbers retired_numbers_of(const struct mt_matching *matching) {
    struct retired_numbers numbers = {0};
    MT_EACH (retired, matching->retired) {
        const struct mt_origin *origin = &(*retired)->origin;
        if (origin->anonymous_id > 0)
            mt_map_put(&numbers.of_anonymous, origin->key, origin->anonymous_id);
        if (origin->item_number == 0)
            continue;
        mt_map_put(&numbers.of_item, mt_place(origin->key, origin->item_key), origin->item_number);
        uint32_t last = mt_map_get(&numbers.last_of_list, origin->key);
        if (last == MT_NONE || last < origin->item_number)
            mt_map_put(&numbers.last_of_list, origin->key, origin->item_number);
    }
    return numbers;
}

static void number_anonymous(const struct mt_matching *matching, const struct mt_map *retired) {
    struct mt_workload *workload = matching->identities->workload;
    uint32_t last_given = matching->history->run.last_anonymous;
    struct numbering numbering = {.last = last_given};
    uint32_t *numbers = mt_alloc(workload->defs.count, sizeof *numbers);
    MT_EACH (def, workload->defs)
        if (!def->is_anonymous)
            take_number(&numbering, mt_id_as_number(def->id));
    for (uint32_t i = 0; i < workload->defs.count; i++) {
        const struct mt_past_def *past = mt_matching_past_def(matching, i);
        uint32_t number = past ? mt_id_as_number(past->record.id)
                               : mt_map_get(retired, matching->identities->defs.at[i].key);
        numbers[i] =
            workload->defs.at[i].is_anonymous && take_number(&numbering, number) ? number : 0;
    }
    for (size_t i = 0; i < workload->defs.count; i++) {
        struct mt_def *def = &workload->defs.at[i];
        if (!def->is_anonymous)
            continue;
        bool position_is_unused = matching->lacks_definitions || i + 1 > last_given;
        uint32_t number = numbers[i]
                              ? numbers[i]
                              : new_number(&numbering, position_is_unused ? (int64_t)i + 1 : 0);
        char id[16];
        if (number != i + 1)
            def->id =
                mt_arena_text(&workload->arena, id, (size_t)snprintf(id, sizeof id, "%u", number));
    }
    free(numbers);
    mt_map_release(&numbering.taken);
}

/* `known` has the places of retired items, and gets those of the table's past rows. */
static void recognise_table(struct mt_matching *matching, uint32_t id, struct mt_map *known) {
    const struct mt_identity *identity = &matching->identities->defs.at[id];
    const struct mt_past_def *past = mt_matching_past_def(matching, id);
    uint64_t *keys = mt_alloc(past ? past->items.count : 0, sizeof *keys);
    for (size_t i = 0; past && i < past->items.count; i++) {
        keys[i] = past->items.at[i].key;
        mt_map_put(known, mt_place(identity->key, keys[i]), past->items.at[i].number);
    }
    mt_recognise_rows(
        matching->identities->workload->defs.at[id].array, identity->array->item_keys,
        (struct mt_past_rows){past ? past->array : NULL, keys, known, identity->key,
                              past && past->items.count > 0 && !past->items.at[0].text});
    free(keys);
}

void mt_number_product_like(struct mt_product *product, const struct mt_product *past) {
    MT_EACH (entry, product->entries) {
        const struct mt_entry *was = mt_product_entry_named(past, entry->name);
        if (!was || !entry->values->table)
            continue;
        struct mt_map known = {0};
        for (size_t i = 0; i < was->values->items.count; i++)
            mt_map_put(&known, mt_place(0, was->keys[i]), 0);
        MT_EACH (absent, was->absent)
            mt_map_put(&known, mt_place(0, absent->key), 0);
        mt_recognise_rows(entry->values, entry->keys,
                          (struct mt_past_rows){was->values, was->keys, &known, 0, false});
        mt_map_release(&known);
    }
    mt_product_inherit_numbers(product, past);
}

static void number_product(struct mt_product *product, const struct mt_past_def *past) {
    if (past && past->array && past->array->product)
        mt_number_product_like(product, past->array->product);
}

static void number_items(struct mt_matching *matching, uint32_t id,
                         const struct retired_numbers *retired) {
    const struct mt_identity *identity = &matching->identities->defs.at[id];
    const struct mt_past_def *past = mt_matching_past_def(matching, id);
    struct mt_array *array = matching->identities->workload->defs.at[id].array;
    uint32_t last_retired = mt_map_get(&retired->last_of_list, identity->key);
    if (!past && last_retired == MT_NONE)
        return;
    struct numbering numbering = {.last = MT_MAX(past ? past->record.last_number : 0,
                                                 last_retired == MT_NONE ? 0 : last_retired)};
    uint32_t *numbers = mt_alloc(array->count, sizeof *numbers);
    for (uint32_t i = 0; i < array->count; i++) {
        uint64_t key = identity->array->item_keys[i];
        const struct mt_past_item *item = mt_matching_past_item(matching, id, key);
        uint32_t number =
            item ? item->number : mt_map_get(&retired->of_item, mt_place(identity->key, key));
        numbers[i] = take_number(&numbering, number) ? number : 0;
    }
    /* Where damage took an item's number, its position is the best guess. */
    bool is_damaged = past && past->items.count < past->record.task_count;
    for (uint32_t i = 0; i < array->count; i++)
        if (numbers[i] == 0)
            numbers[i] = new_number(&numbering, is_damaged ? i + 1 : 0);
    identity->array->last_number = numbering.last;
    mt_array_renumber(array, numbers);
    mt_map_release(&numbering.taken);
}

void mt_number_tasks(struct mt_matching *matching) {
    struct mt_identities *identities = matching->identities;
    if (matching->history->defs.count > 0 || matching->retired.count > 0) {
        struct retired_numbers retired = retired_numbers_of(matching);
        number_anonymous(matching, &retired.of_anonymous);
        for (uint32_t id = 0; id < identities->defs.count; id++) {
            struct mt_array *array = identities->workload->defs.at[id].array;
            if (array && array->table)
                recognise_table(matching, id, &retired.of_item);
            if (array && array->product)
                number_product(array->product, mt_matching_past_def(matching, id));
            else if (mt_array_kind(array) == MT_ELEMENTS_ITEMS)
                number_items(matching, id, &retired);
        }
        mt_map_release(&retired.of_anonymous);
        mt_map_release(&retired.of_item);
        mt_map_release(&retired.last_of_list);
    }
    identities->last_anonymous = matching->history->run.last_anonymous;
    MT_EACH (def, identities->workload->defs)
        if (def->is_anonymous)
            identities->last_anonymous =
                MT_MAX(identities->last_anonymous, mt_id_as_number(def->id));
}
