/* Tasks that wait for others, and lend what they hold. */
#include "rig.h"

#define JOBS                                                                                       \
    "[{'id': 'a', 'command': 'x', 'array': '1-9', 'max_parallel': 2, 'memory': '3G'},"             \
    " {'id': 'b', 'command': 'x', 'array': '1-9', 'gpus': 1, 'cpus': 2},"                          \
    " {'id': 'c', 'command': 'x', 'array': '1-4', 'nodes': 2},"                                    \
    " {'id': 'd', 'command': 'x', 'array': '1-30'},"                                               \
    " {'id': 'e', 'command': 'x', 'array': '1-6', 'priority': -1, 'preempt': 'suspend'},"          \
    " {'id': 'f', 'command': 'x', 'array': '1-6', 'priority': 1, 'after_each': 'e', 'procs': 3}]"
#define CLUSTER "gpus=1 memory=4G 2; gpus=1 memory=4G 2"

/* The rig checks the core's invariants after every event. */
TEST(tasks_that_lend_at_random_overbook_nothing_and_hold_nothing_up) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t dice = seed;
        struct rig *rig =
            rig_open(&(struct setup){.jobs = JOBS,
                                     .cluster = CLUSTER,
                                     .no_backfill = seed % 2,
                                     .dispatch = seed % 3 ? MT_DISPATCH_PUSH : MT_DISPATCH_PULL},
                     NULL);
        const mt_ids *live = mt_sched_live_bookings(rig->sched);
        for (rig_round(rig); live->count > 0; rig_round(rig)) {
            uint32_t id = live->at[random_below(&dice, live->count)];
            const struct mt_booking *booking = mt_sched_booking(rig->sched, id);
            if (booking->is_suspended)
                continue;
            if (random_below(&dice, 4) == 0) {
                rig_end(rig, id, MT_OUTCOME_SUCCEEDED);
                continue;
            }
            mt_sched_lend(rig->sched, id, random_below(&dice, 4) > 0);
            mt_sched_favour(rig->sched, (struct mt_span){3, 22, 30}, booking->task);
            rig_round(rig);
            for (uint32_t task = 0; mt_sched_is_at_rest(rig->sched) && task < 58; task++)
                expect(mt_sched_task(rig->sched, task).state != MT_WAITING,
                       "seed %u: only lenders run, and task %u waits", (unsigned)seed, task);
        }
        assert_int_equal(mt_sched_counts(rig->sched)[MT_SUCCEEDED], 64);
        assert_int_equal(rig->pool->tally.free_slots, 4);
        rig_close(rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_that_lend_at_random_overbook_nothing_and_hold_nothing_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
