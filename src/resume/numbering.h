/* Gives items, the elements of products, and tasks without an id, the numbers in their ids. Each
 * keeps the number that it had in the run, wherever it stands in the file now, and a new one gets a
 * number that was never used. Numbers are only names: they play no part in how after_each pairs
 * lists. The rows of tables get their keys here too: see rows.h. */
#ifndef MT_RESUME_NUMBERING_H
#define MT_RESUME_NUMBERING_H

#include "resume/matching.h"

/* Call it before the workload is resolved, since dependencies may name these numbers. */
void mt_number_tasks(struct mt_matching *matching);
void mt_number_product_like(struct mt_product *product, const struct mt_product *past);

#endif
