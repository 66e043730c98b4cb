/* Any lines as the values of --set. What they make of a list, `convert` must print as a job file
 * with the same commands. */
#include "base/text.h"
#include "formats/formats.h"
#include "formats/job_writer.h"
#include "fuzz.h"
#include "session.h"

#include <string.h>

static void check_conversion(const struct mt_workload *list, struct mt_words settings) {
    char *job_file;
    size_t size;
    FILE *stream = open_memstream(&job_file, &size);
    MT_ASSERT(stream);
    mt_job_file_write(stream, list->original, settings);
    fclose(stream);
    struct mt_error error;
    struct mt_workload *converted =
        mt_workload_parse("input", job_file, &(struct mt_read_options){0}, &error);
    /* A job file has two more levels of brackets, and must be UTF-8. */
    MT_ASSERT(converted || strstr(error.text, "levels deep") || strstr(job_file, "\\ufffd"));
    if (converted && !strstr(job_file, "\\ufffd")) {
        const struct mt_def *before = list->defs.at, *after = converted->defs.at;
        MT_ASSERT(converted->task_count == list->task_count);
        MT_ASSERT(before->command_size == after->command_size &&
                  memcmp(before->command, after->command, before->command_size) == 0);
    }
    mt_workload_destroy(converted);
    free(job_file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf text = {0}, settings = {0};
    char *rest = fuzz_decode(mt_reader_of(data, size), &text) ? mt_buf_text(&text) : "";
    for (const char *line; (line = mt_text_next_line(&rest));)
        mt_words_add(&settings, line);
    char list[] = "echo {id} '{item}'";
    struct mt_read_options options = {.settings = mt_words_of(&settings), .keeps_original = true};
    struct mt_error error;
    struct mt_workload *workload = mt_workload_parse("input", list, &options, &error);
    if (workload && workload->original)
        check_conversion(workload, options.settings);
    mt_workload_destroy(workload);
    MT_RELEASE(text);
    MT_RELEASE(settings);
    return 0;
}
