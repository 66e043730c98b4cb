/* Lists of limits, and requests that differ between the elements of an array. */
#include "model/variety.h"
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

TEST(elements_are_scheduled_by_their_own_requests) {
    static const struct {
        struct setup setup;
        const char *starts, *states;
    } table[] = {
        {{.jobs = "[{'id':'a','items':[3,2,1,4],'cpus':'{item}'}]", .cluster = "4"},
         "a.1@0 a.3@0 a.2@1 a.4@2",
         "++++"},
        {{.jobs = "[{'id':'a','items':[1,9,2],'cpus':'{item}'}]", .cluster = "4"},
         "a.1@0 a.3@0",
         "+w+"},
        {{.jobs = "[{'id':'a','items':[1,2,3,1],'cpus':'{item}','max_parallel':2}]",
          .cluster = "8"},
         "a.1@0 a.2@0 a.3@1 a.4@1",
         "++++"},
        {{.jobs = "[{'id':'a','items':[3,3,1],'cpus':'{item}','max_parallel':2}]", .cluster = "4"},
         "a.1@0 a.3@0 a.2@1",
         "+++"},
        {{.jobs = "[{'id':'a','items':[2,5,3],'estimate':'{item}','duration':1}]", .cluster = "1"},
         "a.2@0 a.3@1 a.1@2",
         "+++"},
        {{.jobs = "[{'id':'a','items':[2,5,3],'estimate':'{item}','duration':1}]",
          .cluster = "1",
          .policy = "srtf"},
         "a.1@0 a.3@1 a.2@2",
         "+++"},
        {{.jobs = "[{'id':'a','items':[2,50,3],'estimate':'{item}','duration':1}]",
          .cluster = "1",
          .policy = "fifo",
          .deadline_s = 10},
         "a.1@0 a.3@1",
         "+w+"},
        {{.jobs = "[{'id':'a','product':{'n':[2,1],'seed':'1-2'},'cpus':'{item.n}'}]",
          .cluster = "2"},
         "a.1@0 a.2@1 a.3@2 a.4@2",
         "++++"},
    };
    EACH_ROW (row, table) {
        struct rig *rig = rig_open(&row->setup, NULL);
        rig_run(rig);
        assert_string_equal(mt_buf_text(&rig->starts), row->starts);
        assert_string_equal(rig_states(rig), row->states);
        rig_close(rig);
    }
}

static struct mt_workload *random_product(uint64_t *seed) {
    static const char *const keys[] = {"cpus", "memory", "estimate", "time_limit"};
    mt_buf jobs = {0};
    uint32_t entries = 1 + random_below(seed, 4);
    mt_buf_add_text(&jobs, "[{'id':'a','product':{");
    for (uint32_t entry = 0; entry < entries; entry++) {
        mt_buf_printf(&jobs, "'e%u':[", entry);
        for (uint32_t count = 1 + random_below(seed, 4); count > 0; count--)
            mt_buf_printf(&jobs, "%u,", 1 + random_below(seed, 3));
        mt_buf_add_text(&jobs, "],");
    }
    mt_buf_add_text(&jobs, "}");
    EACH_ROW (key, keys)
        if (random_below(seed, 2))
            mt_buf_printf(&jobs, ",'%s':'{item.e%u}'", *key, random_below(seed, entries));
    mt_buf_add_text(&jobs, "}]");
    struct mt_workload *workload = linked_jobs(mt_buf_text(&jobs));
    MT_RELEASE(jobs);
    return workload;
}

static bool start_alike(const struct mt_workload *workload, uint32_t a, uint32_t b) {
    struct mt_task_request one = mt_request_of(workload, workload->defs.at, a, MT_FIRST_STEPS),
                           other = mt_request_of(workload, workload->defs.at, b, MT_FIRST_STEPS);
    one.time_limit_us = other.time_limit_us;
    return memcmp(&one, &other, sizeof one) == 0;
}

TEST(the_kinds_of_a_product_hold_each_element_once) {
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        struct mt_workload *workload = random_product(&seed);
        struct mt_variety *variety = mt_variety_create(workload->defs.at);
        uint32_t visited = 0, count = workload->task_count;
        for (uint32_t kind = 0; kind != MT_NONE; kind = mt_variety_next_kind(variety, kind)) {
            uint32_t expected = kind;
            for (uint32_t at = 0; at < count; at++) {
                assert_int_equal(start_alike(workload, kind, at), at == expected);
                visited += at == expected;
                expected = at == expected ? mt_variety_next_alike(variety, at) : expected;
            }
        }
        assert_int_equal(visited, count);
        mt_variety_destroy(variety);
        mt_workload_destroy(workload);
    }
}

TEST(a_large_product_has_one_value_for_each_in_its_entry) {
    struct mt_workload *workload = linked_jobs(
        "[{'id':'a','product':{'seed':'1-50000000','gb':[1,8]},'memory':'{item.gb}G'}]");
    const struct mt_def *def = workload->defs.at;
    assert_true(def->terms->series_size >= 1 && def->terms->series_size <= 32);
    assert_int_equal(mt_request_of(workload, def, 99999998, MT_FIRST_STEPS).shape.memory_bytes,
                     GIB);
    mt_workload_destroy(workload);
}

TEST(many_blocked_requests_of_one_array_hide_no_other_task) {
    struct rig *rig = rig_open(
        &(struct setup){.jobs = "[{'id':'a','array':'601-900','memory':'{item}'},{'id':'b'}]",
                        .cluster = "memory=1000M 4"},
        NULL);
    rig_round(rig);
    assert_string_equal(mt_buf_text(&rig->starts), "a.601@0 b@0");
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    rig_close(rig);
}

TEST(a_value_that_is_no_higher_is_left_out) {
    struct rig *rig = rig_open(&(struct setup){.jobs = "[]", .cluster = "memory=64G 2"}, NULL);
    struct mt_error error;
    assert_true(
        rig_submit(rig, "[{'id':'a','items':[1,4],'memory':['{item}G','4G','8G']}]", &error));
    exceed(rig, "a.1", MT_CAUSE_MEMORY_LIMIT);
    exceed(rig, "a.2", MT_CAUSE_MEMORY_LIMIT);
    assert_int_equal(request_of(rig, "a.1").shape.memory_bytes, 4 * GIB);
    assert_int_equal(request_of(rig, "a.2").shape.memory_bytes, 8 * GIB);
    rig_close(rig);
}

TEST(bad_values_are_refused_with_their_place) {
    static const char *const table[][2] = {
        {"[{'items_from':'t.csv','memory':'{item.mem}'}]", "t.csv:4: "},
        {"[{'items_from':'t.csv','cpus':'{item.n}'}]", "t.csv:5: {item.n} is empty"},
        {"[{'product':{'x':'1-2','s':{'from':'t.csv'}},'memory':['1M','{item.mem}']}]",
         "t.csv:4: "},
        {"[{'items_from':'t.csv','memory':'{item.men}'}]", "did you mean"},
        {"[{'items_from':'t.csv','header':false,'gpus':'{item}'}]", "t.csv:1: "},
        {"[{'array':'0-3','procs':'{item}'}]", "element 0: "},
        {"[{'items':[1],'cpus':'{item.n}'}]", "needs a \"product\", or a table"},
        {"[{'product':{'a':[1,'x']},'estimate':'{item.a}'}]", "value 2 of \"a\": "},
        {"[{'product':{'a':[1],'b':['G']},'memory':'{item.a}{item.b}'}]", "only one entry"},
        {"[{'product':{'a':[1]},'cpus':'{item}'}]", "as in {item.a}"},
        {"[{'cpus':'{item}'}]", "{item} needs"},
    };
    write_text("t.csv", "name,mem,n\na,1G,1\n\nb,lots,2\nc,2G,\n");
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
        cmocka_unit_test(elements_are_scheduled_by_their_own_requests),
        cmocka_unit_test(the_kinds_of_a_product_hold_each_element_once),
        cmocka_unit_test(a_large_product_has_one_value_for_each_in_its_entry),
        cmocka_unit_test(many_blocked_requests_of_one_array_hide_no_other_task),
        cmocka_unit_test(a_value_that_is_no_higher_is_left_out),
        cmocka_unit_test(bad_values_are_refused_with_their_place),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
