#include "model/withdrawal.h"

#include "model/extras.h"
#include "model/join.h"

static void list_chain(const struct mt_workload *workload, uint32_t edge, mt_ids *dependents) {
    for (; edge != MT_NONE; edge = workload->edges.at[edge].next_out)
        if (!workload->defs.at[workload->edges.at[edge].to].is_withdrawn)
            MT_PUSH(*dependents, workload->edges.at[edge].to);
}

void mt_def_list_dependents(const struct mt_workload *workload, uint32_t id, mt_ids *dependents) {
    const struct mt_def *def = &workload->defs.at[id];
    list_chain(workload, def->first_out, dependents);
    for (uint32_t i = 0; workload->first_out_by_task.count > 0 && i < def->task_count; i++)
        list_chain(workload, mt_map_get(&workload->first_out_by_task, def->first_task + i),
                   dependents);
}

void mt_workload_repeat_edges(struct mt_workload *workload, uint32_t id) {
    const struct mt_def *def = &workload->defs.at[id];
    struct mt_edges written = mt_def_written_edges(workload, def);
    MT_RESERVE(workload->edges, workload->edges.count + written.count);
    written = mt_def_written_edges(workload, def); /* they may have moved */
    for (uint32_t i = 0; i < written.count; i++) {
        struct mt_edge edge = written.at[i];
        mt_workload_add_edge(workload, edge.kind, edge.name, edge.bytes);
        MT_LAST(workload->edges).is_by_position = edge.is_by_position;
        if (edge.join)
            mt_workload_join_last_edge(workload, edge.join->on);
    }
}

void mt_workload_repeat_def(struct mt_workload *workload, uint32_t id) {
    struct mt_def def = workload->defs.at[id];
    MT_PUSH(workload->parts, (struct mt_part){(uint32_t)workload->defs.count,
                                              mt_def_source(workload, &workload->defs.at[id])});
    def.first_edge = (uint32_t)workload->edges.count;
    mt_workload_repeat_edges(workload, id);
    def.edge_count = (uint32_t)workload->edges.count - def.first_edge;
    def.first_task = workload->task_count;
    def.first_out = MT_NONE;
    def.is_withdrawn = def.has_made_list = false;
    def.borrows_array = def.may_be_flawed = true;
    if (def.extras) {
        def.extras = mt_arena_copy(&workload->arena, def.extras, sizeof *def.extras);
        def.extras->flaw = NULL;
        def.extras->written = (struct mt_edges){0};
    }
    MT_PUSH(workload->defs, def);
    workload->task_count += def.task_count;
}

void mt_workload_remove(struct mt_workload *workload, const bool *is_removed) {
    MT_ASSERT(workload->order.count == 0 && !workload->files);
    uint32_t defs = 0, edges = 0;
    size_t part = 0;
    workload->task_count = 0;
    for (uint32_t id = 0; id <= workload->defs.count; id++) {
        for (; part < workload->parts.count && workload->parts.at[part].first_def == id; part++)
            workload->parts.at[part].first_def = defs;
        if (id == workload->defs.count)
            break;
        struct mt_def def = workload->defs.at[id];
        if (is_removed[id]) {
            mt_array_destroy(def.array);
            continue;
        }
        for (uint32_t i = 0; i < def.edge_count; i++) {
            workload->edges.at[edges + i] = workload->edges.at[def.first_edge + i];
            workload->edges.at[edges + i].to = defs;
        }
        def.first_edge = edges;
        def.first_task = workload->task_count;
        edges += def.edge_count;
        workload->task_count += def.task_count;
        workload->defs.at[defs++] = def;
    }
    workload->defs.count = defs;
    workload->edges.count = edges;
}
