#include "model/encoding.h"

#include "base/hash.h"
#include "model/array_encoding.h"
#include "model/extras.h"
#include "model/join.h"
#include "model/requests.h"

#include <string.h>

static void put_numbers(mt_buf *out, const struct mt_draft *draft) {
    struct mt_draft usual = mt_draft_default();
    for (uint32_t tag = 0; tag < MT_KEY_COUNT; tag++) {
        const struct mt_key_row *key = &mt_job_keys[tag];
        if (key->draft_size == 0)
            continue;
        int64_t number = mt_draft_number(draft, key);
        if (key->layout != MT_LAYOUT_SINGLE ? key->layout == draft->shape.layout
                                            : number != mt_draft_number(&usual, key))
            mt_put_number_field(out, tag, number);
    }
}

void mt_put_outline(mt_buf *out, const struct mt_draft *draft) {
    mt_put_text_field(out, MT_KEY_ID, draft->id);
    mt_put_text_field(out, MT_KEY_CATEGORY, draft->category);
    size_t begun_at = mt_field_begin(out, MT_FIELD_COMMAND);
    struct mt_reader command = draft->command;
    for (struct mt_field field; mt_next_field(&command, &field);)
        if (field.tag != MT_KEY_ENV)
            mt_put_field(out, field.tag, field.value.at, field.value.left);
    mt_field_end(out, begun_at);
    put_numbers(out, draft);
}

static void put_named_number(mt_buf *out, uint32_t tag, const char *name, int64_t number) {
    size_t begun_at = mt_field_begin(out, tag);
    mt_put_text(out, name);
    mt_put_int(out, number);
    mt_field_end(out, begun_at);
}

static void put_elements(mt_buf *out, const struct mt_array *array) {
    static const uint32_t tags[] = {[MT_ELEMENTS_RANGES] = MT_KEY_ARRAY,
                                    [MT_ELEMENTS_ITEMS] = MT_KEY_ITEMS,
                                    [MT_ELEMENTS_PRODUCT] = MT_KEY_PRODUCT};
    size_t begun_at = mt_field_begin(out, tags[mt_array_kind(array)]);
    if (array->product)
        mt_put_product(out, array->product);
    MT_EACH (range, array->ranges)
        mt_put_range(out, range);
    MT_EACH (item, array->items)
        mt_put_text(out, *item);
    mt_field_end(out, begun_at);
    if (array->table) {
        begun_at = mt_field_begin(out, MT_FIELD_TABLE);
        mt_put_table(out, array->table);
        mt_field_end(out, begun_at);
    }
}

/* Appends all but the id, the line and the dependencies. */
static void put_body(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def) {
    struct mt_draft draft = mt_draft_of(workload, def);
    mt_put_text_field(out, MT_KEY_CATEGORY, def->category);
    mt_put_field(out, MT_FIELD_COMMAND, def->command, def->command_size);
    put_numbers(out, &draft);
    if (def->terms->series)
        mt_put_field(out, MT_FIELD_SERIES, def->terms->series, def->terms->series_size);
    for (uint32_t i = 0; i < draft.shape.need_count; i++)
        put_named_number(out, MT_KEY_RESOURCES,
                         workload->resources.names.at[draft.shape.needs[i].resource],
                         draft.shape.needs[i].amount);
    for (const struct mt_host_estimate *entry = def->host_estimates; entry && entry->host; entry++)
        put_named_number(out, MT_FIELD_HOST_ESTIMATE, entry->host, entry->duration_us);
    if (def->array)
        put_elements(out, def->array);
    if (def->extras && def->extras->lists.size > 0) {
        size_t begun_at = mt_field_begin(out, MT_FIELD_EXTRAS);
        mt_put_extras(out, def->extras);
        mt_field_end(out, begun_at);
    }
}

static void put_edges(mt_buf *out, struct mt_edges edges) {
    for (uint32_t i = 0; i < edges.count; i++) {
        const struct mt_edge *edge = &edges.at[i];
        put_named_number(out, mt_key_of_edge(edge->kind), edge->name, edge->bytes);
        if (edge->join)
            mt_put_field(out, MT_FIELD_ON, edge->join->on.at, edge->join->on.size);
        if (edge->is_by_position)
            mt_put_field(out, MT_FIELD_BY_POSITION, NULL, 0);
    }
}

void mt_def_encode(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def) {
    size_t begun_at = mt_field_begin(out, MT_FIELD_DEFINITION);
    mt_put_text_field(out, MT_KEY_ID, def->is_anonymous ? NULL : def->id);
    mt_put_number_field(out, MT_FIELD_LINE, def->line);
    put_body(out, workload, def);
    put_edges(out, mt_def_written_edges(workload, def));
    mt_field_end(out, begun_at);
}

static uint64_t take_hash(mt_buf *encoded) {
    uint64_t hash = encoded->count > 0 ? mt_hash_bytes(encoded->at, encoded->count) : 0;
    MT_RELEASE(*encoded);
    return hash;
}

uint64_t mt_def_body_hash(const struct mt_workload *workload, const struct mt_def *def) {
    struct mt_def timeless = *def;
    timeless.submit_at_us = 0;
    mt_buf encoded = {0};
    put_body(&encoded, workload, &timeless);
    return take_hash(&encoded);
}

uint64_t mt_def_edges_hash(const struct mt_workload *workload, const struct mt_def *def) {
    mt_buf encoded = {0};
    put_edges(&encoded, mt_def_written_edges(workload, def));
    return take_hash(&encoded);
}

void mt_workload_encode(mt_buf *out, const struct mt_workload *workload) {
    mt_put_text_field(out, MT_FIELD_SOURCE,
                      workload->parts.count > 0 ? workload->parts.at[0].source : workload->source);
    MT_EACH (def, workload->defs)
        mt_def_encode(out, workload, def);
}

uint64_t mt_encoded_tasks_hash(const mt_buf *encoded) {
    struct mt_reader in = mt_reader_of(encoded->at, encoded->count);
    struct mt_field source;
    mt_next_field(&in, &source);
    return mt_hash_bytes(in.at, in.left);
}

/* Returns false for a field that no outline has, or whose value makes no sense. */
static bool get_outline_field(struct mt_draft *draft, struct mt_field field) {
    if (field.tag == MT_KEY_ID)
        return (draft->id = mt_field_text(field)) != NULL;
    if (field.tag == MT_KEY_CATEGORY)
        return (draft->category = mt_field_text(field)) != NULL;
    if (field.tag == MT_FIELD_COMMAND) {
        draft->command = field.value;
        return true;
    }
    if (field.tag >= MT_KEY_COUNT || mt_job_keys[field.tag].draft_size == 0 ||
        !mt_key_allows(&mt_job_keys[field.tag], mt_field_number(field)))
        return false;
    mt_draft_set_number(draft, &mt_job_keys[field.tag], mt_field_number(field));
    return true;
}

struct mt_draft mt_get_outline(struct mt_reader in) {
    struct mt_draft draft = mt_draft_default();
    for (struct mt_field field; mt_next_field(&in, &field);)
        get_outline_field(&draft, field);
    return draft;
}

/* One definition while it is decoded. */
struct decoding {
    struct mt_workload *workload;
    struct mt_draft draft;
    MT_VEC(struct mt_host_estimate) host_estimates;
};

static const char *keep_text(struct mt_workload *workload, const char *text) {
    return mt_arena_text(&workload->arena, text, strlen(text));
}

static bool get_elements(struct decoding *decoding, struct mt_field field) {
    if (decoding->draft.array)
        return false;
    struct mt_array *array = decoding->draft.array = mt_alloc(1, sizeof *array);
    while (field.value.left > 0 && !field.value.bad) {
        if (field.tag == MT_KEY_ITEMS)
            mt_array_add_item(array, keep_text(decoding->workload, mt_get_text(&field.value)));
        else
            mt_get_range(&field.value, array, MT_MAX_TASKS);
    }
    return !field.value.bad;
}

static bool get_columns(struct decoding *decoding, struct mt_field field) {
    struct mt_array **array = &decoding->draft.array;
    if (field.tag == MT_KEY_PRODUCT ? *array != NULL : !*array || (*array)->table)
        return false;
    struct mt_reader in = field.value;
    in.at =
        (const uint8_t *)mt_arena_text(&decoding->workload->arena, (const char *)in.at, in.left);
    if (field.tag == MT_KEY_PRODUCT)
        mt_get_product(&in, *array = mt_alloc(1, sizeof **array));
    else
        mt_get_table(&in, *array);
    return !in.bad;
}

static bool get_pairing(struct mt_workload *workload, struct mt_field field) {
    struct mt_edge *edge = workload->edges.count > 0 ? &MT_LAST(workload->edges) : NULL;
    if (!edge || edge->to != workload->defs.count || edge->kind != MT_AFTER_EACH ||
        (field.value.left > 0 && !mt_field_text(field)))
        return false;
    if (field.tag == MT_FIELD_BY_POSITION)
        edge->is_by_position = true;
    else
        mt_workload_join_last_edge(
            workload, (struct mt_words){(const char *)field.value.at, field.value.left});
    return true;
}

static bool get_named_number(struct decoding *decoding, struct mt_field field) {
    struct mt_workload *workload = decoding->workload;
    struct mt_shape *shape = &decoding->draft.shape;
    const char *name = mt_get_text(&field.value);
    int64_t number = mt_get_int(&field.value);
    if (field.value.bad || number < 0)
        return false;
    if (field.tag == MT_FIELD_HOST_ESTIMATE)
        MT_PUSH(decoding->host_estimates,
                (struct mt_host_estimate){keep_text(workload, name), number});
    else if (field.tag != MT_KEY_RESOURCES)
        mt_workload_add_edge(workload, mt_job_keys[field.tag].edge, name, number);
    else if (shape->need_count < MT_MAX_NEEDS && number <= INT32_MAX)
        shape->needs[shape->need_count++] =
            (struct mt_need){mt_names_intern(&workload->resources, name), (uint32_t)number};
    else
        return false;
    return true;
}

static bool get_field(struct decoding *decoding, struct mt_field field) {
    switch (field.tag) {
    case MT_FIELD_LINE:
        decoding->draft.line = (uint32_t)mt_field_number(field);
        return true;
    case MT_FIELD_SERIES:
        decoding->draft.terms.series = field.value.at;
        decoding->draft.terms.series_size = field.value.left;
        return true;
    case MT_KEY_ARRAY:
    case MT_KEY_ITEMS:
        return get_elements(decoding, field);
    case MT_KEY_PRODUCT:
    case MT_FIELD_TABLE:
        return get_columns(decoding, field);
    case MT_FIELD_EXTRAS:
        return (decoding->draft.extras = mt_get_extras(decoding->workload, field.value)) != NULL;
    case MT_FIELD_ON:
    case MT_FIELD_BY_POSITION:
        return get_pairing(decoding->workload, field);
    case MT_KEY_AFTER:
    case MT_KEY_AFTER_ANY:
    case MT_KEY_AFTER_EACH:
    case MT_KEY_RESOURCES:
    case MT_FIELD_HOST_ESTIMATE:
        return get_named_number(decoding, field);
    default:
        return get_outline_field(&decoding->draft, field);
    }
}

/* A key that is not understood could change what the task does, so it is never left out. */
static bool refuse(struct mt_error *error) {
    return mt_fail(error,
                   "the submitted tasks are damaged, or are from another version of mtsched");
}

static bool get_def(struct mt_workload *workload, struct mt_reader in, struct mt_error *error) {
    struct decoding decoding = {.workload = workload, .draft = mt_draft_default()};
    struct mt_draft *draft = &decoding.draft;
    bool valid = true;
    for (struct mt_field field; valid && mt_next_field(&in, &field);)
        valid = get_field(&decoding, field);
    if (decoding.host_estimates.count > 0) {
        MT_PUSH(decoding.host_estimates, (struct mt_host_estimate){0});
        draft->host_estimates =
            mt_arena_copy(&workload->arena, decoding.host_estimates.at,
                          decoding.host_estimates.count * sizeof *draft->host_estimates);
    }
    MT_RELEASE(decoding.host_estimates);
    draft->shape.is_call = mt_command_decode(draft->command).kind == MT_COMMAND_CALL;
    valid = valid && mt_draft_series_are_valid(draft) &&
            !(draft->array && draft->extras && draft->extras->unread);
    if (valid && !in.bad && mt_command_is_valid(draft->command))
        return mt_workload_add(workload, draft, error);
    mt_array_destroy(draft->array);
    return refuse(error);
}

bool mt_workload_decode(struct mt_workload *workload, struct mt_reader in,
                        const struct mt_map *replaced, struct mt_error *error) {
    struct mt_field field;
    if (!mt_next_field(&in, &field) || field.tag != MT_FIELD_SOURCE || !mt_field_text(field))
        return refuse(error);
    const char *source = keep_text(workload, mt_field_text(field));
    MT_PUSH(workload->parts, (struct mt_part){(uint32_t)workload->defs.count, source});
    while (mt_next_field(&in, &field)) {
        if (field.tag != MT_FIELD_DEFINITION)
            return refuse(error);
        const char *id = replaced ? mt_get_outline(field.value).id : NULL;
        bool is_replaced = id && mt_map_get(replaced, mt_hash_text(id)) != MT_NONE;
        if (is_replaced)
            continue;
        if (!get_def(workload, field.value, error))
            return false;
        MT_LAST(workload->defs).is_submitted = true;
    }
    return !in.bad || refuse(error);
}
