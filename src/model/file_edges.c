#include "model/file_edges.h"

#include "base/hash.h"
#include "model/file_index.h"
#include "model/join.h"

#include <string.h>

/* A join has a cell for each task on both sides, so an array that reads from thousands of single
 * tasks would need far more cells than there are paths. Past this, it waits for them as a whole. */
enum { FREE_JOIN_CELLS = 1 << 22, JOIN_CELLS_PER_PATH = 16 };

/* A join while its groups are found. */
struct open_join {
    uint32_t edge, group_count;
    uint32_t *from, *to; /* the groups, by position */
};

struct linking {
    struct mt_workload *workload;
    struct mt_file_index *index;
    uint32_t first_def, def;
    bool is_for_list;
    MT_VEC(struct mt_edge) edges, guesses;
    uint32_t *last_edge; /* by new definition; its edges are chained through `next_out` */
    struct mt_map linked;

    /* Of the definition at hand. */
    MT_VEC(struct open_join) joins;
    struct mt_map join_places, own_members;
    const char *own_output; /* that one of its elements makes and another reads */
    const char *own_folder; /* that all of its elements read, and write into */
};

static const char *keep(struct linking *linking, const char *path) {
    return mt_arena_text(&linking->workload->arena, path, strlen(path));
}

static uint32_t add_edge(struct linking *linking, struct mt_edge edge) {
    uint32_t *last = &linking->last_edge[edge.to - linking->first_def];
    edge.next_out = *last;
    *last = (uint32_t)linking->edges.count;
    MT_PUSH(linking->edges, edge);
    return *last;
}

static struct mt_edge edge_from(struct linking *linking, uint32_t from, const char *path) {
    return (struct mt_edge){.name = keep(linking, path),
                            .from = from,
                            .to = linking->def,
                            .from_task = MT_NONE,
                            .is_by_file = true,
                            .is_for_list = linking->is_for_list};
}

static bool is_first_link(struct linking *linking, uint32_t from, uint32_t from_task) {
    uint64_t to = (uint64_t)linking->def << 1 | linking->is_for_list;
    return mt_map_tally(&linking->linked, mt_hash_pair(to, (uint64_t)from << 32 | from_task)) == 0;
}

static void link_whole(struct linking *linking, uint32_t from, uint32_t from_task,
                       const char *path) {
    if (!is_first_link(linking, from, from_task))
        return;
    struct mt_edge edge = edge_from(linking, from, path);
    edge.from_task = from_task;
    add_edge(linking, edge);
}

static uint32_t *no_groups(uint32_t count) {
    return memset(mt_alloc(count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

/* Returns NULL if there is no room for another. */
static struct open_join *join_for(struct linking *linking, const struct mt_maker *maker,
                                  struct mt_named_path named, uint32_t depth) {
    uint64_t key = mt_hash_pair((uint64_t)named.entry << 32 | depth,
                                (uint64_t)maker->def << 32 | maker->entry);
    uint32_t place = mt_map_get(&linking->join_places, key);
    if (place != MT_NONE)
        return &linking->joins.at[place];
    struct mt_file_index *index = linking->index;
    uint32_t from_count = linking->workload->defs.at[maker->def].task_count,
             count = linking->workload->defs.at[linking->def].task_count;
    if (index->join_cells + from_count + count >
        FREE_JOIN_CELLS + index->paths_seen * JOIN_CELLS_PER_PATH)
        return NULL;
    index->join_cells += (uint64_t)from_count + count;
    mt_map_put(&linking->join_places, key, (uint32_t)linking->joins.count);
    uint32_t edge = add_edge(linking, edge_from(linking, maker->def, named.path));
    MT_PUSH(linking->joins, (struct open_join){edge, 0, no_groups(from_count), no_groups(count)});
    return &MT_LAST(linking->joins);
}

static void link_element(struct linking *linking, struct open_join *join,
                         const struct mt_maker *maker, uint32_t position) {
    const struct mt_chained *members = linking->index->members.at;
    uint32_t first = maker->first_member == MT_NONE ? 0 : members[maker->first_member].value;
    if (join->from[first] == MT_NONE) {
        for (uint32_t i = 0; maker->first_member == MT_NONE && i < maker->count; i++)
            join->from[i] = join->group_count;
        for (uint32_t id = maker->first_member; id != MT_NONE; id = members[id].next)
            join->from[members[id].value] = join->group_count;
        join->group_count++;
    }
    if (position != MT_NONE)
        join->to[position] = join->from[first];
    else
        for (uint32_t i = 0; i < linking->workload->defs.at[linking->def].task_count; i++)
            join->to[i] = join->from[first];
}

static void close_joins(struct linking *linking) {
    struct mt_workload *workload = linking->workload;
    MT_EACH (open, linking->joins) {
        struct mt_edge *edge = &linking->edges.at[open->edge];
        struct mt_join join = {.group_count = open->group_count};
        mt_join_side_fill(&join.from, open->from, workload->defs.at[edge->from].task_count,
                          join.group_count);
        mt_join_side_fill(&join.to, open->to, workload->defs.at[edge->to].task_count,
                          join.group_count);
        edge->kind = MT_AFTER_EACH;
        edge->join = mt_arena_copy(&workload->arena, &join, sizeof join);
    }
    linking->joins.count = 0;
    mt_map_release(&linking->join_places);
    mt_map_release(&linking->own_members);
}

/* Whether each task that names the path is among those that make it. */
static bool makes_it_itself(struct linking *linking, uint32_t id, uint32_t position) {
    const struct mt_maker *maker = &linking->index->makers.at[id];
    const struct mt_chained *members = linking->index->members.at;
    if (maker->count == linking->workload->defs.at[linking->def].task_count)
        return true;
    if (maker->count == 1 || position == MT_NONE)
        return members[maker->first_member].value == position;
    if (mt_map_tally(&linking->own_members, (uint64_t)id << 32 | MT_NONE) == 0)
        for (uint32_t member = maker->first_member; member != MT_NONE;
             member = members[member].next)
            mt_map_put(&linking->own_members, (uint64_t)id << 32 | members[member].value, 0);
    return mt_map_get(&linking->own_members, (uint64_t)id << 32 | position) != MT_NONE;
}

static void link_to_maker(struct linking *linking, uint32_t id, struct mt_named_path named,
                          uint32_t depth) {
    const struct mt_maker *maker = &linking->index->makers.at[id];
    const struct mt_def *source = &linking->workload->defs.at[maker->def];
    if (maker->def == linking->def) {
        if (!linking->own_output && !makes_it_itself(linking, id, named.position))
            linking->own_output = keep(linking, named.path);
        return;
    }
    bool is_all = maker->count == source->task_count;
    bool needs_join = named.position != MT_NONE ? maker->count > 0 : !is_all && maker->count > 1;
    struct open_join *join =
        needs_join && !linking->is_for_list && linking->workload->defs.at[linking->def].task_count
            ? join_for(linking, maker, named, depth)
            : NULL;
    if (join)
        link_element(linking, join, maker, named.position);
    else if (!needs_join && maker->count == 1 && maker->first_member != MT_NONE)
        link_whole(linking, maker->def,
                   source->first_task + linking->index->members.at[maker->first_member].value,
                   named.path);
    else
        link_whole(linking, maker->def, MT_NONE, named.path);
}

static void guess_makers(struct linking *linking, const char *path) {
    MT_EACH (pattern, linking->index->patterns) {
        if (pattern->def == linking->def || linking->workload->defs.at[pattern->def].is_withdrawn ||
            !mt_pattern_fits(pattern, path) || !is_first_link(linking, pattern->def, MT_NONE - 1))
            continue;
        struct mt_edge guess = edge_from(linking, pattern->def, path);
        for (char *at = (char *)guess.name; (at = strchr(at, MT_UNKNOWN_PART));)
            *at = '*';
        MT_PUSH(linking->guesses, guess);
    }
}

/* The path may be a folder that others make files in. */
static void link_folder(struct linking *linking, struct mt_named_path named, bool is_own_output) {
    const struct mt_file_index *index = linking->index;
    const struct mt_def *defs = linking->workload->defs.at;
    uint64_t key = mt_key_below(named.path, strlen(named.path));
    for (uint32_t id = mt_map_get(&index->first_maker, key); id != MT_NONE;
         id = index->makers.at[id].next) {
        uint32_t def = index->makers.at[id].def;
        if (def != linking->def && !defs[def].is_withdrawn)
            link_to_maker(linking, id, named, MT_NONE);
        else if (def == linking->def && !is_own_output && named.position == MT_NONE &&
                 defs[def].task_count > 1)
            linking->own_folder = keep(linking, named.path);
    }
}

static void link_path(void *context, struct mt_named_path named) {
    struct linking *linking = context;
    const struct mt_file_index *index = linking->index;
    bool is_made = false, is_own_output = false;
    uint32_t depth = 0;
    for (size_t length = strlen(named.path); length > 0;
         length = mt_folder_length(named.path, length), depth++) {
        for (uint32_t id = mt_map_get(&index->first_maker, mt_hash_bytes(named.path, length));
             id != MT_NONE; id = index->makers.at[id].next) {
            if (linking->workload->defs.at[index->makers.at[id].def].is_withdrawn)
                continue;
            is_made = true;
            is_own_output |= depth == 0 && index->makers.at[id].def == linking->def;
            link_to_maker(linking, id, named, depth);
        }
    }
    link_folder(linking, named, is_own_output);
    if (!is_made)
        guess_makers(linking, named.path);
}

/* Gives `mark` to the new definitions that `id` waits for, however indirectly. */
static void mark_awaited(const struct linking *linking, uint32_t id, uint32_t *marks,
                         uint32_t mark) {
    mt_ids left = {0};
    MT_PUSH(left, id);
    while (left.count > 0) {
        id = left.at[--left.count];
        if (id == MT_NONE || id < linking->first_def || marks[id - linking->first_def] == mark)
            continue;
        marks[id - linking->first_def] = mark;
        const struct mt_def *def = &linking->workload->defs.at[id];
        for (uint32_t i = 0; i < def->edge_count; i++)
            MT_PUSH(left, linking->workload->edges.at[def->first_edge + i].from);
        for (uint32_t edge = linking->last_edge[id - linking->first_def]; edge != MT_NONE;
             edge = linking->edges.at[edge].next_out)
            MT_PUSH(left, linking->edges.at[edge].from);
    }
    MT_RELEASE(left);
}

static int compare_sources(const void *a, const void *b) {
    const struct mt_edge *one = a, *other = b;
    return one->from != other->from ? MT_COMPARE(one->from, other->from)
                                    : MT_COMPARE(one->to, other->to);
}

static void add_guesses(struct linking *linking) {
    if (linking->guesses.count == 0)
        return;
    uint32_t *marks = no_groups((uint32_t)linking->workload->defs.count - linking->first_def);
    mt_sort(linking->guesses.at, linking->guesses.count, sizeof *linking->guesses.at,
            compare_sources);
    MT_EACH (guess, linking->guesses) {
        if (guess == linking->guesses.at || guess[-1].from != guess->from)
            mark_awaited(linking, guess->from, marks, guess->from);
        if (marks[guess->to - linking->first_def] != guess->from)
            add_edge(linking, *guess);
    }
    free(marks);
}

/* A definition's edges must lie side by side. */
static void merge_edges(const struct linking *linking) {
    struct mt_workload *workload = linking->workload;
    uint32_t first = workload->defs.at[linking->first_def].first_edge;
    size_t count = workload->edges.count - first;
    struct mt_edge *own = mt_alloc(count, sizeof *own);
    if (count > 0)
        memcpy(own, workload->edges.at + first, count * sizeof *own);
    workload->edges.count = first;
    for (uint32_t id = linking->first_def; id < workload->defs.count; id++) {
        struct mt_def *def = &workload->defs.at[id];
        const struct mt_edge *edge = own + (def->first_edge - first);
        def->first_edge = (uint32_t)workload->edges.count;
        for (uint32_t i = 0; i < def->edge_count; i++)
            if (edge[i].from != MT_NONE)
                MT_PUSH(workload->edges, edge[i]);
        for (uint32_t i = linking->last_edge ? linking->last_edge[id - linking->first_def]
                                             : MT_NONE;
             i != MT_NONE; i = linking->edges.at[i].next_out) {
            MT_PUSH(workload->edges, linking->edges.at[i]);
            def->has_made_list |= linking->edges.at[i].is_for_list;
        }
        def->edge_count = (uint32_t)workload->edges.count - def->first_edge;
    }
    free(own);
}

static void link_defs(struct linking *linking) {
    struct mt_workload *workload = linking->workload;
    linking->last_edge = no_groups((uint32_t)workload->defs.count - linking->first_def);
    for (linking->def = linking->first_def; linking->def < workload->defs.count; linking->def++) {
        const struct mt_def *def = &workload->defs.at[linking->def];
        linking->is_for_list = true;
        mt_visit_paths(linking->index, def, MT_KEY_ITEMS_FROM, link_path, linking);
        linking->is_for_list = false;
        mt_visit_paths(linking->index, def, MT_KEY_INPUTS, link_path, linking);
        close_joins(linking);
        if (linking->own_output || linking->own_folder)
            return;
    }
    add_guesses(linking);
}

bool mt_add_file_edges(struct mt_workload *workload, uint32_t *culprit, struct mt_error *error) {
    struct linking linking = {.workload = workload,
                              .index = mt_index_outputs(workload),
                              .first_def = (uint32_t)workload->order.count};
    if (linking.first_def == workload->defs.count)
        return true;
    if (linking.index)
        link_defs(&linking);
    merge_edges(&linking);
    free(linking.last_edge);
    mt_map_release(&linking.linked);
    MT_RELEASE(linking.edges);
    MT_RELEASE(linking.guesses);
    MT_RELEASE(linking.joins);
    *culprit = linking.def;
    if (linking.own_folder)
        return mt_fail(
            error,
            "task \"%.200s\": its elements write into \"%.400s\", which all of them have "
            "as an input, so they would never be up to date; name the files that they "
            "read, or write elsewhere",
            workload->defs.at[linking.def].id, linking.own_folder);
    return !linking.own_output ||
           mt_fail(error,
                   "task \"%.200s\": one element reads \"%.400s\", which another makes, but the "
                   "elements of one array cannot wait for each other; write them as separate tasks",
                   workload->defs.at[linking.def].id, linking.own_output);
}
