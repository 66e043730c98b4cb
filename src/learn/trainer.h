/* The trainer runs a training in rounds. Its caller hands the play orders to actors and brings back
 * their samples. When all of a round's are in, the trainer validates the network and writes its
 * files. */
#ifndef MT_LEARN_TRAINER_H
#define MT_LEARN_TRAINER_H

#include "learn/curve.h"
#include "learn/learner.h"

struct mt_training {
    const char *out;        /* the model; the other files add .checkpoint, .csv and .svg */
    const char *start_from; /* a model's name, or NULL for random weights */
    enum mt_network_kind kind;
    uint64_t episodes;
    bool is_fresh;
    struct mt_curriculum curriculum;
};

struct mt_trainer {
    const struct mt_training *training;
    struct mt_learner learner;
    struct mt_network *best; /* the network that did best in validation */
    mt_curve curve;
    uint64_t next_problem, round_end, problem_count;
    MT_VEC(struct mt_problem) validation;
    bool continues; /* from a checkpoint */
    int lock;       /* on its files, or -1 */
};

/* Continues from the checkpoint if there is one. Release it after a failure too. */
bool mt_trainer_start(struct mt_trainer *trainer, const struct mt_training *training,
                      struct mt_error *error);
void mt_trainer_release(struct mt_trainer *trainer);
bool mt_trainer_begin_round(struct mt_trainer *trainer); /* false: the training is over */
bool mt_trainer_next_order(struct mt_trainer *trainer, struct mt_play_order *order);
void mt_trainer_take(struct mt_trainer *trainer, const struct mt_sample *samples, size_t count);
bool mt_trainer_end_round(struct mt_trainer *trainer, struct mt_error *error);

/* Fails if one of the files that a training writes for `out` is the file `input`. */
bool mt_checkpoint_keeps_input(const char *out, const char *input, struct mt_error *error);
bool mt_checkpoint_lock(struct mt_trainer *trainer, struct mt_error *error);
void mt_checkpoint_unlock(struct mt_trainer *trainer);
/* Without a checkpoint this changes nothing, and fails only if another output file exists. */
bool mt_checkpoint_load(struct mt_trainer *trainer, struct mt_error *error);
bool mt_checkpoint_save(const struct mt_trainer *trainer, struct mt_error *error);

#endif
