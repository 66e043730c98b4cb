/* Unrolls a workload into nodes, arcs and costs. Tasks that have ended are left out. */
#include "model/join.h"
#include "model/requests.h"
#include "policies/planning.h"
#include "policies/policies.h"

#include <math.h>

struct link {
    uint32_t parent, child;
    int64_t transfer_us;
};

struct builder {
    const struct mt_plan_request *request;
    struct mt_graph *graph;
    MT_VEC(struct mt_node) nodes;
    MT_VEC(struct link) links;
    uint32_t *node_of_task, *end_of_def;
};

static void add_link(struct builder *builder, uint32_t parent, uint32_t child, int64_t bytes) {
    if (parent != MT_NONE && child != MT_NONE)
        MT_PUSH(
            builder->links,
            (struct link){parent, child, mt_transfer_us(bytes, builder->request->bytes_per_us)});
}

static uint32_t add_junction(struct builder *builder) {
    MT_PUSH(builder->nodes, (struct mt_node){.task = MT_NONE, .priority = INT32_MAX});
    return (uint32_t)builder->nodes.count - 1;
}

static uint32_t lanes_for(const struct mt_pool *pool, const struct mt_shape *shape) {
    int64_t per_unit = shape->cpus;
    if (mt_shape_takes_whole_agents(shape))
        per_unit = pool->tally.slots / MT_MAX(shape->layout == MT_LAYOUT_NODES
                                                  ? pool->tally.agents
                                                  : (int64_t)pool->hosts.count,
                                              1);
    return (uint32_t)MT_MAX(MT_MIN(per_unit * shape->width, pool->tally.slots), 1);
}

static void add_task_nodes(struct builder *builder) {
    const struct mt_plan_request *request = builder->request;
    MT_EACH (def, request->workload->defs) {
        struct mt_node node = {.priority = def->terms->priority,
                               .release_us = MT_MAX(def->submit_at_us, request->now_us)};
        for (node.task = def->first_task; node.task < def->first_task + def->task_count;
             node.task++) {
            struct mt_shape shape =
                mt_request_of(request->workload, def, node.task, MT_FIRST_STEPS).shape;
            node.lanes = lanes_for(request->pool, &shape);
            node.is_bound = shape.layout == MT_LAYOUT_SINGLE && shape.cpus == 1 &&
                            def->terms->max_parallel == 0;
            builder->node_of_task[node.task] =
                request->has_ended[node.task] ? MT_NONE : (uint32_t)builder->nodes.count;
            if (!request->has_ended[node.task])
                MT_PUSH(builder->nodes, node);
        }
    }
}

/* Several sources meet in a junction, so that a group's links do not grow with its pairs. */
static void add_join_links(struct builder *builder, const struct mt_edge *edge) {
    const struct mt_def *defs = builder->request->workload->defs.at;
    const uint32_t *node_of = builder->node_of_task;
    for (uint32_t group = 0; group < edge->join->group_count; group++) {
        struct mt_partners awaited = mt_join_members(&edge->join->from, group,
                                                     defs[edge->from].first_task),
                           waiting =
                               mt_join_members(&edge->join->to, group, defs[edge->to].first_task);
        if (awaited.count == 0 || waiting.count == 0)
            continue;
        uint32_t parent = node_of[mt_partner_at(awaited, 0)];
        if (awaited.count > 1) {
            parent = add_junction(builder);
            MT_PUSH(builder->graph->order, parent);
            for (uint32_t i = 0; i < awaited.count; i++)
                add_link(builder, node_of[mt_partner_at(awaited, i)], parent, 0);
        }
        for (uint32_t i = 0; i < waiting.count; i++)
            add_link(builder, parent, node_of[mt_partner_at(waiting, i)], edge->bytes);
    }
}

static void add_links_into(struct builder *builder, uint32_t id) {
    const struct mt_workload *workload = builder->request->workload;
    const struct mt_def *def = &workload->defs.at[id];
    uint32_t end = builder->end_of_def[id] =
        def->array ? add_junction(builder) : builder->node_of_task[def->first_task];
    for (const struct mt_edge *edge = workload->edges.at + def->first_edge;
         def->edge_count > 0 && edge < workload->edges.at + def->first_edge + def->edge_count;
         edge++) {
        uint32_t parent = edge->from_task == MT_NONE ? builder->end_of_def[edge->from]
                                                     : builder->node_of_task[edge->from_task];
        if (def->task_count == 0)
            add_link(builder, parent, end, 0);
        if (edge->join) {
            add_join_links(builder, edge);
            continue;
        }
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            if (edge->kind == MT_AFTER_EACH)
                parent =
                    builder
                        ->node_of_task[mt_def_partner(def, task, &workload->defs.at[edge->from])];
            add_link(builder, parent, builder->node_of_task[task], edge->bytes);
        }
    }
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        if (builder->node_of_task[task] != MT_NONE)
            MT_PUSH(builder->graph->order, builder->node_of_task[task]);
        if (def->array)
            add_link(builder, builder->node_of_task[task], end, 0);
    }
    if (def->array)
        MT_PUSH(builder->graph->order, end);
}

/* A counting sort: `first_parent` and `first_child` begin at the end of a node's arcs, and move
 * down to their start as the arcs are filled in. */
static void index_links(struct builder *builder) {
    struct mt_graph *graph = builder->graph;
    graph->parents = mt_alloc(builder->links.count, sizeof *graph->parents);
    graph->children = mt_alloc(builder->links.count, sizeof *graph->children);
    MT_EACH (link, builder->links) {
        graph->nodes[link->child].first_parent++;
        graph->nodes[link->parent].first_child++;
    }
    for (uint32_t node = 1; node <= graph->count; node++) {
        graph->nodes[node].first_parent += graph->nodes[node - 1].first_parent;
        graph->nodes[node].first_child += graph->nodes[node - 1].first_child;
    }
    MT_EACH (link, builder->links) {
        graph->parents[--graph->nodes[link->child].first_parent] =
            (struct mt_arc){link->parent, link->transfer_us};
        graph->children[--graph->nodes[link->parent].first_child] =
            (struct mt_arc){link->child, link->transfer_us};
    }
}

/* A task that fits nowhere is planned as if it fitted everywhere, and is not bound. */
static void fill_costs(struct mt_graph *graph, const struct mt_plan_request *request, uint32_t node,
                       int64_t typical_us) {
    const struct mt_pool *pool = request->pool;
    const struct mt_def *def =
        &request->workload->defs.at[mt_workload_def_of(request->workload, graph->nodes[node].task)];
    struct mt_task_request own =
        mt_request_of(request->workload, def, graph->nodes[node].task, MT_FIRST_STEPS);
    const struct mt_shape *shape = &own.shape;
    graph->nodes[node].is_bound &= mt_pool_fits(pool, shape, MT_WHEN_EMPTY);
    for (uint32_t agent = 0; agent < graph->agent_count; agent++) {
        int64_t estimate_us = own.estimate_us == MT_UNKNOWN_US ? typical_us : own.estimate_us;
        if (def->host_estimates)
            estimate_us = mt_def_estimate_on(def, mt_agent_host_name(pool, agent));
        bool can_run = !graph->nodes[node].is_bound ||
                       (pool->agents.at[agent].is_usable &&
                        mt_pool_fits_host(pool, shape, graph->agent_hosts[agent], MT_WHEN_EMPTY));
        graph->costs_us[(size_t)node * graph->agent_count + agent] =
            can_run
                ? llround(fmin((double)estimate_us / pool->agents.at[agent].speed, MT_FARTHEST_US))
                : MT_NEVER;
    }
}

struct mt_graph *mt_graph_create(const struct mt_plan_request *request) {
    const struct mt_pool *pool = request->pool;
    struct mt_graph *graph = mt_alloc(1, sizeof *graph);
    struct builder builder = {
        request, graph, .node_of_task = mt_alloc(request->workload->task_count, sizeof(uint32_t)),
        .end_of_def = mt_alloc(request->workload->defs.count, sizeof(uint32_t))};
    add_task_nodes(&builder);
    MT_EACH (def, request->workload->order)
        add_links_into(&builder, *def);
    graph->count = add_junction(&builder); /* one more, to end the last node's arcs */
    graph->nodes = builder.nodes.at;
    index_links(&builder);
    graph->agent_count = (uint32_t)pool->agents.count;
    graph->host_count = (uint32_t)pool->hosts.count;
    graph->agent_hosts = mt_alloc(graph->agent_count, sizeof *graph->agent_hosts);
    for (uint32_t agent = 0; agent < graph->agent_count; agent++) {
        graph->agent_hosts[agent] = pool->agents.at[agent].host;
        for (int64_t slot = 0;
             pool->agents.at[agent].is_usable && slot < mt_agent_slots(pool, agent)->capacity;
             slot++)
            MT_PUSH(graph->lanes, (struct mt_lane){agent, graph->agent_hosts[agent]});
    }
    graph->costs_us = mt_alloc((size_t)graph->count * graph->agent_count, sizeof *graph->costs_us);
    int64_t typical_us = mt_typical_estimate_us(request->workload);
    for (uint32_t node = 0; node < graph->count && graph->nodes[node].task != MT_NONE; node++)
        fill_costs(graph, request, node, typical_us);
    MT_RELEASE(builder.links);
    free(builder.node_of_task);
    free(builder.end_of_def);
    return graph;
}

void mt_graph_destroy(struct mt_graph *graph) {
    free(graph->nodes);
    free(graph->parents);
    free(graph->children);
    free(graph->agent_hosts);
    free(graph->costs_us);
    MT_RELEASE(graph->order);
    MT_RELEASE(graph->lanes);
    free(graph);
}
