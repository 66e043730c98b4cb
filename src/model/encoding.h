/* Encodes a definition as tagged fields, one for each key that is not at its default. The tags are
 * those of the table in keys.h. Submissions consist of this encoding, the journal keeps it, and
 * agents get the part that is the command. It holds the items themselves, so it depends on no
 * file. */
#ifndef MT_MODEL_ENCODING_H
#define MT_MODEL_ENCODING_H

#include "model/array_encoding.h"
#include "model/workload.h"

/* Appends all of the definitions, and the name of their file. */
void mt_workload_encode(mt_buf *out, const struct mt_workload *workload);
/* Appends one definition, which may follow a workload's encoding. */
void mt_def_encode(mt_buf *out, const struct mt_workload *workload, const struct mt_def *def);
/* Two definitions are the same, but for their ids and times of submission, if both of these are. */
uint64_t mt_def_body_hash(const struct mt_workload *workload, const struct mt_def *def);
uint64_t mt_def_edges_hash(const struct mt_workload *workload, const struct mt_def *def);
/* Hashes an encoded workload, leaving out the name of its file. */
uint64_t mt_encoded_tasks_hash(const mt_buf *encoded);
/* Appends the definitions, unresolved, except those whose id is in `replaced`, which may be NULL.
 * After a failure, some may have been added. */
bool mt_workload_decode(struct mt_workload *workload, struct mt_reader in,
                        const struct mt_map *replaced, struct mt_error *error);

/* An outline is what reports may show of a definition: its id, its numbers and its command. It
 * lacks the lists, which can be of any length, and `env`, which may hold secrets. */
void mt_put_outline(mt_buf *out, const struct mt_draft *draft);
/* The draft points into the reader's data. Its id is NULL if the outline makes no sense. */
struct mt_draft mt_get_outline(struct mt_reader in);

#endif
