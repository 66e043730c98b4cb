#include "learn/learner.h"

#include <math.h>

#define BLEND 0.05F
#define LEAST_SLOPE 1e-3F /* below this share, a pair is left out of the backward pass */

enum { MEMORY_SAMPLES = 8192, BATCH_SAMPLES = 1024, STEPS_PER_TARGET = 4 };

struct mt_learner mt_learner_create(struct mt_network *network) {
    return (struct mt_learner){.network = network,
                               .target = mt_network_copy(network),
                               .gradient = mt_network_create(network->kind),
                               .adam = mt_adam_create(network->kind)};
}

void mt_learner_release(struct mt_learner *learner) {
    mt_network_destroy(learner->network);
    mt_network_destroy(learner->target);
    mt_network_destroy(learner->gradient);
    mt_adam_release(&learner->adam);
    MT_RELEASE(learner->memory);
}

void mt_learner_begin_round(struct mt_learner *learner, uint64_t seed) {
    mt_network_assign(learner->target, learner->network);
    learner->memory.count = learner->next_place = learner->unlearned = 0;
    learner->random = (struct mt_random){seed, 0};
    learner->squared_errors = learner->errors = 0;
}

float mt_learner_add_gradient(struct mt_learner *learner, const struct mt_sample *sample) {
    struct mt_pass pass;
    float shares[MT_MOST_PAIRS], slopes[MT_MOST_PAIRS];
    mt_network_forward(learner->network, &sample->seen, &pass);
    float advantage =
        pass.values[sample->choice] - mt_softmax(pass.values, sample->seen.count, 1, shares);
    float error = advantage - ((1 - BLEND) * sample->expected + BLEND * sample->advantage);
    for (uint32_t i = 0; i < sample->seen.count; i++) {
        float slope = (float)(i == sample->choice) - shares[i];
        slopes[i] = fabsf(slope) < LEAST_SLOPE ? 0 : slope * error;
    }
    mt_network_backward(learner->network, &sample->seen, &pass, slopes, learner->gradient);
    return error;
}

static void learn_batch(struct mt_learner *learner, double rate) {
    for (size_t i = 0; i < BATCH_SAMPLES; i++) {
        uint32_t drawn = mt_random_below(&learner->random, (uint32_t)learner->memory.count);
        double error = mt_learner_add_gradient(learner, &learner->memory.at[drawn]);
        learner->squared_errors += error * error;
        learner->errors++;
    }
    mt_adam_step(&learner->adam, learner->network, learner->gradient, rate);
    if (learner->adam.steps % STEPS_PER_TARGET == 0)
        mt_network_assign(learner->target, learner->network);
}

void mt_learner_take(struct mt_learner *learner, const struct mt_sample *samples, size_t count,
                     double rate) {
    MT_RESERVE(learner->memory, MEMORY_SAMPLES);
    for (size_t i = 0; i < count; i++) {
        learner->memory.at[learner->next_place] = samples[i];
        learner->next_place = (learner->next_place + 1) % MEMORY_SAMPLES;
    }
    learner->memory.count = MT_MIN(learner->memory.count + count, MEMORY_SAMPLES);
    for (learner->unlearned += count; learner->unlearned >= BATCH_SAMPLES;
         learner->unlearned -= BATCH_SAMPLES)
        learn_batch(learner, rate);
}
