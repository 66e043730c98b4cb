/* Computes the inputs that the dense and recurrent networks get for a pair. Every input is a ratio,
 * squashed into (-1, 1), so that neither the unit of time nor the size of the problem matters.
 * Times here count from the earliest start on offer. */
#include "neural/matrix.h"
#include "policies/episode_lookahead.h"

#include <math.h>
#include <string.h>

enum { OF_DECISION = 12, OF_TASK = 20, OF_PAIR = MT_INPUTS - OF_DECISION - OF_TASK };

/* Ways in which a pair can be the best. */
enum measure {
    END,
    OUTLOOK,   /* its end plus its optimistic tail */
    CHILD,     /* the outlook of its main child, given that child's other inputs and busy agents */
    AHEAD_END, /* these come from the lookahead */
    AHEAD_MEAN_END,
    AHEAD_OUTLOOK,
    AHEAD_LEVEL, /* the view's `level`, plus the idle time that the pair adds */
    AHEAD_BOUND, /* the latest of the two above and the episode's `committed_us` */
    MEASURES
};

struct option {
    float start, cost, tail;
    float measures[MEASURES];
};

struct view {
    const struct mt_episode *episode;
    const struct mt_decision *decision;
    int64_t origin_us;
    struct option options[MT_MOST_PAIRS];
    struct mt_lookahead ahead;
    float best_of_task[MT_OFFERED_TASKS][MEASURES], best[MEASURES];
    float frontier;    /* how far the lanes are filled, weighted by speed */
    float ready_level; /* how far they would be filled with the ready tasks spread over them */
    float level;       /* the same with all tasks that are left */
    float path;        /* the worst of the offered tasks' best outlooks */
    float horizon;     /* the latest of all these: what the makespan is heading for */
    float step;        /* the mean duration of the offered tasks */
    float mean_speed;
};

static float flag(bool is_set) {
    return is_set ? 1 : 0;
}

static float since_origin(const struct view *view, int64_t time_us) {
    return (float)(time_us - view->origin_us);
}

static float lane_end(const struct view *view, uint32_t lane) {
    return since_origin(view, MT_LAST(view->episode->schedule->gaps[lane]).from_us);
}

/* The main child is tried on the agents on offer for its parent. */
static float child_outlook(const struct view *view, uint32_t task, uint32_t index) {
    const struct mt_episode *episode = view->episode;
    const struct mt_graph *graph = episode->schedule->graph;
    const struct mt_decision *decision = view->decision;
    const struct mt_pair *pair = &decision->pairs[index];
    const struct mt_arc *child = episode->prospects[pair->node].main_child;
    float best = INFINITY;
    if (!child || pair->agent == MT_NONE)
        return view->options[index].measures[OUTLOOK];
    struct mt_arrival arrival = episode->arrivals[child->node];
    mt_arrival_add(&arrival, graph->agent_hosts[pair->agent], pair->fit.slot.end_us,
                   child->transfer_us);
    for (uint32_t i = decision->first_pair[task]; i < decision->first_pair[task + 1]; i++) {
        uint32_t agent = decision->pairs[i].agent;
        int64_t start_us = MT_MAX(mt_arrival_on(arrival, graph->agent_hosts[agent]),
                                  decision->pairs[i].fit.slot.start_us);
        float outlook = since_origin(view, start_us + mt_tail_us(episode, child->node, agent)) +
                        (float)mt_cost_us(graph, child->node, agent);
        best = MT_MIN(best, outlook);
    }
    return best;
}

static void list_options(struct view *view) {
    const struct mt_decision *decision = view->decision;
    view->origin_us = MT_NEVER;
    for (uint32_t i = 0; i < decision->count; i++)
        view->origin_us = MT_MIN(view->origin_us, decision->pairs[i].fit.slot.start_us);
    for (uint32_t i = 0; i < decision->count; i++) {
        const struct mt_pair *pair = &decision->pairs[i];
        struct option *option = &view->options[i];
        option->start = since_origin(view, pair->fit.slot.start_us);
        option->cost = (float)(pair->fit.slot.end_us - pair->fit.slot.start_us);
        option->tail = (float)mt_tail_us(view->episode, pair->node, pair->agent);
        option->measures[END] = option->start + option->cost;
        option->measures[OUTLOOK] = option->measures[END] + option->tail;
    }
}

static void take_lookahead(struct view *view, uint32_t index) {
    float *measures = view->options[index].measures;
    measures[AHEAD_END] = view->ahead.last_end[index];
    measures[AHEAD_MEAN_END] = view->ahead.mean_end[index];
    measures[AHEAD_OUTLOOK] = view->ahead.outlook[index];
    measures[AHEAD_LEVEL] =
        view->level + view->ahead.idle[index] / (float)view->episode->total_speed;
    measures[AHEAD_BOUND] = MT_MAX(MT_MAX(measures[AHEAD_OUTLOOK], measures[AHEAD_LEVEL]),
                                   since_origin(view, view->episode->committed_us));
}

static void measure_options(struct view *view) {
    const struct mt_decision *decision = view->decision;
    for (size_t measure = 0; measure < MEASURES; measure++)
        view->best[measure] = INFINITY;
    for (uint32_t task = 0; task < decision->task_count; task++) {
        float *best = view->best_of_task[task];
        for (size_t measure = 0; measure < MEASURES; measure++)
            best[measure] = INFINITY;
        for (uint32_t i = decision->first_pair[task]; i < decision->first_pair[task + 1]; i++) {
            view->options[i].measures[CHILD] = child_outlook(view, task, i);
            take_lookahead(view, i);
            for (size_t measure = 0; measure < MEASURES; measure++) {
                best[measure] = MT_MIN(best[measure], view->options[i].measures[measure]);
                view->best[measure] = MT_MIN(view->best[measure], best[measure]);
            }
        }
    }
}

static void find_levels(struct view *view) {
    const struct mt_episode *episode = view->episode;
    const struct mt_graph *graph = episode->schedule->graph;
    double filled = 0;
    for (uint32_t lane = 0; lane < graph->lanes.count; lane++)
        filled += episode->speeds[graph->lanes.at[lane].agent] * lane_end(view, lane);
    view->mean_speed = (float)(episode->total_speed / (double)graph->lanes.count);
    view->frontier = (float)(filled / episode->total_speed);
    view->ready_level = (float)((filled + episode->ready_work_us) / episode->total_speed);
    view->level = (float)((filled + episode->work_left_us) / episode->total_speed);
}

static void find_scales(struct view *view) {
    const struct mt_episode *episode = view->episode;
    const struct mt_decision *decision = view->decision;
    double work_us = 0;
    for (uint32_t task = 0; task < decision->task_count; task++) {
        view->path = MT_MAX(view->path, view->best_of_task[task][OUTLOOK]);
        work_us += episode->prospects[decision->pairs[decision->first_pair[task]].node].work_us;
    }
    view->horizon = MT_MAX(MT_MAX(view->level, view->path),
                           MT_MAX(since_origin(view, episode->committed_us), 1));
    view->step = (float)(work_us / decision->task_count) / view->mean_speed + view->horizon / 1000;
}

static void describe_decision(const struct view *view, float *row) {
    const struct mt_episode *episode = view->episode;
    const struct mt_graph *graph = episode->schedule->graph;
    float horizon = view->horizon, lanes = (float)graph->lanes.count;
    const float inputs[OF_DECISION] = {
        8 * view->step / horizon,
        8 * (view->level - horizon) / horizon,
        4 * (view->path - horizon) / horizon,
        8 * (since_origin(view, episode->committed_us) - view->best[AHEAD_BOUND]) / horizon,
        2 * view->ready_level / horizon,
        (float)(episode->ready.count + view->decision->task_count) / lanes / 2,
        (float)(graph->count - episode->schedule->placed.count) / (2 * MT_LOOKAHEAD_TASKS),
        (float)view->origin_us / horizon,
        8 * (view->best[AHEAD_OUTLOOK] - view->best[AHEAD_LEVEL]) / horizon,
        (float)episode->top_speed / view->mean_speed - 1,
        lanes / (float)graph->agent_count - 1,
        (view->ready_level - view->frontier) / view->step / 2};
    memcpy(row, inputs, sizeof inputs);
}

static void describe_task(const struct view *view, uint32_t task, float *row) {
    const struct mt_episode *episode = view->episode;
    const struct mt_decision *decision = view->decision;
    const struct mt_graph *graph = episode->schedule->graph;
    uint32_t first = decision->first_pair[task], node = decision->pairs[first].node;
    const struct mt_prospect *prospect = &episode->prospects[node];
    const struct mt_arc *child = prospect->main_child;
    const struct option *option = &view->options[first];
    const float *best = view->best_of_task[task];
    float step = view->step, horizon = view->horizon,
          duration = prospect->work_us / view->mean_speed,
          below_top =
              (float)(episode->prospects[decision->pairs[0].node].rank_us - prospect->rank_us),
          second_end = option[first + 1 < decision->first_pair[task + 1]].measures[END];
    const float inputs[OF_TASK] = {
        flag(task == 0),
        (float)task / 2,
        2 * below_top / step,
        8 * below_top / horizon,
        duration / step,
        8 * duration / horizon,
        4 * (best[OUTLOOK] - horizon) / horizon,
        (best[OUTLOOK] - view->path) / step,
        2 * option->tail / horizon,
        option->tail / step / 2,
        option->start / step,
        2 * (second_end - best[END]) / step,
        2 * prospect->most_sent_us / step,
        prospect->all_sent_us / step / 2,
        prospect->children_work_us / view->mean_speed / step,
        2 * (float)(episode->arrivals[node].elsewhere_us - episode->arrivals[node].there_us) / step,
        (float)(graph->nodes[node + 1].first_child - graph->nodes[node].first_child) / 2,
        child ? (float)(episode->unplaced_parents[child->node] - 1) / 2 : -1,
        child ? 2 * (float)child->transfer_us / step : 0,
        child ? episode->prospects[child->node].work_us / view->mean_speed / step : 0};
    memcpy(row, inputs, sizeof inputs);
}

static void describe_pair(const struct view *view, uint32_t task, uint32_t index, float *row) {
    const struct mt_episode *episode = view->episode;
    const struct mt_pair *pair = &view->decision->pairs[index];
    const struct option *option = &view->options[index];
    const struct mt_arc *child = episode->prospects[pair->node].main_child;
    const struct mt_gap *gap = pair->fit.gap;
    const float *own = option->measures, *best = view->best_of_task[task];
    uint32_t host = mt_host_of(episode->schedule->graph, pair->fit.slot);
    float per_step = 1 / view->step, per_horizon = 1 / view->horizon,
          per_cost = 1 / (option->cost + view->step / 100), end = own[END],
          speed = gap ? (float)episode->speeds[pair->agent] : view->mean_speed,
          idle = gap ? (float)(pair->fit.slot.start_us - gap->from_us) : 0,
          room = gap && gap->to_us != MT_NEVER ? (float)(gap->to_us - pair->fit.slot.end_us) : -1;
    const float inputs[OF_PAIR] = {
        flag(index == view->decision->first_pair[task]),
        4 * (end - best[END]) * per_step,
        2 * (end - best[END]) * per_cost,
        16 * (end - best[END]) * per_horizon,
        4 * (own[OUTLOOK] - best[OUTLOOK]) * per_step,
        8 * (own[OUTLOOK] * per_horizon - 1),
        4 * (own[CHILD] - best[CHILD]) * per_step,
        8 * (own[CHILD] * per_horizon - 1),
        8 * (own[AHEAD_END] - view->best[AHEAD_END]) * per_step,
        16 * (own[AHEAD_MEAN_END] - view->best[AHEAD_MEAN_END]) * per_step,
        8 * (own[AHEAD_OUTLOOK] - view->best[AHEAD_OUTLOOK]) * per_step,
        64 * (own[AHEAD_OUTLOOK] - view->best[AHEAD_OUTLOOK]) * per_horizon,
        64 * (own[AHEAD_LEVEL] - view->best[AHEAD_LEVEL]) * per_horizon,
        64 * (own[AHEAD_BOUND] - view->best[AHEAD_BOUND]) * per_horizon,

        option->start * per_step,
        option->cost * per_step,
        4 * idle * per_step,
        16 * idle * per_horizon * speed / view->mean_speed,
        flag(room >= 0),
        MT_MAX(room, 0) * per_step,
        speed / view->mean_speed - 1,
        2 * (speed / (float)episode->top_speed - 1),
        (view->level - end) * per_cost,
        (view->level - end) * per_step / 2,
        2 * (view->ready_level - end) * per_cost,
        2 * (view->ready_level - end) * per_step,
        (option->start - view->frontier) * per_step,
        2 * (end - since_origin(view, episode->schedule->makespan_us)) * per_step,
        2 * (own[OUTLOOK] - since_origin(view, episode->committed_us)) * per_step,
        flag(host == episode->arrivals[pair->node].host),
        flag(child && host == episode->arrivals[child->node].host),
        [MT_INPUT_LOOKS_BEST - OF_DECISION - OF_TASK] =
            flag(own[AHEAD_BOUND] - view->best[AHEAD_BOUND] < view->horizon * 1e-5F)};
    memcpy(row, inputs, sizeof inputs);
}

void mt_describe_by_features(struct mt_episode *episode) {
    struct mt_decision *decision = &episode->decision;
    struct view view = {.episode = episode, .decision = decision};
    float shared[OF_DECISION + OF_TASK];
    list_options(&view);
    mt_look_ahead(episode, view.origin_us, &view.ahead);
    find_levels(&view);
    measure_options(&view);
    find_scales(&view);
    describe_decision(&view, shared);
    for (uint32_t task = 0; task < decision->task_count; task++) {
        describe_task(&view, task, shared + OF_DECISION);
        for (uint32_t i = decision->first_pair[task]; i < decision->first_pair[task + 1]; i++) {
            memcpy(decision->seen.rows[i], shared, sizeof shared);
            describe_pair(&view, task, i, decision->seen.rows[i] + OF_DECISION + OF_TASK);
        }
    }
    mt_squash(decision->seen.rows[0], (size_t)decision->count * MT_INPUTS);
}
