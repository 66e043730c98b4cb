/* Sorts the elements of an array into kinds, where those of a kind start with the same shape and
 * estimate. It takes memory for each value of a series, and none for each element of a product. */
#ifndef MT_MODEL_VARIETY_H
#define MT_MODEL_VARIETY_H

#include "model/requests.h"

struct mt_variety;

/* Returns NULL if all elements are of one kind. The functions below accept that. */
struct mt_variety *mt_variety_create(const struct mt_def *def);
void mt_variety_destroy(struct mt_variety *variety);

/* The next position of the same kind. It lies past the array's end if there is none. */
uint32_t mt_variety_next_alike(const struct mt_variety *variety, uint32_t position);
/* From the first position of one kind to that of the next, or MT_NONE. The first kind is at 0. */
uint32_t mt_variety_next_kind(const struct mt_variety *variety, uint32_t position);

#endif
