/* scheduler_alone AGENTS TASKS drives the core with simulated agents of 4 slots, 8 to a host, one
 * event and one round at a time, and prints the processor time per task in microseconds. */
#include "base/hash.h"
#include "formats/formats.h"
#include "policies/policies.h"
#include "sched/sched.h"

#include <stdio.h>
#include <time.h>

enum { AGENTS_PER_HOST = 8, SLOTS_PER_AGENT = 4 };

static struct mt_pool *make_pool(long agents) {
    struct mt_pool *pool = mt_pool_create(MT_SLOTS_BIAS);
    for (uint32_t agent = 0; agent < agents; agent++) {
        if (agent % AGENTS_PER_HOST == 0)
            mt_pool_add_host(pool,
                             &(struct mt_host_spec){.name = "host", .memory_bytes = MT_UNLIMITED});
        mt_pool_add_agent(
            pool, &(struct mt_agent_spec){agent / AGENTS_PER_HOST, "default", SLOTS_PER_AGENT, 1});
    }
    return pool;
}

/* The next task to end is drawn at random, as with memoryless lengths. That costs the driver
 * nothing, and is the worst case for the caches. */
static void play(struct mt_sched *sched) {
    const mt_ids *live = mt_sched_live_bookings(sched);
    for (int64_t now_us = 0;; now_us++) {
        mt_sched_round(sched, now_us);
        for (struct mt_action action; mt_sched_next_action(sched, &action);)
            continue;
        if (live->count == 0)
            return;
        mt_sched_task_ended(sched, now_us,
                            live->at[mt_hash_pair(0, (uint64_t)now_us) % live->count],
                            MT_OUTCOME_SUCCEEDED);
    }
}

int main(int argc, char **argv) {
    long agents = argc == 3 ? strtol(argv[1], NULL, 10) : 0,
         tasks = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    struct mt_error error = {"usage: scheduler_alone AGENTS TASKS"};
    char *text = mt_format("[{\"array\": \"1-%ld\"}]", tasks);
    struct mt_workload *workload =
        agents > 0 ? mt_workload_parse("tasks", text, &(struct mt_read_options){0}, &error) : NULL;
    free(text);
    if (!workload || !mt_workload_resolve(workload, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 2;
    }
    struct mt_pool *pool = make_pool(agents);
    struct mt_sched *sched =
        mt_sched_create(workload, pool,
                        &(struct mt_sched_options){.policy = &mt_policy_blevel,
                                                   .dispatch = MT_DISPATCH_PUSH,
                                                   .backfill = true,
                                                   .deadline_us = MT_NEVER});
    clock_t began = clock();
    mt_sched_admit(sched, 0);
    play(sched);
    printf("%.4f\n", (double)(clock() - began) / CLOCKS_PER_SEC * 1e6 / (double)tasks);
    bool all_ran = mt_sched_counts(sched)[MT_SUCCEEDED] == tasks;
    mt_sched_destroy(sched);
    mt_pool_destroy(pool);
    mt_workload_destroy(workload);
    return all_ran ? EXIT_SUCCESS : EXIT_FAILURE;
}
