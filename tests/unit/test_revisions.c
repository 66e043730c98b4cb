#include "model/encoding.h"
#include "resume/revisions.h"
#include "rig.h"

static const struct setup one_submitter = {.jobs = "[{'id':'p','duration':100}]", .cluster = "2"};

static void submit_as(struct rig *rig, uint32_t attempt, const char *jobs) {
    struct mt_error error;
    struct mt_workload *batch = parse_jobs(jobs, &error);
    mt_buf tasks = {0};
    mt_workload_encode(&tasks, batch);
    uint32_t first_task = rig->workload->task_count;
    mt_revisions_attach(rig->session->revisions, &rig->journal.pending,
                        (struct mt_revision_listener){0});
    expect(mt_revisions_submit(rig->session->revisions, mt_reader_of(tasks.at, tasks.count), 0,
                               (struct mt_submitting){0, attempt, 0}, rig->now_us,
                               &(struct mt_submitted){0}, &error),
           "%s", error.text);
    rig_admit(rig, first_task);
    mt_workload_destroy(batch);
    MT_RELEASE(tasks);
}

/* The next session has the old tasks or the new, and in both cases the results that they share. */
TEST(a_revision_that_is_cut_anywhere_costs_no_result) {
    struct rig *rig = rig_open(&one_submitter, NULL);
    rig_round(rig);
    submit_as(rig, 1, "[{'id':'a','items':['x','y']},{'id':'b','after':'a.2'}]");
    rig_run_until(rig, 10 * MT_SECOND_US);
    assert_string_equal(rig_states(rig), "r+++");
    size_t before = rig->journal.pending.count;
    submit_as(rig, 2, "[{'id':'a','items':['z','y']}]");
    for (size_t size = before; size <= rig->journal.pending.count; size++) {
        struct rig *next = rig_open(&one_submitter, &(mt_buf){rig->journal.pending.at, size, size});
        bool is_whole = size == rig->journal.pending.count;
        assert_string_equal(rig_states(next), is_whole ? "w+w+" : "w+++");
        rig_close(next);
    }
    rig_close(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_revision_that_is_cut_anywhere_costs_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
