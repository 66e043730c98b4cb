#include "model/requests.h"

#include <endian.h>
#include <string.h>

enum { VALUE_BYTES = 8 };

bool mt_key_may_vary(enum mt_job_key key) {
    return mt_key_may_have_steps(key) || key == MT_KEY_CPUS || key == MT_KEY_GPUS ||
           key == MT_KEY_PROCS || key == MT_KEY_ESTIMATE;
}

bool mt_key_may_have_steps(enum mt_job_key key) {
    return key == MT_KEY_MEMORY || key == MT_KEY_TIME_LIMIT;
}

void mt_put_series(mt_buf *out, enum mt_job_key key, uint32_t stride, const int64_t *values,
                   uint32_t count) {
    size_t begun_at = mt_field_begin(out, key);
    mt_put_uint(out, stride);
    for (uint32_t i = 0; i < count; i++)
        mt_put_fixed(out, (uint64_t)values[i], VALUE_BYTES);
    mt_field_end(out, begun_at);
}

bool mt_next_series(struct mt_reader *in, struct mt_series *series) {
    struct mt_field field;
    if (!mt_next_field(in, &field))
        return false;
    series->key = (enum mt_job_key)MT_MIN(field.tag, MT_KEY_COUNT);
    series->stride = (uint32_t)mt_get_at_most(&field.value, MT_MAX_TASKS);
    series->count = (uint32_t)MT_MIN(field.value.left / VALUE_BYTES, MT_MAX_TASKS);
    series->values = field.value.at;
    in->bad |= series->stride == 0 || series->count == 0 || !mt_key_may_vary(series->key);
    return !in->bad;
}

int64_t mt_series_value(const struct mt_series *series, uint32_t index) {
    uint64_t value;
    memcpy(&value, series->values + (size_t)index * VALUE_BYTES, sizeof value);
    return (int64_t)le64toh(value);
}

static uint64_t period_of(const struct mt_series *series) {
    return (uint64_t)series->stride * series->count;
}

/* As the entries of a product do, two series vary together, or one within the other. */
static bool are_nested(const struct mt_series *a, const struct mt_series *b) {
    return a->count == 1 || b->count == 1 || (a->stride == b->stride && a->count == b->count) ||
           a->stride % period_of(b) == 0 || b->stride % period_of(a) == 0;
}

/* The definition's own value must be the largest that an element starts with. */
static bool are_values_valid(const struct mt_draft *draft, const struct mt_series *series,
                             bool is_first_step) {
    const struct mt_key_row *key = &mt_job_keys[series->key];
    int64_t largest = 0;
    for (uint32_t i = 0; i < series->count; i++) {
        if (!mt_key_allows(key, mt_series_value(series, i)))
            return false;
        largest = MT_MAX(largest, mt_series_value(series, i));
    }
    return (!is_first_step || largest == mt_draft_number(draft, key)) &&
           (series->key != MT_KEY_PROCS || draft->shape.layout == MT_LAYOUT_PROCS);
}

bool mt_draft_series_are_valid(const struct mt_draft *draft) {
    struct mt_reader all = mt_reader_of(draft->terms.series, draft->terms.series_size);
    uint8_t steps[MT_KEY_COUNT] = {0};
    for (struct mt_series series; mt_next_series(&all, &series);) {
        if (++steps[series.key] > (mt_key_may_have_steps(series.key) ? MT_MOST_STEPS : 1) ||
            (draft->array ? draft->array->count : 1) % period_of(&series) != 0 ||
            !are_values_valid(draft, &series, steps[series.key] == 1))
            return false;
        struct mt_reader later = all;
        for (struct mt_series other; mt_next_series(&later, &other);)
            if (!are_nested(&series, &other))
                return false;
    }
    return !all.bad;
}

static int64_t value_at(const struct mt_series *series, uint32_t position) {
    return mt_series_value(series, position / series->stride % series->count);
}

int64_t mt_element_value(struct mt_reader all, uint32_t position, enum mt_job_key key,
                         uint32_t step, int64_t otherwise) {
    for (struct mt_series series; mt_next_series(&all, &series);)
        if (series.key == key && step-- == 0)
            return mt_key_allows(&mt_job_keys[key], value_at(&series, position))
                       ? value_at(&series, position)
                       : otherwise;
    return otherwise;
}

struct mt_task_request mt_request_of(const struct mt_workload *workload, const struct mt_def *def,
                                     uint32_t task, struct mt_steps steps) {
    struct mt_task_request request = {*mt_def_shape(workload, def), def->terms->time_limit_us,
                                      def->estimate_us};
    struct mt_reader all = mt_def_series(def);
    uint32_t memory_step = 0, time_step = 0;
    for (struct mt_series series; all.left > 0 && mt_next_series(&all, &series);) {
        int64_t value = value_at(&series, task - def->first_task);
        if (series.key == MT_KEY_MEMORY && memory_step++ == steps.memory)
            request.shape.memory_bytes = value;
        else if (series.key == MT_KEY_TIME_LIMIT && time_step++ == steps.time)
            request.time_limit_us = value;
        else if (series.key == MT_KEY_CPUS)
            request.shape.cpus = (uint32_t)value;
        else if (series.key == MT_KEY_GPUS)
            request.shape.gpu_milli = (uint32_t)value;
        else if (series.key == MT_KEY_PROCS)
            request.shape.width = (uint32_t)value;
        else if (series.key == MT_KEY_ESTIMATE)
            request.estimate_us = value;
    }
    return request;
}

static bool find_estimates(const struct mt_def *def, struct mt_series *series) {
    for (struct mt_reader all = mt_def_series(def); mt_next_series(&all, series);)
        if (series->key == MT_KEY_ESTIMATE)
            return true;
    return false;
}

bool mt_estimates_vary(struct mt_reader all) {
    return mt_element_value(all, 0, MT_KEY_ESTIMATE, 0, MT_UNKNOWN_US) != MT_UNKNOWN_US;
}

double mt_def_estimates_sum_us(const struct mt_def *def) {
    struct mt_series series;
    if (!find_estimates(def, &series))
        return (double)MT_MAX(def->estimate_us, 0) * def->task_count;
    double sum_us = 0;
    for (uint32_t i = 0; i < series.count; i++)
        sum_us += (double)mt_series_value(&series, i);
    return sum_us * def->task_count / series.count;
}

int64_t mt_def_least_estimate_us(const struct mt_def *def) {
    int64_t least_us = def->estimate_us;
    struct mt_series series;
    for (uint32_t i = find_estimates(def, &series) ? series.count : 0; i-- > 0;)
        least_us = MT_MIN(least_us, mt_series_value(&series, i));
    return least_us;
}

int64_t mt_true_work_us(const struct mt_def *def, uint32_t task, int64_t otherwise_us) {
    if (def->duration_us != MT_UNKNOWN_US)
        return def->duration_us;
    return def->estimate_us != MT_UNKNOWN_US ? mt_estimate_of(def, task) : otherwise_us;
}
