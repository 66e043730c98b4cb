#include "model/replay.h"

#include "model/command.h"
#include "model/requests.h"

#include <math.h>

#define LONGEST_US 0x1p52

void mt_encode_sleep(mt_buf *out, int64_t duration_us) {
    mt_buf words = {0};
    mt_buf_printf(&words, "sleep%c%.6f%c", 0, (double)duration_us / 1e6, 0);
    mt_command_encode(out, &(struct mt_command){.kind = MT_COMMAND_ARGV,
                                                .launch = MT_LAUNCH_EACH,
                                                .args = mt_words_of(&words)});
    MT_RELEASE(words);
}

static void rescale(int64_t *time_us, double scale) {
    if (*time_us > 0)
        *time_us = llround(fmin(fmax((double)*time_us * scale, 1), LONGEST_US));
}

/* Several terms may share their series, so each gets a new copy. */
static void rescale_series(struct mt_workload *workload, struct mt_terms *terms, double scale) {
    mt_buf scaled = {0};
    MT_VEC(int64_t) values = {0};
    struct mt_reader all = mt_reader_of(terms->series, terms->series_size);
    for (struct mt_series series; mt_next_series(&all, &series); values.count = 0) {
        for (uint32_t i = 0; i < series.count; i++) {
            MT_PUSH(values, mt_series_value(&series, i));
            if (series.key == MT_KEY_TIME_LIMIT || series.key == MT_KEY_ESTIMATE)
                rescale(&MT_LAST(values), scale);
        }
        mt_put_series(&scaled, series.key, series.stride, values.at, series.count);
    }
    if (scaled.count > 0)
        terms->series = mt_arena_copy(&workload->arena, scaled.at, scaled.count);
    terms->series_size = scaled.count;
    MT_RELEASE(values);
    MT_RELEASE(scaled);
}

void mt_workload_make_replay(struct mt_workload *workload, double scale) {
    mt_buf sleep = {0};
    mt_encode_sleep(&sleep, 0);
    const uint8_t *command = mt_arena_copy(&workload->arena, sleep.at, sleep.count);
    MT_EACH (def, workload->defs) {
        def->command = command;
        def->command_size = (uint32_t)sleep.count;
        rescale(&def->estimate_us, scale);
        rescale(&def->duration_us, scale);
        rescale(&def->submit_at_us, scale);
        for (struct mt_host_estimate *entry = (struct mt_host_estimate *)def->host_estimates;
             entry && entry->host; entry++)
            rescale(&entry->duration_us, scale);
    }
    MT_EACH (terms, workload->terms) {
        rescale(&((struct mt_terms *)*terms)->time_limit_us, scale);
        rescale(&((struct mt_terms *)*terms)->restart_overhead_us, scale);
        rescale_series(workload, (struct mt_terms *)*terms, scale);
    }
    MT_RELEASE(sleep);
}
