/* Shortest remaining time first, and shortest remaining service first, which weighs the time by
 * the GPUs (or slots) that it holds (Gu et al., Tiresias, 2019). Both preempt where tasks allow. */
#include "policies/policies.h"

static double alike(const struct mt_shape *shape) {
    (void)shape;
    return 1;
}

static double by_size(const struct mt_shape *shape) {
    return shape->width *
           (shape->gpu_milli > 0 ? shape->gpu_milli / (double)MT_GPU_MILLI : shape->cpus);
}

static void order(struct mt_newcomers newcomers, double (*weight)(const struct mt_shape *),
                  int64_t *keys) {
    const struct mt_workload *workload = newcomers.workload;
    for (size_t id = newcomers.first_def; id < workload->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        *keys++ = mt_weighed_work(def->estimate_us == MT_UNKNOWN_US ? newcomers.typical_us
                                                                    : def->estimate_us,
                                  weight(mt_def_shape(workload, def)));
    }
}

static void order_by_time(struct mt_newcomers newcomers, int64_t *keys) {
    order(newcomers, alike, keys);
}

static void order_by_service(struct mt_newcomers newcomers, int64_t *keys) {
    order(newcomers, by_size, keys);
}

const struct mt_policy mt_policy_srtf = {.name = "srtf", .order = order_by_time, .weight = alike};
const struct mt_policy mt_policy_srsf = {
    .name = "srsf", .order = order_by_service, .weight = by_size};
