/* Reads the key "product". */
#ifndef MT_FORMATS_PRODUCT_H
#define MT_FORMATS_PRODUCT_H

#include "formats/job_keys.h"

/* Checks the key's value, and reads its lists and ranges. */
bool mt_product_read(struct mt_job_draft *task, const cJSON *value, struct mt_error *error);
/* Reads its files and completes it, once the task's other keys have named their columns. */
bool mt_product_read_files(struct mt_job_draft *task, struct mt_error *error);

#endif
