#include "rank0/outputs.h"

#include "base/units.h"
#include "os/files.h"
#include "os/parallel.h"
#include "os/worker.h"
#include "resume/revisions.h"
#include "rundir/file_stamps.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define PATIENCE_US (3 * MT_SECOND_US)
#define LOOK_AGAIN_US (100 * MT_MILLISECOND_US)

enum { TASKS_PER_THREAD = 2 };

struct check {
    uint32_t task;
    int64_t give_up_at_us;
    struct mt_task_files files;
    char *failure;
    bool may_be_late;
};

typedef MT_VEC(struct check) checks;

struct mt_outputs {
    const struct mt_run_context *run;
    mt_outputs_checked_fn *on_checked;
    void *context;
    uint32_t def_without_any; /* the last that was found to have no outputs */
    struct mt_worker *worker;
    struct mt_file_lister lister;
    checks waiting, late;
    checks working;   /* the thread's, while it works */
    int64_t began_us; /* by the awake clock, as `give_up_at_us` is */
    int64_t look_again_at_us;
    int64_t session_began_us; /* by the wall clock */
    mt_buf stamps, submitted;
};

struct mt_outputs *mt_outputs_create(const struct mt_run_context *run,
                                     mt_outputs_checked_fn *on_checked, void *context) {
    struct mt_outputs *outputs = mt_alloc(1, sizeof *outputs);
    *outputs =
        (struct mt_outputs){.run = run,
                            .on_checked = on_checked,
                            .context = context,
                            .worker = mt_worker_create(run->loop),
                            .def_without_any = MT_NONE,
                            .lister = {.start_dir = run->start_dir, .env = run->options->env}};
    return outputs;
}

static void release_checks(checks *list) {
    MT_EACH (check, *list)
        mt_task_files_release(&check->files);
    MT_RELEASE(*list);
}

void mt_outputs_destroy(struct mt_outputs *outputs) {
    mt_worker_destroy(outputs->worker);
    mt_file_lister_release(&outputs->lister);
    release_checks(&outputs->waiting);
    release_checks(&outputs->late);
    release_checks(&outputs->working);
    MT_RELEASE(outputs->stamps);
    MT_RELEASE(outputs->submitted);
    free(outputs);
}

static struct mt_words submitted_files(struct mt_outputs *outputs,
                                       const struct mt_attempt_record *attempt) {
    outputs->submitted.count = 0;
    mt_revisions_add_submitted_files(
        outputs->run->session->revisions,
        (struct mt_submitting){attempt->task, attempt->attempt, attempt->first_part},
        &outputs->submitted);
    return mt_words_of(&outputs->submitted);
}

bool mt_outputs_concern(struct mt_outputs *outputs, const struct mt_attempt_record *attempt) {
    const struct mt_def *def = mt_sched_def_of(outputs->run->sched, attempt->task);
    uint32_t id = (uint32_t)(def - outputs->run->workload->defs.at);
    if (attempt->outcome != MT_OUTCOME_SUCCEEDED || outputs->run->options->replay_scale > 0)
        return false;
    if (id != outputs->def_without_any &&
        mt_command_has_outputs(mt_reader_of(def->command, def->command_size)))
        return true;
    outputs->def_without_any = id;
    return submitted_files(outputs, attempt).size > 0;
}

void mt_outputs_add(struct mt_outputs *outputs, const struct mt_attempt_record *attempt) {
    struct mt_instance instance = mt_instance_of(
        mt_sched_def_of(outputs->run->sched, attempt->task), attempt->task, attempt->attempt);
    struct check check = {.task = attempt->task,
                          .give_up_at_us = mt_loop_awake_us(outputs->run->loop) + PATIENCE_US};
    mt_task_files_copy(&check.files, mt_list_files(&outputs->lister, &instance));
    mt_task_files_add_submitted(&check.files, outputs->run->start_dir,
                                submitted_files(outputs, attempt));
    mt_get_stamps(attempt->stamps, &check.files);
    MT_PUSH(outputs->waiting, check);
}

/* A file that its owner may not read cannot be synced, and has to do as it is. */
static bool sync_output(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_synced = fd < 0 || mt_sync_file(fd) || errno == EBADF || errno == EROFS;
    int cause = errno;
    mt_close(&fd);
    errno = cause;
    return is_synced;
}

static void check_output(struct check *check, struct mt_named_file *file) {
    const char *path = mt_file_path(&check->files, file);
    struct mt_file_state state = mt_file_look(path, MT_LOOK_AFRESH | MT_LOOK_EXPECTED);
    check->may_be_late = true;
    if (state.kind == MT_FILE_ABSENT && state.failure != ENOENT) {
        check->failure =
            mt_format("cannot see its output \"%s\": %s", path, strerror(state.failure));
    } else if (state.kind == MT_FILE_ABSENT) {
        check->failure = mt_format("it did not make its output \"%s\"", path);
    } else if (mt_stamp_kind(&file->stamp) == MT_STAMP_LEFTOVER &&
               file->stamp.quick == mt_last_change_hash(path, &state, 0)) {
        check->failure =
            mt_format("it did not make its output \"%s\": that file is from before the "
                      "task started. To keep such a file, have the task touch it",
                      path);
    } else if (state.kind == MT_FILE_REGULAR && !sync_output(path)) {
        check->failure =
            mt_format("its output \"%s\" could not be saved: %s", path, strerror(errno));
        check->may_be_late = false;
    } else {
        bool is_changed_in_place = file->uses & (MT_AS_INPUT | MT_AS_STDIN);
        if (is_changed_in_place)
            mt_file_hash_content(path, &state);
        file->stamp = mt_stamp_of_output(&state);
    }
}

static void stamp_submitted(const struct mt_outputs *outputs, const char *path,
                            struct mt_named_file *file) {
    struct mt_file_state state = mt_file_look(path, MT_LOOK_AFRESH);
    if (state.kind != MT_FILE_REGULAR)
        return;
    struct mt_viewpoint viewpoint = mt_viewpoint_here(outputs->lister.start_dir);
    mt_file_hash_content(path, &state);
    file->stamp = mt_stamp_of(&viewpoint, path, &state);
    if (state.changed_ns / 1000 > outputs->session_began_us)
        file->stamp.flags |= MT_STAMP_IS_RECENT;
    mt_viewpoint_release(&viewpoint);
}

/* mtsched writes and syncs a destination itself, perhaps only after this. */
static void check_task(void *context, size_t index) {
    struct mt_outputs *outputs = context;
    struct check *check = &outputs->working.at[index];
    MT_EACH (file, check->files.list) {
        if (file->uses == MT_AS_SUBMITTED)
            stamp_submitted(outputs, mt_file_path(&check->files, file), file);
        if (!check->failure && (file->uses & MT_AS_OUTPUT) && !(file->uses & MT_AS_DESTINATION))
            check_output(check, file);
    }
}

static void check_all(void *context) {
    struct mt_outputs *outputs = context;
    mt_in_parallel(outputs->working.count, TASKS_PER_THREAD, check_task, outputs);
}

static void on_all_checked(void *context) {
    struct mt_outputs *outputs = context;
    MT_EACH (check, outputs->working) {
        char *failure = check->failure;
        check->failure = NULL;
        if (failure && check->may_be_late && outputs->began_us < check->give_up_at_us) {
            MT_PUSH(outputs->late, *check);
        } else {
            outputs->stamps.count = 0;
            mt_put_stamps(&outputs->stamps, &check->files);
            outputs->on_checked(outputs->context, check->task,
                                mt_reader_of(outputs->stamps.at, outputs->stamps.count), failure);
            mt_task_files_release(&check->files);
        }
        free(failure);
    }
    outputs->working.count = 0;
}

int64_t mt_outputs_step(struct mt_outputs *outputs, int64_t now_us) {
    if (outputs->working.count > 0)
        return MT_NEVER;
    if (outputs->late.count > 0 && now_us >= outputs->look_again_at_us) {
        MT_EACH (check, outputs->late)
            MT_PUSH(outputs->waiting, *check);
        outputs->late.count = 0;
        outputs->look_again_at_us = now_us + LOOK_AGAIN_US;
    }
    if (outputs->waiting.count == 0)
        return outputs->late.count > 0 ? outputs->look_again_at_us : MT_NEVER;
    checks empty = outputs->working;
    outputs->working = outputs->waiting;
    outputs->waiting = empty;
    outputs->session_began_us =
        mt_wall_clock_us() - mt_run_time_us(outputs->run) + outputs->run->session->began_us;
    outputs->began_us = mt_loop_awake_us(outputs->run->loop);
    mt_worker_submit(outputs->worker, check_all, on_all_checked, outputs);
    return MT_NEVER;
}

bool mt_outputs_are_idle(const struct mt_outputs *outputs) {
    return outputs->working.count == 0;
}
