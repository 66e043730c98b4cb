/* Captured output. Each agent appends to one file per session, in chunks that say whose they are:
 * a 32-bit key, attempt and size, a stream byte, then the data. */
#ifndef MT_JOURNAL_OUTPUT_H
#define MT_JOURNAL_OUTPUT_H

#include "base/error.h"
#include "journal/records.h"

enum mt_stream { MT_STDOUT, MT_STDERR, MT_STREAM_COUNT };

struct mt_output_chunk {
    uint32_t key, attempt;
    enum mt_stream stream;
    struct mt_reader data;
};

/* The file is made when the first chunk comes. Start with `fd` at -1. */
struct mt_output_file {
    char *path;
    int fd;
    uint64_t size;
    mt_buf scratch;
};

/* On failure errno has the cause, and the file stays readable. */
bool mt_output_append(struct mt_output_file *file, const struct mt_output_chunk *chunk);
void mt_output_close(struct mt_output_file *file);

typedef void mt_output_fn(void *context, struct mt_reader data);

/* Hands over what an attempt wrote, agent by agent. */
bool mt_output_read(const char *run_dir, const struct mt_attempt_record *attempt,
                    enum mt_stream stream, mt_output_fn *take, void *context,
                    struct mt_error *error);
/* The last few lines of an attempt's stderr, for mt_strings_release. */
mt_strings mt_output_last_errors(const char *run_dir, const struct mt_attempt_record *attempt,
                                 size_t most_lines);

#endif
