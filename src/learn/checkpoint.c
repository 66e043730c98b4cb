/* Locks, saves and loads the trainer's files. Each file is replaced whole, the checkpoint first.
 *
 * A checkpoint is a model file of the latest weights. Its extra block holds the problems'
 * fingerprint, the next problem, Adam's state, the best weights and the curve. */
#include "learn/trainer.h"
#include "neural/model_file.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_FORMAT "%s.checkpoint.lock"

enum file { CHECKPOINT, MODEL, CSV, SVG, FILES };

static char *path_of(const char *out, enum file file) {
    static const char *const suffixes[FILES] = {".checkpoint", "", ".csv", ".svg"};
    return mt_format("%s%s", out, suffixes[file]);
}

static void put_real(mt_buf *out, double value) {
    uint64_t word;
    memcpy(&word, &value, sizeof word);
    mt_put_fixed(out, word, sizeof word);
}

static double get_real(struct mt_reader *in) {
    uint64_t word = mt_get_fixed(in, sizeof word);
    double value;
    memcpy(&value, &word, sizeof value);
    return value;
}

static mt_buf encode(const struct mt_trainer *trainer) {
    mt_buf state = {0};
    mt_put_uint(&state, mt_curriculum_fingerprint(&trainer->training->curriculum));
    mt_put_uint(&state, trainer->next_problem);
    mt_put_uint(&state, trainer->learner.adam.steps);
    mt_put_weights(&state, trainer->learner.adam.mean);
    mt_put_weights(&state, trainer->learner.adam.square);
    mt_put_weights(&state, trainer->best);
    MT_EACH (point, trainer->curve) {
        mt_put_uint(&state, point->episodes);
        put_real(&state, point->ratio);
        put_real(&state, point->worst_ratio);
        put_real(&state, point->squared_error);
    }
    mt_buf file = mt_model_encode(trainer->learner.network, mt_reader_of(state.at, state.count));
    MT_RELEASE(state);
    return file;
}

static bool restore(struct mt_trainer *trainer, const struct mt_network *latest,
                    struct mt_reader state, struct mt_error *error) {
    if (state.left == 0)
        return mt_fail(error, "is a model, not a checkpoint");
    if (latest->kind != trainer->best->kind)
        return mt_fail(error, "is of --network %s", mt_network_names[latest->kind]);
    if (mt_get_uint(&state) != mt_curriculum_fingerprint(&trainer->training->curriculum))
        return mt_fail(error, "is of another seed, cluster or set of files");
    mt_network_assign(trainer->learner.network, latest);
    trainer->next_problem = mt_get_uint(&state);
    trainer->learner.adam.steps = mt_get_uint(&state);
    mt_get_weights(&state, trainer->learner.adam.mean);
    mt_get_weights(&state, trainer->learner.adam.square);
    mt_get_weights(&state, trainer->best);
    do {
        struct mt_curve_point point = {.episodes = mt_get_uint(&state)};
        point.ratio = get_real(&state);
        point.worst_ratio = get_real(&state);
        point.squared_error = get_real(&state);
        MT_PUSH(trainer->curve, point);
    } while (state.left > 0 && !state.bad);
    return !state.bad || mt_fail(error, "is damaged");
}

bool mt_checkpoint_keeps_input(const char *out, const char *input, struct mt_error *error) {
    bool is_spared = true;
    for (enum file file = 0; is_spared && file < FILES; file++) {
        char *path = path_of(out, file);
        is_spared = !mt_is_same_file(input, path);
        free(path);
    }
    return is_spared || mt_fail(error, "--out %s would overwrite the input %s", out, input);
}

/* Only another training's lock is an error. Training goes on where locks do not work, and if the
 * lock file cannot be made, the first save reports the cause. */
bool mt_checkpoint_lock(struct mt_trainer *trainer, struct mt_error *error) {
    char *path = mt_format(LOCK_FORMAT, trainer->training->out);
    trainer->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    free(path);
    if (trainer->lock < 0 || flock(trainer->lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return true;
    mt_close(&trainer->lock);
    return mt_fail(error, "another training is writing %s; stop it, or choose another --out",
                   trainer->training->out);
}

void mt_checkpoint_unlock(struct mt_trainer *trainer) {
    char *path = mt_format(LOCK_FORMAT, trainer->training->out);
    if (trainer->lock >= 0)
        unlink(path);
    mt_close(&trainer->lock);
    free(path);
}

static bool are_all_absent(const char *out, struct mt_error *error) {
    bool is_absent = true;
    for (enum file file = 0; is_absent && file < FILES; file++) {
        char *path = path_of(out, file);
        is_absent = access(path, F_OK) != 0 ||
                    mt_fail(error, "%s exists, and has no checkpoint to continue from", path);
        free(path);
    }
    return is_absent;
}

bool mt_checkpoint_load(struct mt_trainer *trainer, struct mt_error *error) {
    const char *out = trainer->training->out;
    char *path = path_of(out, CHECKPOINT);
    bool valid;
    if (access(path, F_OK) == 0) {
        mt_buf state = {0};
        struct mt_network *latest = mt_model_read(path, &state, error);
        valid = latest && (restore(trainer, latest, mt_reader_of(state.at, state.count), error) ||
                           mt_fail_in(error, "%s ", path));
        mt_network_destroy(latest);
        MT_RELEASE(state);
    } else {
        valid = are_all_absent(out, error);
    }
    free(path);
    if (!valid) {
        struct mt_error cause = *error;
        mt_error_set(error, "%s; choose another --out, or start over with --fresh", cause.text);
    }
    return valid;
}

static bool save(const char *out, enum file file, mt_buf content, struct mt_error *error) {
    char *path = path_of(out, file);
    bool saved = mt_replace_file(path, content.at, content.count) ||
                 mt_fail(error, "cannot write %s: %s", path, strerror(errno));
    MT_RELEASE(content);
    free(path);
    return saved;
}

bool mt_checkpoint_save(const struct mt_trainer *trainer, struct mt_error *error) {
    const char *out = trainer->training->out;
    return save(out, CHECKPOINT, encode(trainer), error) &&
           save(out, MODEL, mt_model_encode(trainer->best, mt_reader_of(NULL, 0)), error) &&
           save(out, CSV, mt_curve_csv(&trainer->curve), error) &&
           save(out, SVG, mt_curve_svg(&trainer->curve), error);
}
