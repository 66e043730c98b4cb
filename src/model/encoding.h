/* A workload as bytes, complete with its items, so that it depends on no file. This is how
 * submitted tasks reach rank 0, and how the journal keeps them: the format must stay readable. */
#ifndef MT_MODEL_ENCODING_H
#define MT_MODEL_ENCODING_H

#include "model/workload.h"

void mt_workload_encode(mt_buf *out, const struct mt_workload *workload);
/* Of all but the name of their file. */
uint64_t mt_encoded_tasks_hash(const mt_buf *encoded);
/* Appends the definitions, unlinked, but for those whose id is in `replaced`, which may be NULL.
 * After a failure, some may have been added. */
bool mt_workload_decode(struct mt_workload *workload, struct mt_reader in,
                        const struct mt_map *replaced, struct mt_error *error);

void mt_put_range(mt_buf *out, const struct mt_range *range);
/* Appends a range to the array, unless it makes no sense; then the reader is bad. */
void mt_get_range(struct mt_reader *in, struct mt_array *array, uint32_t most_elements);

#endif
