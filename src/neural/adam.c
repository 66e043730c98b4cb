#include "neural/adam.h"

#include <math.h>

#define MEAN_DECAY 0.9F
#define SQUARE_DECAY 0.999F
#define TINY 1e-8F

struct mt_adam mt_adam_create(enum mt_network_kind kind) {
    return (struct mt_adam){mt_network_create(kind), mt_network_create(kind), 0};
}

void mt_adam_release(struct mt_adam *adam) {
    mt_network_destroy(adam->mean);
    mt_network_destroy(adam->square);
}

void mt_adam_step(struct mt_adam *adam, struct mt_network *network, struct mt_network *gradient,
                  double rate) {
    double steps = (double)++adam->steps;
    float step = (float)(rate * sqrt(1 - pow(SQUARE_DECAY, steps)) / (1 - pow(MEAN_DECAY, steps)));
    float *mean = adam->mean->weights, *square = adam->square->weights;
    for (size_t i = 0; i < network->count; i++) {
        /* The tiny addend keeps a dead unit's moments from decaying into slow denormal numbers. */
        float slope = gradient->weights[i] + TINY * TINY;
        mean[i] = MEAN_DECAY * mean[i] + (1 - MEAN_DECAY) * slope;
        square[i] = SQUARE_DECAY * square[i] + (1 - SQUARE_DECAY) * slope * slope;
        network->weights[i] -= step * mean[i] / (sqrtf(square[i]) + TINY);
        gradient->weights[i] = 0;
    }
}
