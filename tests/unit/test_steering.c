/* Submitting to a run, cancelling in it, and asking it why. */
#include "model/encoding.h"
#include "rig.h"

static void submit(struct rig *rig, const char *jobs) {
    struct mt_error error;
    expect(rig_submit(rig, jobs, &error), "%s", error.text);
}

static void cancel(struct rig *rig, const char *id) {
    struct mt_span span;
    struct mt_error error;
    expect(mt_workload_find(rig->workload, id, &span, &error), "%s", error.text);
    mt_sched_cancel(rig->sched, &span, 1);
    rig_round(rig);
}

TEST(removing_from_a_map_keeps_the_rest) {
    struct mt_map map = {0};
    for (uint32_t key = 0; key < 700; key++)
        mt_map_put(&map, key, key);
    for (uint32_t key = 0; key < 900; key += 3)
        mt_map_remove(&map, key);
    for (uint32_t key = 0; key < 700; key++)
        assert_int_equal(mt_map_get(&map, key), key % 3 == 0 ? MT_NONE : key);
    assert_int_equal(map.count, 466);
    mt_map_release(&map);
}

TEST(a_workload_survives_its_encoding_and_no_cut_of_it_crashes) {
    struct mt_workload *workload = linked_jobs(
        "[{'id': 'a', 'command': 'x', 'array': '1-9:2,40', 'max_parallel': 2, 'retries': 3,"
        "  'priority': -4, 'time_limit': 5, 'crash_limit': 6, 'estimate': {'h': 1, 'i': 3}},"
        " {'command': ['y'], 'items': ['p', 'q'], 'after': [{'id': 'a.3', 'bytes': 7}], 'nodes': 2,"
        "  'procs_per_node': 3, 'memory': 8, 'gpus': 0.5, 'resources': {'r': 9}, 'duration': 2,"
        "  'submit_at': 4, 'preempt': 'suspend', 'restart_overhead': 1, 'after_any': 'a'}]");
    struct mt_error error;
    mt_buf bytes = {0};
    mt_workload_encode(&bytes, workload);
    for (size_t size = 0; size <= bytes.count; size++) {
        struct mt_workload *copy = mt_workload_create("copy");
        bool is_whole = mt_workload_decode(copy, mt_reader_of(bytes.at, size), NULL, &error) &&
                        copy->defs.count == 2;
        assert_int_equal(is_whole, size == bytes.count);
        for (size_t i = 0; is_whole && i < 2; i++) {
            const struct mt_def *was = &workload->defs.at[i], *is = &copy->defs.at[i];
            assert_memory_equal(is->terms, was->terms, sizeof *is->terms);
            assert_memory_equal(mt_def_shape(copy, is), mt_def_shape(workload, was),
                                sizeof(struct mt_shape));
            assert_memory_equal(is->command, was->command, was->command_size);
            assert_true(is->duration_us == was->duration_us &&
                        is->submit_at_us == was->submit_at_us &&
                        mt_def_estimate_on(is, "i") == mt_def_estimate_on(was, "i") &&
                        is->task_count == was->task_count && is->is_anonymous == was->is_anonymous);
        }
        if (is_whole) {
            assert_int_equal(mt_array_number(copy->defs.at[0].array, 5), 40);
            assert_string_equal(copy->defs.at[1].array->items.at[1], "q");
            assert_true(copy->edges.at[0].bytes == 7 && copy->edges.at[1].kind == MT_AFTER_ANY);
        }
        mt_workload_destroy(copy);
    }
    MT_RELEASE(bytes);
    mt_workload_destroy(workload);
}

TEST(a_refused_submission_leaves_no_trace) {
    static const char *const table[][2] = {
        {"[{'id': 'new'}, {'id': 'a'}]", "the run has that task already, from jobs.json:1"},
        {"[{'id': 'new'}, {'id': 'new'}]", "submitted jobs.json:1: duplicate id"},
        {"[{'id': 'new'}, {'id': 'a.2'}]", "also an element"},
        {"[{'id': 'new', 'after': ['a', 'a.1', 'b']}]", "unknown task \"b\""},
        {"[{'id': 'x', 'after': 'a'}, {'id': 'new', 'after': ['a', 'y']}, {'id': 'y', 'after': "
         "'new'}]",
         "cycle"}};
    struct rig *rig = rig_open(&(struct setup){.jobs = "[{'id': 'a', 'array': '1-2'}]"}, NULL);
    size_t recorded = rig->journal.pending.count;
    EACH_ROW (row, table) {
        struct mt_error error;
        assert_false(rig_submit(rig, (*row)[0], &error));
        expect_part(error.text, (*row)[1]);
    }
    assert_int_equal(rig->journal.pending.count, recorded);
    submit(rig, "[{'id': 'new', 'after': 'x'}, {'id': 'x', 'after': 'a'}]");
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_string_equal(mt_buf_text(&rig->ran), "a.1 a.2 x new");
    rig_close(rig);
}

TEST(submitted_tasks_without_ids_get_free_numbers_and_keep_them) {
    struct rig *rig =
        rig_open(&(struct setup){.jobs = "['one', {'id': '3'}]", .policy = "fifo"}, NULL);
    submit(rig, "[{'command': 'one', 'after': '1'}, {'after': '4'}, {'id': '5', 'after': '2'}, "
                "{'after': '1'}]");
    rig_run_until(rig, 3 * MT_SECOND_US);
    assert_string_equal(mt_buf_text(&rig->ran), "1 3 2 6");
    rig = rig_resume(rig, &(struct setup){.jobs = "['new', 'one', {'id': '3'}]", .policy = "fifo"});
    rig_run(rig);
    assert_string_equal(mt_buf_text(&rig->ran), "7 6 4 5");
    rig_close(rig);
}

TEST(a_submission_that_damage_took_is_reported) {
    struct setup setup = {.jobs = "[{'id': 'a'}]"};
    struct rig *rig = rig_open(&setup, NULL);
    size_t begins_at = rig->journal.pending.count;
    submit(rig, "[{'id': 'lost', 'array': '1-3'}]");
    submit(rig, "[{'id': 'kept'}]");
    rig->journal.pending.at[begins_at + 9] ^= 1;
    rig = rig_resume(rig, &setup);
    expect_part(rig_messages(rig), "the damage took 3 submitted tasks");
    assert_string_equal(rig_states(rig), "ww");
    rig_close(rig);
}

TEST(cancelled_tasks_stay_so_through_edits_until_rerun_names_them) {
    struct rig *rig =
        rig_open(&(struct setup){.jobs = "[{'id': 'up'}, {'id': 'a', 'items': ['x', 'y', 'z'], "
                                         "'after': 'up'}, {'after': 'a'}, {'after_any': 'a.2'}]"},
                 NULL);
    cancel(rig, "a.2");
    assert_string_equal(rig_states(rig), "rwcwsw");
    struct setup edited = {.jobs = "[{'id': 'up', 'command': 'new'}, {'id': 'a', 'items': ['w', "
                                   "'z', 'x', 'y'], 'after': 'up'}]"};
    for (int resumes = 0; resumes < 2; resumes++) {
        rig = rig_resume(rig, &edited);
        rig_run(rig);
        assert_string_equal(rig_states(rig), "++++c");
    }
    edited.rerun = "a.2";
    rig = rig_resume(rig, &edited);
    rig_run(rig);
    assert_string_equal(mt_buf_text(&rig->ran), "a.2");
    rig_close(rig);
}

TEST(a_wait_is_explained_with_its_numbers) {
    static const char *const table[][3] = {
        {"2", "{'array': '1-5'}, {'id': 'it'}",
         "needs 1 CPU; 0 of 2 slots are free; 3 ready tasks come before it"},
        {"2;3", "{'cpus': 2}, {'id': 'it', 'cpus': 3}",
         "needs 3 CPUs on one host; the most free on any is 2"},
        {"memory=4G 2", "{'memory': '3G'}, {'id': 'it', 'memory': '2G'}",
         "needs 2 GiB of memory on one host; the most free on any is 1 GiB"},
        {"gpus=2 4", "{'gpus': 0.75, 'array': '1-2'}, {'id': 'it', 'gpus': 0.5}",
         "needs 0.5 GPU on one host; the most free on any is 0.25"},
        {"+key=3 2", "{'resources': {'key': 2}}, {'id': 'it', 'resources': {'key': 2}}",
         "needs 2 of \"key\"; the shared pool has 1 free"},
        {"1 1 1", "{}, {'id': 'it', 'nodes': 3}",
         "needs 3 nodes in one group; the emptiest, default, has 2 idle"},
        {"group=g1 1 1", "{'id': 'a'}, {'id': 'it', 'nodes': 3, 'after': 'a'}",
         "needs 3 nodes in one group; the largest, g1, has 2"},
        {"4", "{'id': 'it', 'array': '1-3', 'max_parallel': 2}",
         "its array has 2 running, and a max_parallel of 2"},
        {"2", "{'estimate': 5}, {'id': 'wide', 'cpus': 2}, {'id': 'it', 'estimate': 9}",
         "the 1 free slot is kept for wide, which it might delay; 1 ready task comes before it"},
        {"1", "{'id': 'it', 'estimate': 61}", "its estimate of 61s does not fit in the 60s left"},
        {"2", "{'id': 'a'}, {'id': 'it', 'after': 'a'}", ""}};
    EACH_ROW (row, table) {
        char *jobs = mt_format("[%s]", (*row)[1]);
        struct rig *rig =
            rig_open(&(struct setup){jobs, (*row)[0], "fifo", .deadline_s = 60}, NULL);
        mt_buf why = {0};
        rig_round(rig);
        mt_sched_explain(rig->sched, rig->workload->task_count - 1, &why);
        assert_string_equal(mt_buf_text(&why), (*row)[2]);
        MT_RELEASE(why);
        rig_close(rig);
        free(jobs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(removing_from_a_map_keeps_the_rest),
        cmocka_unit_test(a_workload_survives_its_encoding_and_no_cut_of_it_crashes),
        cmocka_unit_test(a_refused_submission_leaves_no_trace),
        cmocka_unit_test(submitted_tasks_without_ids_get_free_numbers_and_keep_them),
        cmocka_unit_test(a_submission_that_damage_took_is_reported),
        cmocka_unit_test(cancelled_tasks_stay_so_through_edits_until_rerun_names_them),
        cmocka_unit_test(a_wait_is_explained_with_its_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
