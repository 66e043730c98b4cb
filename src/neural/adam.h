/* Updates a network's weights with the Adam optimiser (Kingma and Ba, 2015). */
#ifndef MT_NEURAL_ADAM_H
#define MT_NEURAL_ADAM_H

#include "neural/network.h"

struct mt_adam {
    struct mt_network *mean, *square;
    uint64_t steps;
};

struct mt_adam mt_adam_create(enum mt_network_kind kind);
void mt_adam_release(struct mt_adam *adam);
/* Moves the weights against the gradient, and zeroes the gradient. */
void mt_adam_step(struct mt_adam *adam, struct mt_network *network, struct mt_network *gradient,
                  double rate);

#endif
