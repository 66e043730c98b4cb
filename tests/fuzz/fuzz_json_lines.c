/* Any bytes as JSON Lines. What is accepted must convert to a job file with as many tasks. */
#include "formats/formats.h"
#include "formats/job_writer.h"
#include "fuzz.h"
#include "session.h"

#include <string.h>

static struct mt_workload *parse(char *text, enum mt_format format) {
    struct mt_error error;
    return mt_workload_parse("input", text, &(struct mt_read_options){.format = format}, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf text = {0};
    struct mt_workload *lines = fuzz_decode(mt_reader_of(data, size), &text)
                                    ? parse(mt_buf_text(&text), MT_FORMAT_JSON_LINES)
                                    : NULL;
    if (lines) {
        char *job_file;
        FILE *stream = open_memstream(&job_file, &size);
        MT_ASSERT(stream);
        mt_json_lines_write(stream, mt_buf_text(&text), (struct mt_words){0});
        fclose(stream);
        struct mt_error error;
        struct mt_workload *converted =
            mt_workload_parse("input", job_file, &(struct mt_read_options){0}, &error);
        /* A job file has two more levels of brackets. */
        MT_ASSERT(converted ? converted->task_count == lines->task_count
                            : strstr(error.text, "levels deep") != NULL);
        mt_workload_destroy(converted);
        free(job_file);
    }
    mt_workload_destroy(lines);
    MT_RELEASE(text);
    return 0;
}
