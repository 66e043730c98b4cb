/* Ranks each node by its distance from the end of the graph, and lists the nodes in that order. */
#include "policies/planning.h"

#include <math.h>

double mt_mean_over_agents(const struct mt_graph *graph, const int64_t *values, uint32_t node) {
    double sum = 0, count = 0;
    for (uint32_t agent = 0; agent < graph->agent_count; agent++) {
        if (mt_cost_us(graph, node, agent) != MT_NEVER) {
            sum += (double)values[(size_t)node * graph->agent_count + agent];
            count++;
        }
    }
    return sum / count;
}

double *mt_upward_ranks(const struct mt_graph *graph) {
    double *ranks = mt_alloc(graph->count, sizeof *ranks);
    for (size_t i = graph->order.count; i-- > 0;) {
        uint32_t node = graph->order.at[i];
        MT_EACH_CHILD (child, graph, node)
            ranks[node] = fmax(ranks[node], (double)child->transfer_us + ranks[child->node]);
        ranks[node] += mt_mean_over_agents(graph, graph->costs_us, node);
    }
    return ranks;
}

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

int64_t *mt_optimistic_tails(const struct mt_graph *graph) {
    int64_t *table = mt_alloc((size_t)graph->count * graph->agent_count, sizeof *table);
    int64_t *by_host = mt_alloc(graph->host_count, sizeof *by_host);
    for (size_t i = graph->order.count; i-- > 0;) {
        uint32_t node = graph->order.at[i];
        MT_EACH_CHILD (child, graph, node)
            raise_by_child(graph, table, child, by_host, table + (size_t)node * graph->agent_count);
    }
    free(by_host);
    return table;
}

struct mt_heap_entry mt_entry_by_rank(const struct mt_graph *graph, uint32_t node, double rank) {
    /* Rounded, so that ranks which are equal on paper are equal here. */
    return (struct mt_heap_entry){
        {-(int64_t)graph->nodes[node].priority, -llround(fmin(rank, MT_FARTHEST_US)), 0}, node, 0};
}

mt_ids mt_list_by_rank(const struct mt_graph *graph, const double *ranks) {
    mt_ids list = {0};
    struct mt_heap ready = {0};
    size_t *unlisted = mt_alloc(graph->count, sizeof *unlisted);
    for (uint32_t node = 0; node < graph->count; node++)
        if ((unlisted[node] = mt_parent_count(graph, node)) == 0)
            mt_heap_push(&ready, mt_entry_by_rank(graph, node, ranks[node]));
    while (ready.count > 0) {
        uint32_t node = mt_heap_pop(&ready).id;
        MT_PUSH(list, node);
        MT_EACH_CHILD (child, graph, node)
            if (--unlisted[child->node] == 0)
                mt_heap_push(&ready, mt_entry_by_rank(graph, child->node, ranks[child->node]));
    }
    MT_RELEASE(ready);
    free(unlisted);
    return list;
}
