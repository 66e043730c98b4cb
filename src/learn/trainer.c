#include "learn/trainer.h"

#include "policies/learned.h"

#include <math.h>

#define FIRST_RATE 4e-3 /* the rate and epsilon both fall linearly to 0 */
#define FIRST_EPSILON 0.001

enum {
    FEWEST_ROUNDS = 10,
    MOST_ROUND_TASKS = 60000, /* in a round's problems together */
    VALIDATION_TASKS = 120000,
    MOST_VALIDATION_PROBLEMS = 2000
};

static struct mt_network *first_network(const struct mt_training *training,
                                        struct mt_error *error) {
    if (training->start_from)
        return mt_network_named(training->start_from, error);
    struct mt_network *network = mt_network_create(training->kind);
    mt_network_randomize(network, &(struct mt_random){training->curriculum.seed, 0});
    return network;
}

static void pose_validation(struct mt_trainer *trainer) {
    const struct mt_curriculum *curriculum = &trainer->training->curriculum;
    size_t files = curriculum->workloads.count;
    bool are_all_given = files > 0 && curriculum->cluster.kinds.count > 0;
    size_t most =
        are_all_given ? files : MT_MIN(trainer->problem_count + 20, MOST_VALIDATION_PROBLEMS);
    for (size_t count = 0, tasks = 0; count < files || (count < most && tasks < VALIDATION_TASKS);
         count++) {
        MT_PUSH(trainer->validation, mt_problem_create(curriculum, count, true));
        tasks += MT_LAST(trainer->validation).graph->count;
    }
}

static struct mt_curve_point validate(struct mt_trainer *trainer,
                                      const struct mt_network *network) {
    double sum = 0, worst = -INFINITY;
    MT_EACH (problem, trainer->validation) {
        mt_episode_play(problem->episode, network, mt_play_greedily, NULL);
        sum += mt_problem_loss(problem);
        worst = fmax(worst, mt_problem_loss(problem));
    }
    return (struct mt_curve_point){trainer->next_problem * MT_EPISODES_PER_PROBLEM,
                                   exp(sum / (double)trainer->validation.count), exp(worst),
                                   trainer->learner.squared_errors /
                                       fmax(trainer->learner.errors, 1)};
}

/* The validation set grows with the episodes, and figures from two sets cannot be compared. */
static void measure_best_again(struct mt_trainer *trainer) {
    struct mt_curve_point point = validate(trainer, trainer->best);
    if (point.ratio != mt_curve_best(&trainer->curve)->ratio)
        MT_PUSH(trainer->curve, point);
}

bool mt_trainer_start(struct mt_trainer *trainer, const struct mt_training *training,
                      struct mt_error *error) {
    *trainer =
        (struct mt_trainer){.training = training,
                            .lock = -1,
                            .problem_count = (training->episodes + MT_EPISODES_PER_PROBLEM - 1) /
                                             MT_EPISODES_PER_PROBLEM};
    struct mt_network *network = first_network(training, error);
    if (!network)
        return false;
    trainer->learner = mt_learner_create(network);
    trainer->best = mt_network_copy(network);
    if (!mt_checkpoint_lock(trainer, error) ||
        (!training->is_fresh && !mt_checkpoint_load(trainer, error)))
        return false;
    pose_validation(trainer);
    trainer->continues = trainer->curve.count > 0;
    if (!trainer->continues)
        return mt_trainer_end_round(trainer, error);
    if (trainer->next_problem < trainer->problem_count)
        measure_best_again(trainer);
    trainer->problem_count = MT_MAX(trainer->problem_count, trainer->next_problem);
    /* A kill may have come between the checkpoint and the other files. */
    return mt_checkpoint_save(trainer, error);
}

void mt_trainer_release(struct mt_trainer *trainer) {
    MT_EACH (problem, trainer->validation)
        mt_problem_release(problem);
    MT_RELEASE(trainer->validation);
    MT_RELEASE(trainer->curve);
    mt_learner_release(&trainer->learner);
    mt_network_destroy(trainer->best);
    mt_checkpoint_unlock(trainer);
}

bool mt_trainer_begin_round(struct mt_trainer *trainer) {
    double tasks = 0;
    MT_EACH (problem, trainer->validation)
        tasks += (double)problem->graph->count / (double)trainer->validation.count;
    uint64_t length = MT_MIN((uint64_t)(MOST_ROUND_TASKS / fmax(tasks, 30)),
                             trainer->problem_count / FEWEST_ROUNDS);
    trainer->round_end = MT_MIN(trainer->next_problem + MT_MAX(length, 1), trainer->problem_count);
    mt_learner_begin_round(&trainer->learner, mt_hash_pair(trainer->training->curriculum.seed,
                                                           ~trainer->next_problem));
    return trainer->next_problem < trainer->problem_count;
}

static double share_left(const struct mt_trainer *trainer) {
    return 1 - (double)trainer->next_problem / (double)trainer->problem_count;
}

bool mt_trainer_next_order(struct mt_trainer *trainer, struct mt_play_order *order) {
    if (trainer->next_problem >= trainer->round_end)
        return false;
    *order = (struct mt_play_order){trainer->next_problem, FIRST_EPSILON * share_left(trainer)};
    trainer->next_problem++;
    return true;
}

void mt_trainer_take(struct mt_trainer *trainer, const struct mt_sample *samples, size_t count) {
    mt_learner_take(&trainer->learner, samples, count, FIRST_RATE * share_left(trainer));
}

bool mt_trainer_end_round(struct mt_trainer *trainer, struct mt_error *error) {
    struct mt_curve_point point = validate(trainer, trainer->learner.network);
    MT_PUSH(trainer->curve, point);
    if (mt_curve_best(&trainer->curve) == &MT_LAST(trainer->curve))
        mt_network_assign(trainer->best, trainer->learner.network);
    return mt_checkpoint_save(trainer, error);
}
