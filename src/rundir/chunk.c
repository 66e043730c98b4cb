#include "rundir/chunk.h"

enum { LARGEST_CHUNK = 1 << 20 };

void mt_put_chunk(mt_buf *out, const struct mt_output_chunk *chunk) {
    MT_ASSERT(chunk->data.left <= LARGEST_CHUNK);
    mt_put_fixed(out, chunk->key, 4);
    mt_put_fixed(out, chunk->attempt, 4);
    mt_put_fixed(out, chunk->data.left, 3);
    mt_put_fixed(out, chunk->stream >> 8, 1);
    mt_put_fixed(out, chunk->stream & 0xff, 1);
    mt_buf_add(out, chunk->data.at, chunk->data.left);
}

bool mt_output_parse_head(const uint8_t *head, struct mt_output_chunk *chunk) {
    struct mt_reader in = mt_reader_of(head, MT_CHUNK_HEAD_BYTES);
    chunk->key = (uint32_t)mt_get_fixed(&in, 4);
    chunk->attempt = (uint32_t)mt_get_fixed(&in, 4);
    chunk->data = mt_reader_of(NULL, mt_get_fixed(&in, 3));
    chunk->stream = (uint32_t)mt_get_fixed(&in, 1) << 8;
    chunk->stream |= (uint32_t)mt_get_fixed(&in, 1);
    return chunk->data.left <= LARGEST_CHUNK;
}

/* Seeking is a system call, and a small chunk is in the buffer already. */
bool mt_output_skip(FILE *file, size_t size) {
    char skipped[1024];
    return size <= sizeof skipped ? fread(skipped, 1, size, file) == size
                                  : fseeko(file, (off_t)size, SEEK_CUR) == 0;
}
