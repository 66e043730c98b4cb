#include "policies/episode.h"

#include <math.h>
#include <string.h>

static void survey_nodes(struct mt_episode *episode) {
    const struct mt_graph *graph = episode->schedule->graph;
    double *ranks = mt_upward_ranks(graph);
    for (size_t i = graph->order.count; i-- > 0;) {
        uint32_t node = graph->order.at[i];
        struct mt_prospect *prospect = &episode->prospects[node];
        double longest_us = -1;
        prospect->rank_us = ranks[node];
        prospect->work_us = (float)mt_mean_over_agents(graph, graph->costs_us, node);
        MT_EACH_CHILD (child, graph, node) {
            prospect->most_sent_us = MT_MAX(prospect->most_sent_us, (float)child->transfer_us);
            prospect->all_sent_us += (float)child->transfer_us;
            prospect->children_work_us += episode->prospects[child->node].work_us /
                                          (float)mt_parent_count(graph, child->node);
            if (ranks[child->node] + (double)child->transfer_us > longest_us) {
                longest_us = ranks[child->node] + (double)child->transfer_us;
                prospect->main_child = child;
            }
        }
    }
    episode->by_rank = mt_list_by_rank(graph, ranks);
    free(ranks);
}

/* Derives each agent's speed from the costs, since estimates can differ by host. */
static void survey_agents(struct mt_episode *episode) {
    const struct mt_graph *graph = episode->schedule->graph;
    for (uint32_t agent = 0; agent < graph->agent_count; agent++) {
        double work_us = 1, cost_us = 1;
        for (uint32_t node = 0; node < graph->count; node++) {
            if (mt_cost_us(graph, node, agent) != MT_NEVER) {
                work_us += episode->prospects[node].work_us;
                cost_us += (double)mt_cost_us(graph, node, agent);
            }
        }
        episode->speeds[agent] = work_us / cost_us;
    }
    MT_EACH (lane, graph->lanes) {
        episode->total_speed += episode->speeds[lane->agent];
        episode->top_speed = fmax(episode->top_speed, episode->speeds[lane->agent]);
    }
}

struct mt_episode *mt_episode_create(struct mt_schedule *schedule) {
    const struct mt_graph *graph = schedule->graph;
    struct mt_episode *episode = mt_alloc(1, sizeof *episode);
    episode->decision.schedule = episode->schedule = schedule;
    episode->prospects = mt_alloc(graph->count, sizeof *episode->prospects);
    episode->tails_us = mt_optimistic_tails(graph);
    episode->speeds = mt_alloc(graph->agent_count, sizeof *episode->speeds);
    episode->arrivals = mt_alloc(graph->count, sizeof *episode->arrivals);
    episode->unplaced_parents = mt_alloc(graph->count, sizeof *episode->unplaced_parents);
    episode->unplaced = mt_alloc(graph->count + 1, sizeof *episode->unplaced);
    episode->window_places = mt_alloc(graph->count, sizeof *episode->window_places);
    memset(episode->window_places, 0xff, graph->count * sizeof *episode->window_places);
    survey_nodes(episode);
    survey_agents(episode);
    return episode;
}

void mt_episode_destroy(struct mt_episode *episode) {
    MT_RELEASE(episode->ready);
    free(episode->prospects);
    free(episode->tails_us);
    free(episode->speeds);
    free(episode->arrivals);
    free(episode->unplaced_parents);
    MT_RELEASE(episode->by_rank);
    free(episode->unplaced);
    free(episode->window_places);
    free(episode);
}

static double total_work_us(const struct mt_episode *episode, uint32_t node) {
    return (double)episode->prospects[node].work_us * episode->schedule->graph->nodes[node].lanes;
}

static void make_ready(struct mt_episode *episode, uint32_t node) {
    mt_heap_push(&episode->ready, mt_entry_by_rank(episode->schedule->graph, node,
                                                   episode->prospects[node].rank_us));
    episode->ready_work_us += total_work_us(episode, node);
}

static void restart(struct mt_episode *episode) {
    const struct mt_graph *graph = episode->schedule->graph;
    mt_schedule_clear(episode->schedule);
    memset(episode->decision.seen.history, 0, sizeof episode->decision.seen.history);
    episode->work_left_us = episode->ready_work_us = 0;
    episode->committed_us = 0;
    for (uint32_t i = 0, previous = graph->count; i <= graph->count; i++) {
        uint32_t node = i < graph->count ? episode->by_rank.at[i] : graph->count;
        episode->unplaced[previous].next = node;
        episode->unplaced[node].previous = previous;
        previous = node;
    }
    for (uint32_t node = 0; node < graph->count; node++) {
        episode->arrivals[node] = mt_arrival_start(&graph->nodes[node]);
        episode->work_left_us += total_work_us(episode, node);
        if ((episode->unplaced_parents[node] = mt_parent_count(graph, node)) == 0)
            make_ready(episode, node);
    }
}

static void place(struct mt_episode *episode, uint32_t node, uint32_t agent) {
    const struct mt_graph *graph = episode->schedule->graph;
    mt_schedule_place(episode->schedule, node, agent, NULL);
    struct mt_lane_span slot = episode->schedule->slots[node];
    struct mt_ring_link link = episode->unplaced[node];
    episode->unplaced[link.previous].next = link.next;
    episode->unplaced[link.next].previous = link.previous;
    episode->work_left_us -= total_work_us(episode, node);
    episode->ready_work_us -= total_work_us(episode, node);
    episode->committed_us =
        MT_MAX(episode->committed_us, slot.end_us + mt_tail_us(episode, node, agent));
    MT_EACH_CHILD (child, graph, node) {
        mt_arrival_add(&episode->arrivals[child->node], mt_host_of(graph, slot), slot.end_us,
                       child->transfer_us);
        if (--episode->unplaced_parents[child->node] == 0)
            make_ready(episode, child->node);
    }
}

/* Two agents count as one choice if the task would run alike on both, unless only one of them is on
 * the host that has the latest input of the task's main child. */
static bool is_same_choice(const struct mt_episode *episode, const struct mt_pair *one,
                           const struct mt_pair *other) {
    if (one->fit.slot.end_us != other->fit.slot.end_us ||
        one->fit.slot.start_us != other->fit.slot.start_us ||
        one->fit.gap->from_us != other->fit.gap->from_us)
        return false;
    const struct mt_arc *child = episode->prospects[one->node].main_child;
    const uint32_t *hosts = episode->schedule->graph->agent_hosts;
    uint32_t favoured = child ? episode->arrivals[child->node].host : MT_NONE;
    return (hosts[one->agent] == favoured) == (hosts[other->agent] == favoured);
}

/* Keeps the `most` pairs that end first, in that order. Returns the new count. */
static uint32_t shortlist(const struct mt_episode *episode, struct mt_pair *pairs, uint32_t count,
                          uint32_t most, struct mt_pair pair) {
    uint32_t at = 0;
    for (; at < count && pairs[at].fit.slot.end_us <= pair.fit.slot.end_us; at++)
        if (is_same_choice(episode, &pairs[at], &pair))
            return count;
    if (at == most)
        return count;
    count = MT_MIN(count + 1, most);
    for (uint32_t later = count - 1; later > at; later--)
        pairs[later] = pairs[later - 1];
    pairs[at] = pair;
    return count;
}

static uint32_t offer_agents(const struct mt_episode *episode, uint32_t node,
                             struct mt_pair *pairs) {
    const struct mt_schedule *schedule = episode->schedule;
    const struct mt_graph *graph = schedule->graph;
    struct mt_arrival arrival = episode->arrivals[node];
    if (graph->nodes[node].lanes > 1) {
        pairs[0] = (struct mt_pair){node, MT_NONE, mt_schedule_fit_wide(schedule, node, arrival)};
        return 1;
    }
    uint32_t count = 0, most = graph->nodes[node].is_bound ? MT_OFFERED_AGENTS : 1;
    for (uint32_t lane = 0; lane < graph->lanes.count; lane++) {
        uint32_t agent = graph->lanes.at[lane].agent;
        if (mt_cost_us(graph, node, agent) == MT_NEVER)
            continue;
        struct mt_fit best = mt_schedule_fit(schedule, node, arrival, lane);
        while (lane + 1 < graph->lanes.count && graph->lanes.at[lane + 1].agent == agent) {
            struct mt_fit fit = mt_schedule_fit(schedule, node, arrival, ++lane);
            best = fit.slot.end_us < best.slot.end_us ? fit : best;
        }
        count = shortlist(episode, pairs, count, most, (struct mt_pair){node, agent, best});
    }
    return count;
}

/* Takes the offered tasks out of `ready`, into `offered`. */
static void offer(struct mt_episode *episode, struct mt_heap_entry *offered) {
    struct mt_decision *decision = &episode->decision;
    const struct mt_graph *graph = episode->schedule->graph;
    decision->count = decision->task_count = 0;
    do {
        struct mt_heap_entry next = offered[decision->task_count] = mt_heap_pop(&episode->ready);
        decision->count += offer_agents(episode, next.id, decision->pairs + decision->count);
        decision->first_pair[++decision->task_count] = decision->count;
    } while (decision->task_count < MT_OFFERED_TASKS && episode->ready.count > 0 &&
             episode->ready.at[0].key.first == offered[0].key.first &&
             graph->nodes[episode->ready.at[0].id].lanes > 0);
    decision->seen.count = decision->count;
}

static void decide(struct mt_episode *episode, const struct mt_network *network,
                   mt_player_fn *player, void *context) {
    struct mt_decision *decision = &episode->decision;
    struct mt_observation *seen = &decision->seen;
    struct mt_heap_entry offered[MT_OFFERED_TASKS];
    offer(episode, offered);
    (network->kind == MT_NETWORK_DQTS ? mt_describe_as_dqts : mt_describe_by_features)(episode);
    mt_network_forward(network, seen, &decision->pass);
    uint32_t choice = player(context, decision);
    MT_ASSERT(choice < decision->count);
    struct mt_pair pair = decision->pairs[choice];
    memmove(seen->history[0], seen->history[1], sizeof seen->history - sizeof seen->history[0]);
    memcpy(seen->history[MT_HISTORY - 1], seen->rows[choice], sizeof seen->history[0]);
    for (uint32_t task = 0; task < decision->task_count; task++)
        if (offered[task].id != pair.node)
            mt_heap_push(&episode->ready, offered[task]);
    place(episode, pair.node, pair.agent);
}

void mt_episode_play(struct mt_episode *episode, const struct mt_network *network,
                     mt_player_fn *player, void *context) {
    restart(episode);
    while (episode->ready.count > 0) {
        if (episode->schedule->graph->nodes[episode->ready.at[0].id].lanes == 0)
            place(episode, mt_heap_pop(&episode->ready).id, MT_NONE);
        else
            decide(episode, network, player, context);
    }
}

uint32_t mt_play_greedily(void *context, const struct mt_decision *decision) {
    (void)context;
    return mt_best_value(decision->pass.values, decision->count);
}
