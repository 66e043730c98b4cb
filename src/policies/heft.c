/* Heterogeneous Earliest Finish Time (Topcuoglu, Hariri and Wu, 2002): tasks are placed in the
 * order of their upward ranks, each where it ends first. */
#include "policies/planning.h"
#include "policies/policies.h"

void mt_plan_heft(struct mt_schedule *schedule, const struct mt_plan_request *request) {
    (void)request;
    double *ranks = mt_upward_ranks(schedule->graph);
    mt_ids list = mt_list_by_rank(schedule->graph, ranks);
    MT_EACH (node, list)
        mt_schedule_place(schedule, *node, MT_NONE, NULL);
    MT_RELEASE(list);
    free(ranks);
}

static void plan(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(mt_plan_heft, request, timetable);
}

const struct mt_policy mt_policy_heft = {.name = "heft",
                                         .order = mt_order_by_bottom_level,
                                         .is_longest_first = true,
                                         .may_reorder = true,
                                         .plan = plan};
