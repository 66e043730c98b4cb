/* Runs a planner, and turns its schedule into the timetable that the core follows. */
#include "policies/planning.h"

/* How long a task should wait for its lane: what it could lose by running on the slowest agent
 * instead, transfers included, plus a little for the drift that any plan has by then. */
static int64_t cost_of_straying_us(const struct mt_graph *graph, uint32_t node,
                                   struct mt_lane_span slot) {
    int64_t slowest_us = 0, in_us = 0, out_us = 0;
    for (uint32_t agent = 0; agent < graph->agent_count; agent++)
        if (mt_cost_us(graph, node, agent) != MT_NEVER)
            slowest_us = MT_MAX(slowest_us, mt_cost_us(graph, node, agent));
    MT_EACH_PARENT (parent, graph, node)
        in_us = MT_MAX(in_us, parent->transfer_us);
    MT_EACH_CHILD (child, graph, node)
        out_us = MT_MAX(out_us, child->transfer_us);
    int64_t own_us = slot.end_us - slot.start_us,
            drift_us = MT_MIN(own_us / 2, (slot.start_us - graph->nodes[node].release_us) / 20);
    return slowest_us - own_us + in_us + out_us + drift_us;
}

/* A lane's tasks are ordered by start, end and order of placing, so parents precede children. */
static void export(const struct mt_schedule *schedule, struct mt_timetable *timetable) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_heap by_start = {0};
    MT_EACH (lane, graph->lanes)
        MT_PUSH(timetable->lanes,
                (struct mt_planned_lane){.agent = lane->agent, .running = MT_NONE});
    for (size_t turn = 0; turn < schedule->placed.count; turn++) {
        uint32_t node = schedule->placed.at[turn];
        if (graph->nodes[node].task != MT_NONE)
            mt_heap_push(&by_start,
                         (struct mt_heap_entry){{schedule->slots[node].start_us,
                                                 schedule->slots[node].end_us, (int64_t)turn},
                                                node,
                                                0});
    }
    while (by_start.count > 0) {
        uint32_t node = mt_heap_pop(&by_start).id, task = graph->nodes[node].task;
        struct mt_lane_span slot = schedule->slots[node];
        timetable->entries[task] =
            (struct mt_planned_task){graph->nodes[node].is_bound, slot.start_us,
                                     slot.start_us + cost_of_straying_us(graph, node, slot)};
        if (graph->nodes[node].is_bound)
            MT_PUSH(timetable->lanes.at[slot.lane].tasks, task);
    }
    MT_RELEASE(by_start);
}

void mt_plan_with(mt_planner_fn *planner, const struct mt_plan_request *request,
                  struct mt_timetable *timetable) {
    struct mt_graph *graph = mt_graph_create(request);
    struct mt_schedule *schedule = mt_schedule_create(graph);
    planner(schedule, request);
    export(schedule, timetable);
    mt_schedule_destroy(schedule);
    mt_graph_destroy(graph);
}
