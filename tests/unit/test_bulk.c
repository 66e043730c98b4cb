/* Long tasks that are sent in bulk, and many sizes of memory. */
#include "rig.h"

#define MANY "{'id': 'a', 'command': 'x', 'array': '1-200', 'estimate': 1}"
#define TWO_HOSTS "4*1; 4*1"

enum { SLOTS = 8 };

static struct rig *open_in_bulk(const char *jobs, uint32_t deadline_s) {
    return rig_open(
        &(struct setup){
            .jobs = jobs, .cluster = TWO_HOSTS, .bulk_from = 1, .deadline_s = deadline_s},
        NULL);
}

TEST(long_tasks_are_queued_only_where_they_end_often) {
    struct rig *rig = rig_open(&(struct setup){.jobs = "[" MANY "]", .cluster = TWO_HOSTS}, NULL);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_int_equal(rig->actions[MT_ACTION_QUEUE], 0);
    rig_close(rig);

    rig = open_in_bulk("[" MANY "]", 0);
    rig_round(rig);
    assert_int_equal(mt_sched_hold_us(rig->sched, 0), MT_SECOND_US / 2);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_int_equal(rig->actions[MT_ACTION_START], SLOTS);
    assert_int_equal(rig->now_us, 200 / SLOTS * MT_SECOND_US);
    rig_close(rig);
}

TEST(one_agent_starts_a_hosts_tasks_on_the_slots_that_the_policy_chose) {
    for (int policy = MT_SLOTS_BIAS; policy <= MT_SLOTS_ROUND_ROBIN; policy++) {
        struct setup setup = {.jobs = "[{'command': 'x', 'array': '1-6', 'estimate': 1}]",
                              .cluster = "2 2; 1 1",
                              .slot_policy = (enum mt_slot_policy)policy};
        struct rig *plain = rig_open(&setup, NULL);
        setup.bulk_from = 1;
        struct rig *bulk = rig_open(&setup, NULL);
        rig_round(plain);
        rig_round(bulk);
        for (uint32_t id = 0; id < 6; id++) {
            uint32_t chosen = mt_sched_booking(plain->sched, id)->grant.members.at[0].agent;
            const struct mt_grant *grant = &mt_sched_booking(bulk->sched, id)->grant;
            assert_int_equal(bulk->pool->counters.at[grant->claims.at[0].counter].owner, chosen);
            assert_int_equal(grant->members.at[0].agent, chosen < 2 ? 0 : 2);
        }
        rig_close(plain);
        rig_close(bulk);
    }
}

TEST(urgent_task_passes_those_that_are_queued) {
    struct rig *rig = open_in_bulk(
        "[" MANY ", {'id': 'u', 'command': 'x', 'priority': 1, 'submit_at': 3.5, 'cpus': 4}]", 0);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_int_equal(rig->started_us[task_named(rig->workload, "u")], 4 * MT_SECOND_US);
    rig_close(rig);
}

TEST(tasks_behind_one_that_turns_out_long_run_elsewhere) {
    struct rig *rig = open_in_bulk("[{'id': 'slow', 'command': 'x', 'estimate': 1, 'duration': 60,"
                                   "  'priority': 1}, " MANY "]",
                                   0);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_true(rig->actions[MT_ACTION_RECALL] > 0);
    assert_int_equal(rig->now_us, 60 * MT_SECOND_US);
    rig_close(rig);
}

TEST(no_queued_task_starts_too_late_for_the_deadline) {
    struct rig *rig = open_in_bulk("[" MANY "]", 20);
    assert_int_equal(rig_run(rig), MT_STOP_WALLTIME);
    assert_true(rig->actions[MT_ACTION_QUEUE] > 0);
    assert_int_equal(rig->now_us, 20 * MT_SECOND_US);
    assert_int_equal(mt_sched_counts(rig->sched)[MT_SUCCEEDED], 20 * SLOTS);
    rig_close(rig);
}

TEST(only_the_tasks_that_a_lost_agent_started_are_lost) {
    struct rig *rig = open_in_bulk("[" MANY "]", 0);
    rig_round(rig);
    mt_sched_agent_lost(rig->sched, 1);
    rig_round(rig);
    assert_int_equal(rig->actions[MT_ACTION_ORPHANED], 0);
    mt_sched_agent_lost(rig->sched, 4);
    rig_round(rig);
    assert_int_equal(rig->actions[MT_ACTION_ORPHANED], 4);
    rig_run_until(rig, 5 * MT_SECOND_US);
    assert_int_equal(mt_sched_counts(rig->sched)[MT_RUNNING], 6);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_int_equal(mt_sched_counts(rig->sched)[MT_SUCCEEDED], 200);
    rig_close(rig);
}

TEST(many_sizes_that_do_not_fit_hide_no_smaller_one) {
    mt_buf jobs = {0};
    mt_buf_add_text(&jobs, "[{'id': 'first', 'command': 'x', 'memory': '7G', 'estimate': 9}");
    for (int mib = 7000; mib > 1100; mib -= 10)
        mt_buf_printf(&jobs, ", {'command': 'x', 'memory': '%dM', 'estimate': 1}", mib);
    mt_buf_add_text(&jobs, ", {'id': 'small', 'command': 'x', 'memory': '900M', 'estimate': 1}]");
    struct rig *rig = rig_open(
        &(struct setup){.jobs = mt_buf_text(&jobs), .cluster = "memory=8G 4", .policy = "fifo"},
        NULL);
    rig_round(rig);
    assert_string_equal(mt_buf_text(&rig->ran), "first small");
    rig_close(rig);
    MT_RELEASE(jobs);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_tasks_are_queued_only_where_they_end_often),
        cmocka_unit_test(one_agent_starts_a_hosts_tasks_on_the_slots_that_the_policy_chose),
        cmocka_unit_test(urgent_task_passes_those_that_are_queued),
        cmocka_unit_test(tasks_behind_one_that_turns_out_long_run_elsewhere),
        cmocka_unit_test(no_queued_task_starts_too_late_for_the_deadline),
        cmocka_unit_test(only_the_tasks_that_a_lost_agent_started_are_lost),
        cmocka_unit_test(many_sizes_that_do_not_fit_hide_no_smaller_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
