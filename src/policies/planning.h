/* The planning policies share this graph, which has a node for each task, and this list scheduler,
 * which puts one node at a time into the gaps of the lanes.
 *
 * A lane is one slot of an agent. A task of one slot is bound to the lane where it is placed. A
 * wide task, which needs several, takes the lanes that fall free first. That only estimates its
 * effect: the core places it by its usual rules. An array's end is a node that takes no lane. */
#ifndef MT_POLICIES_PLANNING_H
#define MT_POLICIES_PLANNING_H

#include "sched/policy.h"

struct mt_arc {
    uint32_t node;
    int64_t transfer_us; /* between different hosts */
};

struct mt_node {
    uint32_t task;  /* MT_NONE for an array's end */
    uint32_t lanes; /* 0 for an array's end */
    int32_t priority;
    bool is_bound;
    int64_t release_us;
    size_t first_parent, first_child; /* a node's arcs end where the next node's begin */
};

struct mt_lane {
    uint32_t agent, host;
};

struct mt_graph {
    uint32_t count; /* the tasks in file order, then the arrays' ends */
    struct mt_node *nodes;
    struct mt_arc *parents, *children;
    mt_ids order; /* topological */
    uint32_t agent_count, host_count;
    uint32_t *agent_hosts;
    int64_t *costs_us; /* by node, then agent; MT_NEVER where it cannot run */
    MT_VEC(struct mt_lane) lanes;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `arc` is a name being declared */
#define MT_EACH_PARENT(arc, graph, node)                                                           \
    for (const struct mt_arc *arc = (graph)->parents + (graph)->nodes[node].first_parent;          \
         (arc) < (graph)->parents + (graph)->nodes[(node) + 1].first_parent; (arc)++)
#define MT_EACH_CHILD(arc, graph, node)                                                            \
    for (const struct mt_arc *arc = (graph)->children + (graph)->nodes[node].first_child;          \
         (arc) < (graph)->children + (graph)->nodes[(node) + 1].first_child; (arc)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline int64_t mt_cost_us(const struct mt_graph *graph, uint32_t node, uint32_t agent) {
    return graph->costs_us[(size_t)node * graph->agent_count + agent];
}

static inline size_t mt_parent_count(const struct mt_graph *graph, uint32_t node) {
    return graph->nodes[node + 1].first_parent - graph->nodes[node].first_parent;
}

struct mt_graph *mt_graph_create(const struct mt_plan_request *request);
void mt_graph_destroy(struct mt_graph *graph);
/* Averages `values`, which go by node and then agent, over the agents that can run `node`. */
double mt_mean_over_agents(const struct mt_graph *graph, const int64_t *values, uint32_t node);
/* By node: mean cost plus the longest way to the end, with transfers. The caller frees it. */
double *mt_upward_ranks(const struct mt_graph *graph);
/* A node's tail on an agent is the least time from its end there to the end of the schedule, if
 * every agent were free (PEFT's optimistic cost). By node, then agent. The caller frees it. */
int64_t *mt_optimistic_tails(const struct mt_graph *graph);
/* What orders ready nodes: priority, rank, then file order. */
struct mt_heap_entry mt_entry_by_rank(const struct mt_graph *graph, uint32_t node, double rank);
/* Lists all nodes, parents first, and otherwise by priority, rank, then file order. */
mt_ids mt_list_by_rank(const struct mt_graph *graph, const double *ranks);

struct mt_lane_span {
    uint32_t lane;
    int64_t start_us, end_us;
};

struct mt_gap {
    int64_t from_us, to_us;
};

struct mt_schedule {
    const struct mt_graph *graph;
    struct mt_lane_span *slots;  /* by node */
    MT_VEC(struct mt_gap) *gaps; /* by lane, ascending; the last is endless */
    mt_ids placed;
    int64_t makespan_us;
};

struct mt_schedule *mt_schedule_create(const struct mt_graph *graph);
void mt_schedule_destroy(struct mt_schedule *schedule);
void mt_schedule_clear(struct mt_schedule *schedule);
/* Puts a node whose parents are placed where it ends first, in the first gap that fits; ties go to
 * the lowest lane. `agent` limits the choice unless it is MT_NONE, and `penalties_us`, by agent,
 * are added for the comparison unless NULL. */
void mt_schedule_place(struct mt_schedule *schedule, uint32_t node, uint32_t agent,
                       const int64_t *penalties_us);

/* When a node's inputs would be on `host`, and when on any other. */
struct mt_arrival {
    uint32_t host; /* of the input that takes longest to arrive elsewhere */
    int64_t there_us, elsewhere_us;
};

static inline struct mt_arrival mt_arrival_start(const struct mt_node *node) {
    return (struct mt_arrival){MT_NONE, node->release_us, node->release_us};
}

static inline void mt_arrival_add(struct mt_arrival *arrival, uint32_t host, int64_t end_us,
                                  int64_t transfer_us) {
    int64_t sent_us = end_us + transfer_us;
    if (host != arrival->host)
        arrival->there_us = MT_MAX(arrival->there_us, MT_MIN(sent_us, arrival->elsewhere_us));
    if (sent_us > arrival->elsewhere_us) {
        arrival->host = host;
        arrival->elsewhere_us = sent_us;
    }
    arrival->there_us = MT_MAX(arrival->there_us, end_us);
}

static inline int64_t mt_arrival_on(struct mt_arrival arrival, uint32_t host) {
    return host == arrival.host ? arrival.there_us : arrival.elsewhere_us;
}

static inline uint32_t mt_host_of(const struct mt_graph *graph, struct mt_lane_span slot) {
    return slot.lane == MT_NONE ? MT_NONE : graph->lanes.at[slot.lane].host;
}

/* Where a node would go. Neither function changes the schedule. */
struct mt_fit {
    struct mt_lane_span slot;
    const struct mt_gap *gap; /* the gap that holds it, until the schedule changes; NULL if wide */
};

/* The lane's agent must be able to run the node. */
struct mt_fit mt_schedule_fit(const struct mt_schedule *schedule, uint32_t node,
                              struct mt_arrival arrival, uint32_t lane);
struct mt_fit mt_schedule_fit_wide(const struct mt_schedule *schedule, uint32_t node,
                                   struct mt_arrival arrival);

typedef void mt_planner_fn(struct mt_schedule *schedule, const struct mt_plan_request *request);

mt_planner_fn mt_plan_heft, mt_plan_cpop, mt_plan_peft;
/* Runs a planner, and gives its schedule to the core. */
void mt_plan_with(mt_planner_fn *planner, const struct mt_plan_request *request,
                  struct mt_timetable *timetable);

#endif
