/* The two sides of a training: rank 0 learns, and the others play. Alone, rank 0 does both. */
#ifndef MT_CLI_TRAIN_RANKS_H
#define MT_CLI_TRAIN_RANKS_H

#include "learn/trainer.h"

/* Has every order of the round played, and learns from it. */
void mt_train_round(struct mt_trainer *trainer, uint32_t ranks);
/* Plays rank 0's orders until it dismisses the actors. */
void mt_train_serve(const struct mt_curriculum *curriculum);
void mt_train_dismiss(uint32_t ranks);

#endif
