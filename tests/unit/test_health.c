/* Hosts that fail whatever they are given. Each host here has one agent with one slot. */
#include "rig.h"

#define TASKS "[{'id':'t','array':'1-30'}]"
#define FAILURE_US (100 * MT_MILLISECOND_US)

static struct rig *open_on(const char *cluster) {
    struct rig *rig = rig_open(
        &(struct setup){
            .jobs = TASKS, .cluster = cluster, .dispatch = MT_DISPATCH_PUSH, .watches_hosts = true},
        NULL);
    rig_round(rig);
    return rig;
}

static uint32_t booking_on(const struct rig *rig, uint32_t host) {
    MT_EACH (id, *mt_sched_live_bookings(rig->sched))
        if (mt_sched_booking(rig->sched, *id)->grant.members.at[0].agent == host)
            return *id;
    return MT_NONE;
}

static void end_on(struct rig *rig, uint32_t host, enum mt_outcome outcome) {
    expect(booking_on(rig, host) != MT_NONE, "nothing runs on host %u", host);
    rig->now_us += FAILURE_US;
    rig_end(rig, booking_on(rig, host), outcome);
    rig_round(rig);
}

static bool is_aside(const struct rig *rig, uint32_t host) {
    return rig->pool->hosts.at[host].is_set_aside;
}

static void fail_until_paused(struct rig *rig, uint32_t host) {
    for (int failures = 0; failures < 3; failures++) {
        assert_false(is_aside(rig, host));
        end_on(rig, host, MT_OUTCOME_FAILED);
    }
    assert_true(is_aside(rig, host));
}

/* Lets the host's task succeed, after which it takes a task on trial. Returns that one. */
static uint32_t take_probe(struct rig *rig, uint32_t host) {
    end_on(rig, host, MT_OUTCOME_SUCCEEDED);
    uint32_t task = mt_sched_booking(rig->sched, booking_on(rig, host))->task;
    assert_int_equal(mt_sched_task(rig->sched, task).attempts, 2);
    return task;
}

/* `bad_hosts` has a bit for each. */
static void finish(struct rig *rig, uint32_t bad_hosts) {
    for (uint32_t turn = 0; mt_sched_verdict(rig->sched) == MT_STOP_NONE; turn++) {
        uint32_t host = turn % (uint32_t)rig->pool->hosts.count;
        expect(turn < 1000, "the run does not end");
        if (booking_on(rig, host) != MT_NONE)
            end_on(rig, host, bad_hosts >> host & 1 ? MT_OUTCOME_FAILED : MT_OUTCOME_SUCCEEDED);
    }
}

static uint32_t count_of(const struct rig *rig, enum mt_state state) {
    return mt_sched_counts(rig->sched)[state];
}

TEST(any_minority_or_majority_of_bad_hosts_is_set_aside) {
    for (uint32_t bad_hosts = 0; bad_hosts < 15; bad_hosts++) {
        struct rig *rig = open_on("1;1;1;1");
        finish(rig, bad_hosts);
        expect(count_of(rig, MT_SUCCEEDED) == 30, "bad hosts %#x: %s", bad_hosts, rig_states(rig));
        for (uint32_t host = 0; host < 4; host++)
            assert_int_equal(is_aside(rig, host), bad_hosts >> host & 1);
        rig_close(rig);
    }
}

TEST(tasks_that_fail_everywhere_set_no_host_aside) {
    struct rig *rig = open_on("1;1;1");
    finish(rig, 7);
    assert_int_equal(count_of(rig, MT_FAILED), 30);
    assert_int_equal(rig->actions[MT_ACTION_HOST_SET_ASIDE], 0);
    assert_false(is_aside(rig, 0) || is_aside(rig, 1) || is_aside(rig, 2));
    rig_close(rig);
}

TEST(a_probe_that_fails_on_a_good_host_clears_the_accused) {
    struct rig *rig = open_on("1;1");
    fail_until_paused(rig, 0);
    take_probe(rig, 1);
    end_on(rig, 1, MT_OUTCOME_FAILED);
    assert_false(is_aside(rig, 0));
    assert_int_equal(count_of(rig, MT_FAILED), 3);
    rig_close(rig);
}

TEST(a_probe_that_is_lost_or_interrupted_is_tried_again) {
    for (int is_lost = 0; is_lost < 2; is_lost++) {
        struct rig *rig = open_on("1;1;1");
        fail_until_paused(rig, 0);
        take_probe(rig, 1);
        if (is_lost)
            mt_sched_agent_lost(rig->sched, 1);
        else
            end_on(rig, 1, MT_OUTCOME_INTERRUPTED);
        rig_round(rig);
        assert_int_equal(rig->actions[MT_ACTION_HOST_SET_ASIDE] + count_of(rig, MT_FAILED), 0);
        finish(rig, 1);
        assert_int_equal(count_of(rig, MT_SUCCEEDED), 30);
        assert_true(is_aside(rig, 0));
        rig_close(rig);
    }
}

TEST(the_accused_is_used_again_when_the_last_other_host_is_lost) {
    struct rig *rig = open_on("1;1");
    fail_until_paused(rig, 0);
    take_probe(rig, 1);
    mt_sched_agent_lost(rig->sched, 1);
    rig_round(rig);
    finish(rig, 0);
    assert_int_equal(mt_sched_verdict(rig->sched), MT_STOP_DONE);
    assert_int_equal(count_of(rig, MT_SUCCEEDED), 28);
    rig_close(rig);
}

TEST(a_stop_during_a_trial_leaves_nothing_in_doubt_and_resumes) {
    struct rig *rig = open_on("1;1");
    fail_until_paused(rig, 0);
    uint32_t probe = take_probe(rig, 1);
    mt_sched_stop(rig->sched, MT_STOP_SIGNAL);
    end_on(rig, 1, MT_OUTCOME_INTERRUPTED);
    assert_int_equal(mt_sched_verdict(rig->sched), MT_STOP_SIGNAL);
    assert_false(mt_sched_has_doubts(rig->sched));
    assert_int_equal(mt_sched_task(rig->sched, probe).state, MT_WAITING);
    rig = rig_resume(rig, &(struct setup){.jobs = TASKS});
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_int_equal(count_of(rig, MT_SUCCEEDED), 30);
    rig_close(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_minority_or_majority_of_bad_hosts_is_set_aside),
        cmocka_unit_test(tasks_that_fail_everywhere_set_no_host_aside),
        cmocka_unit_test(a_probe_that_fails_on_a_good_host_clears_the_accused),
        cmocka_unit_test(a_probe_that_is_lost_or_interrupted_is_tried_again),
        cmocka_unit_test(the_accused_is_used_again_when_the_last_other_host_is_lost),
        cmocka_unit_test(a_stop_during_a_trial_leaves_nothing_in_doubt_and_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
