/* Turns the names in a workload into a checked graph.
 *
 * Every edge holds back every element of its target, so a cycle among definitions is always a
 * cycle among tasks, and arrays never need to be unrolled to find one. */
#include "base/hash.h"
#include "base/text.h"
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
        mt_suggestion_consider(&near, def->id);
    return mt_fail_unknown(error, "task", &near);
}

static const char *source_of(const struct mt_workload *workload, const struct mt_def *def) {
    size_t part = workload->parts.count;
    while (part > 0 && workload->defs.at + workload->parts.at[part - 1].first_def > def)
        part--;
    return part > 0 ? workload->parts.at[part - 1].source : workload->source;
}

static bool fail_at(const struct mt_workload *workload, const struct mt_def *def,
                    struct mt_error *error) {
    const char *source = source_of(workload, def);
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
    if (source_of(workload, twin) != source_of(workload, def))
        mt_error_set(error, "duplicate id \"%.200s\": the run has that task already, from %s:%u",
                     def->id, source_of(workload, twin), twin->line);
    else
        mt_error_set(error, "duplicate id \"%.200s\", first used on line %u%s", def->id, twin->line,
                     def->is_anonymous || twin->is_anonymous
                         ? " (a task without an id is named by its position)"
                         : "");
    return fail_at(workload, def, error);
}

static bool index_ids(struct mt_workload *workload, struct mt_error *error) {
    bool has_new_array = false;
    for (size_t i = workload->order.count; i < workload->defs.count; i++) {
        const struct mt_def *def = &workload->defs.at[i];
        uint64_t key = id_key(workload, def->id, strlen(def->id));
        uint32_t twin = mt_map_get(&workload->def_by_id, key);
        if (twin != MT_NONE)
            return fail_as_twin(workload, def, &workload->defs.at[twin], error);
        mt_map_put(&workload->def_by_id, key, (uint32_t)i);
        has_new_array |= def->array != NULL;
    }
    for (size_t i = has_new_array ? 0 : workload->order.count; i < workload->defs.count; i++) {
        const struct mt_def *def = &workload->defs.at[i];
        struct mt_span element;
        if (find_element(workload, def->id, &element)) {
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

static bool fail_with_cycle(const struct mt_workload *workload, const mt_ids *path,
                            uint32_t repeated, struct mt_error *error) {
    size_t start = 0;
    while (path->at[start] != repeated)
        start++;
    mt_buf shown = {0};
    for (size_t i = start; i < MT_MIN(path->count, start + MOST_SHOWN_OF_CYCLE); i++)
        mt_buf_printf(&shown, "%.50s -> ", workload->defs.at[path->at[i]].id);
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
    uint32_t *visits = mt_alloc(workload->defs.count, sizeof *visits); /* 1 + edges followed */
    mt_ids path = {0};
    bool acyclic = true;
    for (size_t root = resolved; acyclic && root < workload->defs.count; root++) {
        if (visits[root] == UNSEEN)
            MT_PUSH(path, (uint32_t)root);
        while (acyclic && path.count > 0) {
            uint32_t current = MT_LAST(path);
            const struct mt_def *def = &workload->defs.at[current];
            if (visits[current]++ == def->edge_count) {
                visits[current] = ORDERED;
                MT_PUSH(workload->order, current);
                path.count--;
                continue;
            }
            uint32_t parent = workload->edges.at[def->first_edge + visits[current] - 1].from;
            if (parent >= resolved && visits[parent] == UNSEEN)
                MT_PUSH(path, parent);
            else if (parent >= resolved && visits[parent] != ORDERED)
                acyclic = fail_with_cycle(workload, &path, parent, error);
        }
    }
    if (!acyclic)
        workload->order.count = resolved;
    MT_RELEASE(path);
    free(visits);
    return acyclic;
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
    for (size_t i = workload->order.count; i < workload->defs.count; i++) {
        const struct mt_def *def = &workload->defs.at[i];
        for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++) {
            if (!resolve_edge(workload, edge, error)) {
                mt_error_prefix(error, "task \"%.200s\": %s: ", def->id,
                                mt_job_key_names[mt_key_of_edge(workload->edges.at[edge].kind)]);
                return fail_at(workload, def, error);
            }
        }
    }
    if (!extend_order(workload, error))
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
        mt_array_destroy(def->array);
    }
    while (workload->parts.count > 0 && MT_LAST(workload->parts).first_def >= workload->defs.count)
        workload->parts.count--;
}
