#include "learn/problem.h"

#include "learn/generators.h"
#include "sim/simulator.h"

#include <math.h>

#define VALIDATION_SEED UINT64_MAX /* which --seed cannot be */

#define LARGE_SHARE 0.1

enum { FEWEST_TASKS = 20, MOST_TASKS = 130, MOST_LARGE_TASKS = 600, MOST_GENERATED_SLOTS = 120 };

bool mt_curriculum_check(const struct mt_curriculum *curriculum, struct mt_error *error) {
    struct mt_host_kind largest = {
        .count = 1, .agents = 1, .slots = MOST_GENERATED_SLOTS, .speed = 1, .memory_bytes = -1};
    struct mt_cluster generated = {.kinds = {&largest, 1, 1}};
    struct mt_pool *pool =
        mt_sim_pool(curriculum->cluster.kinds.count > 0 ? &curriculum->cluster : &generated,
                    MT_SLOTS_BIAS, false);
    bool valid = true;
    MT_EACH (workload, curriculum->workloads) {
        const char *source = (*workload)->source;
        bool has_estimates = false;
        MT_EACH (def, (*workload)->defs)
            has_estimates |= def->estimate_us > 0 && def->task_count > 0;
        valid =
            valid &&
            (has_estimates ||
             mt_fail(error, "%s: no task has an \"estimate\" above 0, so there is nothing to learn",
                     source)) &&
            (mt_sched_can_plan(*workload, pool) ||
             mt_fail(error, "%s: too many tasks and slots to plan ahead", source));
    }
    mt_pool_destroy(pool);
    return valid;
}

/* A detail with its default value, 0, is left out, so that older checkpoints still match. */
static uint64_t add_details(uint64_t hash, const int64_t *details, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (details[i] != 0)
            hash = mt_hash_pair(hash, mt_hash_pair(i, (uint64_t)details[i]));
    return hash;
}

static uint64_t add_host_kind(uint64_t hash, const struct mt_host_kind *kind) {
    hash = mt_hash_pair(mt_hash_pair(hash, mt_hash_bytes(&kind->speed, sizeof(double))),
                        mt_hash_pair(kind->count, mt_hash_pair(kind->agents, kind->slots)));
    const int64_t details[] = {kind->name ? (int64_t)mt_hash_text(kind->name) : 0, kind->gpus,
                               MT_MAX(kind->memory_bytes, 0)};
    return add_details(hash, details, MT_COUNT_OF(details));
}

static uint64_t add_def(uint64_t hash, const struct mt_def *def, const struct mt_shape *shape) {
    hash = mt_hash_pair(hash, mt_hash_pair(def->task_count, (uint64_t)def->estimate_us));
    for (const struct mt_host_estimate *on = def->host_estimates; on && on->host; on++)
        hash = mt_hash_pair(hash, mt_hash_pair(mt_hash_text(on->host), (uint64_t)on->duration_us));
    if (def->terms->series)
        hash = mt_hash_pair(hash, mt_hash_bytes(def->terms->series, def->terms->series_size));
    const int64_t details[] = {def->submit_at_us,   def->terms->priority, def->terms->max_parallel,
                               shape->layout,       shape->width - 1,     shape->cpus - 1,
                               shape->memory_bytes, shape->gpu_milli,     shape->need_count};
    return add_details(hash, details, MT_COUNT_OF(details));
}

uint64_t mt_curriculum_fingerprint(const struct mt_curriculum *curriculum) {
    const struct mt_cluster *cluster = &curriculum->cluster;
    uint64_t hash =
        mt_hash_pair(curriculum->seed, mt_hash_bytes(&cluster->bytes_per_us, sizeof(double)));
    MT_EACH (kind, cluster->kinds)
        hash = add_host_kind(hash, kind);
    MT_EACH (workload, curriculum->workloads) {
        MT_EACH (def, (*workload)->defs)
            hash = add_def(hash, def, mt_def_shape(*workload, def));
        MT_EACH (edge, (*workload)->edges) {
            hash = mt_hash_pair(mt_hash_pair(hash, (uint64_t)edge->bytes),
                                mt_hash_pair(edge->from, edge->to));
            const int64_t details[] = {edge->kind == MT_AFTER_EACH,
                                       edge->from_task == MT_NONE ? 0 : edge->from_task + 1};
            hash = add_details(hash, details, MT_COUNT_OF(details));
        }
    }
    return hash;
}

void mt_curriculum_release(struct mt_curriculum *curriculum) {
    MT_EACH (workload, curriculum->workloads)
        mt_workload_destroy(*workload);
    MT_RELEASE(curriculum->workloads);
    mt_cluster_release(&curriculum->cluster);
}

static struct mt_problem make_problem(const struct mt_workload *workload,
                                      const struct mt_cluster *cluster) {
    struct mt_pool *pool = mt_sim_pool(cluster, MT_SLOTS_BIAS, false);
    bool *has_ended = mt_alloc(workload->task_count, sizeof *has_ended);
    struct mt_plan_request request = {workload, pool, has_ended,
                                      .bytes_per_us = cluster->bytes_per_us};
    struct mt_problem problem = {.graph = mt_graph_create(&request)};
    problem.schedule = mt_schedule_create(problem.graph);
    problem.episode = mt_episode_create(problem.schedule);
    mt_plan_heft(problem.schedule, &request);
    problem.heft_us = problem.schedule->makespan_us;
    free(has_ended);
    mt_pool_destroy(pool);
    return problem;
}

struct mt_problem mt_problem_create(const struct mt_curriculum *curriculum, uint64_t number,
                                    bool is_for_validation) {
    struct mt_random random = {
        mt_hash_pair(is_for_validation ? VALIDATION_SEED : curriculum->seed, number), 0};
    double most = mt_random_chance(&random, LARGE_SHARE) ? MOST_LARGE_TASKS : MOST_TASKS,
           tasks = exp(mt_random_between(&random, log(FEWEST_TASKS), log(most)));
    size_t given = curriculum->workloads.count;
    struct mt_workload *workload = given > 0 ? curriculum->workloads.at[number % given]
                                             : mt_generate_workflow(&random, (uint32_t)tasks);
    struct mt_cluster generated = mt_generate_cluster(&random, workload);
    struct mt_problem problem = make_problem(
        workload, curriculum->cluster.kinds.count > 0 ? &curriculum->cluster : &generated);
    mt_cluster_release(&generated);
    if (given == 0)
        mt_workload_destroy(workload);
    return problem;
}

void mt_problem_release(struct mt_problem *problem) {
    mt_episode_destroy(problem->episode);
    mt_schedule_destroy(problem->schedule);
    mt_graph_destroy(problem->graph);
}

double mt_problem_loss(const struct mt_problem *problem) {
    return log((double)(problem->schedule->makespan_us + 1) / (double)(problem->heft_us + 1));
}
