/* `mtsched train` makes a model for the learned policy. Under a launcher, rank 0 learns and the
 * other ranks play episodes for it; alone, one process does both. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/train_ranks.h"
#include "comm/launcher.h"
#include "comm/training_job.h"
#include "comm/world.h"
#include "formats/formats.h"
#include "formats/input.h"
#include "model/state.h"
#include "os/files.h"
#include "os/loop.h"
#include "policies/learned.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_training(struct mt_settings *settings) {
    struct mt_training *training = &settings->training;
    struct mt_curriculum *curriculum = &training->curriculum;
    struct mt_error *error = &settings->error;
    const char *out = training->out, *cluster = settings->cluster_file;
    struct stat status;
    if (!out)
        return mt_fail(error, "missing --out MODEL");
    if (!*out || (stat(out, &status) == 0 && !S_ISREG(status.st_mode)))
        return mt_fail(error, "--out: must name a file, not \"%s\"", out);
    if (training->start_from && mt_option_was_given(settings, "--network"))
        return mt_fail(error, "--start-from fixes the network; leave --network out");
    if (cluster && !mt_cluster_read(&curriculum->cluster, cluster, error))
        return mt_fail_in(error, "--cluster: ");
    if (cluster && !mt_checkpoint_keeps_input(out, cluster, error))
        return false;
    MT_EACH (path, settings->operands) {
        if (!mt_checkpoint_keeps_input(out, *path, error))
            return false;
        struct mt_workload *workload = mt_workload_read(*path, &(struct mt_read_options){0}, error);
        if (!workload)
            return false;
        MT_PUSH(curriculum->workloads, workload);
        if (!mt_workload_resolve(workload, error))
            return false;
    }
    return mt_curriculum_check(curriculum, error);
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

static bool reads_stdin(const struct mt_settings *settings) {
    bool is_read = settings->cluster_file && mt_is_stdin(settings->cluster_file);
    MT_EACH (path, settings->operands)
        is_read |= mt_is_stdin(*path);
    return is_read;
}

/* Every rank reads the files, so each gets a copy of rank 0's standard input as its own. */
static void share_stdin(struct mt_training_job job) {
    mt_buf content = {0};
    struct mt_error error;
    if (job.rank > 0) {
        mt_training_job_receive(&content);
    } else if (!mt_read_stdin(&content, &error) || content.count > INT32_MAX) {
        content.count = 0; /* which all ranks refuse */
    }
    for (uint32_t rank = 1; job.rank == 0 && rank < job.size; rank++)
        mt_training_job_send(rank, content.at, content.count);
    int copy = memfd_create(MT_STDIN_NAME, MFD_CLOEXEC);
    if (copy < 0 || !mt_write_all(copy, content.at, content.count) ||
        lseek(copy, 0, SEEK_SET) != 0 || dup2(copy, STDIN_FILENO) < 0)
        mt_exhausted("a copy of standard input", errno);
    mt_close(&copy);
    MT_RELEASE(content);
}

static int train_as_job(struct mt_settings *settings, struct mt_launcher launcher) {
    const struct mt_training *training = &settings->training;
    struct mt_training_job job = mt_training_job_open();
    int status = MT_EXIT_OK;
    if (job.size != launcher.size && job.size == 1) {
        status = mt_refuse_separate_worlds(launcher.size);
    } else if (reads_stdin(settings) && (share_stdin(job), !read_training(settings))) {
        status = mt_usage_error(settings->error.text);
    } else if (job.rank == 0) {
        status = learn(training, job.size);
        mt_train_dismiss(job.size);
    } else {
        mt_train_serve(&training->curriculum);
    }
    mt_training_job_close();
    return status;
}

int mt_command_train(struct mt_settings *settings) {
    struct mt_training *training = &settings->training;
    struct mt_launcher launcher = mt_launcher_detect();
    int status;
    bool is_alone = !launcher.is_present || launcher.size == 1;
    if ((is_alone || !reads_stdin(settings)) && !read_training(settings))
        status = mt_usage_error(settings->error.text);
    else if (is_alone)
        status = learn(training, 1);
    else if (!launcher.offers_mpi && mt_mpi_is_open_mpi())
        status = mt_refuse_separate_worlds(launcher.size);
    else
        status = train_as_job(settings, launcher);
    mt_curriculum_release(&training->curriculum);
    return status;
}
