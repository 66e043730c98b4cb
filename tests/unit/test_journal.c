/* The journal's records and their survival of damage; the run directory's lock and output. */
#include "model/command.h"
#include "os/files.h"
#include "rig.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static struct mt_history *parse(const mt_buf *journal) {
    struct mt_error error;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(journal->at, journal->count), &error);
    expect(history, "%s", error.text);
    return history;
}

TEST(records_round_trip) {
    struct rig *rig =
        rig_open(&(struct setup){.jobs = "{'name':'demo','tasks':[{'id':'a','array':'0-10:5'},"
                                         "{'id':'b','items':['x','y'],'after':'a.5',"
                                         "'command':'go {item}','env':{'KEY':'secret'}}]}"},
                 NULL);
    mt_buf *out = &rig->journal.pending, sites = {0}, id = {0};
    mt_put_site(&sites, (struct mt_site){3, 40, MT_OUTPUT_TO_END});
    struct mt_attempt_record put = {.task = 1,
                                    .generation = 7,
                                    .fingerprint = UINT64_MAX,
                                    .dependency_stamp = 1234567,
                                    .shape = {MT_LAYOUT_PROCS, 2, 2, 500, MT_MIB, 60},
                                    .cause = MT_CAUSE_MEMORY_LIMIT,
                                    .first_part = 1,
                                    .attempt = 2,
                                    .session = 1,
                                    .output_key = 9,
                                    .slots = 4,
                                    .failures = 1,
                                    .crashes = 3,
                                    .is_suspect = true,
                                    .start_us = 700,
                                    .first_start_us = 100,
                                    .sites = mt_reader_of(sites.at, sites.count),
                                    .state = MT_FAILED,
                                    .outcome = MT_OUTCOME_FAILED,
                                    .end_us = 900,
                                    .exit_code = -1,
                                    .signal = 9,
                                    .cpu_us = 55,
                                    .max_rss_bytes = 2 * MT_MIB,
                                    .reason = "killed"};
    mt_put_attempt(out, MT_RECORD_END, &put);
    mt_put_attempt(out, MT_RECORD_START, &(struct mt_attempt_record){.task = 0, .attempt = 1});
    mt_record_end(out, mt_record_begin(out, (enum mt_record_type)200)); /* from a later version */
    mt_put_mark(out, &(struct mt_mark_record){3, 2, MT_SKIPPED, "a.5 failed"});
    mt_put_note(out, 950, "lost rank 3");
    mt_put_stop(out, &(struct mt_stop_record){MT_STOP_SIGNAL, 1000, 1});

    struct mt_history *history = parse(out);
    struct mt_attempt_record got = mt_history_task(history, 1);
#define SAME(field) assert_int_equal(got.field, put.field)
    SAME(fingerprint), SAME(attempt), SAME(session), SAME(output_key), SAME(slots), SAME(failures);
    SAME(crashes), SAME(is_suspect), SAME(start_us), SAME(first_start_us), SAME(state);
    SAME(outcome), SAME(end_us), SAME(exit_code), SAME(signal), SAME(cpu_us), SAME(max_rss_bytes);
    SAME(generation), SAME(dependency_stamp), SAME(cause), SAME(first_part);
    assert_memory_equal(&got.shape, &put.shape, sizeof put.shape);
    assert_string_equal(history->defs.at[1].items.at[1].text, "y");
    assert_string_equal(mt_command_decode(history->defs.at[1].record.command).script, "go {item}");
    assert_null(memmem(out->at, out->count, "secret", 6));
    assert_string_equal(got.reason, "killed");
    assert_int_equal(mt_get_site(&got.sites).output_bytes, MT_OUTPUT_TO_END);
    assert_int_equal(history->damaged_bytes + history->has_cut_tail, 0);
    assert_string_equal(history->run.name, "demo");
    assert_string_equal(history->notes.at[0], "lost rank 3");
    assert_string_equal(history->agents.at[0].host, "h0");
    assert_int_equal(history->edges.at[0].from_task, 1);
    assert_int_equal(history->stop.reason, MT_STOP_SIGNAL);
    assert_int_equal(mt_history_busy_us(history), 800);
    assert_string_equal(mt_history_task(history, 4).reason, "a.5 failed");
    for (uint32_t task = 0; task < 5; task++) {
        struct mt_span span;
        struct mt_error error;
        assert_int_equal(task_named(rig->workload, mt_history_task_id(history, task, &id)), task);
        assert_true(mt_history_find(history, mt_buf_text(&id), &span, &error));
        assert_int_equal(span.first_task, task);
    }
    for (uint32_t live = 0; live < 2; live++) {
        uint32_t counts[MT_STATE_COUNT], expected[MT_STATE_COUNT] = {2 - live, live, 0, 1, 2, 0};
        history->is_live = live;
        mt_history_count(history, counts);
        assert_memory_equal(counts, expected, sizeof counts);
    }
    mt_history_destroy(history);
    MT_RELEASE(sites);
    MT_RELEASE(id);
    rig_close(rig);
}

TEST(fields_from_a_later_version_are_skipped) {
    struct rig *rig =
        rig_open(&(struct setup){.jobs = "[{'id':'a','items':[1]},{'after':'a'}]"}, NULL);
    rig_run(rig);
    struct mt_history *history = parse(&rig->journal.pending);
    mt_buf later = {0};
    enum mt_record_type type;
    struct mt_reader body;
    mt_journal_put_header(&later);
    for (size_t offset = 0; mt_history_next_record(history, &offset, &type, &body);) {
        size_t begun_at = mt_record_begin(&later, type);
        mt_buf_add(&later, body.at, body.left);
        mt_put_text_field(&later, 999, "from a later version");
        mt_record_end(&later, begun_at);
    }
    struct rig *next =
        rig_open(&(struct setup){.jobs = "[{'id':'a','items':[1]},{'after':'a'}]"}, &later);
    assert_int_equal(next->session->messages.count, 1);
    expect_part(rig_messages(next), "nothing left to do");
    mt_history_destroy(history);
    MT_RELEASE(later);
    rig_close(next);
    rig_close(rig);
}

#define MIXED(first, items)                                                                        \
    "[" first "'x','x',{'id':'r','array':'1,5-6'},{'id':'i','items':[" items "],'after':'r'},"     \
    "{'id':'e','items':[" items "],'after_each':'i'},{'id':'m','after':['e','i.2']}]"

/* After an edit, so that ids differ from positions and some results were carried over. */
static const struct setup edited = {.jobs = MIXED("'new',", "'n','p','q'")};

static struct rig *finished_run(bool is_edited) {
    struct rig *rig =
        rig_open(is_edited ? &(struct setup){.jobs = MIXED("", "'p','q'")} : &edited, NULL);
    rig_run(rig);
    rig = is_edited ? rig_resume(rig, &edited) : rig;
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    return rig;
}

/* The tasks whose result was touched must run again. Others may only if the run was edited: then a
 * task that runs again can be of a new generation, and so outdate what was made from it. */
static void expect_intact_results_kept(const mt_buf *whole, const mt_buf *damaged, bool is_edited) {
    struct mt_history *history = parse(whole);
    struct rig *rig = rig_open(&edited, damaged);
    enum mt_record_type type;
    struct mt_reader body;
    size_t begin = strlen(MT_JOURNAL_MAGIC "2\n"), results = 0;
    for (size_t end = 0; mt_history_next_record(history, &end, &type, &body); begin = end) {
        if (type != MT_RECORD_END)
            continue;
        bool is_intact = end <= damaged->count &&
                         memcmp(whole->at + begin, damaged->at + begin, end - begin) == 0;
        uint32_t task = mt_get_attempt(&body, type).task;
        bool is_kept = mt_sched_task(rig->sched, task).state == MT_SUCCEEDED;
        bool may_be_outdated = is_edited && mt_sched_def_of(rig->sched, task)->id[0] == 'e';
        may_be_outdated |= is_edited && task + 1 == rig->workload->task_count;
        expect(is_kept == is_intact || (!is_kept && may_be_outdated), "task %u is %s", task,
               is_intact ? "lost" : "made up");
        results++;
    }
    assert_int_equal(results, rig->workload->task_count);
    if (damaged->count == whole->count && memcmp(whole->at, damaged->at, whole->count) != 0)
        expect_part(rig_messages(rig), "warning: ");
    assert_int_equal(rig_run(rig), MT_STOP_DONE);
    assert_int_equal(mt_sched_counts(rig->sched)[MT_SUCCEEDED], results);
    rig_close(rig);
    mt_history_destroy(history);
}

TEST(a_journal_cut_at_any_byte_keeps_what_is_left) {
    struct rig *rig = finished_run(true);
    const mt_buf *whole = &rig->journal.pending;
    for (size_t size = 0; size <= whole->count; size++)
        expect_intact_results_kept(whole, &(mt_buf){whole->at, size, size}, false);
    rig_close(rig);
}

TEST(a_zeroed_block_anywhere_costs_only_its_records) {
    for (int is_edited = 0; is_edited < 2; is_edited++) {
        struct rig *rig = finished_run(is_edited);
        const mt_buf *whole = &rig->journal.pending;
        mt_buf damaged = {0};
        for (size_t size = 4; size <= 256; size *= 64) {
            for (size_t at = 0; at < whole->count; at += 3) {
                damaged.count = 0;
                mt_buf_add(&damaged, whole->at, whole->count);
                memset(damaged.at + at, 0, MT_MIN(size, whole->count - at));
                expect_intact_results_kept(whole, &damaged, is_edited);
            }
        }
        MT_RELEASE(damaged);
        rig_close(rig);
    }
}

TEST(other_files_are_refused) {
    static const char *const table[][2] = {
        {MT_JOURNAL_MAGIC "3\n", "from a newer mtsched"},
        {"Dear diary", "other/journal is not an mtsched journal"}};
    struct mt_error error;
    assert_null(mt_history_open("other", false, &error));
    expect_part(error.text, "other is not a run directory: it does not exist");
    EACH_ROW (row, table) {
        write_text("other/journal", (*row)[0]);
        assert_null(mt_history_open("other", true, &error));
        expect_part(error.text, (*row)[1]);
    }
}

static void expect_note(const char *run_dir, const char *note) {
    struct mt_error error;
    struct mt_history *history = mt_history_open(run_dir, false, &error);
    expect(history, "%s", error.text);
    assert_string_equal(history->notes.at[0], note);
    mt_history_destroy(history);
}

TEST(a_new_journal_replaces_the_old_only_when_whole) {
    struct mt_error error;
    assert_true(mt_run_dir_make("swap"));
    struct mt_new_journal journal = mt_new_journal_begin("swap");
    mt_put_note(&journal.pending, 0, "first");
    int fd = mt_new_journal_commit(&journal, "swap", &error);
    mt_close(&fd);
    journal = mt_new_journal_begin("swap");
    mt_put_note(&journal.pending, 0, "second");
    expect_note("swap", "first");
    mt_close(&journal.fd);
    journal.fd = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_int_equal(mt_new_journal_commit(&journal, "swap", &error), -1);
    expect_part(error.text, "No space left");
    expect_note("swap", "first");
    assert_int_not_equal(access("swap/journal.new", F_OK), 0);
}

TEST(the_lock_keeps_out_a_second_run_until_the_first_dies) {
    struct mt_error error;
    int link[2];
    char is_locked = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, link), 0);
    pid_t holder = fork();
    close(link[holder == 0]);
    if (holder == 0) {
        is_locked = (char)(mt_run_dir_lock("deep/locked", &error) >= 0);
        _exit(write(link[0], &is_locked, 1) != 1 || read(link[0], &is_locked, 1) != 0);
    }
    assert_true(read(link[1], &is_locked, 1) == 1 && is_locked);
    assert_true(mt_run_dir_is_live("deep/locked"));
    assert_int_equal(mt_run_dir_lock("deep/locked", &error), -1);
    char process[32];
    snprintf(process, sizeof process, "live run (process %d ", holder);
    expect_part(error.text, process);
    close(link[1]);
    assert_int_equal(waitpid(holder, NULL, 0), holder);
    assert_false(mt_run_dir_is_live("deep/locked"));
    int lock = mt_run_dir_lock("deep/locked", &error);
    assert_true(lock >= 0);
    mt_run_dir_unlock(&lock);
}

TEST(a_lock_that_another_host_renews_is_respected) {
    struct mt_error error;
    write_text("remote/lock", "mtsched 1000000 77 another-host\n");
    pid_t renewer = fork();
    if (renewer == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int fd = open("remote/lock", O_WRONLY), time = 1000001;; time++) {
            lseek(fd, 0, SEEK_SET);
            dprintf(fd, "mtsched %d", time);
            usleep(20 * MT_MILLISECOND_US);
        }
    }
    assert_true(renewer > 0);
    int lock = mt_run_dir_lock("remote", &error);
    kill(renewer, SIGKILL);
    waitpid(renewer, NULL, 0);
    assert_int_equal(lock, -1);
    expect_part(error.text, "process 77 on another-host");
}

TEST(a_lock_left_on_another_host_is_taken_over) {
    struct mt_error error;
    write_text("left/lock", "mtsched 1 77 another-host\n");
    assert_false(mt_run_dir_is_live("left"));
    int lock = mt_run_dir_lock("left", &error);
    assert_true(lock >= 0);
    mt_run_dir_unlock(&lock);
}

TEST(clearing_removes_only_what_mtsched_wrote) {
    static const struct {
        const char *path;
        bool stays;
    } table[] = {{"mixed/journal", false},
                 {"mixed/output/1-2.out", false},
                 {"mixed/tasks/1-0-1/file", false},
                 {"mixed/tasks/1-0-1.nodes", false},
                 {"mixed/notes", true},
                 {"mixed/output/result.out", true},
                 {"mixed/output/2026-01-31/data", true},
                 {"mixed/output/2026-01", true},
                 {"mixed/tasks/1-100", true}};
    struct mt_error error;
    EACH_ROW (row, table)
        write_text(row->path, "");
    assert_true(mt_run_dir_clear("mixed", &error));
    EACH_ROW (row, table)
        expect((access(row->path, F_OK) == 0) == row->stays, "%s", row->path);
}

static void collect(void *context, struct mt_reader data) {
    mt_buf_add(context, data.at, data.left);
}

TEST(output_chunks_find_their_attempt) {
    static const struct {
        uint32_t key, attempt;
        enum mt_stream stream;
        const char *text;
    } chunks[] = {{7, 1, MT_STDOUT, "earlier"}, {7, 2, MT_STDOUT, "one "},
                  {8, 2, MT_STDOUT, "other"},   {7, 2, MT_STDERR, "a\nb\n\nc"},
                  {7, 2, MT_STDERR, "d\n"},     {7, 2, MT_STDOUT, "two"}};
    assert_true(mt_run_dir_make("talk"));
    struct mt_output_file file = {.path = mt_run_dir_output("talk", 1, 3), .fd = -1};
    EACH_ROW (row, chunks)
        assert_true(mt_output_append(
            &file, &(struct mt_output_chunk){row->key, row->attempt, row->stream,
                                             mt_reader_of(row->text, strlen(row->text))}));
    mt_buf sites = {0}, text = {0};
    struct mt_error error;
    mt_put_site(&sites, (struct mt_site){3, 0, file.size});
    mt_put_site(&sites, (struct mt_site){4, 0, MT_OUTPUT_TO_END}); /* never wrote */
    struct mt_attempt_record attempt = {
        .output_key = 7, .attempt = 2, .session = 1, .sites = mt_reader_of(sites.at, sites.count)};
    struct mt_output_reader reader = {.run_dir = "talk"};
    assert_true(mt_output_read(&reader, &attempt, MT_STDOUT, collect, &text, &error));
    assert_int_equal(ftruncate(file.fd, (off_t)file.size - 1), 0);
    mt_output_reader_close(&reader);
    assert_false(mt_output_read(&reader, &attempt, MT_STDOUT, collect, &text, &error));
    expect_part(error.text, "cut short");
    assert_string_equal(mt_buf_text(&text), "one twoone tw");
    mt_strings lines = mt_output_last_errors("talk", &attempt, 2);
    assert_int_equal(lines.count, 2);
    assert_string_equal(lines.at[0], "b");
    assert_string_equal(lines.at[1], "cd");
    assert_int_equal(unlink(file.path), 0);
    assert_false(mt_output_read(&reader, &attempt, MT_STDOUT, collect, &text, &error));
    expect_part(error.text, "cannot read talk/output/1-3.out");
    mt_strings_release(&lines);
    mt_output_reader_close(&reader);
    close(file.fd);
    free(file.path);
    MT_RELEASE(file.scratch);
    MT_RELEASE(sites);
    MT_RELEASE(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_round_trip),
        cmocka_unit_test(fields_from_a_later_version_are_skipped),
        cmocka_unit_test(a_journal_cut_at_any_byte_keeps_what_is_left),
        cmocka_unit_test(a_zeroed_block_anywhere_costs_only_its_records),
        cmocka_unit_test(other_files_are_refused),
        cmocka_unit_test(a_new_journal_replaces_the_old_only_when_whole),
        cmocka_unit_test(the_lock_keeps_out_a_second_run_until_the_first_dies),
        cmocka_unit_test(a_lock_that_another_host_renews_is_respected),
        cmocka_unit_test(a_lock_left_on_another_host_is_taken_over),
        cmocka_unit_test(clearing_removes_only_what_mtsched_wrote),
        cmocka_unit_test(output_chunks_find_their_attempt),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
