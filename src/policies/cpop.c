/* Critical Path On a Processor (Topcuoglu, Hariri and Wu, 2002): tasks go by the longest path
 * through them, and the critical path stays on the agent that is quickest for it. */
#include "policies/planning.h"
#include "policies/policies.h"

#include <math.h>

static double *path_lengths(const struct mt_graph *graph) {
    double *lengths = mt_upward_ranks(graph), *downward = mt_alloc(graph->count, sizeof *downward);
    MT_EACH (node, graph->order) {
        double end = downward[*node] + mt_mean_over_agents(graph, graph->costs_us, *node);
        MT_EACH_CHILD (child, graph, *node)
            downward[child->node] = fmax(downward[child->node], end + (double)child->transfer_us);
        lengths[*node] += downward[*node];
    }
    free(downward);
    return lengths;
}

/* The longer of two paths; the earlier node if they differ only by rounding. */
static uint32_t longer(const double *lengths, uint32_t best, uint32_t other) {
    if (best == MT_NONE || fabs(lengths[other] - lengths[best]) < 1)
        return MT_MIN(best, other);
    return lengths[other] > lengths[best] ? other : best;
}

/* Marks the critical path, and returns the agent for it. */
static uint32_t mark_critical_path(const struct mt_graph *graph, const double *lengths,
                                   bool *is_critical) {
    uint32_t node = MT_NONE, best_agent = 0;
    for (uint32_t entry = 0; entry < graph->count; entry++)
        if (mt_parent_count(graph, entry) == 0)
            node = longer(lengths, node, entry);
    double *totals = mt_alloc(graph->agent_count, sizeof *totals);
    for (uint32_t next = MT_NONE; node != MT_NONE; node = next, next = MT_NONE) {
        is_critical[node] = true;
        for (uint32_t agent = 0; agent < graph->agent_count; agent++)
            totals[agent] += (double)mt_cost_us(graph, node, agent);
        MT_EACH_CHILD (child, graph, node)
            next = longer(lengths, next, child->node);
    }
    for (uint32_t agent = 1; agent < graph->agent_count; agent++)
        best_agent = totals[agent] < totals[best_agent] ? agent : best_agent;
    free(totals);
    return best_agent;
}

void mt_plan_cpop(struct mt_schedule *schedule, const struct mt_plan_request *request) {
    const struct mt_graph *graph = schedule->graph;
    (void)request;
    double *lengths = path_lengths(graph);
    bool *is_critical = mt_alloc(graph->count, sizeof *is_critical);
    uint32_t agent = mark_critical_path(graph, lengths, is_critical);
    mt_ids list = mt_list_by_rank(graph, lengths);
    MT_EACH (node, list)
        mt_schedule_place(schedule, *node, is_critical[*node] ? agent : MT_NONE, NULL);
    MT_RELEASE(list);
    free(is_critical);
    free(lengths);
}

static void plan(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(mt_plan_cpop, request, timetable);
}

const struct mt_policy mt_policy_cpop = {.name = "cpop",
                                         .order = mt_order_by_bottom_level,
                                         .is_longest_first = true,
                                         .may_reorder = true,
                                         .plan = plan};
