/* What the learned policy is offered, and that any choice among it makes a sound plan. */
#include "learn/problem.h"
#include "policies/learned.h"
#include "support.h"

#include <math.h>

struct watcher {
    struct mt_random random;
    struct mt_pair last;
    uint32_t decisions;
};

static bool is_placed(const struct mt_schedule *schedule, uint32_t node) {
    MT_EACH (placed, schedule->placed)
        if (*placed == node)
            return true;
    return false;
}

static uint32_t check_and_pick_any(void *context, const struct mt_decision *decision) {
    struct watcher *watcher = context;
    const struct mt_schedule *schedule = decision->schedule;
    if (watcher->decisions++ > 0) {
        assert_int_equal(schedule->slots[watcher->last.node].end_us, watcher->last.fit.slot.end_us);
        assert_int_equal(schedule->slots[watcher->last.node].lane, watcher->last.fit.slot.lane);
    }
    for (uint32_t i = 0; i < decision->count; i++) {
        struct mt_pair pair = decision->pairs[i];
        assert_false(is_placed(schedule, pair.node));
        MT_EACH_PARENT (parent, schedule->graph, pair.node)
            assert_true(is_placed(schedule, parent->node) &&
                        schedule->slots[parent->node].end_us <= pair.fit.slot.start_us);
        assert_int_equal(schedule->graph->nodes[pair.node].priority,
                         schedule->graph->nodes[decision->pairs[0].node].priority);
        assert_true(pair.agent == MT_NONE ||
                    mt_cost_us(schedule->graph, pair.node, pair.agent) != MT_NEVER);
        bool is_bounded = true;
        for (size_t input = 0; input < MT_INPUTS; input++)
            is_bounded &= fabsf(decision->seen.rows[i][input]) <= 1;
        assert_true(is_bounded);
    }
    uint32_t choice = mt_random_below(&watcher->random, decision->count);
    watcher->last = decision->pairs[choice];
    return choice;
}

static uint32_t pick_first(void *context, const struct mt_decision *decision) {
    (void)context, (void)decision;
    return 0;
}

TEST(any_choice_is_sound_and_the_first_is_hefts) {
    struct mt_curriculum generated = {0};
    for (uint64_t number = 0; number < 60; number++) {
        struct mt_network *network = mt_network_create(number % MT_NETWORK_KINDS);
        struct mt_problem problem = mt_problem_create(&generated, number, false);
        struct watcher watcher = {.random = {number, 0}};
        mt_episode_play(problem.episode, network, check_and_pick_any, &watcher);
        assert_int_equal(watcher.decisions, problem.graph->count);
        mt_episode_play(problem.episode, network, pick_first, NULL);
        assert_int_equal(problem.schedule->makespan_us, problem.heft_us);
        mt_problem_release(&problem);
        mt_network_destroy(network);
    }
}

TEST(arrays_wide_tasks_priorities_and_misfits_are_masked) {
    struct mt_workload *workload = linked_jobs(
        "[{'id': 'a', 'array': '1-9', 'estimate': 3}, {'id': 'none', 'items': []},"
        " {'id': 'b', 'array': '1-9', 'after_each': 'a', 'gpus': 1, 'estimate': 0},"
        " {'id': 'urgent', 'priority': 2, 'submit_at': 5}, {'id': 'wide', 'cpus': 3, 'after': 'a'},"
        " {'id': 'few', 'array': '1-4', 'max_parallel': 1, 'after': ['b', 'none']},"
        " {'id': 'huge', 'gpus': 9, 'estimate': '300000h'}]");
    struct mt_pool *pool =
        build_pool("20*2; gpus=1 speed=3 1", MT_SLOTS_BIAS, &workload->resources);
    bool has_ended[32] = {false};
    struct mt_graph *graph =
        mt_graph_create(&(struct mt_plan_request){workload, pool, has_ended, .now_us = 0});
    struct mt_schedule *schedule = mt_schedule_create(graph);
    struct mt_episode *episode = mt_episode_create(schedule);
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct mt_network *network = mt_network_create(seed % MT_NETWORK_KINDS);
        struct watcher watcher = {.random = {seed, 0}};
        mt_episode_play(episode, network, check_and_pick_any, &watcher);
        assert_int_equal(watcher.decisions, workload->task_count);
        /* Only the end of the empty array comes before it. */
        assert_int_equal(schedule->placed.at[1], task_named(workload, "urgent"));
        mt_network_destroy(network);
    }
    mt_episode_destroy(episode);
    mt_schedule_destroy(schedule);
    mt_graph_destroy(graph);
    mt_pool_destroy(pool);
    mt_workload_destroy(workload);
}

TEST(the_built_in_model_beats_heft_on_new_problems_and_rollouts_never_lose) {
    struct mt_curriculum unseen = {.seed = 12345};
    double loss = 0, gain_by_rollouts = 0;
    for (uint64_t number = 0; number < 100; number++) {
        struct mt_problem problem = mt_problem_create(&unseen, number, false);
        mt_plan_learned(problem.schedule, &(struct mt_plan_request){0});
        double greedy = mt_problem_loss(&problem);
        mt_plan_learned(
            problem.schedule,
            &(struct mt_plan_request){.learned = &(struct mt_learned_options){.rollouts = 3}});
        assert_true(mt_problem_loss(&problem) <= greedy);
        loss += greedy / 100;
        gain_by_rollouts += greedy - mt_problem_loss(&problem);
        mt_problem_release(&problem);
    }
    expect(exp(loss) < 0.99 && gain_by_rollouts > 0, "%g x HEFT", exp(loss));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_choice_is_sound_and_the_first_is_hefts),
        cmocka_unit_test(arrays_wide_tasks_priorities_and_misfits_are_masked),
        cmocka_unit_test(the_built_in_model_beats_heft_on_new_problems_and_rollouts_never_lose),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
