/* An actor plays several episodes of one problem, and returns samples of its choices. Each choice
 * is judged by how its episode compares with the others. */
#ifndef MT_LEARN_ACTOR_H
#define MT_LEARN_ACTOR_H

#include "learn/problem.h"

enum { MT_EPISODES_PER_PROBLEM = 16 };

struct mt_play_order {
    uint64_t problem;
    double epsilon; /* the chance of a uniformly random choice */
};

struct mt_sample {
    uint32_t choice;
    float expected; /* the advantage that the playing network expected of the choice */
    /* The Monte-Carlo return, in units of MT_VALUE_UNIT: by how much its episode was shorter than
     * the others on that problem. */
    float advantage;
    struct mt_observation seen;
};

typedef MT_VEC(struct mt_sample) mt_samples;

/* Replaces the samples. */
void mt_act(const struct mt_curriculum *curriculum, const struct mt_network *network,
            struct mt_play_order order, mt_samples *samples);

#endif
