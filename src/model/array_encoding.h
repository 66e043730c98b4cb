/* Encodes a range, the header of a table and a product, for submissions and the journal. What is
 * decoded points into the reader's data. */
#ifndef MT_MODEL_ARRAY_ENCODING_H
#define MT_MODEL_ARRAY_ENCODING_H

#include "base/buf.h"
#include "model/array.h"

void mt_put_range(mt_buf *out, const struct mt_range *range);
/* Appends a range to the array, unless it makes no sense; then the reader is bad. */
void mt_get_range(struct mt_reader *in, struct mt_array *array, uint32_t most_elements);

void mt_put_table(mt_buf *out, const struct mt_table *table);
void mt_put_product(mt_buf *out, const struct mt_product *product);

/* These fill in the array's `table` or `product`, and set `in->bad` if that makes no sense. */
void mt_get_table(struct mt_reader *in, struct mt_array *array);
void mt_get_product(struct mt_reader *in, struct mt_array *array);

#endif
