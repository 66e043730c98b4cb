/* A position is read as a number with one digit for each entry of the product; any other array has
 * a single digit. An axis is a digit on which the request depends. */
#include "model/variety.h"

#include "base/hash.h"

enum { MOST_AXES = 5 }; /* one for each key that counts */

struct axis {
    uint32_t stride, count;
    struct mt_series series[MOST_AXES];
    size_t series_count;
    /* For each digit, the first that gives the same request, and the next that does or MT_NONE. */
    uint32_t *first_alike, *next_alike;
};

struct mt_variety {
    struct axis axes[MOST_AXES]; /* the fastest first */
    size_t axis_count;
};

static void add_series(struct mt_variety *variety, const struct mt_series *series) {
    struct axis *axis = variety->axes, *end = axis + variety->axis_count;
    while (axis < end && axis->stride != series->stride)
        axis++;
    if (axis == end) {
        *axis = (struct axis){.stride = series->stride, .count = series->count};
        variety->axis_count++;
    }
    axis->series[axis->series_count++] = *series;
}

static bool are_alike(const struct axis *axis, uint32_t a, uint32_t b) {
    for (size_t i = 0; i < axis->series_count; i++)
        if (mt_series_value(&axis->series[i], a) != mt_series_value(&axis->series[i], b))
            return false;
    return true;
}

/* A hash collision merely splits one kind in two. */
static void link_alike(struct axis *axis) {
    struct mt_map last_by_hash = {0};
    axis->first_alike = mt_alloc(axis->count, sizeof *axis->first_alike);
    axis->next_alike = mt_alloc(axis->count, sizeof *axis->next_alike);
    for (uint32_t digit = 0; digit < axis->count; digit++) {
        uint64_t hash = 0;
        for (size_t i = 0; i < axis->series_count; i++)
            hash = mt_hash_pair(hash, (uint64_t)mt_series_value(&axis->series[i], digit));
        uint32_t last = mt_map_get(&last_by_hash, hash);
        bool is_new = last == MT_NONE || !are_alike(axis, last, digit);
        axis->first_alike[digit] = is_new ? digit : axis->first_alike[last];
        axis->next_alike[digit] = MT_NONE;
        if (!is_new)
            axis->next_alike[last] = digit;
        mt_map_put(&last_by_hash, hash, digit);
    }
    mt_map_release(&last_by_hash);
}

static int compare_axes(const void *a, const void *b) {
    return MT_COMPARE(((const struct axis *)a)->stride, ((const struct axis *)b)->stride);
}

struct mt_variety *mt_variety_create(const struct mt_def *def) {
    if (!def->terms->series || def->task_count < 2)
        return NULL;
    struct mt_variety *variety = mt_alloc(1, sizeof *variety);
    struct mt_reader all = mt_def_series(def);
    bool has_memory = false;
    for (struct mt_series series; mt_next_series(&all, &series);) {
        bool is_later_step = series.key == MT_KEY_MEMORY && has_memory;
        has_memory |= series.key == MT_KEY_MEMORY;
        if (series.count > 1 && series.key != MT_KEY_TIME_LIMIT && !is_later_step)
            add_series(variety, &series);
    }
    if (variety->axis_count == 0) {
        free(variety);
        return NULL;
    }
    mt_sort(variety->axes, variety->axis_count, sizeof *variety->axes, compare_axes);
    for (size_t i = 0; i < variety->axis_count; i++)
        link_alike(&variety->axes[i]);
    return variety;
}

void mt_variety_destroy(struct mt_variety *variety) {
    for (size_t i = 0; variety && i < variety->axis_count; i++) {
        free(variety->axes[i].first_alike);
        free(variety->axes[i].next_alike);
    }
    free(variety);
}

/* Counts up like an odometer. The digits between the axes take every value, and an axis takes only
 * those that are alike. */
uint32_t mt_variety_next_alike(const struct mt_variety *variety, uint32_t position) {
    uint32_t unit = 1;
    for (size_t i = 0; variety && i < variety->axis_count; i++) {
        const struct axis *axis = &variety->axes[i];
        uint32_t below = position % axis->stride / unit * unit;
        if (below + unit < axis->stride)
            break;
        position -= below;
        uint32_t digit = position / axis->stride % axis->count;
        if (axis->next_alike[digit] != MT_NONE)
            return position + (axis->next_alike[digit] - digit) * axis->stride;
        position -= (digit - axis->first_alike[digit]) * axis->stride;
        unit = axis->stride * axis->count;
    }
    return position + unit;
}

uint32_t mt_variety_next_kind(const struct mt_variety *variety, uint32_t position) {
    for (size_t i = 0; variety && i < variety->axis_count; i++) {
        const struct axis *axis = &variety->axes[i];
        uint32_t digit = position / axis->stride % axis->count;
        position -= digit * axis->stride;
        while (++digit < axis->count)
            if (axis->first_alike[digit] == digit)
                return position + digit * axis->stride;
    }
    return MT_NONE;
}
