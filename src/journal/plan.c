#include "journal/plan.h"

#include "base/hash.h"
#include "model/encoding.h"

#include <stdio.h>
#include <string.h>

static enum mt_elements elements_of(const struct mt_def *def) {
    if (!def->array)
        return MT_ELEMENTS_NONE;
    return def->array->ranges.count > 0 ? MT_ELEMENTS_RANGES : MT_ELEMENTS_ITEMS;
}

static uint64_t content_of(const struct mt_workload *workload, const struct mt_def *def) {
    uint64_t edges = 0; /* a sum, because their order means nothing */
    for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++)
        edges += mt_hash_pair(mt_hash_text(workload->edges.at[edge].name),
                              workload->edges.at[edge].kind);
    return mt_hash_pair(
        mt_hash_pair(mt_hash_bytes(def->command, def->command_size), elements_of(def)), edges);
}

static void identify(struct mt_plan *plan) {
    struct mt_map occurrences = {0};
    MT_RESERVE(plan->defs, plan->workload->defs.count);
    while (plan->defs.count < plan->workload->defs.count) {
        const struct mt_def *def = &plan->workload->defs.at[plan->defs.count];
        struct mt_identity identity = {.content = content_of(plan->workload, def), .past = MT_NONE};
        identity.key =
            def->is_anonymous
                ? mt_hash_pair(identity.content, mt_map_tally(&occurrences, identity.content))
                : mt_hash_text(def->id);
        plan->hash = mt_hash_pair(mt_hash_pair(plan->hash, identity.key), identity.content);
        if (elements_of(def) == MT_ELEMENTS_ITEMS) {
            identity.item_keys = mt_array_item_keys(def->array);
            identity.last_number = def->task_count;
            for (uint32_t i = 0; i < def->task_count; i++)
                plan->hash = mt_hash_pair(plan->hash, identity.item_keys[i]);
        } else if (def->array) {
            MT_EACH (range, def->array->ranges)
                plan->hash =
                    mt_hash_pair(mt_hash_pair(mt_hash_pair(plan->hash, (uint64_t)range->first),
                                              (uint64_t)range->step),
                                 range->count);
        }
        MT_PUSH(plan->defs, identity);
    }
    mt_map_release(&occurrences);
}

static void match_defs(struct mt_plan *plan, const struct mt_history *history) {
    struct mt_map past_by_key = {0};
    for (uint32_t i = 0; i < history->defs.count; i++)
        mt_map_put(&past_by_key, history->defs.at[i].record.key, i);
    MT_EACH (identity, plan->defs)
        identity->past = mt_map_get(&past_by_key, identity->key);
    mt_map_release(&past_by_key);
}

bool mt_plan_is_damaged(const struct mt_history *history) {
    bool is_damaged = !history->has_run || history->defs.count < history->run.def_count;
    MT_EACH (def, history->defs)
        if (def->record.elements != MT_ELEMENTS_NONE)
            is_damaged |=
                (def->ranges ? def->ranges->count : def->items.count) < def->record.task_count;
    return is_damaged;
}

/* Hands out each number once: a wished one if it is still free, else one never used before. */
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

static int64_t id_as_number(const char *id) {
    return id[0] != '0' && id[strspn(id, "0123456789")] == '\0' ? strtoll(id, NULL, 10) : 0;
}

static void name_anonymous(struct mt_plan *plan, const struct mt_history *history,
                           bool is_damaged) {
    struct mt_workload *workload = plan->workload;
    struct numbering numbering = {.last = history->run.last_anonymous};
    uint32_t *numbers = mt_alloc(workload->defs.count, sizeof *numbers);
    MT_EACH (def, workload->defs)
        if (!def->is_anonymous)
            take_number(&numbering, id_as_number(def->id));
    for (size_t i = 0; i < workload->defs.count; i++) {
        uint32_t past = plan->defs.at[i].past;
        int64_t number = workload->defs.at[i].is_anonymous && past != MT_NONE
                             ? id_as_number(history->defs.at[past].record.id)
                             : 0;
        numbers[i] = take_number(&numbering, number) ? (uint32_t)number : 0;
    }
    for (size_t i = 0; i < workload->defs.count; i++) {
        struct mt_def *def = &workload->defs.at[i];
        if (!def->is_anonymous)
            continue;
        bool position_is_unused = is_damaged || i + 1 > history->run.last_anonymous;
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

static void number_items(struct mt_identity *identity, struct mt_array *array,
                         const struct mt_past_def *past) {
    struct mt_map number_by_key = {0};
    struct numbering numbering = {.last = past->record.last_number};
    uint32_t *numbers = mt_alloc(array->count, sizeof *numbers);
    MT_EACH (item, past->items)
        mt_map_put(&number_by_key, item->key, item->number);
    for (uint32_t i = 0; i < array->count; i++) {
        uint32_t number = mt_map_get(&number_by_key, identity->item_keys[i]);
        numbers[i] = take_number(&numbering, number) ? number : 0;
    }
    bool is_damaged = past->items.count < past->record.task_count;
    for (uint32_t i = 0; i < array->count; i++)
        if (numbers[i] == 0)
            numbers[i] = new_number(&numbering, is_damaged ? i + 1 : 0);
    identity->last_number = numbering.last;
    mt_array_renumber(array, numbers);
    mt_map_release(&number_by_key);
    mt_map_release(&numbering.taken);
}

static bool has_all_past_numbers(const struct mt_identity *identity,
                                 const struct mt_history *history) {
    return identity->past != MT_NONE && history->defs.at[identity->past].items.count ==
                                            history->defs.at[identity->past].record.task_count;
}

static bool copy_numbers(struct mt_plan *plan, const struct mt_history *history, uint32_t from,
                         uint32_t to) {
    const struct mt_array *source = plan->workload->defs.at[from].array;
    struct mt_array *target = plan->workload->defs.at[to].array;
    if (!plan->defs.at[from].item_keys || !plan->defs.at[to].item_keys || !source->numbers ||
        target->numbers || has_all_past_numbers(&plan->defs.at[to], history) ||
        source->count != target->count)
        return false;
    uint32_t *numbers = mt_alloc(target->count, sizeof *numbers);
    mt_array_renumber(target, memcpy(numbers, source->numbers, target->count * sizeof *numbers));
    plan->defs.at[to].last_number = plan->defs.at[from].last_number;
    return true;
}

/* An array that is new, or whose numbers were lost to damage, pairs its items by position, as on a
 * first run, with one that was renumbered, whichever of the two waits for the other. */
static void number_like_partners(struct mt_plan *plan, const struct mt_history *history) {
    struct mt_map array_by_id = {0};
    for (uint32_t i = 0; i < plan->defs.count; i++)
        if (plan->defs.at[i].item_keys)
            mt_map_put(&array_by_id, mt_hash_text(plan->workload->defs.at[i].id), i);
    for (bool again = array_by_id.count > 0; again;) {
        again = false;
        MT_EACH (edge, plan->workload->edges) {
            uint32_t from = edge->kind == MT_AFTER_EACH
                                ? mt_map_get(&array_by_id, mt_hash_text(edge->name))
                                : MT_NONE;
            again |= from != MT_NONE && (copy_numbers(plan, history, from, edge->to) ||
                                         copy_numbers(plan, history, edge->to, from));
        }
    }
    mt_map_release(&array_by_id);
}

/* Arrays whose numbers are all known go first, so that the others can follow them. */
static void number_arrays(struct mt_plan *plan, const struct mt_history *history) {
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < plan->defs.count; i++) {
            struct mt_identity *identity = &plan->defs.at[i];
            struct mt_array *array = plan->workload->defs.at[i].array;
            if (identity->item_keys && identity->past != MT_NONE && !array->numbers &&
                has_all_past_numbers(identity, history) == (pass == 0))
                number_items(identity, array, &history->defs.at[identity->past]);
        }
        number_like_partners(plan, history);
    }
}

struct mt_plan *mt_plan_create(struct mt_workload *workload, const struct mt_history *history) {
    struct mt_plan *plan = mt_alloc(1, sizeof *plan);
    plan->workload = workload;
    identify(plan);
    if (history->defs.count > 0) {
        match_defs(plan, history);
        name_anonymous(plan, history, mt_plan_is_damaged(history));
        number_arrays(plan, history);
    }
    plan->last_anonymous = history->run.last_anonymous;
    MT_EACH (def, workload->defs)
        if (def->is_anonymous)
            plan->last_anonymous = MT_MAX(plan->last_anonymous, (uint32_t)id_as_number(def->id));
    return plan;
}

void mt_plan_destroy(struct mt_plan *plan) {
    if (!plan)
        return;
    MT_EACH (identity, plan->defs)
        free(identity->item_keys);
    MT_RELEASE(plan->defs);
    free(plan);
}

uint64_t mt_plan_fingerprint(const struct mt_plan *plan, uint32_t id, uint32_t task) {
    const struct mt_identity *identity = &plan->defs.at[id];
    const struct mt_def *def = &plan->workload->defs.at[id];
    uint64_t element = 0;
    if (def->array)
        element = identity->item_keys
                      ? identity->item_keys[task - def->first_task]
                      : (uint64_t)mt_array_number(def->array, task - def->first_task);
    return mt_hash_pair(mt_hash_pair(identity->key, identity->content), element);
}

static void put_entry(mt_buf *out, const struct mt_plan *plan, uint32_t id,
                      enum mt_record_type type, uint32_t index) {
    const struct mt_def *def = &plan->workload->defs.at[id];
    if (type == MT_RECORD_RANGES) {
        mt_put_range(out, &def->array->ranges.at[index]);
    } else if (type == MT_RECORD_ITEMS) {
        mt_put_uint(out, (uint64_t)mt_array_number(def->array, index));
        mt_put_fixed(out, plan->defs.at[id].item_keys[index], 8);
    } else {
        const struct mt_edge *edge = &plan->workload->edges.at[def->first_edge + index];
        mt_put_uint(out, edge->kind);
        mt_put_uint(out, edge->from);
        mt_put_uint(out, (uint32_t)(edge->from_task + 1));
    }
}

/* Long lists are cut into several records, so that damage takes little with it. */
static void write_list(const struct mt_plan *plan, uint32_t id, enum mt_record_type type,
                       size_t count, struct mt_new_journal *journal) {
    mt_buf *out = &journal->pending;
    for (uint32_t index = 0; index < count;) {
        size_t begun_at = mt_record_begin(out, type);
        mt_put_uint(out, id);
        if (type != MT_RECORD_EDGES)
            mt_put_uint(out, type == MT_RECORD_ITEMS
                                 ? index
                                 : plan->workload->defs.at[id].array->ranges.at[index].position);
        do
            put_entry(out, plan, id, type, index++);
        while (index < count && index % MT_ENTRIES_PER_RECORD != 0);
        mt_record_end(out, begun_at);
        mt_new_journal_spill(journal);
    }
}

static void write_from(const struct mt_plan *plan, uint32_t first, struct mt_new_journal *journal) {
    const struct mt_workload *workload = plan->workload;
    for (uint32_t id = first; id < plan->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        const struct mt_identity *identity = &plan->defs.at[id];
        const struct mt_shape *shape = mt_def_shape(workload, def);
        double memory_bytes = (double)shape->memory_bytes * shape->width;
        mt_put_def(&journal->pending,
                   &(struct mt_def_record){.def = id,
                                           .first_task = def->first_task,
                                           .task_count = def->task_count,
                                           .last_number = identity->last_number,
                                           .key = identity->key,
                                           .content = identity->content,
                                           .id = def->id,
                                           .elements = elements_of(def),
                                           .submit_at_us = def->submit_at_us,
                                           .estimate_us = def->estimate_us,
                                           .time_limit_us = def->terms->time_limit_us,
                                           .memory_bytes = (int64_t)MT_MIN(memory_bytes, 0x1p59),
                                           .is_submitted = workload->parts.count > 0 &&
                                                           id >= workload->parts.at[0].first_def});
        if (def->array) {
            write_list(plan, id, MT_RECORD_RANGES, def->array->ranges.count, journal);
            write_list(plan, id, MT_RECORD_ITEMS, def->array->items.count, journal);
        }
        write_list(plan, id, MT_RECORD_EDGES, def->edge_count, journal);
        mt_new_journal_spill(journal);
    }
}

void mt_plan_write(const struct mt_plan *plan, struct mt_new_journal *journal) {
    write_from(plan, 0, journal);
}

void mt_plan_extend(struct mt_plan *plan, mt_buf *out) {
    uint32_t first = (uint32_t)plan->defs.count;
    struct mt_new_journal in_memory = {.fd = -1, .pending = *out};
    identify(plan);
    write_from(plan, first, &in_memory);
    *out = in_memory.pending;
}

uint64_t mt_past_fingerprint(const struct mt_past_def *def, uint32_t task) {
    uint32_t position = task - def->record.first_task;
    uint64_t element = 0;
    if (def->record.elements == MT_ELEMENTS_RANGES)
        element = (uint64_t)mt_past_def_number(def, task);
    else if (def->record.elements == MT_ELEMENTS_ITEMS &&
             def->items.count == def->record.task_count)
        element = def->items.at[position].key;
    return mt_hash_pair(mt_hash_pair(def->record.key, def->record.content), element);
}
