/* Any bytes in the format FUZZ_FORMAT. What is accepted must convert to an equal job file. */
#include "formats/formats.h"
#include "formats/job_writer.h"
#include "fuzz.h"
#include "session.h"

#include <string.h>

static char *convert(char *text, const struct mt_read_options *options) {
    struct mt_error error;
    struct mt_workload *workload = mt_workload_parse("input", text, options, &error);
    char *job_file = NULL;
    size_t size;
    if (workload && mt_workload_resolve(workload, &error)) {
        FILE *stream = open_memstream(&job_file, &size);
        MT_ASSERT(stream);
        mt_job_file_write(stream, workload, (struct mt_words){0});
        fclose(stream);
    }
    mt_workload_destroy(workload);
    return job_file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf text = {0};
    char *first = NULL;
    struct mt_read_options options = {
        .format = FUZZ_FORMAT, .keeps_requests = true, .host_gpus = 8};
    if (fuzz_decode(mt_reader_of(data, size), &text)) {
        MT_ASSERT(mt_format_of("input", mt_buf_text(&text)) != MT_FORMAT_BY_CONTENT);
        first = convert(mt_buf_text(&text), &options);
    }
    if (first) {
        char *second = convert(first, &(struct mt_read_options){0});
        /* Reading doubles a backslash before an escaped placeholder, to the same effect. */
        bool may_differ = options.format == MT_FORMAT_COMMANDS && strstr(first, "\\{{");
        MT_ASSERT(second && (may_differ || strcmp(first, second) == 0));
        free(second);
    }
    free(first);
    MT_RELEASE(text);
    return 0;
}
