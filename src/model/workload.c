#include "model/workload.h"

#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "model/extras.h"
#include "model/file_index.h"
#include "model/join.h"
#include "model/task_files.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_ID_BYTES = 4096 };

struct mt_workload *mt_workload_create(const char *source) {
    struct mt_workload *workload = mt_alloc(1, sizeof *workload);
    workload->source = mt_strdup(source);
    return workload;
}

void mt_workload_destroy(struct mt_workload *workload) {
    if (!workload)
        return;
    MT_EACH (def, workload->defs)
        if (!def->borrows_array)
            mt_array_destroy(def->array);
    mt_file_index_destroy(workload->files);
    MT_RELEASE(workload->element_like);
    MT_EACH (edge, workload->edges)
        mt_join_release(edge->join);
    mt_workload_destroy(workload->original);
    free(workload->source);
    free(workload->name);
    free(workload->start_dir);
    MT_RELEASE(workload->defs);
    MT_RELEASE(workload->edges);
    MT_RELEASE(workload->shapes);
    MT_RELEASE(workload->order);
    MT_RELEASE(workload->parts);
    MT_RELEASE(workload->read_lists);
    MT_RELEASE(workload->terms);
    mt_names_release(&workload->resources);
    mt_names_release(&workload->categories);
    mt_strings_release(&workload->warnings);
    mt_map_release(&workload->first_out_by_task);
    mt_map_release(&workload->bare_words);
    mt_map_release(&workload->def_by_id);
    mt_map_release(&workload->shape_by_hash);
    mt_map_release(&workload->terms_by_hash);
    mt_arena_release(&workload->arena);
    free(workload);
}

struct mt_draft mt_draft_default(void) {
    return (struct mt_draft){
        .shape = {.width = 1, .cpus = 1},
        .terms = {.crash_limit = MT_DEFAULT_CRASH_LIMIT, .procs_per_node = 1},
        .estimate_us = MT_UNKNOWN_US,
        .duration_us = MT_UNKNOWN_US,
    };
}

struct mt_draft mt_draft_of(const struct mt_workload *workload, const struct mt_def *def) {
    return (struct mt_draft){.id = def->id,
                             .category = def->category,
                             .shape = *mt_def_shape(workload, def),
                             .terms = *def->terms,
                             .command = mt_reader_of(def->command, def->command_size),
                             .estimate_us = def->estimate_us,
                             .duration_us = def->duration_us,
                             .submit_at_us = def->submit_at_us};
}

/* On a hash collision, these two merely store a second copy. */
static uint32_t intern_shape(struct mt_workload *workload, const struct mt_shape *shape) {
    uint64_t hash = mt_hash_bytes(shape, offsetof(struct mt_shape, needs) +
                                             shape->need_count * sizeof *shape->needs);
    uint32_t id = mt_map_get(&workload->shape_by_hash, hash);
    if (id == MT_NONE || memcmp(&workload->shapes.at[id], shape, sizeof *shape) != 0) {
        id = (uint32_t)workload->shapes.count;
        MT_PUSH(workload->shapes, *shape);
        mt_map_put(&workload->shape_by_hash, hash, id);
    }
    return id;
}

static const struct mt_terms *intern_terms(struct mt_workload *workload,
                                           const struct mt_terms *terms) {
    uint64_t hash = mt_hash_bytes(terms, sizeof *terms);
    uint32_t id = mt_map_get(&workload->terms_by_hash, hash);
    if (id == MT_NONE || memcmp(workload->terms.at[id], terms, sizeof *terms) != 0) {
        id = (uint32_t)workload->terms.count;
        MT_PUSH(workload->terms, mt_arena_copy(&workload->arena, terms, sizeof *terms));
        mt_map_put(&workload->terms_by_hash, hash, id);
    }
    return workload->terms.at[id];
}

/* Tasks that take a list of limits from the defaults share one copy, and so their terms too. */
static const uint8_t *keep_series(struct mt_workload *workload, const struct mt_terms *terms) {
    const struct mt_terms *last = workload->defs.count > 0 ? MT_LAST(workload->defs).terms : NULL;
    if (terms->series_size == 0)
        return NULL;
    if (last && last->series_size == terms->series_size &&
        memcmp(last->series, terms->series, terms->series_size) == 0)
        return last->series;
    return mt_arena_copy(&workload->arena, terms->series, terms->series_size);
}

static uint32_t edges_in_use(const struct mt_workload *workload) {
    if (workload->defs.count == 0)
        return 0;
    return MT_LAST(workload->defs).first_edge + MT_LAST(workload->defs).edge_count;
}

void mt_workload_add_edge(struct mt_workload *workload, enum mt_edge_kind kind, const char *name,
                          int64_t bytes) {
    struct mt_edge edge = {.name = mt_arena_text(&workload->arena, name, strlen(name)),
                           .bytes = bytes,
                           .to = (uint32_t)workload->defs.count,
                           .kind = kind};
    MT_PUSH(workload->edges, edge);
}

static bool check_draft(const struct mt_workload *workload, const struct mt_draft *draft,
                        struct mt_error *error) {
    if (draft->id && *draft->id == '\0')
        return mt_fail(error, "an id cannot be empty");
    if (draft->id && mt_text_has_control(draft->id))
        return mt_fail(error, "the id \"%.60s\" contains a control character", draft->id);
    if (draft->id && strlen(draft->id) > LONGEST_ID_BYTES)
        return mt_fail(error, "an id is longer than the limit of %d bytes", LONGEST_ID_BYTES);
    if (draft->category && strlen(draft->category) > LONGEST_ID_BYTES)
        return mt_fail(error, "a category is longer than the limit of %d bytes", LONGEST_ID_BYTES);
    if (workload->task_count + (draft->array ? draft->array->count : 1) > MT_MAX_TASKS)
        return mt_fail(error, "more tasks than the limit of %d", MT_MAX_TASKS);
    return true;
}

bool mt_workload_add(struct mt_workload *workload, const struct mt_draft *draft,
                     struct mt_error *error) {
    if (!check_draft(workload, draft, error)) {
        mt_array_destroy(draft->array);
        return false;
    }
    char position[24];
    if (!draft->id)
        snprintf(position, sizeof position, "%zu", workload->defs.count + 1);
    const char *id = draft->id ? draft->id : position;
    struct mt_terms terms = draft->terms;
    terms.shape = intern_shape(workload, &draft->shape);
    terms.series = keep_series(workload, &terms);
    struct mt_def def = {
        .id = mt_arena_text(&workload->arena, id, strlen(id)),
        .terms = intern_terms(workload, &terms),
        .array = draft->array,
        .host_estimates = draft->host_estimates,
        .estimate_us = draft->estimate_us,
        .duration_us = draft->duration_us,
        .submit_at_us = draft->submit_at_us,
        .command_size = (uint32_t)draft->command.left,
        .first_task = workload->task_count,
        .task_count = draft->array ? draft->array->count : 1,
        .first_edge = edges_in_use(workload),
        .edge_count = (uint32_t)workload->edges.count - edges_in_use(workload),
        .first_out = MT_NONE,
        .line = draft->line,
        .is_anonymous = !draft->id,
        .stated = draft->stated,
        .extras = draft->extras,
        .is_stand_in = draft->extras && draft->extras->unread,
    };
    workload->has_outputs =
        workload->has_outputs ||
        mt_command_has_outputs(def.is_stand_in ? def.extras->fields : draft->command);
    if (draft->category) {
        uint32_t category = mt_names_intern(&workload->categories, draft->category);
        def.category = workload->categories.names.at[category];
    }
    if (draft->command.left > 0)
        def.command = (const uint8_t *)mt_arena_text(
            &workload->arena, (const char *)draft->command.at, draft->command.left);
    MT_PUSH(workload->defs, def);
    workload->task_count += def.task_count;
    return true;
}

uint32_t mt_workload_def_of(const struct mt_workload *workload, uint32_t task) {
    size_t low = 0, high = workload->defs.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(workload->defs.at[middle].first_task <= task ? &low : &high) = middle;
    }
    return (uint32_t)low;
}

uint32_t mt_workload_spare_ids(const struct mt_workload *workload, uint32_t id) {
    const struct mt_def *def = &workload->defs.at[id];
    uint32_t end = id + 1 < workload->defs.count ? def[1].first_task : workload->task_count;
    return end - def->first_task - def->task_count;
}

struct mt_edges mt_def_written_edges(const struct mt_workload *workload, const struct mt_def *def) {
    if (def->extras && def->extras->written.at)
        return def->extras->written;
    struct mt_edges edges = {NULL, def->edge_count};
    if (edges.count > 0)
        edges.at = &workload->edges.at[def->first_edge];
    while (edges.count > 0 && edges.at[edges.count - 1].is_by_file)
        edges.count--;
    return edges;
}

void mt_def_add_task_id(mt_buf *out, const struct mt_def *def, uint32_t task) {
    mt_buf_add_text(out, def->id);
    if (def->array)
        mt_buf_printf(out, ".%" PRId64, mt_array_number(def->array, task - def->first_task));
}

int64_t mt_def_estimate_on(const struct mt_def *def, const char *host) {
    for (const struct mt_host_estimate *entry = def->host_estimates; entry && entry->host; entry++)
        if (strcmp(entry->host, host) == 0)
            return entry->duration_us;
    return def->estimate_us;
}

double mt_best_host_factor(const struct mt_def *def) {
    int64_t least_us = def->estimate_us;
    for (const struct mt_host_estimate *entry = def->host_estimates; entry && entry->host; entry++)
        least_us = MT_MIN(least_us, entry->duration_us);
    return def->estimate_us > 0 ? (double)least_us / (double)def->estimate_us : 1;
}

struct mt_need mt_need_of(struct mt_names *resources, const char *assignment) {
    const char *equals = strrchr(assignment, '=');
    char *name = mt_strndup(assignment, (size_t)(equals - assignment));
    struct mt_need need = {mt_names_intern(resources, name),
                           (uint32_t)strtoul(equals + 1, NULL, 10)};
    free(name);
    return need;
}

bool mt_def_is_awaited(const struct mt_workload *workload, const struct mt_def *def,
                       uint32_t task) {
    return def->first_out != MT_NONE || mt_map_get(&workload->first_out_by_task, task) != MT_NONE;
}

int64_t mt_mean_estimate_us(const struct mt_workload *workload, struct mt_estimate_sum *sum) {
    for (; sum->defs < workload->defs.count; sum->defs++) {
        if (workload->defs.at[sum->defs].estimate_us != MT_UNKNOWN_US) {
            sum->sum_us += (double)workload->defs.at[sum->defs].estimate_us;
            sum->count++;
        }
    }
    return sum->sum_us > 0 ? (int64_t)(sum->sum_us / sum->count) : MT_SECOND_US;
}

int64_t mt_typical_estimate_us(const struct mt_workload *workload) {
    return mt_mean_estimate_us(workload, &(struct mt_estimate_sum){0});
}
