/* Shared files after a crash at any point of an append or of a cut. */
#include "os/files.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"
#include "rundir/shared_files.h"
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "shared.txt"

static const char *const texts[] = {"the first task's rather long line\n", "second\n", "third\n"};

static void open_files(struct mt_shared_files *files, const char *kept_owners) {
    struct mt_map kept = {0};
    for (const char *owner = kept_owners; *owner; owner++)
        mt_map_put(&kept, (uint64_t)(*owner - '0'), 0);
    mt_strings paths = {0};
    struct mt_error error;
    files->lock = NULL;
    expect(mt_shared_files_open(files, "run", &kept, NULL, NULL, &paths, &error), "%s", error.text);
    mt_strings_release(&paths);
    mt_map_release(&kept);
}

static void reopen(const char *kept_owners) {
    struct mt_shared_files files;
    open_files(&files, kept_owners);
    mt_shared_files_close(&files);
}

/* Owner N + 1 appends texts[N], after a header that is the user's. */
static void append_all(void) {
    assert_true(mt_remove_tree("run") && mt_run_dir_make("run"));
    assert_true(mt_write_file(FILE_NAME, "header\n", 7));
    struct mt_output_file output = {.path = mt_run_dir_output("run", 1, 0), .fd = -1};
    struct mt_shared_files files;
    open_files(&files, "");
    mt_buf sites = {0}, records[MT_COUNT_OF(texts)] = {{0}};
    mt_pieces pieces = {0};
    mt_put_site(&sites, (struct mt_site){0, 0, MT_OUTPUT_TO_END});
    for (uint32_t i = 0; i < MT_COUNT_OF(texts); i++) {
        assert_true(mt_output_append(
            &output, &(struct mt_output_chunk){i, 1, MT_STREAM_FORWARD + 300,
                                               mt_reader_of(texts[i], strlen(texts[i]))}));
        mt_put_attempt(&records[i], MT_RECORD_END,
                       &(struct mt_attempt_record){.output_key = i,
                                                   .attempt = 1,
                                                   .session = 1,
                                                   .sites = mt_reader_of(sites.at, sites.count)});
        MT_PUSH(pieces,
                (struct mt_piece){.path = FILE_NAME,
                                  .owner = i + 1,
                                  .stream = MT_STREAM_FORWARD + 300,
                                  .attempts = mt_reader_of(records[i].at, records[i].count)});
    }
    mt_shared_files_append(&files, &pieces, &(struct mt_map){0}, &(struct mt_error){0});
    for (size_t i = 0; i < MT_COUNT_OF(texts); i++) {
        assert_null(pieces.at[i].failure);
        MT_RELEASE(records[i]);
    }
    mt_shared_files_close(&files);
    close(output.fd);
    free(output.path);
    MT_RELEASE(output.scratch);
    MT_RELEASE(pieces);
    MT_RELEASE(sites);
}

static off_t size_of(const char *path) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_size;
}

static void expect_content(const char *expected) {
    mt_buf content = {0};
    assert_true(mt_read_file(FILE_NAME, 1000, &content));
    assert_string_equal(mt_buf_text(&content), expected);
    MT_RELEASE(content);
}

/* Takes away the ledger's last record, which says that the append was completed. */
static void crash_in_append(off_t file_size) {
    append_all();
    assert_int_equal(truncate("run/ledger", size_of("run/ledger") - 1), 0);
    assert_int_equal(truncate(FILE_NAME, file_size), 0);
}

TEST(an_append_that_was_cut_short_anywhere_is_taken_back) {
    append_all();
    for (off_t size = size_of(FILE_NAME); size >= 7; size--) {
        crash_in_append(size);
        reopen("");
        expect_content("header\n");
    }
}

TEST(what_others_wrote_in_place_of_an_append_stays) {
    crash_in_append(7);
    assert_true(mt_write_file(FILE_NAME, "header\nsecond\n", 14));
    reopen("");
    expect_content("header\nsecond\n");
}

TEST(extents_are_found_again_after_those_before_them_were_cut) {
    append_all();
    reopen("23");
    expect_content("header\nsecond\nthird\n");
    reopen("2");
    expect_content("header\nsecond\n");
    reopen("");
    expect_content("header\n");
}

/* A ledger that cannot be written stops the cut at its last step, and leaves the rewrite. */
static void stop_in_cut(void) {
    append_all();
    struct mt_shared_files files;
    open_files(&files, "123");
    files.ledger = open("/dev/full", O_WRONLY | O_CLOEXEC);
    struct mt_map replaced = {0};
    mt_map_put(&replaced, 1, 0);
    assert_false(mt_shared_files_append(&files, &(mt_pieces){0}, &replaced, &(struct mt_error){0}));
    mt_map_release(&replaced);
    mt_shared_files_close(&files);
    assert_int_equal(access("run/ledger.rewrite", F_OK), 0);
}

TEST(a_cut_that_was_interrupted_anywhere_is_finished) {
    static const char *const states[] = {
        "header\nthe first task's rather long line\nsecond\nthird\n",
        "header\nsecond\nth task's rather long line\nsecond\nthird\n", "header\nsecond\nthird\n"};
    EACH_ROW (content, states) {
        stop_in_cut();
        assert_true(mt_write_file(FILE_NAME, *content, strlen(*content)));
        reopen("23");
        expect_content("header\nsecond\nthird\n");
        reopen("3");
        expect_content("header\nthird\n");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_append_that_was_cut_short_anywhere_is_taken_back),
        cmocka_unit_test(what_others_wrote_in_place_of_an_append_stays),
        cmocka_unit_test(extents_are_found_again_after_those_before_them_were_cut),
        cmocka_unit_test(a_cut_that_was_interrupted_anywhere_is_finished),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
