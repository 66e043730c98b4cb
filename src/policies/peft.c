/* Predict Earliest Finish Time (Arabnejad and Barbosa, 2014): looks ahead through a table of the
 * optimistic cost from each task, on each agent, to the end. */
#include "policies/planning.h"
#include "policies/policies.h"

/* `by_host` is scratch space. */
static void raise_by_child(const struct mt_graph *graph, const int64_t *table,
                           const struct mt_arc *child, int64_t *by_host, int64_t *row) {
    int64_t anywhere_us = MT_FARTHEST_US;
    for (uint32_t agent = 0; agent < graph->agent_count; agent++)
        by_host[graph->agent_hosts[agent]] = MT_FARTHEST_US;
    for (uint32_t agent = 0; agent < graph->agent_count; agent++) {
        int64_t cost_us = MT_MIN(mt_cost_us(graph, child->node, agent), MT_FARTHEST_US) +
                          table[(size_t)child->node * graph->agent_count + agent];
        by_host[graph->agent_hosts[agent]] = MT_MIN(by_host[graph->agent_hosts[agent]], cost_us);
        anywhere_us = MT_MIN(anywhere_us, cost_us + child->transfer_us);
    }
    for (uint32_t agent = 0; agent < graph->agent_count; agent++)
        row[agent] = MT_MAX(row[agent], MT_MIN(by_host[graph->agent_hosts[agent]], anywhere_us));
}

void mt_plan_peft(struct mt_schedule *schedule, const struct mt_plan_request *request) {
    const struct mt_graph *graph = schedule->graph;
    int64_t *table = mt_alloc((size_t)graph->count * graph->agent_count, sizeof *table);
    int64_t *by_host = mt_alloc(request->pool->hosts.count, sizeof *by_host);
    double *ranks = mt_alloc(graph->count, sizeof *ranks);
    for (size_t i = graph->order.count; i-- > 0;) {
        uint32_t node = graph->order.at[i];
        MT_EACH_CHILD (child, graph, node)
            raise_by_child(graph, table, child, by_host, table + (size_t)node * graph->agent_count);
        ranks[node] = mt_mean_over_agents(graph, table, node);
    }
    mt_ids list = mt_list_by_rank(graph, ranks);
    MT_EACH (node, list)
        mt_schedule_place(schedule, *node, MT_NONE, table + (size_t)*node * graph->agent_count);
    MT_RELEASE(list);
    free(ranks);
    free(by_host);
    free(table);
}

static void plan(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(mt_plan_peft, request, timetable);
}

const struct mt_policy mt_policy_peft = {
    .name = "peft", .order = mt_order_by_bottom_level, .may_reorder = true, .plan = plan};
