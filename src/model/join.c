#include "model/join.h"

void mt_join_side_fill(struct mt_join_side *side, uint32_t *group_of, uint32_t count,
                       uint32_t group_count) {
    *side = (struct mt_join_side){.count = count,
                                  .group_of = group_of,
                                  .first = mt_alloc((size_t)group_count + 1, sizeof *side->first)};
    /* A counting sort: `first` starts at each group's end, and moves down as the group fills. */
    for (uint32_t position = 0; position < count; position++)
        if (group_of[position] != MT_NONE)
            side->first[group_of[position]]++;
    for (uint32_t group = 1; group <= group_count; group++)
        side->first[group] += side->first[group - 1];
    side->members = mt_alloc(side->first[group_count], sizeof *side->members);
    for (uint32_t position = count; position-- > 0;)
        if (group_of[position] != MT_NONE)
            side->members[--side->first[group_of[position]]] = position;
}

static void release_side(struct mt_join_side *side) {
    free(side->group_of);
    free(side->members);
    free(side->first);
    *side = (struct mt_join_side){0};
}

void mt_join_release(struct mt_join *join) {
    if (!join)
        return;
    release_side(&join->from);
    release_side(&join->to);
    join->group_count = 0;
}

struct mt_partners mt_join_members(const struct mt_join_side *side, uint32_t group,
                                   uint32_t first_task) {
    if (group == MT_NONE)
        return (struct mt_partners){0};
    return (struct mt_partners){first_task, side->first[group + 1] - side->first[group],
                                side->members + side->first[group]};
}

void mt_workload_join_last_edge(struct mt_workload *workload, struct mt_words on) {
    struct mt_join join = {0};
    if (on.size > 0)
        join.on = (struct mt_words){mt_arena_text(&workload->arena, on.at, on.size), on.size};
    MT_LAST(workload->edges).join = mt_arena_copy(&workload->arena, &join, sizeof join);
}

uint32_t mt_def_partner(const struct mt_def *def, uint32_t task, const struct mt_def *other) {
    uint32_t position = mt_array_paired_position(def->array, task - def->first_task, other->array);
    return position == MT_NONE ? MT_NONE : other->first_task + position;
}

struct mt_partners mt_edge_awaited(const struct mt_workload *workload, const struct mt_edge *edge,
                                   uint32_t task) {
    const struct mt_def *def = &workload->defs.at[edge->to],
                        *source = &workload->defs.at[edge->from];
    if (edge->join)
        return mt_join_members(&edge->join->from, edge->join->to.group_of[task - def->first_task],
                               source->first_task);
    if (edge->kind == MT_AFTER_EACH)
        return (struct mt_partners){mt_def_partner(def, task, source), 1, NULL};
    if (edge->from_task != MT_NONE)
        return (struct mt_partners){edge->from_task, 1, NULL};
    return (struct mt_partners){source->first_task, source->task_count, NULL};
}
