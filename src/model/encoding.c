#include "model/encoding.h"

#include "base/hash.h"

#include <string.h>

enum { FORMAT = 1 };
/* `background` and `visible_gpus` share a number with `preempt`, so that their defaults add nothing
 * to the bytes that journals already hold. */
enum { BACKGROUND_UNIT = 4, VISIBLE_GPUS_UNIT = 16 };
enum elements { SINGLE, RANGES, ITEMS };

static void put_shape(mt_buf *out, const struct mt_shape *shape, const struct mt_names *resources) {
    const uint64_t fields[] = {(uint64_t)shape->memory_bytes,
                               shape->layout,
                               shape->width,
                               shape->cpus,
                               shape->gpu_milli,
                               shape->is_call,
                               shape->need_count};
    for (size_t i = 0; i < MT_COUNT_OF(fields); i++)
        mt_put_uint(out, fields[i]);
    for (uint32_t i = 0; i < shape->need_count; i++) {
        mt_put_text(out, resources->names.at[shape->needs[i].resource]);
        mt_put_uint(out, shape->needs[i].amount);
    }
}

static void get_shape(struct mt_reader *in, struct mt_shape *shape, struct mt_names *resources) {
    shape->memory_bytes = (int64_t)mt_get_at_most(in, INT64_MAX);
    shape->layout = (uint32_t)mt_get_at_most(in, MT_LAYOUT_HOSTS);
    shape->width = (uint32_t)mt_get_at_most(in, MT_MAX_WIDTH);
    shape->cpus = (uint32_t)mt_get_at_most(in, MT_MAX_WIDTH);
    shape->gpu_milli = mt_get_u32(in);
    shape->is_call = (uint32_t)mt_get_at_most(in, 1);
    shape->need_count = (uint32_t)mt_get_at_most(in, MT_MAX_NEEDS);
    for (uint32_t i = 0; i < shape->need_count; i++) {
        shape->needs[i].resource = mt_names_intern(resources, mt_get_text(in));
        shape->needs[i].amount = mt_get_u32(in);
    }
}

static void put_terms(mt_buf *out, const struct mt_terms *terms) {
    mt_put_int(out, terms->time_limit_us);
    mt_put_int(out, terms->restart_overhead_us);
    mt_put_int(out, terms->priority);
    const uint32_t counts[] = {
        terms->retries, terms->crash_limit, terms->max_parallel, terms->procs_per_node,
        terms->preempt + (uint32_t)(terms->background * BACKGROUND_UNIT +
                                    terms->visible_gpus * VISIBLE_GPUS_UNIT)};
    for (size_t i = 0; i < MT_COUNT_OF(counts); i++)
        mt_put_uint(out, counts[i]);
}

static void get_terms(struct mt_reader *in, struct mt_terms *terms) {
    terms->time_limit_us = mt_get_int(in);
    terms->restart_overhead_us = mt_get_int(in);
    terms->priority = (int32_t)mt_get_int(in);
    uint32_t *counts[] = {&terms->retries, &terms->crash_limit, &terms->max_parallel,
                          &terms->procs_per_node, &terms->preempt};
    for (size_t i = 0; i < MT_COUNT_OF(counts); i++)
        *counts[i] = mt_get_u32(in);
    in->bad |= terms->preempt / VISIBLE_GPUS_UNIT > MT_VISIBLE_GPUS_TASK;
    terms->visible_gpus = (uint16_t)(terms->preempt / VISIBLE_GPUS_UNIT);
    terms->background = (uint16_t)(terms->preempt % VISIBLE_GPUS_UNIT / BACKGROUND_UNIT);
    terms->preempt %= BACKGROUND_UNIT;
    in->bad |= terms->preempt > MT_PREEMPT_CHECKPOINT || terms->background > MT_BACKGROUND_KILL;
}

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

static void put_array(mt_buf *out, const struct mt_array *array) {
    mt_put_uint(out, !array ? SINGLE : array->ranges.count > 0 ? RANGES : ITEMS);
    if (!array)
        return;
    mt_put_uint(out, array->ranges.count + array->items.count);
    MT_EACH (range, array->ranges)
        mt_put_range(out, range);
    MT_EACH (item, array->items)
        mt_put_text(out, *item);
}

static const char *keep_text(struct mt_workload *workload, const char *text) {
    return mt_arena_text(&workload->arena, text, strlen(text));
}

static struct mt_array *get_array(struct mt_reader *in, struct mt_workload *workload) {
    enum elements elements = (enum elements)mt_get_at_most(in, ITEMS);
    if (elements == SINGLE)
        return NULL;
    struct mt_array *array = mt_alloc(1, sizeof *array);
    for (uint64_t left = mt_get_at_most(in, MT_MAX_TASKS); left > 0 && !in->bad; left--) {
        if (elements == ITEMS)
            mt_array_add_item(array, keep_text(workload, mt_get_text(in)));
        else
            mt_get_range(in, array, MT_MAX_TASKS);
    }
    return array;
}

static void put_times(mt_buf *out, const struct mt_def *def) {
    mt_put_int(out, def->estimate_us);
    mt_put_int(out, def->duration_us);
    mt_put_int(out, def->submit_at_us);
    for (const struct mt_host_estimate *entry = def->host_estimates; entry && entry->host;
         entry++) {
        mt_put_text(out, entry->host);
        mt_put_int(out, entry->duration_us);
    }
    mt_put_text(out, NULL);
}

static void get_times(struct mt_reader *in, struct mt_draft *draft, struct mt_workload *workload) {
    draft->estimate_us = mt_get_int(in);
    draft->duration_us = mt_get_int(in);
    draft->submit_at_us = mt_get_int(in);
    MT_VEC(struct mt_host_estimate) entries = {0};
    for (const char *host; (host = mt_get_optional_text(in));)
        MT_PUSH(entries, (struct mt_host_estimate){keep_text(workload, host), mt_get_int(in)});
    if (entries.count > 0) {
        MT_PUSH(entries, (struct mt_host_estimate){0});
        draft->host_estimates =
            mt_arena_copy(&workload->arena, entries.at, entries.count * sizeof *entries.at);
    }
    MT_RELEASE(entries);
}

void mt_workload_encode(mt_buf *out, const struct mt_workload *workload) {
    mt_put_uint(out, FORMAT);
    mt_put_text(out, workload->parts.count > 0 ? workload->parts.at[0].source : workload->source);
    MT_EACH (def, workload->defs) {
        mt_put_text(out, def->is_anonymous ? NULL : def->id);
        mt_put_uint(out, def->line);
        mt_put_bytes(out, def->command, def->command_size);
        put_shape(out, mt_def_shape(workload, def), &workload->resources);
        put_terms(out, def->terms);
        put_times(out, def);
        put_array(out, def->array);
        mt_put_uint(out, def->edge_count);
        for (uint32_t i = def->first_edge; i < def->first_edge + def->edge_count; i++) {
            mt_put_uint(out, workload->edges.at[i].kind);
            mt_put_text(out, workload->edges.at[i].name);
            mt_put_int(out, workload->edges.at[i].bytes);
        }
    }
}

static bool get_def(struct mt_reader *in, struct mt_workload *workload,
                    const struct mt_map *replaced, struct mt_error *error) {
    struct mt_draft draft = {.id = mt_get_optional_text(in)};
    bool is_wanted =
        !draft.id || !replaced || mt_map_get(replaced, mt_hash_text(draft.id)) == MT_NONE;
    draft.line = mt_get_u32(in);
    draft.command = mt_get_bytes(in);
    get_shape(in, &draft.shape, &workload->resources);
    get_terms(in, &draft.terms);
    get_times(in, &draft, workload);
    draft.array = get_array(in, workload);
    for (uint32_t left = mt_get_u32(in); left > 0 && !in->bad; left--) {
        enum mt_edge_kind kind = (enum mt_edge_kind)mt_get_at_most(in, MT_AFTER_EACH);
        const char *name = mt_get_text(in);
        int64_t bytes = mt_get_int(in);
        if (is_wanted)
            mt_workload_add_edge(workload, kind, name, bytes);
    }
    in->bad |= draft.shape.width == 0 || draft.shape.cpus == 0;
    if (is_wanted && !in->bad)
        return mt_workload_add(workload, &draft, error);
    mt_array_destroy(draft.array);
    return !in->bad || mt_fail(error, "the submitted tasks are damaged");
}

bool mt_workload_decode(struct mt_workload *workload, struct mt_reader in,
                        const struct mt_map *replaced, struct mt_error *error) {
    if (mt_get_uint(&in) != FORMAT)
        return mt_fail(error, "the tasks were submitted by a newer mtsched");
    const char *source = keep_text(workload, mt_get_text(&in));
    MT_PUSH(workload->parts, (struct mt_part){(uint32_t)workload->defs.count, source});
    while (in.left > 0)
        if (!get_def(&in, workload, replaced, error))
            return false;
    return true;
}

uint64_t mt_encoded_tasks_hash(const mt_buf *encoded) {
    struct mt_reader in = mt_reader_of(encoded->at, encoded->count);
    mt_get_uint(&in);
    mt_get_text(&in);
    return mt_hash_bytes(in.at, in.left);
}
