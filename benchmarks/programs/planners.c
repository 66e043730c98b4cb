/* What benchmarks/learned.py cannot get from `mtsched simulate`.
 *
 *   planners time FILE CLUSTER                     microseconds to plan, by HEFT and by `learned`
 *   planners perturbed FILE CLUSTER NOISE SEED     makespan of the best of 64 perturbed HEFT runs
 *   planners lookahead FILE CLUSTER NOISE SEED     makespan when the lookahead decides alone */
#include "formats/formats.h"
#include "os/loop.h"
#include "policies/learned.h"
#include "policies/policies.h"
#include "report/summary.h"
#include "sim/simulator.h"

#include <stdio.h>
#include <string.h>

#define PERTURBATION 0.2 /* each rank varies by up to this fraction */

enum { RUNS = 64, TIMINGS = 21 };

static void run_perturbed(struct mt_schedule *schedule, uint64_t seed, uint32_t run) {
    struct mt_random random = {mt_hash_pair(seed, run), 0};
    double *ranks = mt_upward_ranks(schedule->graph);
    for (uint32_t node = 0; run > 0 && node < schedule->graph->count; node++)
        ranks[node] *= mt_random_between(&random, 1 - PERTURBATION, 1 + PERTURBATION);
    mt_ids list = mt_list_by_rank(schedule->graph, ranks);
    mt_schedule_clear(schedule);
    MT_EACH (node, list)
        mt_schedule_place(schedule, *node, MT_NONE, NULL);
    MT_RELEASE(list);
    free(ranks);
}

static void keep_best_perturbed(struct mt_schedule *schedule,
                                const struct mt_plan_request *request) {
    uint32_t best = 0;
    int64_t best_us = MT_NEVER;
    for (uint32_t run = 0; run < RUNS; run++) {
        run_perturbed(schedule, request->seed, run);
        best = schedule->makespan_us < best_us ? run : best;
        best_us = MT_MIN(best_us, schedule->makespan_us);
    }
    run_perturbed(schedule, request->seed, best);
}

static void plan_perturbed(const struct mt_plan_request *request, struct mt_timetable *timetable) {
    mt_plan_with(keep_best_perturbed, request, timetable);
}

static uint32_t follow_lookahead(void *context, const struct mt_decision *decision) {
    (void)context;
    uint32_t pair = 0;
    while (decision->seen.rows[pair][MT_INPUT_LOOKS_BEST] == 0)
        pair++;
    return pair;
}

static int64_t time_plan(const struct mt_policy *policy, const struct mt_plan_request *request) {
    struct mt_timetable timetable = {
        .entries = mt_alloc(request->workload->task_count, sizeof *timetable.entries)};
    int64_t began_us = mt_now_us();
    policy->plan(request, &timetable);
    int64_t taken_us = mt_now_us() - began_us;
    MT_EACH (lane, timetable.lanes)
        MT_RELEASE(lane->tasks);
    MT_RELEASE(timetable.lanes);
    free(timetable.entries);
    return taken_us;
}

static void print_timings(const struct mt_workload *workload, const struct mt_pool *pool,
                          double bytes_per_us) {
    bool *has_ended = mt_alloc(workload->task_count, sizeof *has_ended);
    struct mt_plan_request request = {workload, pool, has_ended, .bytes_per_us = bytes_per_us};
    for (int i = 0; i < TIMINGS; i++) {
        printf("%lld ", (long long)time_plan(&mt_policy_heft, &request));
        printf("%lld\n", (long long)time_plan(&mt_policy_learned, &request));
    }
    free(has_ended);
}

static void print_makespan(char **argv, const struct mt_identities *identities,
                           struct mt_pool *pool, double bytes_per_us) {
    struct mt_policy perturbed = mt_policy_heft;
    perturbed.plan = plan_perturbed;
    struct mt_sched_options scheduling = {
        .policy = strcmp(argv[1], "perturbed") == 0 ? &perturbed : &mt_policy_learned,
        .learned = &(struct mt_learned_options){.player = follow_lookahead},
        .dispatch = MT_DISPATCH_PUSH,
        .backfill = true,
        .bytes_per_us = bytes_per_us,
        .seed = strtoull(argv[5], NULL, 10),
        .deadline_us = MT_NEVER};
    mt_buf journal = mt_simulate(identities, pool, &scheduling,
                                 &(struct mt_sim_options){.noise = strtod(argv[4], NULL)});
    struct mt_error error;
    struct mt_history *history = mt_history_parse(mt_reader_of(journal.at, journal.count), &error);
    printf("%.6f\n", mt_summarize(history).makespan_s);
    mt_history_destroy(history);
    MT_RELEASE(journal);
}

int main(int argc, char **argv) {
    struct mt_error error = {"usage: planners time|perturbed|lookahead FILE CLUSTER [NOISE SEED]"};
    struct mt_cluster cluster = {0};
    bool times = argc == 4 && strcmp(argv[1], "time") == 0;
    bool simulates =
        argc == 6 && (strcmp(argv[1], "perturbed") == 0 || strcmp(argv[1], "lookahead") == 0);
    struct mt_workload *workload =
        (times || simulates) && mt_cluster_read(&cluster, argv[3], &error)
            ? mt_workload_read(argv[2], &(struct mt_read_options){0}, &error)
            : NULL;
    struct mt_identities *identities = workload ? mt_identities_create(workload, 1) : NULL;
    struct mt_pool *pool = mt_sim_pool(&cluster, MT_SLOTS_BIAS, false);
    bool valid = workload && mt_identities_extend(identities, 1, &error);
    if (!valid)
        fprintf(stderr, "%s\n", error.text);
    else if (times)
        print_timings(workload, pool, cluster.bytes_per_us);
    else
        print_makespan(argv, identities, pool, cluster.bytes_per_us);
    mt_pool_destroy(pool);
    mt_identities_destroy(identities);
    mt_workload_destroy(workload);
    mt_cluster_release(&cluster);
    return valid ? EXIT_SUCCESS : 2;
}
