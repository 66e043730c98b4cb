#include "learn/actor.h"

#include <math.h>

#define CERTAIN 0.999    /* a choice with this share of the softmax teaches little */
#define WIDE_SPREAD 0.05 /* a problem whose losses spread this much counts half */

enum { MOST_SAMPLES_PER_EPISODE = 128 };

struct explorer {
    struct mt_random random;
    double epsilon, kept_share;
    mt_samples *samples;
};

static uint32_t explore(void *context, const struct mt_decision *decision) {
    struct explorer *explorer = context;
    struct mt_random *random = &explorer->random;
    float shares[MT_MOST_PAIRS];
    float soft_maximum = mt_softmax(decision->pass.values, decision->count, 1, shares);
    uint32_t choice = mt_random_chance(random, explorer->epsilon)
                          ? mt_random_below(random, decision->count)
                          : mt_draw_share(shares, decision->count, random);
    if (shares[choice] < CERTAIN && mt_random_chance(random, explorer->kept_share)) {
        MT_RESERVE(*explorer->samples, explorer->samples->count + 1);
        struct mt_sample *sample = &explorer->samples->at[explorer->samples->count++];
        sample->choice = choice;
        sample->expected = decision->pass.values[choice] - soft_maximum;
        sample->seen = decision->seen;
    }
    return choice;
}

void mt_act(const struct mt_curriculum *curriculum, const struct mt_network *network,
            struct mt_play_order order, mt_samples *samples) {
    struct mt_problem problem = mt_problem_create(curriculum, order.problem, false);
    struct explorer explorer = {{mt_hash_pair(order.problem, curriculum->seed), 0},
                                order.epsilon,
                                (double)MOST_SAMPLES_PER_EPISODE / problem.graph->count,
                                samples};
    double losses[MT_EPISODES_PER_PROBLEM], mean = 0, variance = 0;
    size_t ends[MT_EPISODES_PER_PROBLEM];

    samples->count = 0;
    for (int i = 0; i < MT_EPISODES_PER_PROBLEM; i++) {
        mt_episode_play(problem.episode, network, explore, &explorer);
        losses[i] = mt_problem_loss(&problem);
        ends[i] = samples->count;
        mean += losses[i] / MT_EPISODES_PER_PROBLEM;
    }
    for (int i = 0; i < MT_EPISODES_PER_PROBLEM; i++)
        variance += (losses[i] - mean) * (losses[i] - mean) / MT_EPISODES_PER_PROBLEM;
    /* Advantages are damped where episodes differ widely, or a few problems would dominate. */
    double scale = 1 / (1 + sqrt(variance) / WIDE_SPREAD) / MT_VALUE_UNIT;
    for (size_t sample = 0, i = 0; sample < samples->count; sample++) {
        while (sample >= ends[i])
            i++;
        samples->at[sample].advantage = (float)((mean - losses[i]) * scale);
    }
    mt_problem_release(&problem);
}
