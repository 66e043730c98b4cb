/* The list scheduler: puts nodes into the gaps of lanes. */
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

static struct mt_arrival arrival_of(const struct mt_schedule *schedule, uint32_t node) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_arrival arrival = mt_arrival_start(&graph->nodes[node]);
    MT_EACH_PARENT (parent, graph, node) {
        struct mt_lane_span slot = schedule->slots[parent->node];
        mt_arrival_add(&arrival, mt_host_of(graph, slot), slot.end_us, parent->transfer_us);
    }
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

static void occupy(struct mt_schedule *schedule, size_t lane, size_t index,
                   struct mt_lane_span slot) {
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

static struct mt_lane_span slot_at(uint32_t lane, int64_t start_us, int64_t cost_us) {
    return (struct mt_lane_span){lane, MT_MIN(start_us, MT_FARTHEST_US),
                                 MT_MIN(start_us + cost_us, MT_FARTHEST_US)};
}

static inline struct mt_fit fit_on(const struct mt_schedule *schedule, uint32_t node,
                                   struct mt_arrival arrival, uint32_t lane) {
    const struct mt_graph *graph = schedule->graph;
    int64_t cost_us = mt_cost_us(graph, node, graph->lanes.at[lane].agent),
            ready_us = mt_arrival_on(arrival, graph->lanes.at[lane].host);
    const struct mt_gap *gap =
        schedule->gaps[lane].at + first_fitting_gap(schedule, lane, ready_us, cost_us);
    return (struct mt_fit){slot_at(lane, MT_MAX(gap->from_us, ready_us), cost_us), gap};
}

struct mt_fit mt_schedule_fit(const struct mt_schedule *schedule, uint32_t node,
                              struct mt_arrival arrival, uint32_t lane) {
    return fit_on(schedule, node, arrival, lane);
}

static struct mt_lane_span place_narrow(struct mt_schedule *schedule, uint32_t node,
                                        struct mt_arrival arrival, uint32_t only_agent,
                                        const int64_t *penalties_us) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_fit best = {0};
    int64_t best_score = MT_NEVER;
    if (only_agent != MT_NONE && mt_cost_us(graph, node, only_agent) == MT_NEVER)
        only_agent = MT_NONE;
    for (uint32_t lane = 0; lane < graph->lanes.count; lane++) {
        uint32_t agent = graph->lanes.at[lane].agent;
        if (mt_cost_us(graph, node, agent) == MT_NEVER ||
            (only_agent != MT_NONE && agent != only_agent && graph->nodes[node].is_bound))
            continue;
        struct mt_fit fit = fit_on(schedule, node, arrival, lane);
        int64_t score = fit.slot.end_us + (penalties_us ? penalties_us[agent] : 0);
        if (score < best_score) {
            best = fit;
            best_score = score;
        }
    }
    occupy(schedule, best.slot.lane, (size_t)(best.gap - schedule->gaps[best.slot.lane].at),
           best.slot);
    return best.slot;
}

static struct mt_lane_span choose_lanes(const struct mt_schedule *schedule, uint32_t node,
                                        int64_t ready_us, mt_ids *chosen) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_heap by_end = {0};
    int64_t cost_us = 0;
    for (uint32_t lane = 0; lane < graph->lanes.count; lane++)
        mt_heap_push(&by_end, (struct mt_heap_entry){
                                  {MT_LAST(schedule->gaps[lane]).from_us, 0, 0}, lane, 0});
    while (chosen->count < graph->nodes[node].lanes) {
        struct mt_heap_entry next = mt_heap_pop(&by_end);
        MT_PUSH(*chosen, next.id);
        ready_us = MT_MAX(ready_us, next.key.first);
        cost_us = MT_MAX(cost_us, mt_cost_us(graph, node, graph->lanes.at[next.id].agent));
    }
    MT_RELEASE(by_end);
    return slot_at(MT_NONE, ready_us, cost_us);
}

struct mt_fit mt_schedule_fit_wide(const struct mt_schedule *schedule, uint32_t node,
                                   struct mt_arrival arrival) {
    mt_ids chosen = {0};
    struct mt_lane_span slot = choose_lanes(schedule, node, arrival.elsewhere_us, &chosen);
    MT_RELEASE(chosen);
    return (struct mt_fit){slot, NULL};
}

static struct mt_lane_span place_wide(struct mt_schedule *schedule, uint32_t node,
                                      int64_t ready_us) {
    mt_ids chosen = {0};
    struct mt_lane_span slot = choose_lanes(schedule, node, ready_us, &chosen);
    MT_EACH (lane, chosen)
        occupy(schedule, *lane, schedule->gaps[*lane].count - 1, slot);
    MT_RELEASE(chosen);
    return slot;
}

void mt_schedule_place(struct mt_schedule *schedule, uint32_t node, uint32_t agent,
                       const int64_t *penalties_us) {
    uint32_t lanes = schedule->graph->nodes[node].lanes;
    struct mt_arrival arrival = arrival_of(schedule, node);
    if (lanes == 1)
        schedule->slots[node] = place_narrow(schedule, node, arrival, agent, penalties_us);
    else
        schedule->slots[node] = lanes == 0 ? slot_at(MT_NONE, arrival.elsewhere_us, 0)
                                           : place_wide(schedule, node, arrival.elsewhere_us);
    MT_PUSH(schedule->placed, node);
    schedule->makespan_us = MT_MAX(schedule->makespan_us, schedule->slots[node].end_us);
}
