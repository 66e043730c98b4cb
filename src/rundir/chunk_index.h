/* Finds an attempt's chunks in an output file. Those of tasks that ran at once lie mixed, so each
 * task's stretch of the file holds many others'. The index remembers what a search has passed, so
 * that reading all of those tasks goes through the file once. */
#ifndef MT_RUNDIR_CHUNK_INDEX_H
#define MT_RUNDIR_CHUNK_INDEX_H

#include "rundir/chunk.h"

struct mt_chunk_index;

/* `all_bytes` sums the memory of several indexes, so that they are bounded together. */
struct mt_chunk_index *mt_chunk_index_create(size_t *all_bytes);
void mt_chunk_index_destroy(struct mt_chunk_index *index);

/* Hands over the data of the chunks like `wanted` from offset `start`, where one begins, up to
 * `end`. Returns false if the file is cut short or damaged before that. */
bool mt_chunk_index_read(struct mt_chunk_index *index, FILE *file,
                         const struct mt_output_chunk *wanted, uint64_t start, uint64_t end,
                         mt_output_fn *take, void *context);

#endif
