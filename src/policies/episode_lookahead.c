/* The lookahead follows all pairs at once: every inner loop runs over the pairs, without branches,
 * so that it vectorises. The window is the few tasks and lanes that it considers. */
#include "policies/episode_lookahead.h"

#include "neural/matrix.h"

#include <string.h>

enum {
    PAIRS = MT_PADDED_PAIRS,
    MOST_LANES = 24,
    MOST_TASKS = MT_LOOKAHEAD_TASKS + MT_OFFERED_TASKS
};

#define FOREVER 1e30F
#define EACH_PAIR for (size_t pair = 0; pair < PAIRS; pair++)

struct lane {
    uint32_t id, agent;
    int32_t host;
    float speed;
    float free_from[PAIRS], gap_from[PAIRS], gap_to[PAIRS];
};

struct task {
    uint32_t node, parent_count;
    struct {
        uint32_t task;
        float transfer;
    } parents[MOST_TASKS]; /* those in the window */
    float end[PAIRS];
    int32_t host[PAIRS];
};

/* Where one task goes. */
struct choice {
    float start[PAIRS], end[PAIRS], tail[PAIRS];
    int32_t lane[PAIRS], host[PAIRS]; /* -1: none */
};

struct window {
    const struct mt_episode *episode;
    const struct mt_graph *graph;
    int64_t origin_us;
    uint32_t task_count, lane_count;
    struct task tasks[MOST_TASKS];
    struct lane lanes[MOST_LANES];
    struct choice first; /* the pairs themselves */
    uint32_t first_node[PAIRS];
};

/* Selects by bit masks, since `x = c ? y : x` compiles to masked stores, which are slow. */
static inline int32_t pick_index(bool condition, int32_t yes, int32_t no) {
    return no ^ ((no ^ yes) & -(int32_t)condition);
}

static inline float pick(bool condition, float yes, float no) {
    union {
        float real;
        int32_t bits;
    } one = {yes}, other = {no};
    one.bits = pick_index(condition, one.bits, other.bits);
    return one.real;
}

static void add_task(struct window *window, uint32_t *places, uint32_t node) {
    window->tasks[window->task_count].node = node;
    window->tasks[window->task_count].parent_count = 0;
    places[node] = window->task_count++;
}

static void choose_tasks(struct window *window, struct mt_episode *episode) {
    const struct mt_decision *decision = &episode->decision;
    uint32_t *places = episode->window_places;
    for (uint32_t node = episode->unplaced[window->graph->count].next;
         node < window->graph->count && window->task_count < MT_LOOKAHEAD_TASKS;
         node = episode->unplaced[node].next)
        add_task(window, places, node);
    for (uint32_t i = 0; i < decision->count; i++)
        if (places[decision->pairs[i].node] == MT_NONE)
            add_task(window, places, decision->pairs[i].node);
    for (uint32_t parent = 0; parent < window->task_count; parent++) {
        MT_EACH_CHILD (arc, window->graph, window->tasks[parent].node) {
            struct task *child =
                places[arc->node] == MT_NONE ? NULL : &window->tasks[places[arc->node]];
            if (child && child->parent_count < MOST_TASKS) {
                child->parents[child->parent_count].task = parent;
                child->parents[child->parent_count++].transfer = (float)arc->transfer_us;
            }
        }
    }
    for (uint32_t task = 0; task < window->task_count; task++)
        places[window->tasks[task].node] = MT_NONE;
}

/* Adds the lane unless the window has it, and returns its index in the window. */
static int32_t add_lane(struct window *window, uint32_t id, const struct mt_gap *gap) {
    const struct mt_schedule *schedule = window->episode->schedule;
    for (uint32_t known = 0; known < window->lane_count; known++)
        if (window->lanes[known].id == id)
            return (int32_t)known;
    const struct mt_gap *last = &MT_LAST(schedule->gaps[id]);
    /* The window keeps one gap per lane: the pair's own, or else the largest of the last few. */
    if (gap == last || !gap) {
        gap = NULL;
        for (size_t back = 1; back < MT_MIN(schedule->gaps[id].count, 4); back++)
            if (!gap || (last - back)->to_us - (last - back)->from_us > gap->to_us - gap->from_us)
                gap = last - back;
    }
    struct lane *lane = &window->lanes[window->lane_count];
    lane->id = id;
    lane->agent = window->graph->lanes.at[id].agent;
    lane->host = (int32_t)window->graph->lanes.at[id].host;
    lane->speed = (float)window->episode->speeds[lane->agent];
    float free_from = (float)(last->from_us - window->origin_us),
          gap_from = gap ? (float)(gap->from_us - window->origin_us) : -FOREVER,
          gap_to = gap ? (float)(gap->to_us - window->origin_us) : -FOREVER;
    EACH_PAIR {
        lane->free_from[pair] = free_from;
        lane->gap_from[pair] = gap_from;
        lane->gap_to[pair] = gap_to;
    }
    return (int32_t)window->lane_count++;
}

static void add_pairs(struct window *window) {
    const struct mt_episode *episode = window->episode;
    const struct mt_decision *decision = &episode->decision;
    struct choice *first = &window->first;
    EACH_PAIR {
        const struct mt_pair *own = &decision->pairs[pair < decision->count ? pair : 0];
        struct mt_lane_span slot = own->fit.slot;
        window->first_node[pair] = own->node;
        first->start[pair] = (float)(slot.start_us - window->origin_us);
        first->end[pair] = (float)(slot.end_us - window->origin_us);
        first->tail[pair] = (float)mt_tail_us(episode, own->node, own->agent);
        first->lane[pair] = own->fit.gap ? add_lane(window, slot.lane, own->fit.gap) : -1;
        first->host[pair] = own->fit.gap ? window->lanes[first->lane[pair]].host : -1;
    }
}

struct candidate {
    uint32_t lane, turn; /* its place among its agent's lanes that are free as soon */
    int64_t free_us;
};

/* Fills the window with the lanes that fall free first. Among equals, agents take turns, and the
 * agents on offer go first. */
static void add_soonest_lanes(struct window *window) {
    const struct mt_schedule *schedule = window->episode->schedule;
    struct candidate soonest[MOST_LANES + 1];
    uint32_t count = 0, turn = 0;
    for (uint32_t id = 0; id < window->graph->lanes.count; id++) {
        uint32_t agent = window->graph->lanes.at[id].agent, at = count;
        if (id == 0 || agent != window->graph->lanes.at[id - 1].agent) {
            turn = MOST_LANES;
            for (uint32_t known = 0; known < window->lane_count; known++)
                turn = window->lanes[known].agent == agent ? 0 : turn;
        }
        struct candidate next = {id, turn,
                                 MT_MAX(MT_LAST(schedule->gaps[id]).from_us, window->origin_us)};
        turn += next.free_us == window->origin_us;
        for (; at > 0 &&
               (soonest[at - 1].free_us == next.free_us ? soonest[at - 1].turn > next.turn
                                                        : soonest[at - 1].free_us > next.free_us);
             at--)
            soonest[at] = soonest[at - 1];
        soonest[at] = next;
        count = MT_MIN(count + 1, MOST_LANES);
    }
    for (uint32_t i = 0; i < count && window->lane_count < MOST_LANES; i++)
        add_lane(window, soonest[i].lane, NULL);
}

MT_VECTORISED static void find_ready(const struct window *window, const struct task *task,
                                     int32_t host, float *restrict ready) {
    float from_placed =
        (float)(mt_arrival_on(window->episode->arrivals[task->node], (uint32_t)host) -
                window->origin_us);
    EACH_PAIR
        ready[pair] = from_placed;
    for (uint32_t i = 0; i < task->parent_count; i++) {
        const struct task *parent = &window->tasks[task->parents[i].task];
        float transfer = task->parents[i].transfer;
        EACH_PAIR {
            float here = parent->end[pair] + (parent->host[pair] == host ? 0 : transfer);
            ready[pair] = MT_MAX(ready[pair], here);
        }
    }
}

MT_VECTORISED static void choose(const struct window *window, const struct task *task,
                                 struct choice *restrict best) {
    float ready[PAIRS], starts[PAIRS];
    bool takes_lane = window->graph->nodes[task->node].lanes == 1;
    EACH_PAIR {
        best->start[pair] = best->tail[pair] = 0;
        best->end[pair] = FOREVER;
        best->lane[pair] = best->host[pair] = -1;
    }
    for (int32_t index = 0; index < (int32_t)window->lane_count; index++) {
        const struct lane *lane = &window->lanes[index];
        int32_t host = lane->host;
        float cost = (float)mt_cost_us(window->graph, task->node, lane->agent),
              tail = (float)mt_tail_us(window->episode, task->node, lane->agent);
        find_ready(window, task, host, ready);
        EACH_PAIR {
            float in_gap = MT_MAX(ready[pair], lane->gap_from[pair]),
                  after_all = MT_MAX(ready[pair], lane->free_from[pair]);
            starts[pair] = in_gap + cost <= lane->gap_to[pair] ? in_gap : after_all;
        }
        const float *start = takes_lane ? starts : ready;
        EACH_PAIR {
            bool is_better = start[pair] + cost < best->end[pair];
            best->start[pair] = pick(is_better, start[pair], best->start[pair]);
            best->tail[pair] = pick(is_better, tail, best->tail[pair]);
            best->lane[pair] = pick_index(is_better, index, best->lane[pair]);
            best->host[pair] = pick_index(is_better, host, best->host[pair]);
            best->end[pair] = MT_MIN(start[pair] + cost, best->end[pair]);
        }
    }
    EACH_PAIR
        best->lane[pair] = takes_lane ? best->lane[pair] : -1;
}

MT_VECTORISED static void occupy(struct lane *restrict lane, int32_t index,
                                 const struct choice *restrict choice, float *restrict idle) {
    float speed = lane->speed;
    EACH_PAIR {
        float start = choice->start[pair], end = choice->end[pair],
              free_from = lane->free_from[pair], from = lane->gap_from[pair],
              to = lane->gap_to[pair];
        bool is_here = choice->lane[pair] == index, is_last = is_here & (start >= free_from),
             is_in_gap = is_here & (start >= from) & (end <= to),
             makes_gap = is_last & (start - free_from > to - from),
             keeps_front = start - from > to - end;
        float added = pick(is_last, start - free_from, start - end);
        idle[pair] += pick(is_here, added * speed, 0);
        lane->free_from[pair] = pick(is_last, end, free_from);
        from = pick(is_in_gap & !keeps_front, end, from);
        to = pick(is_in_gap & keeps_front, start, to);
        lane->gap_from[pair] = pick(makes_gap, free_from, from);
        lane->gap_to[pair] = pick(makes_gap, start, to);
    }
}

MT_VECTORISED static void follow(struct window *restrict window, struct task *restrict task,
                                 struct mt_lookahead *restrict result) {
    const struct choice *first = &window->first;
    struct choice choice;
    float share = 1 / (float)window->task_count;
    uint32_t node = task->node;
    choose(window, task, &choice);
    EACH_PAIR {
        bool is_placed = window->first_node[pair] == node;
        float end = is_placed ? first->end[pair] : choice.end[pair],
              outlook = end + (is_placed ? first->tail[pair] : choice.tail[pair]);
        task->end[pair] = end;
        task->host[pair] = is_placed ? first->host[pair] : choice.host[pair];
        choice.lane[pair] = pick_index(is_placed, -1, choice.lane[pair]);
        result->mean_end[pair] += end * share;
        result->last_end[pair] = MT_MAX(result->last_end[pair], end);
        result->outlook[pair] = MT_MAX(result->outlook[pair], outlook);
    }
    for (int32_t lane = 0; lane < (int32_t)window->lane_count; lane++)
        occupy(&window->lanes[lane], lane, &choice, result->idle);
}

void mt_look_ahead(struct mt_episode *episode, int64_t origin_us, struct mt_lookahead *result) {
    struct window window; /* large, and filled only as far as it is used */
    window.episode = episode;
    window.graph = episode->schedule->graph;
    window.origin_us = origin_us;
    window.task_count = window.lane_count = 0;
    memset(result, 0, sizeof *result);
    choose_tasks(&window, episode);
    add_pairs(&window);
    add_soonest_lanes(&window);
    for (int32_t lane = 0; lane < (int32_t)window.lane_count; lane++)
        occupy(&window.lanes[lane], lane, &window.first, result->idle);
    for (uint32_t task = 0; task < window.task_count; task++)
        follow(&window, &window.tasks[task], result);
}
