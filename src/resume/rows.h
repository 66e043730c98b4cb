/* Recognises the rows of a table whose other columns have changed.
 *
 * A row takes over the key of a past row with the same values in the named columns. Where several
 * have those, it prefers one that agrees in all columns that both tables have, and then one that
 * agrees in the first of them. A task that names no column has only these two ways. A key never
 * passes to other named values, so a result cannot either. */
#ifndef MT_RESUME_ROWS_H
#define MT_RESUME_ROWS_H

#include "model/array.h"

struct mt_past_rows {
    const struct mt_array *array; /* NULL if no table was recorded */
    const uint64_t *keys;         /* by position in `array` */
    const struct mt_map *known;   /* has mt_place(owner, key) for each key that the run has had */
    uint64_t owner;
    bool lacks_texts; /* there were rows, in a journal of format 1 */
};

/* Replaces `keys`, which has one for each row of `rows`. */
void mt_recognise_rows(const struct mt_array *rows, uint64_t *keys, struct mt_past_rows past);

#endif
