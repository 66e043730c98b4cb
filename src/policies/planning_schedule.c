/* The list scheduler, and the timetable that it leaves for the core. */
#include "policies/planning.h"

#include <string.h>

struct mt_schedule *mt_schedule_create(const struct mt_graph *graph) {
    struct mt_schedule *schedule = mt_alloc(1, sizeof *schedule);
    schedule->graph = graph;
    schedule->slots = mt_alloc(graph->count, sizeof *schedule->slots);
    schedule->gaps = mt_alloc(graph->lanes.count, sizeof *schedule->gaps);
    mt_schedule_clear(schedule);
    return schedule;
}

void mt_schedule_destroy(struct mt_schedule *schedule) {
    for (size_t lane = 0; lane < schedule->graph->lanes.count; lane++)
        MT_RELEASE(schedule->gaps[lane]);
    MT_RELEASE(schedule->placed);
    free(schedule->gaps);
    free(schedule->slots);
    free(schedule);
}

void mt_schedule_clear(struct mt_schedule *schedule) {
    for (size_t lane = 0; lane < schedule->graph->lanes.count; lane++) {
        schedule->gaps[lane].count = 0;
        MT_PUSH(schedule->gaps[lane], (struct mt_gap){0, MT_NEVER});
    }
    schedule->placed.count = 0;
    schedule->makespan_us = 0;
}

/* When its inputs would be on `host`: the latest from elsewhere, or the latest made there. */
struct arrival {
    uint32_t host; /* of the input that takes longest to arrive elsewhere */
    int64_t there_us, elsewhere_us;
};

static struct arrival arrival_of(const struct mt_schedule *schedule, uint32_t node) {
    const struct mt_graph *graph = schedule->graph;
    struct arrival arrival = {MT_NONE, graph->nodes[node].release_us,
                              graph->nodes[node].release_us};
    int64_t last_end_us = 0;
    MT_EACH_PARENT (parent, graph, node) {
        const struct mt_slot *slot = &schedule->slots[parent->node];
        uint32_t host = slot->lane == MT_NONE ? MT_NONE : graph->lanes.at[slot->lane].host;
        int64_t sent_us = slot->end_us + parent->transfer_us;
        last_end_us = MT_MAX(last_end_us, slot->end_us);
        if (host != arrival.host)
            arrival.there_us = MT_MAX(arrival.there_us, MT_MIN(sent_us, arrival.elsewhere_us));
        if (sent_us > arrival.elsewhere_us) {
            arrival.host = host;
            arrival.elsewhere_us = sent_us;
        }
    }
    arrival.there_us = MT_MAX(arrival.there_us, last_end_us);
    return arrival;
}

static size_t first_fitting_gap(const struct mt_schedule *schedule, size_t lane, int64_t ready_us,
                                int64_t cost_us) {
    const struct mt_gap *gaps = schedule->gaps[lane].at;
    size_t gap = schedule->gaps[lane].count - 1;
    for (size_t earlier = gap; earlier-- > 0 && gaps[earlier].to_us >= ready_us + cost_us;)
        if (gaps[earlier].to_us - gaps[earlier].from_us >= cost_us)
            gap = earlier;
    return gap;
}

static void occupy(struct mt_schedule *schedule, size_t lane, size_t index, struct mt_slot slot) {
    struct mt_gap whole = schedule->gaps[lane].at[index];
    struct mt_gap pieces[2];
    size_t count = 0, following = schedule->gaps[lane].count - index - 1;
    if (slot.start_us > whole.from_us)
        pieces[count++] = (struct mt_gap){whole.from_us, slot.start_us};
    if (slot.end_us < whole.to_us)
        pieces[count++] = (struct mt_gap){slot.end_us, whole.to_us};
    MT_RESERVE(schedule->gaps[lane], schedule->gaps[lane].count + 1);
    struct mt_gap *at = schedule->gaps[lane].at + index;
    memmove(at + count, at + 1, following * sizeof *at);
    memcpy(at, pieces, count * sizeof *at);
    schedule->gaps[lane].count = index + count + following;
}

static struct mt_slot slot_at(uint32_t lane, int64_t start_us, int64_t cost_us) {
    return (struct mt_slot){lane, MT_MIN(start_us, MT_FARTHEST_US),
                            MT_MIN(start_us + cost_us, MT_FARTHEST_US)};
}

static struct mt_slot place_narrow(struct mt_schedule *schedule, uint32_t node,
                                   struct arrival arrival, uint32_t only_agent,
                                   const int64_t *penalties_us) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_slot best = {0};
    size_t best_gap = 0;
    int64_t best_score = MT_NEVER;
    if (only_agent != MT_NONE && mt_cost_us(graph, node, only_agent) == MT_NEVER)
        only_agent = MT_NONE;
    for (uint32_t lane = 0; lane < graph->lanes.count; lane++) {
        uint32_t agent = graph->lanes.at[lane].agent;
        int64_t cost_us = mt_cost_us(graph, node, agent);
        if (cost_us == MT_NEVER ||
            (only_agent != MT_NONE && agent != only_agent && graph->nodes[node].is_bound))
            continue;
        int64_t ready_us =
            graph->lanes.at[lane].host == arrival.host ? arrival.there_us : arrival.elsewhere_us;
        size_t gap = first_fitting_gap(schedule, lane, ready_us, cost_us);
        struct mt_slot slot =
            slot_at(lane, MT_MAX(schedule->gaps[lane].at[gap].from_us, ready_us), cost_us);
        int64_t score = slot.end_us + (penalties_us ? penalties_us[agent] : 0);
        if (score < best_score) {
            best = slot;
            best_gap = gap;
            best_score = score;
        }
    }
    occupy(schedule, best.lane, best_gap, best);
    return best;
}

static struct mt_slot place_wide(struct mt_schedule *schedule, uint32_t node, int64_t ready_us) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_heap by_end = {0};
    mt_ids chosen = {0};
    int64_t cost_us = 0;
    for (uint32_t lane = 0; lane < graph->lanes.count; lane++)
        mt_heap_push(&by_end, (struct mt_heap_entry){
                                  {MT_LAST(schedule->gaps[lane]).from_us, 0, 0}, lane, 0});
    while (chosen.count < graph->nodes[node].lanes) {
        struct mt_heap_entry next = mt_heap_pop(&by_end);
        MT_PUSH(chosen, next.id);
        ready_us = MT_MAX(ready_us, next.key.first);
        cost_us = MT_MAX(cost_us, mt_cost_us(graph, node, graph->lanes.at[next.id].agent));
    }
    struct mt_slot slot = slot_at(MT_NONE, ready_us, cost_us);
    MT_EACH (lane, chosen)
        occupy(schedule, *lane, schedule->gaps[*lane].count - 1, slot);
    MT_RELEASE(by_end);
    MT_RELEASE(chosen);
    return slot;
}

void mt_schedule_place(struct mt_schedule *schedule, uint32_t node, uint32_t agent,
                       const int64_t *penalties_us) {
    uint32_t lanes = schedule->graph->nodes[node].lanes;
    struct arrival arrival = arrival_of(schedule, node);
    if (lanes == 1)
        schedule->slots[node] = place_narrow(schedule, node, arrival, agent, penalties_us);
    else
        schedule->slots[node] = lanes == 0 ? slot_at(MT_NONE, arrival.elsewhere_us, 0)
                                           : place_wide(schedule, node, arrival.elsewhere_us);
    MT_PUSH(schedule->placed, node);
    schedule->makespan_us = MT_MAX(schedule->makespan_us, schedule->slots[node].end_us);
}

/* What it could lose by running on the worst agent instead, inputs and outputs included; and
 * a little for the drift that any plan has by then. */
static int64_t cost_of_straying_us(const struct mt_graph *graph, uint32_t node,
                                   struct mt_slot slot) {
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

/* Lanes run in the order of start, end and placing, which keeps parents before their children. */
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
        struct mt_slot slot = schedule->slots[node];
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
