/* Turns the names in a workload into a checked graph.
 *
 * A cycle among definitions is refused, so arrays never need to be unrolled to find one. The work
 * depends only on the definitions that are new. */
#include "base/hash.h"
#include "base/text.h"
#include "model/extras.h"
#include "model/file_edges.h"
#include "model/file_index.h"
#include "model/join.h"

#include <string.h>

enum { MOST_SHOWN_OF_CYCLE = 12 };

/* Returns an id's key in `def_by_id`. If two hashes collide, the next free key is used. */
static uint64_t id_key(const struct mt_workload *workload, const char *id, size_t length) {
    for (uint64_t key = mt_hash_bytes(id, length);; key++) {
        uint32_t def = mt_map_get(&workload->def_by_id, key);
        if (def == MT_NONE || (strncmp(workload->defs.at[def].id, id, length) == 0 &&
                               workload->defs.at[def].id[length] == '\0'))
            return key;
    }
}

static uint32_t def_named(const struct mt_workload *workload, const char *id, size_t length) {
    return mt_map_get(&workload->def_by_id, id_key(workload, id, length));
}

/* For "ID.N": `span->def` is the array ID, if there is one, whether or not it has element N. */
static bool find_element(const struct mt_workload *workload, const char *id, struct mt_span *span) {
    int64_t number = 0;
    size_t length = mt_element_id_split(id, &number);
    uint32_t found = length > 0 ? def_named(workload, id, length) : MT_NONE;
    *span = (struct mt_span){.def = MT_NONE};
    if (found == MT_NONE || !workload->defs.at[found].array)
        return false;
    uint32_t position = mt_array_position(workload->defs.at[found].array, number);
    *span = (struct mt_span){found, workload->defs.at[found].first_task + position, 1};
    return position != MT_NONE;
}

uint32_t mt_workload_def_named(const struct mt_workload *workload, const char *id) {
    return def_named(workload, id, strlen(id));
}

void mt_workload_set_withdrawn(struct mt_workload *workload, uint32_t id, bool is_withdrawn) {
    struct mt_def *def = &workload->defs.at[id];
    uint64_t key = id_key(workload, def->id, strlen(def->id));
    def->is_withdrawn = is_withdrawn;
    if (is_withdrawn)
        mt_map_remove(&workload->def_by_id, key);
    else
        mt_map_put(&workload->def_by_id, key, id);
}

bool mt_workload_find(const struct mt_workload *workload, const char *id, struct mt_span *span,
                      struct mt_error *error) {
    uint32_t found = def_named(workload, id, strlen(id));
    if (found != MT_NONE) {
        *span = (struct mt_span){found, workload->defs.at[found].first_task,
                                 workload->defs.at[found].task_count};
        return true;
    }
    if (find_element(workload, id, span))
        return true;
    if (span->def != MT_NONE)
        return mt_fail(error, "unknown task \"%.200s\": the array has no such element", id);
    struct mt_suggestion near = {.typed = id};
    MT_EACH (def, workload->defs)
        if (!def->is_withdrawn)
            mt_suggestion_consider(&near, def->id);
    return mt_fail_unknown(error, "task", &near);
}

const char *mt_def_source(const struct mt_workload *workload, const struct mt_def *def) {
    size_t low = 0, high = workload->parts.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (workload->defs.at + workload->parts.at[middle].first_def <= def)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? workload->parts.at[low - 1].source : workload->source;
}

static bool fail_at(const struct mt_workload *workload, const struct mt_def *def,
                    struct mt_error *error) {
    const char *source = mt_def_source(workload, def);
    struct mt_error cause = *error;
    if (source != workload->source && workload->order.count == 0)
        mt_error_set(error,
                     "%s. A task of the same id in the job file would replace the submitted one",
                     cause.text);
    return mt_fail_in(error, "%s%s:%u: ", source == workload->source ? "" : "submitted ", source,
                      def->line);
}

static bool fail_as_twin(const struct mt_workload *workload, const struct mt_def *def,
                         const struct mt_def *twin, struct mt_error *error) {
    if (mt_def_source(workload, twin) != mt_def_source(workload, def))
        mt_error_set(error, "duplicate id \"%.200s\": the run has that task already, from %s:%u",
                     def->id, mt_def_source(workload, twin), twin->line);
    else
        mt_error_set(error, "duplicate id \"%.200s\", first used on line %u%s", def->id, twin->line,
                     def->is_anonymous || twin->is_anonymous
                         ? " (a task without an id is named by its position)"
                         : "");
    return fail_at(workload, def, error);
}

static bool index_ids(struct mt_workload *workload, struct mt_error *error) {
    bool has_new_array = false;
    size_t checked = workload->element_like.count;
    for (size_t i = workload->order.count; i < workload->defs.count; i++) {
        const struct mt_def *def = &workload->defs.at[i];
        uint64_t key = id_key(workload, def->id, strlen(def->id));
        uint32_t twin = mt_map_get(&workload->def_by_id, key);
        if (twin != MT_NONE)
            return fail_as_twin(workload, def, &workload->defs.at[twin], error);
        mt_map_put(&workload->def_by_id, key, (uint32_t)i);
        has_new_array |= def->array != NULL;
        if (mt_element_id_split(def->id, &(int64_t){0}) > 0)
            MT_PUSH(workload->element_like, (uint32_t)i);
    }
    for (size_t i = has_new_array ? 0 : checked; i < workload->element_like.count; i++) {
        const struct mt_def *def = &workload->defs.at[workload->element_like.at[i]];
        struct mt_span element;
        if (!def->is_withdrawn && find_element(workload, def->id, &element)) {
            const struct mt_def *array = &workload->defs.at[element.def];
            mt_error_set(error, "duplicate id \"%.200s\": also an element of the array on line %u",
                         def->id, array->line);
            return fail_at(workload, def, error);
        }
    }
    return true;
}

static bool resolve_edge(struct mt_workload *workload, uint32_t index, struct mt_error *error) {
    struct mt_edge *edge = &workload->edges.at[index];
    struct mt_span span;
    if (!mt_workload_find(workload, edge->name, &span, error))
        return false;
    struct mt_def *source = &workload->defs.at[span.def];
    if (mt_command_has_caller(mt_reader_of(source->command, source->command_size)))
        return mt_fail(error,
                       "\"%.200s\" is a script's call, which leaves the run with its script; "
                       "only its future can be waited for",
                       edge->name);
    bool names_element = strcmp(source->id, edge->name) != 0;
    if (edge->kind == MT_AFTER_EACH && (names_element || !source->array))
        return mt_fail(error, "\"%.200s\" is not an array; use \"after\"", edge->name);
    if (edge->kind == MT_AFTER_EACH &&
        !mt_edge_pair_up(edge, &workload->defs.at[edge->to], source, error))
        return false;
    edge->from = span.def;
    edge->from_task = names_element ? span.first_task : MT_NONE;
    return true;
}

/* The definition that a dependency names, whether or not it has that element; or MT_NONE. */
static uint32_t def_meant(const struct mt_workload *workload, const char *name) {
    uint32_t def = mt_workload_def_named(workload, name);
    size_t length = def == MT_NONE ? mt_element_id_split(name, &(int64_t){0}) : 0;
    return length > 0 ? def_named(workload, name, length) : def;
}

/* Makes the edge wait for all of `source`, or for nothing if that is MT_NONE. */
static void widen_edge(struct mt_workload *workload, uint32_t index, uint32_t source) {
    struct mt_edge *edge = &workload->edges.at[index];
    struct mt_def *def = &workload->defs.at[edge->to];
    struct mt_extras *extras = mt_def_extras(workload, def);
    if (!extras->written.at)
        extras->written =
            (struct mt_edges){mt_arena_copy(&workload->arena, &workload->edges.at[def->first_edge],
                                            def->edge_count * sizeof *edge),
                              def->edge_count};
    mt_join_release(edge->join);
    edge->join = NULL;
    edge->kind = edge->kind == MT_AFTER_EACH ? MT_AFTER : edge->kind;
    edge->from = source;
    edge->from_task = MT_NONE;
}

/* A list that a task makes may be out of date now, so what does not fit it fails only later. */
static bool take_flaw(struct mt_workload *workload, uint32_t id, uint32_t source,
                      const struct mt_error *cause) {
    struct mt_def *def = &workload->defs.at[id];
    if (!def->may_be_flawed && (source == MT_NONE || (!mt_def_has_made_list(workload, id) &&
                                                      !mt_def_has_made_list(workload, source))))
        return false;
    if (!mt_def_flaw(def))
        mt_def_extras(workload, def)->flaw =
            mt_arena_text(&workload->arena, cause->text, strlen(cause->text));
    return true;
}

static bool resolve_edges(struct mt_workload *workload, uint32_t id, struct mt_error *error) {
    const struct mt_def *def = &workload->defs.at[id];
    for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
        const struct mt_edge *edge = &workload->edges.at[index];
        uint32_t source = def->may_be_flawed ? def_meant(workload, edge->name) : 0;
        /* This spares the search for a similar id. */
        if (source == MT_NONE)
            mt_error_set(error, "unknown task \"%.200s\"", edge->name);
        else if (resolve_edge(workload, index, error))
            continue;
        source = def_meant(workload, edge->name);
        bool is_unknown_yet =
            source != MT_NONE && (workload->defs.at[source].is_stand_in ||
                                  (def->is_stand_in && workload->defs.at[source].array));
        mt_error_prefix(error, "%s: ", mt_job_key_names[mt_key_of_edge(edge->kind)]);
        if (!is_unknown_yet && !take_flaw(workload, id, source, error)) {
            mt_error_prefix(error, "task \"%.200s\": ", def->id);
            return fail_at(workload, def, error);
        }
        widen_edge(workload, index, source);
    }
    return true;
}

/* A list that no task makes had to be there. */
static bool check_stand_ins(struct mt_workload *workload, struct mt_error *error) {
    for (size_t id = workload->order.count; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        if (def->is_stand_in && !def->has_made_list && !def->may_be_flawed) {
            mt_error_set(error, "task \"%.200s\": %s", def->id, def->extras->unread);
            return fail_at(workload, def, error);
        }
    }
    return true;
}

/* Puts the edge in the chain of those that wait for its source. */
static void chain(struct mt_workload *workload, uint32_t index) {
    struct mt_edge *edge = &workload->edges.at[index];
    if (edge->from_task != MT_NONE) {
        edge->next_out = mt_map_get(&workload->first_out_by_task, edge->from_task);
        mt_map_put(&workload->first_out_by_task, edge->from_task, index);
    } else {
        edge->next_out = workload->defs.at[edge->from].first_out;
        workload->defs.at[edge->from].first_out = index;
    }
}

/* `visits` says, for each new definition on the path, which of its edges leads on. */
static bool fail_with_cycle(const struct mt_workload *workload, const mt_ids *path,
                            const uint32_t *visits, uint32_t repeated, struct mt_error *error) {
    size_t start = 0;
    while (path->at[start] != repeated)
        start++;
    mt_buf shown = {0};
    for (size_t i = start; i < MT_MIN(path->count, start + MOST_SHOWN_OF_CYCLE); i++) {
        const struct mt_def *def = &workload->defs.at[path->at[i]];
        const struct mt_edge *edge =
            &workload->edges.at[def->first_edge + visits[path->at[i] - workload->order.count] - 1];
        if (edge->is_by_file)
            mt_buf_printf(&shown, "%.50s (it reads \"%.100s\") -> ", def->id, edge->name);
        else
            mt_buf_printf(&shown, "%.50s -> ", def->id);
    }
    if (path->count - start > MOST_SHOWN_OF_CYCLE)
        mt_buf_printf(&shown, "(%zu more) -> ", path->count - start - MOST_SHOWN_OF_CYCLE);
    mt_error_set(error, "dependency cycle, each waiting for the next: %s%.50s", mt_buf_text(&shown),
                 workload->defs.at[repeated].id);
    MT_RELEASE(shown);
    return fail_at(workload, &workload->defs.at[repeated], error);
}

/* Sorts the new definitions depth first, without recursion, and fails on a cycle. */
static bool extend_order(struct mt_workload *workload, struct mt_error *error) {
    enum { UNSEEN = 0, ORDERED = MT_NONE >> 1 };
    size_t resolved = workload->order.count;
    /* By new definition: how many of its edges have been followed. */
    uint32_t *visits = mt_alloc(workload->defs.count - resolved, sizeof *visits);
    mt_ids path = {0};
    uint32_t repeated = MT_NONE;
    for (size_t root = resolved; repeated == MT_NONE && root < workload->defs.count; root++) {
        if (visits[root - resolved] == UNSEEN)
            MT_PUSH(path, (uint32_t)root);
        while (repeated == MT_NONE && path.count > 0) {
            uint32_t current = MT_LAST(path);
            const struct mt_def *def = &workload->defs.at[current];
            if (visits[current - resolved]++ == def->edge_count) {
                visits[current - resolved] = ORDERED;
                MT_PUSH(workload->order, current);
                path.count--;
                continue;
            }
            uint32_t parent =
                workload->edges.at[def->first_edge + visits[current - resolved] - 1].from;
            if (parent >= resolved && visits[parent - resolved] == UNSEEN)
                MT_PUSH(path, parent);
            else if (parent >= resolved && visits[parent - resolved] != ORDERED)
                repeated = parent;
        }
    }
    if (repeated != MT_NONE) {
        workload->order.count = resolved;
        fail_with_cycle(workload, &path, visits, repeated, error);
    }
    MT_RELEASE(path);
    free(visits);
    return repeated == MT_NONE;
}

static uint32_t first_unresolved_edge(const struct mt_workload *workload) {
    const struct mt_def *last =
        workload->order.count > 0 ? &workload->defs.at[workload->order.count - 1] : NULL;
    return last ? last->first_edge + last->edge_count : 0;
}

bool mt_workload_resolve(struct mt_workload *workload, struct mt_error *error) {
    uint32_t first_edge = first_unresolved_edge(workload);
    if (!index_ids(workload, error))
        return false;
    for (size_t id = workload->order.count; id < workload->defs.count; id++)
        if (!resolve_edges(workload, (uint32_t)id, error))
            return false;
    uint32_t culprit;
    if (!mt_add_file_edges(workload, &culprit, error))
        return fail_at(workload, &workload->defs.at[culprit], error);
    if (!check_stand_ins(workload, error) || !extend_order(workload, error))
        return false;
    for (uint32_t edge = first_edge; edge < workload->edges.count; edge++)
        chain(workload, edge);
    return true;
}

void mt_workload_drop_unresolved(struct mt_workload *workload) {
    for (; workload->edges.count > first_unresolved_edge(workload); workload->edges.count--)
        mt_join_release(MT_LAST(workload->edges).join);
    for (; workload->defs.count > workload->order.count; workload->defs.count--) {
        struct mt_def *def = &MT_LAST(workload->defs);
        uint64_t key = id_key(workload, def->id, strlen(def->id));
        if (mt_map_get(&workload->def_by_id, key) == workload->defs.count - 1)
            mt_map_remove(&workload->def_by_id, key);
        workload->task_count -= def->task_count;
        if (!def->borrows_array)
            mt_array_destroy(def->array);
    }
    while (workload->element_like.count > 0 &&
           MT_LAST(workload->element_like) >= workload->defs.count)
        workload->element_like.count--;
    if (workload->files && workload->files->makers_indexed > workload->defs.count) {
        mt_file_index_destroy(workload->files);
        workload->files = NULL;
    }
    while (workload->parts.count > 0 && MT_LAST(workload->parts).first_def >= workload->defs.count)
        workload->parts.count--;
}
