/* The state of DQTS (Tong et al., 2020): one value per pair, a mix of its agent's load and its
 * duration, each normalised and weighted by how much it varies (the entropy weight method). A row
 * holds the whole grid of these, the pair's own value, and its place in the grid. */
#include "policies/episode.h"

#include <math.h>
#include <string.h>

enum {
    OWN = MT_MOST_PAIRS,
    TASK_PLACES,
    AGENT_PLACES = TASK_PLACES + MT_OFFERED_TASKS,
    USED_INPUTS = AGENT_PLACES + MT_OFFERED_AGENTS
};

_Static_assert((int)USED_INPUTS <= (int)MT_DQTS_INPUTS, "the state must fit the network");

/* Scales the values to run from 0 to 1, and returns one minus their entropy. */
static double normalize(double *values, uint32_t count) {
    double least = INFINITY, most = -INFINITY, sum = 0, entropy = 0;
    for (uint32_t i = 0; i < count; i++)
        least = fmin(least, values[i]), most = fmax(most, values[i]);
    for (uint32_t i = 0; i < count; i++)
        sum += values[i] = most > least ? (values[i] - least) / (most - least) : 0;
    for (uint32_t i = 0; i < count; i++)
        entropy -= values[i] > 0 ? values[i] / sum * log(values[i] / sum) : 0;
    return sum > 0 ? 1 - entropy / log(count) : 0;
}

void mt_describe_as_dqts(struct mt_episode *episode) {
    struct mt_decision *decision = &episode->decision;
    double loads[MT_MOST_PAIRS] = {0}, durations[MT_MOST_PAIRS] = {0};
    for (uint32_t i = 0; i < decision->count; i++) {
        struct mt_lane_span slot = decision->pairs[i].fit.slot;
        loads[i] =
            (double)(slot.lane == MT_NONE ? slot.start_us
                                          : MT_LAST(episode->schedule->gaps[slot.lane]).from_us);
        durations[i] = (double)(slot.end_us - slot.start_us);
    }
    double load_weight = normalize(loads, decision->count),
           duration_weight = normalize(durations, decision->count),
           weights = fmax(load_weight + duration_weight, 1e-9);
    float grid[MT_MOST_PAIRS] = {0};
    memset(decision->seen.rows, 0, decision->count * sizeof decision->seen.rows[0]);
    for (uint32_t task = 0; task < decision->task_count; task++) {
        for (uint32_t i = decision->first_pair[task]; i < decision->first_pair[task + 1]; i++) {
            uint32_t place = i - decision->first_pair[task];
            float *row = decision->seen.rows[i];
            row[OWN] = grid[task * MT_OFFERED_AGENTS + place] =
                (float)(1 - (load_weight * loads[i] + duration_weight * durations[i]) / weights);
            row[TASK_PLACES + task] = row[AGENT_PLACES + place] = 1;
        }
    }
    for (uint32_t i = 0; i < decision->count; i++)
        memcpy(decision->seen.rows[i], grid, sizeof grid);
}
