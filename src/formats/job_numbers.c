#include "formats/job_numbers.h"

#include <math.h>

bool mt_job_gpus(const cJSON *value, uint32_t *gpu_milli, struct mt_error *error) {
    double gpus;
    if (!mt_json_number(value, &gpus, error))
        return false;
    if (gpus < 0 || gpus > MT_MOST_GPUS || (gpus > 1 && gpus != floor(gpus)) ||
        (gpus > 0 && gpus < 0.001))
        return mt_fail(error,
                       "must be a count up to %d, or a fraction of one device from 0.001, not %g",
                       MT_MOST_GPUS, gpus);
    *gpu_milli = (uint32_t)floor(gpus * MT_GPU_MILLI + 1e-6);
    return true;
}

bool mt_job_switch(const cJSON *value, bool *is_on, struct mt_error *error) {
    *is_on = cJSON_IsTrue(value);
    return cJSON_IsBool(value) ||
           mt_fail(error, "must be true or false, not %s", mt_json_kind(value));
}

static bool read_number(const struct mt_key_row *row, const cJSON *value, int64_t *number,
                        struct mt_error *error) {
    if (row->type == MT_TYPE_INTEGER)
        return mt_json_integer(value, row->least, row->most, number, error);
    if (row->type == MT_TYPE_SIZE)
        return mt_json_size(value, number, error);
    if (row->type == MT_TYPE_DURATION)
        return mt_json_duration(value, number, error) &&
               (*number >= row->least || mt_fail(error, "must be above zero; null means no limit"));
    bool is_on = false;
    int choice = 0;
    bool valid = row->type == MT_TYPE_SWITCH ? mt_job_switch(value, &is_on, error)
                                             : mt_json_keyword(value, row->words, &choice, error);
    *number = row->type == MT_TYPE_SWITCH ? is_on : choice;
    return valid;
}

bool mt_job_key_number(enum mt_job_key key, const cJSON *value, int64_t *number,
                       struct mt_error *error) {
    if (key == MT_KEY_ESTIMATE)
        return mt_json_duration(value, number, error);
    if (key != MT_KEY_GPUS)
        return read_number(&mt_job_keys[key], value, number, error);
    uint32_t gpu_milli = 0;
    bool valid = mt_job_gpus(value, &gpu_milli, error);
    *number = gpu_milli;
    return valid;
}
