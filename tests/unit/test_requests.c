/* Lists of limits, and requests that differ between the elements of an array. */
#include "rig.h"

#define GIB (1024 * MT_MIB)

/* Ends the task's attempt for exceeding a limit, and returns the reason that is recorded. */
static const char *exceed(struct rig *rig, const char *id, enum mt_cause cause) {
    rig_round(rig);
    uint32_t booking = rig_booking_of(rig, id);
    struct mt_attempt_record record =
        mt_attempt_on(rig->session->identities, rig->sched, booking, rig->session->number);
    record.outcome = MT_OUTCOME_FAILED;
    record.cause = cause;
    record.reason = "too much";
    record.end_us = rig->now_us;
    struct mt_unsettled attempt = mt_sched_vacate(rig->sched, rig->now_us, booking, record.outcome);
    char *reason = mt_attempt_raise_limit(rig->sched, &attempt, &record);
    mt_sched_settle(rig->sched, attempt, record.outcome);
    mt_attempt_add_standing(rig->sched, &record);
    mt_put_attempt(&rig->journal.pending, MT_RECORD_END, &record);
    rig_check(rig);
    rig->text.count = 0;
    mt_buf_add_text(&rig->text, record.reason);
    free(reason);
    return mt_buf_text(&rig->text);
}

static struct mt_task_request request_of(const struct rig *rig, const char *id) {
    return mt_sched_request(rig->sched, task_named(rig->workload, id));
}

TEST(each_list_is_climbed_by_itself_before_a_retry_is_used) {
    struct rig *rig = rig_open(
        &(struct setup){.jobs = "[{'id':'a','memory':['1G','4G'],'time_limit':[1,60],'retries':1}]",
                        .cluster = "memory=8G 1"},
        NULL);
    assert_string_equal(exceed(rig, "a", MT_CAUSE_MEMORY_LIMIT),
                        "too much; it runs again with 4 GiB");
    assert_int_equal(request_of(rig, "a").time_limit_us, MT_SECOND_US);
    exceed(rig, "a", MT_CAUSE_TIME_LIMIT);
    assert_int_equal(request_of(rig, "a").time_limit_us, 60 * MT_SECOND_US);
    assert_int_equal(request_of(rig, "a").shape.memory_bytes, 4 * GIB);
    assert_int_equal(mt_sched_task(rig->sched, 0).failures, 0);
    assert_string_equal(exceed(rig, "a", MT_CAUSE_MEMORY_LIMIT), "too much");
    assert_string_equal(rig_states(rig), "w");
    exceed(rig, "a", MT_CAUSE_MEMORY_LIMIT);
    assert_string_equal(rig_states(rig), "f");
    rig_close(rig);
}

TEST(a_step_that_fits_on_no_host_fails_the_task) {
    struct setup setup = {.jobs = "[{'id':'a','memory':['1G','16G']}]", .cluster = "memory=8G 1"};
    struct rig *rig = rig_open(&setup, NULL);
    for (int session = 0; session < 2; session++) {
        expect_part(exceed(rig, "a", MT_CAUSE_MEMORY_LIMIT), "no host has room for the next");
        assert_int_equal(rig_run(rig), MT_STOP_DONE);
        assert_string_equal(rig_states(rig), "f");
        setup.cluster = session == 0 ? setup.cluster : "memory=16G 1";
        rig = rig_resume(rig, &setup);
    }
    assert_int_equal(request_of(rig, "a").shape.memory_bytes, 16 * GIB);
    rig_close(rig);
}

TEST(a_continued_run_goes_by_the_limit_that_was_exceeded) {
    static const struct {
        const char *jobs;
        int64_t memory_gib;
    } table[] = {
        {"[{'id':'a','memory':['1G','2G','4G']}]", 4},
        {"[{'id':'a','memory':['2G','3G','8G']}]", 3},
        {"[{'id':'a','memory':['5G','8G']}]", 5},
        {"[{'id':'a','memory':['512M','1G']}]", 1},
        {"[{'id':'a','memory':'1G'}]", 1},
        {"[{'id':'a','memory':['1G','2G','4G'],'command':'other work'}]", 1},
    };
    EACH_ROW (row, table) {
        struct setup setup = {.jobs = table[0].jobs, .cluster = "memory=8G 1"};
        struct rig *rig = rig_open(&setup, NULL);
        exceed(rig, "a", MT_CAUSE_MEMORY_LIMIT);
        exceed(rig, "a", MT_CAUSE_MEMORY_LIMIT);
        rig = rig_resume(rig, &setup);
        setup.jobs = row->jobs;
        rig = rig_resume(rig, &setup);
        assert_int_equal(request_of(rig, "a").shape.memory_bytes, row->memory_gib * GIB);
        assert_int_equal(rig_run(rig), MT_STOP_DONE);
        rig_close(rig);
    }
}

TEST(max_parallel_covers_every_step) {
    struct rig *rig = rig_open(
        &(struct setup){.jobs = "[{'id':'a','array':'1-4','memory':['1G','2G'],'max_parallel':2}]",
                        .cluster = "memory=8G 8"},
        NULL);
    exceed(rig, "a.2", MT_CAUSE_MEMORY_LIMIT);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_string_equal(mt_buf_text(&rig->starts), "a.1@0 a.2@0 a.2@0 a.3@1 a.4@1");
    rig_close(rig);
}

TEST(bad_lists_are_refused) {
    static const char *const table[][2] = {
        {"[{'memory':[]}]", "from 1 to 16"},
        {"[{'time_limit':[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17]}]", "from 1 to 16"},
        {"[{'memory':['4G','1G']}]", "entry 2 must be above"},
        {"[{'memory':[0,'1G']}]", "entry 1 must be above zero"},
        {"[{'time_limit':['1m','soon']}]", "entry 2: "},
        {"[{'cpus':[1,2]}]", "whole number"},
        {"{'defaults':{'memory':['1G',['2G']]},'tasks':[]}", "entry 2: "},
    };
    EACH_ROW (row, table) {
        struct mt_error error;
        assert_null(parse_jobs((*row)[0], &error));
        expect_part(error.text, (*row)[1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_list_is_climbed_by_itself_before_a_retry_is_used),
        cmocka_unit_test(a_step_that_fits_on_no_host_fails_the_task),
        cmocka_unit_test(a_continued_run_goes_by_the_limit_that_was_exceeded),
        cmocka_unit_test(max_parallel_covers_every_step),
        cmocka_unit_test(bad_lists_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
