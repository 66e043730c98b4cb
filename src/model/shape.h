/* A shape says what a task needs to start. Tasks with equal shapes fit in the same places. */
#ifndef MT_MODEL_SHAPE_H
#define MT_MODEL_SHAPE_H

#include "base/mem.h"

enum {
    MT_MAX_NEEDS = 8,
    MT_MAX_WIDTH = 1000000, /* the most slots, processes, nodes or hosts of one task */
    MT_GPU_MILLI = 1000,    /* one whole device */
};

/* A shape asks for `width` units. This says what one unit is. */
enum mt_layout {
    MT_LAYOUT_SINGLE, /* the only unit: `cpus` slots of one host */
    MT_LAYOUT_PROCS,  /* `cpus` slots of one host */
    MT_LAYOUT_NODES,  /* a whole agent */
    MT_LAYOUT_HOSTS,  /* a whole host */
};

struct mt_need {
    uint32_t resource; /* in the workload's resource names */
    uint32_t amount;
};

/* Memory, GPUs and a host's named resources count per unit; shared resources per task.
 * Has no padding, so equal shapes are equal bytes. */
struct mt_shape {
    int64_t memory_bytes;
    uint32_t layout;
    uint32_t width;
    uint32_t cpus;
    uint32_t gpu_milli;
    uint32_t is_call; /* an agent runs one call at a time */
    uint32_t need_count;
    struct mt_need needs[MT_MAX_NEEDS];
};

static inline bool mt_shape_takes_whole_agents(const struct mt_shape *shape) {
    return shape->layout == MT_LAYOUT_NODES || shape->layout == MT_LAYOUT_HOSTS;
}

#endif
