/* The items of an array: listed, or one per non-blank line of a file. */
#ifndef MT_FORMATS_ITEMS_H
#define MT_FORMATS_ITEMS_H

#include "model/workload.h"

bool mt_items_add(struct mt_workload *workload, struct mt_array *array, const char *item,
                  struct mt_error *error);
bool mt_items_read(struct mt_workload *workload, struct mt_array *array, const char *path,
                   struct mt_error *error);

#endif
