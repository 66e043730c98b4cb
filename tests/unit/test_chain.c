/* What a chain of batch jobs does next, and how its events reach the disk. */
#include "policies/policies.h"
#include "rundir/chain_decision.h"
#include "sched/sched.h"
#include "support.h"

#define S MT_SECOND_US

static void apply(struct mt_chain *chain, struct mt_chain_event event) {
    event.time_us = 1000 * S;
    mt_chain_apply(chain, &event);
}

static struct mt_chain_order order_of(uint32_t max_jobs, uint32_t max_total) {
    return (struct mt_chain_order){.max_jobs = max_jobs,
                                   .max_total = max_total,
                                   .program = "",
                                   .start_dir = "",
                                   .run_dir = "."};
}

/* A letter for each job: Asked, Queued, Running, or a digit for one that is queued to follow that
 * job. Of those that have ended: progress, none, failed, killed, vanished, withdrawn, x for
 * refused. A | begins the chain anew, and a . stops it. */
static struct mt_chain chain_of(const char *jobs, uint32_t max_jobs, uint32_t max_total) {
    struct mt_chain chain = {0};
    struct mt_chain_order order = order_of(max_jobs, max_total);
    apply(&chain, (struct mt_chain_event){.kind = MT_EVENT_ORDER, .order = &order});
    for (const char *c = jobs; *c; c++) {
        uint32_t job = (uint32_t)chain.jobs.count + 1;
        if (*c == '|' || *c == '.') {
            apply(&chain, *c == '|'
                              ? (struct mt_chain_event){.kind = MT_EVENT_ORDER, .order = &order}
                              : (struct mt_chain_event){.kind = MT_EVENT_STOPPED,
                                                        .stop = MT_CHAIN_CANCELLED});
            continue;
        }
        apply(&chain, (struct mt_chain_event){.kind = MT_EVENT_ASKED,
                                              .job = job,
                                              .after = *c <= '9' ? (uint32_t)(*c - '0') : 0});
        if (!strchr("Ax", *c))
            apply(&chain, (struct mt_chain_event){.kind = MT_EVENT_QUEUED, .job = job});
        if (strchr("Rpnfk", *c))
            apply(&chain, (struct mt_chain_event){.kind = MT_EVENT_BEGAN, .job = job});
        if (*c >= 'a')
            apply(&chain, (struct mt_chain_event){.kind = MT_EVENT_ENDED,
                                                  .job = job,
                                                  .end = *c == 'k'   ? MT_BATCH_KILLED
                                                         : *c == 'v' ? MT_BATCH_VANISHED
                                                         : *c == 'w' ? MT_BATCH_WITHDRAWN
                                                         : *c == 'x' ? MT_BATCH_REFUSED
                                                                     : MT_BATCH_EXITED,
                                                  .exit_code = *c == 'f' ? 2 : 75,
                                                  .has_progress = *c == 'p'});
    }
    return chain;
}

#define SUBMIT(why, after, delay_s)                                                                \
    { MT_CHAIN_SUBMIT, MT_WHY_##why, 0, after, (delay_s)*S }
#define WAIT(why, job, delay_s)                                                                    \
    { MT_CHAIN_WAIT, MT_WHY_##why, 0, job, (delay_s)*S }
#define WITHDRAW(why, job)                                                                         \
    { MT_CHAIN_WITHDRAW, MT_WHY_##why, 0, job, 0 }
#define STOP(cause, job)                                                                           \
    { MT_CHAIN_STOP, MT_WHY_STOPPED, MT_CHAIN_##cause, job, 0 }

TEST(each_situation_has_its_decision) {
    static const struct {
        const char *jobs;
        uint32_t max_jobs, max_total, wanted;
        int64_t later_s; /* since the events, and since `wanted` changed */
        struct mt_chain_decision expected;
    } rows[] = {
        {"", 1, 100, 0, 0, SUBMIT(NO_JOB, 0, 0)},
        {"A", 1, 100, 0, 0, WAIT(SUBMITTING, 1, 0)},
        {"Q", 4, 100, 9, 0, WAIT(NEXT_IS_QUEUED, 1, 0)},
        {"R", 1, 100, 9, 0, SUBMIT(NO_FOLLOWER, 1, 0)},
        {"R1", 1, 100, 9, 0, WAIT(MAX_JOBS, 2, 0)},
        {"p1", 1, 100, 0, 0, WAIT(NEXT_IS_QUEUED, 2, 0)},
        /* More jobs, one by one, and only for ready work. */
        {"R1", 3, 100, 0, 0, WAIT(NO_MORE_WORK, 2, 0)},
        {"R1", 3, 100, 1, 0, WAIT(NO_MORE_WORK, 2, 0)},
        {"R1", 3, 100, 3, 0, SUBMIT(MORE_WORK, 0, 0)},
        {"R1Q", 3, 100, 3, 0, WAIT(NEXT_IS_QUEUED, 3, 0)},
        {"R1R", 3, 100, 3, 0, SUBMIT(MORE_WORK, 0, 0)},
        {"R1R", 3, 100, 2, 0, WAIT(NO_MORE_WORK, 2, 0)},
        {"R1R", 2, 100, 9, 0, WAIT(MAX_JOBS, 2, 0)},
        {"p1R", 2, 100, 9, 0, WAIT(NEXT_IS_QUEUED, 2, 0)},
        {"pRR", 2, 100, 9, 0, SUBMIT(NO_FOLLOWER, 2, 0)},
        /* Jobs that are no longer needed. */
        {"R1Q", 2, 100, 1, 29, WAIT(NEXT_IS_QUEUED, 3, 0)},
        {"R1Q", 2, 100, 1, 30, WITHDRAW(SURPLUS, 3)},
        {"R1Q", 2, 100, 0, 99, WAIT(NEXT_IS_QUEUED, 3, 0)},
        {"RQ", 2, 2, 1, 99, WAIT(NEXT_IS_QUEUED, 2, 0)},
        {"RQ", 1, 100, 9, 0, WITHDRAW(SURPLUS, 2)},
        {"Q|", 1, 100, 0, 0, WITHDRAW(OUTDATED, 1)},
        {"R1.", 1, 100, 9, 0, {MT_CHAIN_WITHDRAW, MT_WHY_STOPPED, MT_CHAIN_CANCELLED, 2, 0}},
        {"Rw.", 1, 100, 9, 0, {MT_CHAIN_WAIT, MT_WHY_STOPPED, MT_CHAIN_CANCELLED, 0, 0}},
        {"Rw.|", 1, 100, 0, 0, SUBMIT(NO_FOLLOWER, 1, 0)},
        /* --max-total. */
        {"pR", 2, 2, 9, 0, WAIT(MAX_TOTAL, 0, 0)},
        {"pw", 2, 2, 0, 0, STOP(MAX_TOTAL, 0)},
        {"pxx", 1, 2, 0, 0, SUBMIT(NO_JOB, 0, 0)},
        {"pp.|", 1, 2, 0, 0, SUBMIT(NO_JOB, 0, 0)},
        /* Failures, and jobs without progress. */
        {"fR", 1, 100, 0, 5, SUBMIT(NO_FOLLOWER, 2, 10)},
        {"kvR", 1, 100, 0, 0, SUBMIT(NO_FOLLOWER, 3, 60)},
        {"nnR", 1, 100, 0, 0, SUBMIT(NO_FOLLOWER, 3, 0)},
        {"ffpR", 1, 100, 0, 0, SUBMIT(NO_FOLLOWER, 4, 0)},
        {"nnpnnQ", 1, 100, 0, 0, WAIT(NEXT_IS_QUEUED, 6, 0)},
        {"nwwnQ", 1, 100, 0, 0, WAIT(NEXT_IS_QUEUED, 5, 0)},
        {"nkfQ", 1, 100, 0, 0, STOP(NO_PROGRESS, 3)},
        {"nnn.|", 1, 100, 0, 0, SUBMIT(NO_JOB, 0, 0)},
        {"R1f", 2, 100, 2, 0, WAIT(FRUITLESS, 3, 15)},
        {"R1f", 2, 100, 2, 15, SUBMIT(MORE_WORK, 0, 0)},
        {"R1fff", 2, 100, 2, 9999, WAIT(FRUITLESS, 5, 0)},
        {"nnnRR", 2, 100, 2, 0, WAIT(FRUITLESS, 3, 0)},
        {"nnnR", 2, 100, 2, 0, SUBMIT(NO_FOLLOWER, 4, 0)},
        /* Refusals. */
        {"Rx", 1, 100, 0, 0, WAIT(REFUSED, 2, 5)},
        {"Rx", 1, 100, 0, 5, SUBMIT(NO_FOLLOWER, 1, 0)},
        {"Rxx", 1, 100, 0, 5, WAIT(REFUSED, 3, 15)},
        {"Rxxxxxxxx", 1, 100, 0, 0, WAIT(REFUSED, 9, 900)},
    };
    EACH_ROW (row, rows) {
        struct mt_chain chain = chain_of(row->jobs, row->max_jobs, row->max_total);
        struct mt_chain_facts facts = {.now_us = (1000 + row->later_s) * S,
                                       .wanted = row->wanted,
                                       .wanted_since_us = 1000 * S};
        struct mt_chain_decision got = mt_chain_decide(&chain, &facts), want = row->expected;
        expect(got.action == want.action && got.why == want.why && got.stop == want.stop &&
                   got.job == want.job && got.delay_us == want.delay_us,
               "row %d, %s: action %d, why %d, stop %d, job %u, delay %lld", (int)(row - rows),
               row->jobs, got.action, got.why, got.stop, got.job, (long long)got.delay_us);
        mt_chain_release(&chain);
    }
}

TEST(a_verdict_or_a_last_refusal_stops_the_chain) {
    struct mt_chain chain = chain_of("px", 1, 100);
    struct mt_chain_facts facts = {.was_just_refused = true};
    assert_int_equal(mt_chain_decide(&chain, &facts).stop, MT_CHAIN_REFUSED);
    facts.verdict = MT_CHAIN_FINISHED;
    assert_int_equal(mt_chain_decide(&chain, &facts).stop, MT_CHAIN_FINISHED);
    mt_chain_release(&chain);
}

TEST(of_two_writers_the_later_is_overtaken_and_damage_costs_one_event) {
    struct mt_chain one, other;
    struct mt_error error;
    struct mt_chain_order order = order_of(1, 100);
    struct mt_chain_event ordered = {.kind = MT_EVENT_ORDER, .order = &order},
                          asked = {.kind = MT_EVENT_ASKED, .job = 1, .token = 7};
    assert_false(mt_chain_open(&one, "."));
    assert_int_equal(mt_chain_append(&one, ordered, &error), MT_APPENDED);
    assert_true(mt_chain_open(&other, "."));
    assert_int_equal(mt_chain_append(&one, asked, &error), MT_APPENDED);
    asked.token = 8;
    assert_int_equal(mt_chain_append(&other, asked, &error), MT_OVERTAKEN);
    assert_true(other.jobs.count == 1 && other.jobs.at[0].token == 7);
    asked.job = 2;
    assert_int_equal(mt_chain_append(&other, asked, &error), MT_APPENDED);
    mt_chain_release(&one);
    write_text("batch/2", "damaged");
    assert_true(mt_chain_open(&one, "."));
    assert_true(one.jobs.count == 2 && one.jobs.at[1].token == 8);
    mt_chain_release(&one);
    mt_chain_release(&other);
}

TEST(listings_of_pbs_and_torque_are_read) {
    char text[] = "Job Id: 12.pbs\n    job_state = Q\n    comment = Not Running: no nodes\n"
                  "    Submit_arguments = -V /run/batch/mtsc\n\thed-1.sh\n\n"
                  "Job Id: 13.pbs\n    job_state = C\n    submit_args = gone.sh\n\n"
                  "Job Id: 14.pbs\n    job_state = E\n    submit_args = b.sh\n";
    mt_queue_entries entries = {0};
    mt_queue_parse(MT_QUEUE_PBS, text, &entries);
    expect(entries.count == 2, "%zu jobs", entries.count);
    expect_part(entries.at[0].description, "/mtsched-1.sh");
    assert_string_equal(entries.at[0].reason, "Not Running: no nodes");
    assert_false(entries.at[0].has_started);
    assert_string_equal(entries.at[1].id, "14.pbs");
    assert_true(entries.at[1].is_ending);
    mt_queue_entries_release(&entries);
}

TEST(demand_counts_only_what_more_hosts_could_run) {
    static const struct {
        const char *tasks;
        bool groups_grow;
        double pools;
    } rows[] = {
        {"{'array': '1-12', 'command': 'x'}", false, 3},
        {"{'array': '1-12', 'command': 'x', 'max_parallel': 6}", false, 1.5},
        {"{'array': '1-12', 'command': 'x', 'resources': {'licence': 1}}", false, 0.5},
        {"{'array': '1-3', 'command': 'x', 'cpus': 3}", false, 3},
        {"{'array': '1-3', 'command': 'x', 'gpus': 1}", false, 3},
        {"{'id': 'a', 'command': 'x'}, {'array': '1-99', 'command': 'x', 'after': ['a']}", false,
         0.25},
        {"{'command': 'x', 'cpus': 5}", true, 0},
        {"{'command': 'x', 'procs': 12}", false, 0},
        {"{'command': 'x', 'procs': 12}", true, 3},
        {"{'command': 'x', 'procs': 17}", true, 0},
    };
    EACH_ROW (row, rows) {
        char *jobs = mt_format("{'tasks': [%s]}", row->tasks);
        struct mt_workload *workload = linked_jobs(jobs);
        struct mt_pool *pool =
            build_pool("gpus=1 +licence=2 4", MT_SLOTS_BIAS, &workload->resources);
        struct mt_sched *sched = mt_sched_create(
            workload, pool,
            &(struct mt_sched_options){.policy = &mt_policy_blevel, .deadline_us = MT_NEVER});
        mt_sched_admit(sched, 0);
        mt_sched_round(sched, 0);
        double pools =
            mt_sched_demand(sched, (struct mt_demand_limits){4, MT_NEVER, row->groups_grow}).pools;
        expect(pools == row->pools, "%s: %g pools", row->tasks, pools);
        mt_sched_destroy(sched);
        mt_pool_destroy(pool);
        mt_workload_destroy(workload);
        free(jobs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_situation_has_its_decision),
        cmocka_unit_test(a_verdict_or_a_last_refusal_stops_the_chain),
        cmocka_unit_test(of_two_writers_the_later_is_overtaken_and_damage_costs_one_event),
        cmocka_unit_test(listings_of_pbs_and_torque_are_read),
        cmocka_unit_test(demand_counts_only_what_more_hosts_could_run),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
