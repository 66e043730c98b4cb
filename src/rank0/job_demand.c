#include "rank0/job_demand.h"

#include "os/worker.h"
#include "rank0/hub.h"
#include "rundir/chain.h"

#include <math.h>

#define SHORTEST_INTERVAL_US (500 * MT_MILLISECOND_US)

enum { REST_PER_WORK = 200 };

struct mt_job_demand {
    const struct mt_run_context *run;
    struct mt_worker *worker;
    uint32_t wanted; /* the worker thread reads this while it works */
    int64_t next_us;
};

struct mt_job_demand *mt_job_demand_create(const struct mt_run_context *run) {
    if (run->options->batch_jobs == 0)
        return NULL;
    struct mt_job_demand *demand = mt_alloc(1, sizeof *demand);
    *demand = (struct mt_job_demand){.run = run, .worker = mt_worker_create(run->loop)};
    return demand;
}

void mt_job_demand_destroy(struct mt_job_demand *demand) {
    if (demand)
        mt_worker_destroy(demand->worker);
    free(demand);
}

/* Returns 0 while a job is on its way in, since the pool then says little. */
static double jobs_in_pool(const struct mt_job_demand *demand) {
    uint32_t count = 0;
    MT_EACH (job, demand->run->hub->jobs) {
        if ((*job)->stage < MT_JOB_WORKING)
            return 0;
        count += (*job)->stage == MT_JOB_WORKING && !(*job)->is_draining;
    }
    return demand->run->pool->tally.slots > 0 ? count : 0;
}

static struct mt_demand measure(const struct mt_job_demand *demand) {
    const struct mt_run_options *options = demand->run->options;
    int64_t end_us = demand->run->hub->own->news.terminate_us;
    return mt_sched_demand(demand->run->sched,
                           (struct mt_demand_limits){
                               .most_pools = options->batch_jobs / jobs_in_pool(demand),
                               .longest_us = end_us - options->process_start_us,
                               .groups_grow = options->has_named_group && options->batch_jobs > 1});
}

static void publish(void *context) {
    const struct mt_job_demand *demand = context;
    mt_chain_set_wanted(demand->run->run_dir, demand->wanted);
}

static void on_published(void *context) {
    (void)context;
}

int64_t mt_job_demand_step(struct mt_job_demand *demand, int64_t now_us) {
    if (!demand || !mt_worker_is_idle(demand->worker))
        return MT_NEVER;
    if (now_us < demand->next_us)
        return demand->next_us;
    if (jobs_in_pool(demand) == 0)
        return demand->next_us = now_us + SHORTEST_INTERVAL_US;
    int64_t began_us = mt_now_us();
    struct mt_demand measured = measure(demand);
    /* Tasks that need different things can share a job, so running ones alone ask for no more. */
    double pools = measured.has_waiting ? measured.pools : fmin(measured.pools, 1);
    uint32_t wanted = (uint32_t)fmin(fmax(ceil(pools * jobs_in_pool(demand) - 1e-6), 1), INT32_MAX);
    demand->next_us =
        now_us + MT_MAX((mt_now_us() - began_us) * REST_PER_WORK, SHORTEST_INTERVAL_US);
    if (wanted != demand->wanted) {
        demand->wanted = wanted;
        mt_worker_submit(demand->worker, publish, on_published, demand);
    }
    return demand->next_us;
}

bool mt_job_demand_awaits_jobs(const struct mt_job_demand *demand) {
    return demand && jobs_in_pool(demand) > 0 && measure(demand).awaits_growth;
}

bool mt_job_demand_close(const struct mt_job_demand *demand) {
    return !demand || mt_worker_is_idle(demand->worker);
}
