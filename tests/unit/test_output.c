/* Reading captured output whose chunks lie mixed. */
#include "os/files.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"
#include "support.h"

#include <unistd.h>

enum { TASKS = 24, RANKS = 2, CHUNKS = 400 };

struct written {
    struct mt_site site;
    mt_buf streams[MT_STREAM_COUNT];
};

static void keep(void *buf, struct mt_reader data) {
    mt_buf_add(buf, data.at, data.left);
}

/* A window of `at_once` tasks moves over all of them. */
static void write_mixed(struct written *tasks, uint32_t at_once, uint64_t *dice) {
    struct mt_output_file files[RANKS];
    assert_true(mt_remove_tree("run") && mt_make_parent_folders("run/", MT_OWN_FOLDER_MODE));
    for (uint32_t rank = 0; rank < RANKS; rank++)
        files[rank] = (struct mt_output_file){.path = mt_run_dir_output("run", 1, rank), .fd = -1};
    for (uint32_t i = 0; i < CHUNKS; i++) {
        uint32_t task = (i * TASKS / CHUNKS + random_below(dice, at_once)) % TASKS;
        uint32_t stream = random_below(dice, MT_STREAM_COUNT);
        uint8_t data[2000];
        size_t size = 1 + random_below(dice, random_below(dice, 4) ? 30 : sizeof data);
        for (size_t at = 0; at < size; at++)
            data[at] = (uint8_t)random_below(dice, 256);
        struct mt_site *site = &tasks[task].site;
        struct mt_output_file *file = &files[site->rank = task % RANKS];
        site->output_offset = site->output_bytes == 0 ? file->size : site->output_offset;
        assert_true(mt_output_append(
            file, &(struct mt_output_chunk){task, 1, stream, mt_reader_of(data, size)}));
        site->output_bytes = file->size - site->output_offset;
        mt_buf_add(&tasks[task].streams[stream], data, size);
    }
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        mt_close(&files[rank].fd);
        free(files[rank].path);
        MT_RELEASE(files[rank].scratch);
    }
}

/* Returns whether the reader took it for whole. It must be so, or else its beginning. */
static bool check_read(struct mt_output_reader *reader, uint32_t task, struct mt_site site,
                       uint32_t stream, const mt_buf *expected, bool may_be_cut) {
    mt_buf sites = {0}, got = {0};
    struct mt_error error;
    mt_put_site(&sites, site);
    bool is_whole =
        mt_output_read(reader,
                       &(struct mt_attempt_record){.session = 1,
                                                   .output_key = task,
                                                   .attempt = 1,
                                                   .sites = mt_reader_of(sites.at, sites.count)},
                       stream, keep, &got, &error);
    bool may_lack = may_be_cut && (!is_whole || site.output_bytes == MT_OUTPUT_TO_END);
    expect(may_lack ? got.count <= expected->count : is_whole && got.count == expected->count,
           "task %u has %zu bytes of %zu", task, got.count, expected->count);
    if (got.count > 0)
        assert_memory_equal(got.at, expected->at, got.count);
    MT_RELEASE(sites);
    MT_RELEASE(got);
    return is_whole;
}

TEST(tasks_that_are_read_in_any_order_get_their_own_bytes) {
    uint32_t gaps = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        uint64_t dice = seed;
        struct written tasks[TASKS] = {0};
        write_mixed(tasks, 1 + random_below(&dice, TASKS), &dice);
        bool is_cut = seed % 3 == 0;
        char *path = mt_run_dir_output("run", 1, 0);
        if (is_cut)
            assert_int_equal(truncate(path, random_below(&dice, 20000)), 0);
        free(path);
        struct mt_output_reader reader = {.run_dir = "run"};
        for (uint32_t i = 0; i < 4 * TASKS; i++) {
            uint32_t task = i < TASKS ? TASKS - 1 - i : random_below(&dice, TASKS);
            uint32_t stream = random_below(&dice, MT_STREAM_COUNT);
            struct mt_site site = tasks[task].site;
            if (site.output_bytes > 0 && random_below(&dice, 8) == 0)
                site = (struct mt_site){site.rank, 0, MT_OUTPUT_TO_END};
            gaps += !check_read(&reader, task, site, stream, &tasks[task].streams[stream],
                                is_cut && site.rank == 0);
        }
        mt_output_reader_close(&reader);
        for (uint32_t i = 0; i < TASKS * MT_STREAM_COUNT; i++)
            MT_RELEASE(tasks[i / MT_STREAM_COUNT].streams[i % MT_STREAM_COUNT]);
    }
    assert_true(gaps > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_that_are_read_in_any_order_get_their_own_bytes),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
