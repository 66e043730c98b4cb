/* `mtsched train`: a model for the learned policy. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/train_ranks.h"
#include "comm/launcher.h"
#include "comm/post.h"
#include "comm/world.h"
#include "formats/formats.h"
#include "model/state.h"
#include "os/loop.h"
#include "policies/learned.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { OUT, NETWORK, EPISODES, SEED, CLUSTER, START_FROM, FRESH, DEFAULT_EPISODES = 400000 };

const struct mt_option mt_train_option_table[] = {
    {"out", "MODEL", "also writes MODEL.checkpoint, MODEL.csv and MODEL.svg", false},
    {"network", "dense|recurrent|dqts", "(dense)", false},
    {"episodes", "N", "plans to play in all (400000)", false},
    {"seed", "N", "fixes the result on one rank (0)", false},
    {"cluster", "FILE", "train for this one (default: generated clusters)", false},
    {"start-from", "MODEL", "refine this model, or \"" MT_BUILT_IN "\"", false},
    {"fresh", NULL, "start over instead of continuing", false},
    {0}};

static bool read_option(struct mt_training *training, const struct mt_given_option *given,
                        struct mt_error *error) {
    struct stat status;
    int kind;
    switch (given->option) {
    case OUT:
        training->out = given->value;
        return (*given->value && (stat(given->value, &status) != 0 || S_ISREG(status.st_mode))) ||
               mt_fail(error, "must name a file, not \"%s\"", given->value);
    case NETWORK:
        if (!mt_parse_keyword(given->value, mt_network_names, &kind, error))
            return false;
        training->kind = (enum mt_network_kind)kind;
        return true;
    case EPISODES:
        return mt_parse_integer(given->value, 0, INT64_C(1) << 40, (int64_t *)&training->episodes,
                                error);
    case SEED:
        return mt_parse_integer(given->value, 0, INT64_C(1) << 52,
                                (int64_t *)&training->curriculum.seed, error);
    case CLUSTER:
        mt_cluster_release(&training->curriculum.cluster);
        return mt_cluster_read(&training->curriculum.cluster, given->value, error);
    case START_FROM:
        training->start_from = given->value;
        return true;
    default:
        return training->is_fresh = true;
    }
}

static bool read_workloads(struct mt_curriculum *curriculum, const struct mt_arguments *arguments,
                           struct mt_error *error) {
    MT_EACH (path, arguments->operands) {
        struct mt_workload *workload = mt_workload_read(*path, &(struct mt_read_options){0}, error);
        if (!workload)
            return false;
        MT_PUSH(curriculum->workloads, workload);
        if (!mt_workload_resolve(workload, error))
            return false;
    }
    return mt_curriculum_check(curriculum, error);
}

static bool read_training(struct mt_training *training, const struct mt_arguments *arguments,
                          struct mt_error *error) {
    MT_EACH (given, arguments->options) {
        if (!read_option(training, given, error)) {
            mt_option_blame(mt_train_option_table, given, error);
            return false;
        }
    }
    if (!training->out)
        return mt_fail(error, "missing --out MODEL");
    if (training->start_from && mt_arguments_value(arguments, NETWORK))
        return mt_fail(error, "--start-from fixes the network; leave --network out");
    const char *cluster = mt_arguments_value(arguments, CLUSTER);
    if (cluster && !mt_checkpoint_spares(training->out, cluster, error))
        return false;
    MT_EACH (path, arguments->operands)
        if (!mt_checkpoint_spares(training->out, *path, error))
            return false;
    return read_workloads(&training->curriculum, arguments, error);
}

static void introduce(const struct mt_trainer *trainer, uint32_t ranks) {
    const struct mt_curriculum *curriculum = &trainer->training->curriculum;
    bool has_files = curriculum->workloads.count > 0, has_cluster = curriculum->cluster.kinds.count;
    MT_EACH (workload, curriculum->workloads)
        MT_EACH (warning, (*workload)->warnings)
            mt_say("warning: %s", *warning);
    if (trainer->continues && trainer->training->start_from)
        mt_say("the weights come from the checkpoint; --fresh starts over from %s",
               trainer->training->start_from);
    mt_say("%s a %s network of %zu weights on %s workflows and %s, with %u rank%s; validating on "
           "%zu %s problem%s",
           trainer->continues ? "continuing" : "training", mt_network_names[trainer->best->kind],
           trainer->best->count, has_files ? "your" : "generated",
           has_cluster ? "your cluster" : "generated clusters", ranks, mt_plural(ranks),
           trainer->validation.count, has_files && has_cluster ? "seen" : "unseen",
           mt_plural(trainer->validation.count));
}

static void show_progress(const struct mt_trainer *trainer, int64_t began_us) {
    const struct mt_curve_point *point = &MT_LAST(trainer->curve);
    mt_say("[%s] %" PRIu64 "/%" PRIu64 " episodes: %.4f x HEFT, worst %.3f",
           mt_show_duration((mt_now_us() - began_us) / MT_SECOND_US * MT_SECOND_US).text,
           point->episodes, trainer->problem_count * MT_EPISODES_PER_PROBLEM, point->ratio,
           point->worst_ratio);
}

static void conclude(const struct mt_trainer *trainer) {
    const struct mt_curve_point *best = mt_curve_best(&trainer->curve);
    if (trainer->problem_count > 0 && trainer->learner.adam.steps == 0)
        mt_say("warning: nothing was learned, because no round had enough choices for one batch; "
               "give more --episodes, or larger workflows");
    mt_say("%s holds the best network: %.4f x HEFT, after %" PRIu64 " episodes",
           trainer->training->out, best->ratio, best->episodes);
}

static int learn(const struct mt_training *training, uint32_t ranks) {
    struct mt_trainer trainer;
    struct mt_error error;
    int64_t began_us = mt_now_us();
    int status = mt_trainer_start(&trainer, training, &error) ? MT_EXIT_OK : MT_EXIT_USAGE;
    if (status == MT_EXIT_OK)
        introduce(&trainer, ranks);
    while (status == MT_EXIT_OK &&
           (show_progress(&trainer, began_us), mt_trainer_begin_round(&trainer))) {
        mt_train_round(&trainer, ranks);
        status = mt_trainer_end_round(&trainer, &error) ? MT_EXIT_OK : MT_EXIT_UNFINISHED;
    }
    if (status == MT_EXIT_OK)
        conclude(&trainer);
    else
        mt_say("%s", error.text);
    mt_trainer_release(&trainer);
    return status;
}

static int train_as_job(const struct mt_training *training, struct mt_launcher launcher) {
    struct mt_post post = mt_post_open();
    int status = MT_EXIT_OK;
    if (post.size != launcher.size && post.size == 1) {
        status = mt_refuse_separate_worlds(launcher.size);
    } else if (post.rank == 0) {
        status = learn(training, post.size);
        mt_train_dismiss(post.size);
    } else {
        mt_train_serve(&training->curriculum);
    }
    mt_post_close();
    return status;
}

int mt_command_train(int argc, char **argv) {
    struct mt_training training = {.episodes = DEFAULT_EPISODES};
    struct mt_launcher launcher = mt_launcher_detect();
    struct mt_arguments arguments;
    struct mt_error error;
    int status;
    if (!mt_arguments_parse(&arguments, argc, argv, mt_train_option_table,
                            (const char *[]){MT_MORE_OPERANDS, NULL}, &error) ||
        !read_training(&training, &arguments, &error))
        status = mt_usage_error(error.text);
    else if (!launcher.is_present || launcher.size == 1)
        status = learn(&training, 1);
    else if (!launcher.offers_mpi && mt_mpi_is_open_mpi())
        status = mt_refuse_separate_worlds(launcher.size);
    else
        status = train_as_job(&training, launcher);
    mt_curriculum_release(&training.curriculum);
    mt_arguments_release(&arguments);
    return status;
}
