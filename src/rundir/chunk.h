/* One piece of captured output. A chunk has a 32-bit key (the task's id in that session), a 32-bit
 * attempt, a 24-bit size, a big-endian 16-bit stream, and then the data. */
#ifndef MT_RUNDIR_CHUNK_H
#define MT_RUNDIR_CHUNK_H

#include "base/buf.h"

#include <stdio.h>

enum { MT_CHUNK_HEAD_BYTES = 13 };

struct mt_output_chunk {
    uint32_t key, attempt, stream;
    struct mt_reader data;
};

typedef void mt_output_fn(void *context, struct mt_reader data);

void mt_put_chunk(mt_buf *out, const struct mt_output_chunk *chunk);
/* A head gives its chunk's size, but no data. */
bool mt_output_parse_head(const uint8_t *head, struct mt_output_chunk *chunk);
bool mt_output_skip(FILE *file, size_t size);

#endif
