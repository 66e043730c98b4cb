/* Deep Q-learning from a replay memory, with a target network.
 *
 * What separates two choices is tiny beside the noise of a return, so this learns advantages, as
 * Munchausen DQN does (Vieillard, Pietquin and Geist, 2020). With A(s, a) = Q(s, a) minus the soft
 * maximum of Q(s, .), the target is (1 - BLEND) A_target(s, a) + BLEND × the sample's Monte-Carlo
 * advantage. Its fixed point is the true advantage, and it averages many returns on the way.
 * Actors play with the target network, so each sample brings its A_target along. */
#ifndef MT_LEARN_LEARNER_H
#define MT_LEARN_LEARNER_H

#include "learn/actor.h"
#include "neural/adam.h"

struct mt_learner {
    struct mt_network *network, *target, *gradient;
    struct mt_adam adam;
    mt_samples memory; /* a ring, once it is full */
    size_t next_place, unlearned;
    struct mt_random random;
    double squared_errors, errors; /* since the caller last zeroed them */
};

/* Takes the network over. */
struct mt_learner mt_learner_create(struct mt_network *network);
void mt_learner_release(struct mt_learner *learner);
/* Forgets all that a checkpoint does not hold, so that a training goes on the same way whether or
 * not it was restarted here. */
void mt_learner_begin_round(struct mt_learner *learner, uint64_t seed);
/* Remembers the samples, and learns from as many drawn from the memory. */
void mt_learner_take(struct mt_learner *learner, const struct mt_sample *samples, size_t count,
                     double rate);
/* Adds the gradient of half the sample's squared error, and returns the error. */
float mt_learner_add_gradient(struct mt_learner *learner, const struct mt_sample *sample);

#endif
