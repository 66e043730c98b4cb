/* Simulated annealing from the best of HEFT, CPOP and PEFT. A candidate is an order of the tasks
 * and, for some, an agent; the list scheduler does the rest. The budget is counted in steps of
 * that scheduler, not in time, so a seed always gives the same plan. */
#include "base/random.h"
#include "policies/planning.h"
#include "policies/policies.h"

#include <math.h>
#include <string.h>

#define BUDGET_STEPS 1.2e8
#define FIRST_TEMPERATURE 4e-3 /* as fractions of the makespan */
#define LAST_TEMPERATURE 1e-4

enum { MOST_TRIALS_PER_TASK = 4000 };

struct candidate {
    uint32_t *list;
    uint32_t *agents; /* by node; MT_NONE: where it ends first */
};

struct search {
    struct mt_schedule *schedule;
    uint32_t count;
    struct mt_random random;
};

static uint32_t draw(struct search *search, uint32_t bound) {
    return mt_random_below(&search->random, bound);
}

static struct candidate create_candidate(const struct search *search) {
    return (struct candidate){mt_alloc(search->count, sizeof(uint32_t)),
                              mt_alloc(search->count, sizeof(uint32_t))};
}

static void copy_candidate(const struct search *search, struct candidate to,
                           struct candidate from) {
    memcpy(to.list, from.list, search->count * sizeof *to.list);
    memcpy(to.agents, from.agents, search->count * sizeof *to.agents);
}

/* Returns the makespan plus a tenth of the lanes' mean end. Many changes leave the makespan as it
 * is, and the mean end tells the search which of them are better. */
static double evaluate(struct search *search, struct candidate candidate) {
    struct mt_schedule *schedule = search->schedule;
    double ends_us = 0;
    mt_schedule_clear(schedule);
    for (uint32_t i = 0; i < search->count; i++)
        mt_schedule_place(schedule, candidate.list[i], candidate.agents[candidate.list[i]], NULL);
    for (size_t lane = 0; lane < schedule->graph->lanes.count; lane++)
        ends_us += (double)MT_LAST(schedule->gaps[lane]).from_us;
    return (double)schedule->makespan_us + 0.1 * ends_us / (double)schedule->graph->lanes.count;
}

static bool must_keep_order(const struct mt_graph *graph, uint32_t earlier, uint32_t later) {
    MT_EACH_CHILD (child, graph, earlier)
        if (child->node == later)
            return true;
    return graph->nodes[earlier].priority > graph->nodes[later].priority &&
           graph->nodes[earlier].task != MT_NONE;
}

/* Moves one entry towards a random place, as far as dependencies and priorities allow. */
static void shift(struct search *search, uint32_t *list) {
    uint32_t at = draw(search, search->count), goal = draw(search, search->count), node = list[at];
    for (; at < goal && !must_keep_order(search->schedule->graph, node, list[at + 1]); at++)
        list[at] = list[at + 1];
    for (; at > goal && !must_keep_order(search->schedule->graph, list[at - 1], node); at--)
        list[at] = list[at - 1];
    list[at] = node;
}

static void mutate(struct search *search, struct candidate candidate) {
    const struct mt_graph *graph = search->schedule->graph;
    uint32_t kind = draw(search, 10), node = draw(search, search->count);
    if (kind < 5)
        shift(search, candidate.list);
    else if (kind < 7)
        candidate.agents[node] = graph->lanes.at[draw(search, (uint32_t)graph->lanes.count)].agent;
    else
        candidate.agents[node] = MT_NONE;
}

/* Puts the best heuristic's plan into `best`, and returns its makespan. `free_start` gets the same
 * order with no fixed agents, which anneals better. */
static int64_t start_from_heuristics(struct search *search, const struct mt_plan_request *request,
                                     struct candidate best, struct candidate free_start) {
    static mt_planner_fn *const planners[] = {mt_plan_heft, mt_plan_cpop, mt_plan_peft};
    struct mt_schedule *schedule = search->schedule;
    int64_t best_us = MT_NEVER;
    for (size_t i = 0; i < MT_COUNT_OF(planners); i++) {
        mt_schedule_clear(schedule);
        planners[i](schedule, request);
        if (schedule->makespan_us >= best_us)
            continue;
        best_us = schedule->makespan_us;
        for (uint32_t node = 0; node < search->count; node++) {
            uint32_t lane = schedule->slots[node].lane;
            best.list[node] = free_start.list[node] = schedule->placed.at[node];
            best.agents[node] = lane == MT_NONE ? MT_NONE : schedule->graph->lanes.at[lane].agent;
            free_start.agents[node] = MT_NONE;
        }
    }
    return best_us;
}

static void anneal(struct mt_schedule *schedule, const struct mt_plan_request *request) {
    const struct mt_graph *graph = schedule->graph;
    struct search search = {schedule, graph->count, {request->seed, 0}};
    struct candidate best = create_candidate(&search), current = create_candidate(&search),
                     trial = create_candidate(&search);
    int64_t best_us = start_from_heuristics(&search, request, best, current);
    double steps_per_trial = (double)graph->count * (double)(graph->lanes.count + 2) +
                             (double)graph->nodes[graph->count].first_parent;
    uint32_t trials = graph->count < 2
                          ? 0
                          : (uint32_t)fmin(BUDGET_STEPS / steps_per_trial,
                                           (double)graph->count * MOST_TRIALS_PER_TASK);
    double score = evaluate(&search, current);
    for (uint32_t done = 0; done < trials; done++) {
        double temperature = (double)best_us * FIRST_TEMPERATURE *
                             pow(LAST_TEMPERATURE / FIRST_TEMPERATURE, (double)done / trials);
        copy_candidate(&search, trial, current);
        mutate(&search, trial);
        if (memcmp(trial.agents, current.agents, graph->count * sizeof *trial.agents) == 0)
            shift(&search, trial.list);
        double trial_score = evaluate(&search, trial);
        if (schedule->makespan_us < best_us) {
            best_us = schedule->makespan_us;
            copy_candidate(&search, best, trial);
        }
        if (trial_score - score <=
            -temperature * log((draw(&search, UINT32_MAX) + 1.0) / UINT32_MAX)) {
            copy_candidate(&search, current, trial);
            score = trial_score;
        }
    }
    evaluate(&search, best);
    uint32_t *blocks[] = {best.list,      best.agents, current.list,
                          current.agents, trial.list,  trial.agents};
    for (size_t i = 0; i < MT_COUNT_OF(blocks); i++)
        free(blocks[i]);
}

static void plan(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(anneal, request, timetable);
}

const struct mt_policy mt_policy_search = {.name = "search",
                                           .order = mt_order_by_bottom_level,
                                           .is_longest_first = true,
                                           .may_reorder = true,
                                           .plan = plan};
