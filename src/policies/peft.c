/* Predict Earliest Finish Time (Arabnejad and Barbosa, 2014): looks ahead through a table of the
 * optimistic cost from each task, on each agent, to the end. */
#include "policies/planning.h"
#include "policies/policies.h"

void mt_plan_peft(struct mt_schedule *schedule, const struct mt_plan_request *request) {
    (void)request;
    const struct mt_graph *graph = schedule->graph;
    int64_t *table = mt_optimistic_tails(graph);
    double *ranks = mt_alloc(graph->count, sizeof *ranks);
    for (uint32_t node = 0; node < graph->count; node++)
        ranks[node] = mt_mean_over_agents(graph, table, node);
    mt_ids list = mt_list_by_rank(graph, ranks);
    MT_EACH (node, list)
        mt_schedule_place(schedule, *node, MT_NONE, table + (size_t)*node * graph->agent_count);
    MT_RELEASE(list);
    free(ranks);
    free(table);
}

static void plan(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(mt_plan_peft, request, timetable);
}

const struct mt_policy mt_policy_peft = {.name = "peft",
                                         .order = mt_order_by_bottom_level,
                                         .is_longest_first = true,
                                         .may_reorder = true,
                                         .plan = plan};
