/* Scenarios for the scheduling core, in simulated time. */
#include "rig.h"
#include "sched/core.h"

struct scenario {
    struct setup setup;
    const char *starts, *states;
    enum mt_stop_reason verdict;
};

static void play(const struct scenario *scenario) {
    struct rig *rig = rig_open(&scenario->setup, NULL);
    enum mt_stop_reason verdict = rig_run(rig);
    assert_string_equal(mt_buf_text(&rig->starts), scenario->starts);
    assert_string_equal(rig_states(rig), scenario->states);
    assert_string_equal(mt_stop_reason_name(verdict), mt_stop_reason_name(scenario->verdict));
    assert_int_equal(rig->actions[MT_ACTION_SKIPPED], mt_sched_counts(rig->sched)[MT_SKIPPED]);
    rig_close(rig);
}

#define ON(hosts, ...)                                                                             \
    { .cluster = hosts, .jobs = __VA_ARGS__ }
#define DONE MT_STOP_DONE

TEST(dependencies) {
    static const struct scenario table[] = {
        {ON("4", "[]"), "", "", DONE},
        {ON("4", "[{'id':'d','after':['b','c']},{'id':'b','after':'a'},"
                 "{'id':'c','after':['a','a'],'duration':3},{'id':'a'}]"),
         "a@0 b@1 c@1 d@4", "++++", DONE},
        {ON("4", "[{'id':'bad'},{'id':'b','after':'bad'},{'id':'c','after':'b'},"
                 "{'id':'d','after_any':['c','bad']}]"),
         "bad@0 d@1", "fss+", DONE},
        {ON("1", "[{'id':'b','after':'a.1','priority':1},{'id':'c','after':'a','priority':1},"
                 "{'id':'a','array':'1-2'}]"),
         "a.1@0 b@1 a.2@2 c@3", "++++", DONE},
        {ON("1",
            "[{'id':'a','array':'1-3'},{'id':'b','array':'1,3','after_each':'a','priority':1}]"),
         "a.1@0 b.1@1 a.2@2 a.3@3 b.3@4", "+++++", DONE},
        {ON("1", "[{'id':'bad','array':'1-2'},{'id':'b','array':'1-2','after_each':'bad'},"
                 "{'id':'c','after_any':'b','priority':1}]"),
         "bad.1@0 bad.2@1 c@2", "ffss+", DONE},
        {ON("4", "[{'id':'a','array':'1-2'},{'id':'gate','duration':5},"
                 "{'id':'b','array':'1-2','after_each':'a','after':'gate'}]"),
         "a.1@0 a.2@0 gate@0 b.1@5 b.2@5", "+++++", DONE},
        {ON("4", "[{'id':'a'},{'id':'none','items':[],'after':'a'},{'id':'b','after':'none'}]"),
         "a@0 b@1", "++", DONE},
        {ON("4", "[{'id':'bad'},{'id':'none','items':[],'after':'bad'},{'id':'b','after':'none'},"
                 "{'id':'c','after_any':'none'}]"),
         "bad@0 c@1", "fs+", DONE},
        {ON("4", "[{'id':'none','items':[],'submit_at':7},{'id':'b','after':'none'}]"), "b@7", "+",
         DONE},
    };
    EACH_ROW (row, table)
        play(row);
}

#define CHAIN "[{'id':'x','estimate':3},{'id':'a','estimate':1},{'id':'b','estimate':5,'after':'a'}"

TEST(order_and_limits) {
    static const struct scenario table[] = {
        {ON("1", CHAIN "]", .policy = "fifo"), "x@0 a@3 b@4", "+++", DONE},
        {ON("1", CHAIN "]"), "a@0 b@1 x@6", "+++", DONE},
        {ON("1", CHAIN ",{'id':'p','priority':1,'estimate':0.5}]"), "p@0 a@0.5 b@1.5 x@6.5", "++++",
         DONE},
        {ON("1", "[{'id':'c','submit_at':2},{'id':'b','submit_at':1},{'id':'a','duration':5}]",
            .policy = "fifo"),
         "a@0 b@5 c@6", "+++", DONE},
        {ON("8", "[{'id':'a','array':'1-3','max_parallel':2},{'id':'b'}]", .no_backfill = true),
         "a.1@0 a.2@0 b@0 a.3@1", "++++", DONE},
        {ON("2", "[{'id':'bad'},{'id':'b','submit_at':99,'after':'bad'},{'id':'c','submit_at':4}]"),
         "bad@0 c@4", "fs+", DONE},
        {ON("1", "[{'id':'bad','retries':2},{'id':'b','after_any':'bad'}]"),
         "bad@0 bad@1 bad@2 b@3", "f+", DONE},
        {ON("2", "[{'id':'long','duration':9},{'id':'bad','array':'1-4'}]", .max_failures = 2),
         "long@0 bad.1@0 bad.2@1", "+ffww", MT_STOP_MAX_FAILURES},
        {ON("+licence=1 2;2", "[{'id':'a','array':'1-2','resources':{'licence':1}},{'id':'b'}]"),
         "a.1@0 b@0 a.2@1", "+++", DONE},
        {ON("memory=4G 8", "[{'id':'a','array':'1-3','memory':'2G'}]"), "a.1@0 a.2@0 a.3@1", "+++",
         DONE},
    };
    EACH_ROW (row, table)
        play(row);
}

TEST(deadlines) {
    static const struct scenario table[] = {
        {ON("1", "[{'id':'a','estimate':60},{'id':'b','estimate':59}]", .deadline_s = 59), "b@0",
         "w+", MT_STOP_WALLTIME},
        {ON("1", "[{'id':'a','submit_at':60}]", .deadline_s = 59), "", "w", MT_STOP_WALLTIME},
        {ON("1", "[{'id':'a','duration':9},{'id':'b'}]", .deadline_s = 5), "a@0", "+w",
         MT_STOP_WALLTIME},
        /* Only the host that the slot policy likes less is fast enough. */
        {ON("4;speed=2 1", "[{'id':'a','estimate':60}]", .deadline_s = 40), "a@0", "+", DONE},
        {ON("4;1", "[{'id':'a','estimate':{'h0':90,'h1':10}}]", .deadline_s = 40), "a@0", "+",
         DONE},
        {ON("4;speed=2 1", "[{'id':'a','estimate':60,'cpus':2}]", .deadline_s = 40), "", "w",
         MT_STOP_WALLTIME},
    };
    EACH_ROW (row, table)
        play(row);
}

#define BLOCKED_WIDE                                                                               \
    "[{'id':'a','estimate':10},{'id':'wide','cpus':2,'estimate':1},"                               \
    "{'id':'long','estimate':20},{'id':'short','estimate':5}]"
#define THREE_NODES "[{'id':'wide','nodes':3},{'id':'a'}]"

TEST(backfill_and_misfits) {
    static const struct scenario table[] = {
        {ON("2", BLOCKED_WIDE, .policy = "fifo"), "a@0 short@0 wide@10 long@11", "++++", DONE},
        {ON("2", BLOCKED_WIDE, .policy = "fifo", .no_backfill = true),
         "a@0 wide@10 long@11 short@11", "++++", DONE},
        {ON("8;8", "[{'id':'big','cpus':9},{'id':'a'},{'id':'b','after':'big'}]",
            .no_backfill = true),
         "a@0", "w+w", MT_STOP_UNPLACEABLE},
        {ON("group=a 1 1;group=b 1 1", THREE_NODES), "a@0", "w+", MT_STOP_UNPLACEABLE},
        {ON("group=a 1 1;group=b 1 1 1", THREE_NODES), "wide@0 a@0", "++", DONE},
    };
    EACH_ROW (row, table)
        play(row);
}

TEST(fewer_tasks_than_slots_run_once_each) {
    for (enum mt_dispatch dispatch = MT_DISPATCH_AUTO; dispatch <= MT_DISPATCH_PULL; dispatch++) {
        struct rig *rig =
            rig_open(&(struct setup)ON("4*4", "[{'array':'1-12'}]", .dispatch = dispatch), NULL);
        assert_int_equal(rig_run(rig), DONE);
        assert_int_equal(rig->actions[MT_ACTION_START], 12);
        assert_int_equal(rig->now_us, MT_SECOND_US);
        rig_close(rig);
    }
}

TEST(blocked_tasks_hide_no_runnable_ones) {
    for (int shapes = 1; shapes <= 1000; shapes *= 1000) {
        mt_buf jobs = {0};
        mt_buf_add_text(&jobs, "[{'id':'holder','gpus':1},");
        for (int i = 0; i < 1000; i++)
            mt_buf_printf(&jobs, "{'gpus':1,'memory':%d},", i % shapes);
        mt_buf_add_text(&jobs, "{'id':'a'},{'id':'b'}]");
        struct rig *rig = rig_open(&(struct setup)ON("gpus=1 3", mt_buf_text(&jobs)), NULL);
        rig_round(rig);
        assert_string_equal(mt_buf_text(&rig->ran), "holder a b");
        rig_close(rig);
        MT_RELEASE(jobs);
    }
}

TEST(gpu_tasks_leave_idle_cpus_to_others) {
    struct rig *rig = rig_open(
        &(struct setup)ON("gpus=4 64*1", "[{'id':'g','array':'1-100','gpus':1},"
                                         "{'id':'c','array':'1-3','cpus':16,'priority':-1}]"),
        NULL);
    rig_round(rig);
    assert_string_equal(mt_buf_text(&rig->ran), "g.1 g.2 g.3 g.4 c.1 c.2 c.3");
    rig_close(rig);
}

/* The stream's tasks end at staggered times, so no agent falls idle by chance. */
static void expect_wide_task_starts_soon(unsigned variant, const char *key, int64_t unit_us) {
    bool is_first = variant & 1, is_late = variant & 2, has_long_task = variant & 4;
    double unit_s = (double)unit_us / 1e6;
    mt_buf jobs = {0}, wide = {0};
    mt_buf_printf(&wide, "{'id':'wide','nodes':2,'%s':%g,'submit_at':%g},", key, unit_s,
                  is_late ? 5.5 * unit_s : 0);
    mt_buf_printf(&jobs, "[%s", is_first ? mt_buf_text(&wide) : "");
    if (has_long_task)
        mt_buf_printf(&jobs, "{'priority':2,'%s':%g},", key, 1000 * unit_s);
    for (int i = 1; i <= 12; i++)
        mt_buf_printf(&jobs, "{'priority':1,'%s':%g},", key, (i * 5 % 12 + 1) * unit_s / 12);
    mt_buf_printf(&jobs, "{'array':'1-400','%s':%g},%s]", key, unit_s,
                  is_first ? "" : mt_buf_text(&wide));
    struct rig *rig = rig_open(
        &(struct setup)ON("4;4;4", mt_buf_text(&jobs),
                          .slot_policy = variant & 8 ? MT_SLOTS_ROUND_ROBIN : MT_SLOTS_BIAS),
        NULL);
    /* Short tasks are queued ahead on the agents, and those run first. */
    int64_t limit_us = (is_late ? 6 * unit_us : 0) + 7 * unit_us + 100 * MT_MILLISECOND_US;
    rig_run_until(rig, limit_us);
    expect(rig->started_us[task_named(rig->workload, "wide")] <= limit_us, "starved in %s",
           mt_buf_text(&jobs));
    assert_true(mt_sched_counts(rig->sched)[MT_WAITING] > 100);
    rig_close(rig);
    MT_RELEASE(jobs);
    MT_RELEASE(wide);
}

TEST(a_stream_of_small_tasks_cannot_starve_a_wide_one) {
    for (unsigned variant = 0; variant < 16; variant++) {
        expect_wide_task_starts_soon(variant, "estimate", MT_SECOND_US);
        expect_wide_task_starts_soon(variant, "duration", MT_SECOND_US);
        expect_wide_task_starts_soon(variant, "duration", 12 * MT_MILLISECOND_US);
    }
}

TEST(tasks_queued_on_a_wrong_guess_give_way_to_a_wide_one) {
    struct rig *rig =
        rig_open(&(struct setup)ON(
                     "2", "[{'array':'1-80','duration':'50us'},{'array':'1-900','duration':'90ms'},"
                          "{'id':'wide','cpus':2,'submit_at':0.5}]"),
                 NULL);
    rig_run_until(rig, 3 * MT_SECOND_US);
    assert_true(rig->started_us[task_named(rig->workload, "wide")] != MT_NEVER);
    rig_close(rig);
}

TEST(auto_pulls_only_short_and_plentiful_tasks) {
    static const struct {
        struct setup setup;
        bool pulls;
    } table[] = {
        {ON("2", "[{'array':'1-200','duration':'1ms'}]"), true},
        {ON("2", "[{'array':'1-200','duration':'1ms'}]", .dispatch = MT_DISPATCH_PUSH), false},
        {ON("2", "[{'array':'1-200','duration':'1ms'}]", .max_failures = 1), false},
        {ON("2", "[{'array':'1-4','duration':'1ms'}]"), false},
        {ON("2", "[{'array':'1-20'}]"), false},
        {ON("2", "[{'array':'1-20'}]", .dispatch = MT_DISPATCH_PULL), true},
    };
    EACH_ROW (row, table) {
        struct rig *rig = rig_open(&row->setup, NULL);
        assert_int_equal(rig_run(rig), DONE);
        assert_int_equal(rig->actions[MT_ACTION_QUEUE] > 0, row->pulls);
        for (uint32_t task = 0; task < rig->workload->task_count; task++)
            assert_int_equal(mt_sched_task(rig->sched, task).attempts, 1);
        rig_close(rig);
    }
}

TEST(queued_tasks_are_recalled) {
    static const struct scenario table[] = {
        {ON("2", "[{'id':'long','duration':9},{'id':'a','array':'1-3'}]",
            .dispatch = MT_DISPATCH_PULL),
         "long@0 a.1@0 a.3@1 a.2@2", "++++", DONE},
        {ON("1", "[{'id':'a','array':'1-2'},{'id':'urgent','priority':1,'submit_at':0.5}]",
            .dispatch = MT_DISPATCH_PULL),
         "a.1@0 urgent@1 a.2@2", "+++", DONE},
    };
    EACH_ROW (row, table)
        play(row);

    struct rig *rig = rig_open(&table[0].setup, NULL);
    rig_round(rig);
    uint32_t booking = rig_booking_of(rig, "long");
    assert_false(mt_sched_task_returned(rig->sched, booking, task_named(rig->workload, "a.3")));
    mt_sched_stop(rig->sched, MT_STOP_SIGNAL);
    assert_int_equal(rig_run(rig), MT_STOP_SIGNAL);
    assert_string_equal(rig_states(rig), "++ww");
    rig_close(rig);
}

static void add_agent(struct rig *rig, uint32_t slots) {
    uint32_t host = mt_pool_add_host(rig->pool, &(struct mt_host_spec){.name = "joined"});
    mt_pool_add_agent(rig->pool, &(struct mt_agent_spec){host, "default", slots, 1});
}

TEST(losses_use_no_retry_and_end_at_the_crash_limit) {
    struct rig *rig = rig_open(&(struct setup)ON("1;1;1", "[{'id':'a','crash_limit':2},"
                                                          "{'id':'b','after_any':'a'}]"),
                               NULL);
    rig_round(rig);
    uint32_t booking = rig_booking_of(rig, "a");
    mt_sched_agent_lost(rig->sched, 0);
    rig_round(rig);
    assert_string_equal(rig_states(rig), "rw");
    assert_false(mt_sched_is_running(rig->sched, booking, 0, 1));
    assert_true(mt_sched_is_running(rig->sched, rig_booking_of(rig, "a"), 0, 2));
    mt_sched_agent_lost(rig->sched, 1);
    rig_round(rig);
    assert_string_equal(rig_states(rig), "fr");
    mt_sched_agent_lost(rig->sched, 2);
    assert_int_equal(rig_run(rig), MT_STOP_AGENTS_LOST);
    add_agent(rig, 1);
    assert_int_equal(rig_run(rig), DONE);
    rig_close(rig);
}

TEST(a_task_is_not_too_late_before_any_agent_has_joined) {
    struct rig *rig = rig_open(&(struct setup)ON("", "[{'estimate':1}]", .deadline_s = 9), NULL);
    rig_round(rig);
    add_agent(rig, 1);
    assert_int_equal(rig_run(rig), DONE);
    rig_close(rig);
}

TEST(suspects_run_apart_even_if_one_had_to_wait_for_room) {
    struct rig *rig =
        rig_open(&(struct setup)ON("4;1 1",
                                   "{'defaults':{'crash_limit':3},'tasks':[{'id':'wide','cpus':3},"
                                   "{'id':'a'}]}",
                                   .dispatch = MT_DISPATCH_PUSH),
                 NULL);
    rig_round(rig);
    mt_sched_agent_lost(rig->sched, 0);
    rig_round(rig);
    assert_string_equal(rig_states(rig), "wr");
    add_agent(rig, 4);
    assert_int_equal(rig_run(rig), DONE);
    assert_string_equal(mt_buf_text(&rig->starts), "wide@0 a@0 a@0 wide@1");
    rig_close(rig);
}

TEST(the_check_notices_corrupted_state) {
    struct rig *rig =
        rig_open(&(struct setup)ON("2", "[{'id':'a','array':'1-3'},{'id':'b','after':'a'}]"), NULL);
    rig_round(rig);
    struct mt_sched *sched = rig->sched;
    const struct {
        void *field;
        const char *complaint;
    } table[] = {
        {&rig->pool->counters.at[rig->pool->agents.at[0].slots_counter].free, "overbooked"},
        {&rig->pool->hosts.at[0].tally.idle_agents, "a sum or an index"},
        {&sched->bookings.at[0].grant.slots, "did not get what it asked for"},
        {&sched->tasks.at[0].phase, "runs nothing"},
        {&sched->queued_count, "bookings are miscounted"},
        {&sched->tasks.at[3].phase, "released early"},
        {&sched->tasks.at[2].phase, "without cause"},
        {&sched->queues.at[0].entries.at[0].id, "in no queue"},
        {&sched->defs.at[0].unfinished, "definition 0 is miscounted"},
        {&sched->counts[MT_FAILED], "counts by state"},
        {&sched->queues.at[0].ready, "miscounted or hidden"},
    };
    EACH_ROW (row, table) {
        struct mt_error error;
        *(uint8_t *)row->field ^= 1;
        assert_false(mt_sched_check(sched, &error));
        expect_part(error.text, row->complaint);
        *(uint8_t *)row->field ^= 1;
        rig_check(rig);
    }
    rig_close(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dependencies),
        cmocka_unit_test(order_and_limits),
        cmocka_unit_test(deadlines),
        cmocka_unit_test(backfill_and_misfits),
        cmocka_unit_test(fewer_tasks_than_slots_run_once_each),
        cmocka_unit_test(blocked_tasks_hide_no_runnable_ones),
        cmocka_unit_test(gpu_tasks_leave_idle_cpus_to_others),
        cmocka_unit_test(a_stream_of_small_tasks_cannot_starve_a_wide_one),
        cmocka_unit_test(tasks_queued_on_a_wrong_guess_give_way_to_a_wide_one),
        cmocka_unit_test(auto_pulls_only_short_and_plentiful_tasks),
        cmocka_unit_test(queued_tasks_are_recalled),
        cmocka_unit_test(losses_use_no_retry_and_end_at_the_crash_limit),
        cmocka_unit_test(a_task_is_not_too_late_before_any_agent_has_joined),
        cmocka_unit_test(suspects_run_apart_even_if_one_had_to_wait_for_room),
        cmocka_unit_test(the_check_notices_corrupted_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
