/* A request is what one attempt asks for: its shape, its time limit and its estimate.
 *
 * Most definitions have one request for all their tasks. In the others it varies by element, where
 * a key takes its value from a column, or by step, where a limit is a list. Such a definition has a
 * series of values for each of those keys, and one for each step of a list. Its own shape, time
 * limit and estimate are then the largest that any element starts with.
 *
 * The series stay encoded, in mt_terms.series: a field each, with the key as its tag. */
#ifndef MT_MODEL_REQUESTS_H
#define MT_MODEL_REQUESTS_H

#include "base/fields.h"
#include "model/keys.h"

struct mt_task_request {
    struct mt_shape shape;
    int64_t time_limit_us; /* 0: none */
    int64_t estimate_us;   /* or MT_UNKNOWN_US */
};

enum { MT_MOST_STEPS = 16 };

/* How far a task has come in its two lists of limits. */
struct mt_steps {
    uint8_t memory : 4, time : 4;
};

#define MT_FIRST_STEPS ((struct mt_steps){0})

/* The largest limits that a task is known to have exceeded, or 0. A continued run goes by these and
 * not by steps, so that they still mean the same when a list has been edited. */
struct mt_exceeded {
    int64_t memory_bytes, time_us;
};

/* The element at a position has value number `position / stride % count`. So a product needs one
 * value for each in the entry that it names, and not one for each element. */
struct mt_series {
    enum mt_job_key key;
    uint32_t stride, count;
    const uint8_t *values;
};

bool mt_key_may_vary(enum mt_job_key key);
bool mt_key_may_have_steps(enum mt_job_key key);

void mt_put_series(mt_buf *out, enum mt_job_key key, uint32_t stride, const int64_t *values,
                   uint32_t count);
/* Returns false at the end, and also at a malformed series, which sets `in->bad`. */
bool mt_next_series(struct mt_reader *in, struct mt_series *series);
int64_t mt_series_value(const struct mt_series *series, uint32_t index);
/* Series from a file must pass this before the core sees them. */
bool mt_draft_series_are_valid(const struct mt_draft *draft);

static inline struct mt_reader mt_def_series(const struct mt_def *def) {
    return mt_reader_of(def->terms->series, def->terms->series_size);
}

/* An element's value of a key at that step, or `otherwise` if the series have none. */
int64_t mt_element_value(struct mt_reader all, uint32_t position, enum mt_job_key key,
                         uint32_t step, int64_t otherwise);
struct mt_task_request mt_request_of(const struct mt_workload *workload, const struct mt_def *def,
                                     uint32_t task, struct mt_steps steps);

static inline int64_t mt_estimate_of(const struct mt_def *def, uint32_t task) {
    if (!def->terms->series)
        return def->estimate_us;
    return mt_element_value(mt_def_series(def), task - def->first_task, MT_KEY_ESTIMATE, 0,
                            def->estimate_us);
}

bool mt_estimates_vary(struct mt_reader all);
/* These two go over all of a definition's elements. The sum counts an unknown estimate as 0. */
double mt_def_estimates_sum_us(const struct mt_def *def);
int64_t mt_def_least_estimate_us(const struct mt_def *def);
/* Returns the run time at speed 1: `duration`, else `estimate`, else `otherwise_us`. */
int64_t mt_true_work_us(const struct mt_def *def, uint32_t task, int64_t otherwise_us);

#endif
