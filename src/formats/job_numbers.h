/* Reads the values of a task's keys that are kept as numbers. */
#ifndef MT_FORMATS_JOB_NUMBERS_H
#define MT_FORMATS_JOB_NUMBERS_H

#include "formats/json_values.h"
#include "model/keys.h"

/* The number is in the units that the key has in a draft. */
bool mt_job_key_number(enum mt_job_key key, const cJSON *value, int64_t *number,
                       struct mt_error *error);
bool mt_job_gpus(const cJSON *value, uint32_t *gpu_milli, struct mt_error *error);
bool mt_job_switch(const cJSON *value, bool *is_on, struct mt_error *error);

#endif
