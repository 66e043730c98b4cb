#include "journal/plan.h"

#include "base/hash.h"
#include "journal/migration.h"
#include "journal/numbering.h"
#include "model/encoding.h"

static enum mt_elements elements_of(const struct mt_def *def) {
    if (!def->array)
        return MT_ELEMENTS_NONE;
    return def->array->ranges.count > 0 ? MT_ELEMENTS_RANGES : MT_ELEMENTS_ITEMS;
}

static uint64_t content_of(const struct mt_workload *workload, const struct mt_def *def,
                           const uint8_t *command, size_t command_size) {
    uint64_t edges = 0; /* a sum, because their order means nothing */
    for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++)
        edges += mt_hash_pair(mt_hash_text(workload->edges.at[edge].name),
                              workload->edges.at[edge].kind);
    return mt_hash_pair(mt_hash_pair(mt_hash_bytes(command, command_size), elements_of(def)),
                        edges);
}

static struct mt_map contents_in(const struct mt_history *history) {
    struct mt_map contents = {0};
    MT_EACH (def, history->defs)
        mt_map_put(&contents, def->record.content, 0);
    MT_EACH (retired, history->retired)
        mt_map_put(&contents, retired->origin.content, 0);
    return contents;
}

/* Its content and items: as the run knows them from an earlier version, or else as they are. */
static struct mt_identity identity_of(const struct mt_workload *workload, uint32_t id,
                                      const struct mt_map *known_contents) {
    const struct mt_def *def = &workload->defs.at[id];
    struct mt_identity identity = {
        .content = mt_hash_pair(content_of(workload, def, def->command, def->command_size),
                                MT_IDENTITY_VERSION),
        .past = MT_NONE};
    bool may_be_earlier =
        known_contents->count > 0 && mt_map_get(known_contents, identity.content) == MT_NONE;
    bool is_earlier = false;
    mt_buf command = {0};
    for (int form = 0; may_be_earlier && !is_earlier && form < MT_EARLIER_FORMS; form++) {
        if (!mt_earlier_command(&command, workload, id, form))
            continue;
        uint64_t content = content_of(workload, def, command.at, command.count);
        if ((is_earlier = mt_map_get(known_contents, content) != MT_NONE))
            identity.content = content;
    }
    MT_RELEASE(command);
    if (elements_of(def) == MT_ELEMENTS_ITEMS)
        identity.item_keys =
            is_earlier ? mt_earlier_item_keys(workload, id) : mt_array_item_keys(def->array);
    return identity;
}

static void identify(struct mt_plan *plan, const struct mt_map *known_contents) {
    struct mt_map occurrences = {0};
    MT_RESERVE(plan->defs, plan->workload->defs.count);
    while (plan->defs.count < plan->workload->defs.count) {
        const struct mt_def *def = &plan->workload->defs.at[plan->defs.count];
        struct mt_identity identity =
            identity_of(plan->workload, (uint32_t)plan->defs.count, known_contents);
        identity.key =
            def->is_anonymous
                ? mt_hash_pair(identity.content, mt_map_tally(&occurrences, identity.content))
                : mt_hash_text(def->id);
        plan->hash = mt_hash_pair(mt_hash_pair(plan->hash, identity.key), identity.content);
        if (elements_of(def) == MT_ELEMENTS_ITEMS) {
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

struct mt_plan *mt_plan_create(struct mt_workload *workload, const struct mt_history *history) {
    struct mt_plan *plan = mt_alloc(1, sizeof *plan);
    plan->workload = workload;
    struct mt_map known_contents = contents_in(history);
    identify(plan, &known_contents);
    mt_map_release(&known_contents);
    if (history->defs.count > 0 || history->retired.count > 0) {
        match_defs(plan, history);
        mt_number_anonymous(plan, history);
        mt_number_items(plan, history);
    }
    plan->last_anonymous = history->run.last_anonymous;
    MT_EACH (def, workload->defs)
        if (def->is_anonymous)
            plan->last_anonymous = MT_MAX(plan->last_anonymous, mt_id_as_number(def->id));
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

bool mt_plan_extend(struct mt_plan *plan, struct mt_error *error) {
    uint64_t hash = plan->hash;
    identify(plan, &(struct mt_map){0});
    mt_number_items(plan, NULL);
    if (mt_workload_link(plan->workload, error))
        return true;
    for (; plan->defs.count > plan->workload->order.count; plan->defs.count--)
        free(MT_LAST(plan->defs).item_keys);
    plan->hash = hash;
    return false;
}

void mt_plan_write_from(const struct mt_plan *plan, uint32_t first_def, mt_buf *out) {
    struct mt_new_journal in_memory = {.fd = -1, .pending = *out};
    write_from(plan, first_def, &in_memory);
    *out = in_memory.pending;
}

struct mt_origin mt_past_origin(const struct mt_history *history, uint32_t task) {
    const struct mt_past_def *def = mt_history_def_of(history, task);
    struct mt_origin origin = {.absent_since = history->last_session + 1};
    bool has_items = def && def->record.elements == MT_ELEMENTS_ITEMS;
    if (!def || (has_items && def->items.count < def->record.task_count))
        return origin;
    origin.key = def->record.key;
    origin.content = def->record.content;
    size_t end, edge = mt_history_edges_into(history, def->record.def, &end);
    for (; edge < end && !origin.has_after; edge++)
        origin.has_after = history->edges.at[edge].kind != MT_AFTER_EACH;
    if (origin.key != mt_hash_text(def->record.id))
        origin.anonymous_id = mt_id_as_number(def->record.id);
    if (has_items) {
        origin.item_number = def->items.at[task - def->record.first_task].number;
        origin.item_key = def->items.at[task - def->record.first_task].key;
    }
    return origin;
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
