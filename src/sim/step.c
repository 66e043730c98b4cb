#include "sim/step.h"

#include "base/text.h"
#include "base/units.h"

#include <string.h>

enum { CHART_COLUMNS = 60, MOST_CHARTED_LANES = 32 };

static char *task_id(const struct mt_stepper *stepper, const struct mt_graph *graph,
                     uint32_t node) {
    const struct mt_workload *workload = stepper->workload;
    uint32_t task = graph->nodes[node].task;
    mt_buf id = {0};
    mt_def_add_task_id(&id, &workload->defs.at[mt_workload_def_of(workload, task)], task);
    return mt_buf_text(&id);
}

static bool is_busy(const struct mt_schedule *schedule, uint32_t lane, int64_t time_us) {
    MT_EACH (gap, schedule->gaps[lane])
        if (gap->from_us <= time_us && time_us < gap->to_us)
            return false;
    return true;
}

static void show_lane(const struct mt_stepper *stepper, const struct mt_schedule *schedule,
                      uint32_t lane) {
    char chart[CHART_COLUMNS + 1] = {0};
    for (int column = 0; column < CHART_COLUMNS; column++) {
        double time_us = (column + 0.5) / CHART_COLUMNS * (double)schedule->makespan_us;
        chart[column] = is_busy(schedule, lane, (int64_t)time_us) ? '#' : '.';
    }
    uint32_t last = MT_NONE, agent = schedule->graph->lanes.at[lane].agent;
    MT_EACH (node, schedule->placed)
        if (schedule->slots[*node].lane == lane &&
            (last == MT_NONE || schedule->slots[*node].end_us >= schedule->slots[last].end_us))
            last = *node;
    char *id = last == MT_NONE ? mt_strdup("") : task_id(stepper, schedule->graph, last);
    mt_print_line(stderr, "  rank %-3u %s %10.3f s  %s", agent + 1, chart,
                  (double)MT_LAST(schedule->gaps[lane]).from_us / 1e6, id);
    free(id);
}

static void show_schedule(const struct mt_stepper *stepper, const struct mt_schedule *schedule) {
    size_t lanes = schedule->graph->lanes.count;
    fprintf(stderr, "\nDecision %u of %u. The schedule so far ends at %.3f s:\n",
            stepper->decisions, stepper->workload->task_count, (double)schedule->makespan_us / 1e6);
    for (uint32_t lane = 0; lane < MT_MIN(lanes, MOST_CHARTED_LANES); lane++)
        show_lane(stepper, schedule, lane);
    if (lanes > MOST_CHARTED_LANES)
        fprintf(stderr, "  and %zu more slots\n", lanes - MOST_CHARTED_LANES);
}

static void show_pairs(const struct mt_stepper *stepper, const struct mt_decision *decision,
                       uint32_t best) {
    fprintf(stderr, "  %2s %9s %12s %12s %5s %-12s %s\n", "N", "Q, %", "START s", "END s", "RANK",
            "HOST", "TASK");
    for (uint32_t i = 0; i < decision->count; i++) {
        const struct mt_pair *pair = &decision->pairs[i];
        char *id = task_id(stepper, decision->schedule->graph, pair->node), rank[16] = "-";
        if (pair->agent != MT_NONE)
            snprintf(rank, sizeof rank, "%u", pair->agent + 1);
        mt_print_line(
            stderr, "%c %2u %9.3f %12.3f %12.3f %5s %-12s %s", i == best ? '*' : ' ', i + 1,
            (decision->pass.values[i] - decision->pass.values[best]) * MT_VALUE_UNIT * 100,
            (double)pair->fit.slot.start_us / 1e6, (double)pair->fit.slot.end_us / 1e6, rank,
            pair->agent == MT_NONE ? "several" : mt_agent_host_name(stepper->pool, pair->agent),
            id);
        free(id);
    }
}

/* Leaves `*choice` as it is to accept it. False if the answer makes no sense. */
static bool read_answer(struct mt_stepper *stepper, uint32_t count, uint32_t *choice) {
    char *line = NULL, word[16] = "", more;
    size_t capacity = 0;
    struct mt_error error;
    int64_t number;
    bool has_ended = getline(&line, &capacity, stdin) < 0;
    int words = has_ended ? 0 : sscanf(line, "%15s %c", word, &more);
    free(line);
    stepper->is_left_alone = has_ended || (words == 1 && strcasecmp(word, "c") == 0);
    if (stepper->is_left_alone || words <= 0)
        return true;
    if (words > 1 || !mt_parse_integer(word, 1, count, &number, &error))
        return false;
    *choice = (uint32_t)number - 1;
    return true;
}

uint32_t mt_play_by_asking(void *context, const struct mt_decision *decision) {
    struct mt_stepper *stepper = context;
    uint32_t choice = mt_play_greedily(NULL, decision);
    if (stepper->is_left_alone)
        return choice;
    stepper->decisions++;
    fflush(stdout);
    show_schedule(stepper, decision->schedule);
    show_pairs(stepper, decision, choice);
    do
        fprintf(stderr, "Enter accepts *; 1 to %u takes that one; c accepts all the rest: ",
                decision->count);
    while (!read_answer(stepper, decision->count, &choice));
    fprintf(stderr, "took %u\n", choice + 1);
    return choice;
}
