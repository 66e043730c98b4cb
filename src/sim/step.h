/* Implements `simulate --step`: the user watches the learned policy plan, and may overrule it. */
#ifndef MT_SIM_STEP_H
#define MT_SIM_STEP_H

#include "policies/episode.h"

struct mt_stepper {
    const struct mt_workload *workload;
    const struct mt_pool *pool;
    uint32_t decisions;
    bool is_left_alone; /* the network makes the remaining decisions */
};

/* The context is a struct mt_stepper. It prints on stderr, to keep stdout for the report. */
mt_player_fn mt_play_by_asking;

#endif
