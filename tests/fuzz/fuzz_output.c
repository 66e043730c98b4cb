/* Any bytes as a file of captured output, alone and behind a dead chunk. Freeing must not change
 * what a kept attempt reads from a file that is not compacted yet. */
#include "fuzz.h"
#include "os/files.h"
#include "rundir/compaction.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"

#include <string.h>

enum { DEAD_BYTES = 1 << 14 };

static struct mt_history *history_of_one_attempt(mt_buf *journal) {
    mt_buf sites = {0};
    struct mt_error error;
    mt_put_site(&sites, (struct mt_site){0, 0, MT_OUTPUT_TO_END});
    mt_journal_put_header(journal);
    mt_put_run(journal, &(struct mt_run_record){.session = 2, .source = "", .name = ""});
    mt_put_attempt(journal, MT_RECORD_END,
                   &(struct mt_attempt_record){
                       .attempt = 1, .session = 1, .sites = mt_reader_of(sites.at, sites.count)});
    MT_RELEASE(sites);
    return mt_history_parse(mt_reader_of(journal->at, journal->count), &error);
}

static void append(void *out, struct mt_reader data) {
    mt_buf_add(out, data.at, data.left);
}

static mt_buf read_output(const char *run_dir, const struct mt_history *history) {
    struct mt_output_reader reader = {.run_dir = run_dir};
    struct mt_attempt_record attempt = mt_history_task(history, 0);
    struct mt_error error;
    mt_buf out = {0};
    mt_output_read(&reader, &attempt, MT_STDOUT, append, &out, &error);
    mt_output_reader_close(&reader);
    return out;
}

static void examine(const char *run_dir, struct mt_reader input, bool has_dead_chunk) {
    static const uint8_t dead[DEAD_BYTES];
    struct mt_output_file file = {.path = mt_run_dir_output(run_dir, 1, 0)};
    file.fd = mt_run_dir_create_output(file.path);
    if (has_dead_chunk)
        mt_output_append(&file, &(struct mt_output_chunk){7, 1, 0, {dead, sizeof dead, false}});
    MT_ASSERT(mt_write_all(file.fd, input.at, input.left));
    mt_close(&file.fd);

    mt_buf journal = {0};
    struct mt_history *history = history_of_one_attempt(&journal);
    struct mt_output_claims claims = mt_output_claims_of(history);
    MT_ASSERT(claims.files.count == 1);
    claims.files.at[0].attempts++;
    mt_buf before = read_output(run_dir, history);
    mt_free_output(run_dir, history, &claims);
    mt_buf after = read_output(run_dir, history);
    MT_ASSERT(!has_dead_chunk || (before.count == after.count &&
                                  !memcmp(mt_buf_text(&before), mt_buf_text(&after), after.count)));
    MT_RELEASE(before);
    MT_RELEASE(after);
    mt_output_claims_release(&claims);
    mt_history_destroy(history);
    MT_RELEASE(journal);
    MT_RELEASE(file.scratch);
    free(file.path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char run_dir[] = "/tmp/mtsched-fuzz-XXXXXX";
    MT_ASSERT(mkdtemp(run_dir));
    examine(run_dir, mt_reader_of(data, size), false);
    examine(run_dir, mt_reader_of(data, size), true);
    mt_remove_tree(run_dir);
    return 0;
}
