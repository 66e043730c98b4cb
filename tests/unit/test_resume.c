/* What runs again when a run is continued, after edits, kills and crashes. */
#include "rig.h"

static struct rig *finish(struct rig *earlier, struct setup setup) {
    setup.policy = "fifo";
    struct rig *rig = earlier ? rig_resume(earlier, &setup) : rig_open(&setup, NULL);
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    return rig;
}

#define ABC(a, b)                                                                                  \
    "[{'id':'a'," a "},{'id':'b','after':'a'," b "},{'id':'c','after':'b'},{'id':'z'}]"
#define X "'command':'x'"
#define ITEMS(id, items)                                                                           \
    "[{'id':'" id "','items':[" items "]},{'id':'e','items':[" items "],'after_each':'" id "'},"   \
    "{'id':'m','after':'e'},{'id':'z'}]"
#define RANGE(range) "[{'id':'a','array':'" range "'},{'id':'m','after':'a'}]"
#define PAIR(a, e) "[{'id':'a'," a "},{'id':'e','after_each':{'id':'a','on':'position'}," e "}]"
#define LISTS(a, e) PAIR("'items':[" a "]", "'items':[" e "]")

/* The first file, then steps: a file, what --rerun names, what runs, part of what is said. */
struct story {
    const char *first, *steps[3][4];
};

static void play(const struct story *story) {
    struct rig *rig = finish(NULL, (struct setup){.jobs = story->first});
    EACH_ROW (step, story->steps) {
        if (!(*step)[0])
            break;
        rig = finish(rig, (struct setup){.jobs = (*step)[0], .rerun = (*step)[1]});
        assert_string_equal(mt_buf_text(&rig->ran), (*step)[2]);
        expect_part(rig_messages(rig), (*step)[3]);
    }
    rig_close(rig);
}

TEST(edits_rerun_only_what_they_touch) {
    static const struct story table[] = {
        {ABC(X, X), {{ABC(X, X), NULL, "", "nothing left to do: 4 of 4"}}},
        {ABC(X, X),
         {{ABC(X, "'command':'y'"), NULL, "b c", "1 task changed: b\n1 task to run again"}}},
        {ABC(X, X), {{ABC(X ",'env':{'A':1}", X), NULL, "a b c", "because of those: b, c"}}},
        {ABC(X ",'env':{'A':1,'B':2}", X),
         {{ABC("'env':{'B':2,'A':1}," X ",'time_limit':5,'retries':1,'priority':2,'estimate':3",
               X ",'cpus':2,'memory':'1G','gpus':1,'resources':{'r':1},'crash_limit':9"),
           NULL, "", "nothing left"}}},
        {ABC(X, X), {{ABC(X, X), "b", "b c", "1 task to rerun: b"}, {ABC(X, X), NULL, "", ""}}},
        {"[{'id':'a'},{'id':'b'}]",
         {{"[{'id':'n'},{'id':'b','after':'n'},{'id':'a'}]", NULL, "n b", "1 task new: n"}}},
        {"[{'id':'a','array':'2-3'},{'id':'m','after':'a'},{'id':'o','after':'a.2'}]",
         {{"[{'id':'a','array':'1-4'},{'id':'m','after':'a'},{'id':'o','after':'a.2'}]", NULL,
           "a.1 a.4 m", "2 tasks new: a.1, a.4"}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'n','p','q'"), NULL, "a.3 e.3 m", "new: a.3, e.3"},
          {ITEMS("a", "'n','p','p','q'"), NULL, "a.4 e.4 m", ""},
          {ITEMS("a", "'q','p','n','p'"), "a.2", "a.2 e.2 m", ""}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'p'"), NULL, "m", "1 task out of date"},
          {ITEMS("a", "'p','q'"), NULL, "m", ""},
          {ITEMS("a", "'n','p','q'"), "a.2", "a.3 a.2 e.3 e.2 m", ""}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'n','p','q'"), NULL, "a.3 e.3 m", ""},
          {ITEMS("r", "'n','p','q'"), NULL, "r.1 r.2 r.3 e.3 e.1 e.2 m", ""}}},
        {"['x','y','x']",
         {{"['n','x','y','x']", NULL, "4", "1 task new: 4"},
          {"['x','x','x','n']", NULL, "5", ""},
          {"['x','x','x','n']", "4", "4", ""}}},
        {"[{'id':'bad','retries':1},{'id':'b','after':'bad'},{'id':'c','after_any':'bad'}]",
         {{"[{'id':'bad','retries':1},{'id':'b','after':'bad'},{'id':'c','after_any':'bad'}]", NULL,
           "bad bad c", "1 task to run again because of those: c"}}},
        {"[{'id':'a'},{'id':'none','items':[],'after':'a'},{'id':'b','after':'none'}]",
         {{"[{'id':'a'},{'id':'none','items':[],'after':'a'},{'id':'b','after':'none'}]", "a",
           "a b", ""}}},
    };
    EACH_ROW (row, table)
        play(row);
}

TEST(tasks_that_are_put_back_run_only_if_they_must) {
    static const struct story table[] = {
        /* Results outlast an absence, although other tasks run meanwhile. */
        {RANGE("1-2"),
         {{RANGE("3"), NULL, "a.3 m", ""},
          {RANGE("1-3"), NULL, "m", "1 task out of date, with other dependencies than before: m"},
          {RANGE("1-3"), NULL, "", ""}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'p'"), "z", "m z", ""}, {ITEMS("a", "'q','p'"), NULL, "m", ""}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'p'"), "m", "m", ""}, {ITEMS("a", "'p','q'"), NULL, "m", ""}}},
        {ITEMS("a", "'p','q'"),
         {{"[]", NULL, "", ""}, {ITEMS("a", "'p','n'"), NULL, "a.3 e.3 m", ""}}},
        {ABC(X, X), {{"[{'id':'a'," X "},{'id':'n'}]", NULL, "n", ""}, {ABC(X, X), NULL, "", ""}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'n','q'"), NULL, "a.3 e.3 m", ""},
          {"[]", NULL, "", ""},
          {ITEMS("a", "'n','q'"), "a.3", "a.3 e.3 m", ""}}},
        {"['x','y']", {{"['x']", NULL, "", ""}, {"['y','x']", "2", "2", ""}}},
        /* But not a change of what they were made from, nor something in their place. */
        {ABC(X, X),
         {{"[{'id':'a'," X "}]", "a", "a", ""},
          {ABC(X, X), NULL, "b c", "out of date, with other dependencies than before: b\n"}}},
        {ITEMS("a", "'p','q'"),
         {{ITEMS("a", "'p'"), "a", "a.1 e.1 m", ""},
          {ITEMS("a", "'p','q'"), NULL, "a.3 e.2 m", ""}}},
        {ABC(X, X), {{ABC(X, "'command':'y'"), NULL, "b c", ""}, {ABC(X, X), NULL, "b c", ""}}},
        {RANGE("1-2"),
         {{"[{'id':'a','array':'1-2'}]", "a.2", "a.2", ""},
          {RANGE("1"), NULL, "m", ""},
          {RANGE("1-2"), NULL, "m", ""}}},
        {ITEMS("a", "'p'"),
         {{ITEMS("a", "'n'"), NULL, "a.2 e.2 m", ""}, {ITEMS("a", "'p'"), NULL, "a.3 e.3 m", ""}}},
        {"['x']", {{"['y']", NULL, "2", ""}, {"['x']", NULL, "3", ""}}},
    };
    EACH_ROW (row, table)
        play(row);
}

TEST(after_each_pairs_lines_where_they_stand_now) {
    static const struct story table[] = {
        /* An element whose partner is another one now runs again. */
        {LISTS("1,2,3", "1,2,3"),
         {{LISTS("1,2,3", "2,3"), NULL, "e.2 e.3", "2 tasks out of date"}}},
        {LISTS("1,2", "3,4"),
         {{LISTS("2,1", "4,3"), NULL, "", "nothing left"},
          {LISTS("2,1", "3,4"), NULL, "e.1 e.2", ""}}},
        {LISTS("1,2,3", "1,2,3"),
         {{LISTS("1,3", "1,3"), NULL, "", ""}, {LISTS("1,2,3", "1,2,3"), NULL, "", ""}}},
        {LISTS("1,2,3", "1"), {{LISTS("1,2,3", "1,2"), NULL, "e.2", ""}}},
        /* Correcting one line runs that pair alone. */
        {LISTS("'p','q','r'", "'P','Q','R'"),
         {{LISTS("'p','q','r'", "'P','N','R'"), NULL, "e.4", "1 task new: e.4"},
          {LISTS("'n','q','r'", "'P','N','R'"), NULL, "a.4 e.1", ""}}},
        {LISTS("'p','q'", "'P','Q'"), {{LISTS("'n','p','q'", "'N','P','Q'"), NULL, "a.3 e.3", ""}}},
        {PAIR("'items':['p','q']", "'array':'1-2'"),
         {{PAIR("'items':['n','q']", "'array':'1-2'"), NULL, "a.3 e.1", ""}}},
        {PAIR("'array':'1-9'", "'items':['p','q']"),
         {{PAIR("'array':'1-9'", "'items':['p','n']"), NULL, "e.3", ""}}},
    };
    EACH_ROW (row, table)
        play(row);
}

/* Runs `first` whole, then `starts` tasks of `edited`, and returns what `first` runs after that. */
static void expect_after_undo(struct setup first, const char *edited, int starts,
                              bool ends_in_order, const char *ran) {
    struct setup second = {edited, .policy = "fifo", .has_shared_files = first.has_shared_files};
    struct rig *rig = rig_resume(finish(NULL, first), &second);
    if (starts > 0) {
        rig_run_until(rig, rig->now_us + (starts - 1) * MT_SECOND_US);
        mt_sched_stop(rig->sched, MT_STOP_SIGNAL);
        rig_run(rig);
    }
    if (ends_in_order)
        rig_stop(rig);
    rig = finish(rig, first);
    assert_string_equal(mt_buf_text(&rig->ran), ran);
    rig_close(rig);
}

#define ARRAY(keys) "[{'id':'a','array':'1-3'," keys "}]"

TEST(an_edit_that_is_undone_costs_only_what_may_have_started) {
    struct setup chain = {.jobs = ABC(X, X)}, list = {.jobs = ITEMS("a", "'p','q'")};
    expect_after_undo(chain, ABC("'command':'y'", X), 0, true, "");
    expect_after_undo(chain, ABC("'command':'y'", X), 1, true, "a b c");
    expect_after_undo(chain, ABC("'command':'y'", X), 0, false, "a b c");
    expect_after_undo(list, ITEMS("a", "'n','q'"), 0, true, "");
    expect_after_undo(list, ITEMS("a", "'n','q'"), 1, true, "a.4 e.1 m");
    expect_after_undo(list, ITEMS("a", "'q'"), 0, true, "");
    expect_after_undo((struct setup){.jobs = "['x','z']"}, "['y','z']", 0, true, "");
    expect_after_undo((struct setup){.jobs = ARRAY(X)}, ARRAY("'command':'y'"), 1, true, "a.1");
    /* Their output was cut out of the shared file when the edit was seen. */
    expect_after_undo((struct setup){ARRAY(X ",'stdout':'all'"), .has_shared_files = true},
                      ARRAY("'command':'y'"), 0, true, "a.1 a.2 a.3");
}

TEST(what_attempts_used_outlives_resumes_and_edits) {
    struct rig *rig = finish(NULL, (struct setup){.jobs = "[{'id':'bad','retries':1},{'id':'a'}]"});
    rig =
        finish(rig, (struct setup){.jobs = "[{'id':'a'},{'id':'bad','retries':2}]", .rerun = "a"});
    for (int session = 0; session < 2; session++)
        rig = finish(rig, (struct setup){.jobs = "[{'id':'bad'},{'id':'a','command':'new'}]"});
    struct mt_error error;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(rig->journal.pending.at, rig->journal.pending.count), &error);
    assert_int_equal(mt_history_usage(history, 0).slot_us, (2 + 3 + 1 + 1) * MT_SECOND_US);
    assert_int_equal(mt_history_usage(history, 1).slot_us, 3 * MT_SECOND_US);
    assert_int_equal(mt_history_usage(history, 1).cpu_us, 3 * RIG_CPU_US);
    assert_int_equal(mt_history_busy_us(history), 10 * MT_SECOND_US);
    assert_int_equal(mt_history_cpu_us(history), 10 * RIG_CPU_US);
    mt_history_destroy(history);
    rig_close(rig);
}

TEST(a_line_added_anywhere_runs_only_its_item) {
    static const char *const files[] = {"n\np\nq\n", "p\nn\nq\n", "p\nq\nn", "p\np\nq\n"};
    struct setup setup = {.jobs = "[{'id':'a','items_from':'items'},{'id':'m','after':'a'},{}]"};
    EACH_ROW (file, files) {
        write_text("items", "p\nq\n");
        struct rig *rig = finish(NULL, setup);
        write_text("items", *file);
        rig = finish(rig, setup);
        assert_string_equal(mt_buf_text(&rig->ran), "a.3 m");
        assert_string_equal(
            rig->workload->defs.at[0].array->items.at[task_named(rig->workload, "a.2")], "q");
        rig_close(rig);
    }
}

TEST(a_submitted_array_pairs_with_a_renumbered_one_by_position) {
    struct setup setup = {.jobs = "[{'id':'a','items':['n','p','q']}]"};
    struct rig *rig =
        finish(finish(NULL, (struct setup){.jobs = "[{'id':'a','items':['p','q']}]"}), setup);
    struct mt_error error;
    assert_false(rig_submit(rig, "[{'id':'e','items':[1,2,3,4],'after_each':'a'}]", &error));
    expect_part(error.text, "has no element 4");
    assert_true(rig_submit(rig, "[{'id':'e','items':['N','P','Q'],'after_each':'a'}]", &error));
    rig_run(rig);
    setup.rerun = "a.3";
    rig = finish(rig, setup);
    assert_string_equal(mt_buf_text(&rig->ran), "a.3 e.1");
    rig_close(rig);
}

TEST(an_edit_is_not_forgotten_when_its_run_is_killed) {
    struct setup edited = {.jobs = ABC("'command':'y'", X)};
    struct rig *rig = rig_resume(finish(NULL, (struct setup){.jobs = ABC(X, X)}), &edited);
    rig = finish(rig, edited);
    assert_string_equal(mt_buf_text(&rig->ran), "a b c");
    rig_close(rig);
}

TEST(an_edit_is_seen_although_the_first_record_is_damaged) {
    struct rig *rig = finish(NULL, (struct setup){.jobs = ABC(X, X)});
    memset(rig->journal.pending.at, 0, 24);
    rig = finish(rig, (struct setup){.jobs = ABC(X, "'command':'y'")});
    assert_string_equal(mt_buf_text(&rig->ran), "b c");
    rig_close(rig);
}

TEST(a_chain_stopped_after_each_task_runs_each_once) {
    struct setup setup = {.jobs = ABC(X, X), .policy = "fifo"};
    struct rig *rig = rig_open(&setup, NULL);
    for (const char *id = "abcz"; *id; id++) {
        rig_round(rig);
        mt_sched_stop(rig->sched, MT_STOP_SIGNAL);
        rig_run(rig);
        assert_string_equal(mt_buf_text(&rig->ran), ((char[]){*id, 0}));
        rig = rig_resume(rig, &setup);
    }
    assert_string_equal(rig_states(rig), "++++");
    assert_int_equal(rig->now_us, 4 * MT_SECOND_US);
    rig_close(rig);
}

static bool is_running(const struct rig *rig, const char *id) {
    return mt_sched_task(rig->sched, task_named(rig->workload, id)).state == MT_RUNNING;
}

TEST(restarts_fail_only_the_task_that_keeps_crashing) {
    static const char *const files[] = {
        "{'defaults':{'crash_limit':3},'tasks':[{'id':'bad','priority':1},"
        "{'array':'1-3','after_any':'bad'},{'id':'killer','after_any':'bad'},{'array':'1-3'}]}",
        "[{'id':'bad','priority':1},{'id':'killer','after_any':'bad'},"
        "{'array':'1-99','after_any':'bad'}]"};
    EACH_ROW (file, files) {
        struct setup setup = {.jobs = *file, .cluster = "100", .is_restart = true};
        struct rig *rig = rig_open(&setup, NULL);
        uint32_t killer = task_named(rig->workload, "killer"), crashes = 0;
        while (rig_run_until(rig, rig->now_us) == MT_STOP_NONE) {
            if (is_running(rig, "killer")) {
                rig = rig_resume(rig, &setup);
                assert_true(++crashes < 10);
            } else {
                rig->now_us += MT_SECOND_US;
                for (const mt_ids *live = mt_sched_live_bookings(rig->sched); live->count > 0;)
                    rig_end(rig, live->at[0],
                            mt_sched_booking(rig->sched, live->at[0])->task == 0
                                ? MT_OUTCOME_FAILED
                                : MT_OUTCOME_SUCCEEDED);
            }
        }
        assert_int_equal(crashes, mt_sched_def_of(rig->sched, killer)->terms->crash_limit);
        expect_part(rig_messages(rig), "1 task failed at the crash_limit: killer");
        assert_int_equal(mt_sched_counts(rig->sched)[MT_FAILED], 2);
        assert_int_equal(mt_sched_counts(rig->sched)[MT_SUCCEEDED], rig->workload->task_count - 2);
        assert_int_equal(mt_sched_task(rig->sched, 0).attempts, 1);
        rig = finish(rig, (struct setup){.jobs = *file});
        expect_part(mt_buf_text(&rig->ran), "bad ");
        expect_part(mt_buf_text(&rig->ran), " killer");
        rig_close(rig);
    }
}

TEST(the_journal_does_not_grow_with_resumes) {
    struct rig *rig = NULL;
    size_t first_size = 0;
    for (int session = 0; session < 200; session++) {
        char *jobs = mt_format("[{'id':'bad','array':'1-5'},{'array':'1-20'},'edit %d']", session);
        rig = finish(rig, (struct setup){.jobs = jobs, .cluster = "4*1"});
        rig_stop(rig);
        first_size = session == 0 ? rig->journal.pending.count : first_size;
        assert_true(rig->journal.pending.count < 2 * first_size);
        free(jobs);
    }
    rig_close(rig);
}

TEST(rerun_of_an_unknown_task_is_refused) {
    struct mt_error error;
    struct mt_workload *workload = parse_jobs("[{'id':'solve'}]", &error);
    struct mt_history *history = mt_history_empty();
    char *id = "slove";
    assert_null(mt_session_open(
        workload, history, &(struct mt_session_request){.wishes.rerun = &(mt_strings){&id, 1, 1}},
        &error));
    assert_string_equal(error.text, "--rerun: unknown task \"slove\"; did you mean \"solve\"?");
    mt_history_destroy(history);
    mt_workload_destroy(workload);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edits_rerun_only_what_they_touch),
        cmocka_unit_test(tasks_that_are_put_back_run_only_if_they_must),
        cmocka_unit_test(after_each_pairs_lines_where_they_stand_now),
        cmocka_unit_test(an_edit_that_is_undone_costs_only_what_may_have_started),
        cmocka_unit_test(what_attempts_used_outlives_resumes_and_edits),
        cmocka_unit_test(a_line_added_anywhere_runs_only_its_item),
        cmocka_unit_test(a_submitted_array_pairs_with_a_renumbered_one_by_position),
        cmocka_unit_test(an_edit_is_not_forgotten_when_its_run_is_killed),
        cmocka_unit_test(an_edit_is_seen_although_the_first_record_is_damaged),
        cmocka_unit_test(a_chain_stopped_after_each_task_runs_each_once),
        cmocka_unit_test(restarts_fail_only_the_task_that_keeps_crashing),
        cmocka_unit_test(the_journal_does_not_grow_with_resumes),
        cmocka_unit_test(rerun_of_an_unknown_task_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
