#include "exec/stamper.h"

#include "base/units.h"
#include "model/paths.h"
#include "os/loop.h"
#include "rundir/file_stamps.h"

#include <errno.h>
#include <string.h>

#define LOOK_LASTS_US MT_SECOND_US
/* A file's times go by the kernel's tick, so a change this soon after another may not show. */
#define TICK_US (10 * MT_MILLISECOND_US)
/* By the time the first process of a multi-node task starts, another may have made the outputs. */
#define GANG_START_US (10 * MT_SECOND_US)

enum { MOST_REMEMBERED = 4096, READ_USES = MT_AS_INPUT | MT_AS_STDIN };

struct look {
    struct mt_file_stamp stamp;
    enum mt_file_kind kind;
    int failure;
    int64_t at_us;
    uint32_t file_epoch;
    bool is_written; /* by tasks, so a stamp of it would be of no use */
};

struct mt_stamper {
    char *start_dir;
    mt_buf env, encoded;
    struct mt_file_lister lister;
    struct mt_viewpoint viewpoint;
    struct mt_map look_by_key;
    MT_VEC(struct look) looks;
    uint32_t file_epoch; /* the highest of any order so far */
    bool keeps_programs;
};

struct mt_stamper *mt_stamper_create(const char *start_dir, struct mt_words env,
                                     bool keeps_programs) {
    struct mt_stamper *stamper = mt_alloc(1, sizeof *stamper);
    stamper->keeps_programs = keeps_programs;
    stamper->start_dir = mt_strdup(start_dir);
    mt_buf_add(&stamper->env, env.at, env.size);
    stamper->lister =
        (struct mt_file_lister){.start_dir = stamper->start_dir, .env = mt_words_of(&stamper->env)};
    return stamper;
}

void mt_stamper_destroy(struct mt_stamper *stamper) {
    if (!stamper)
        return;
    free(stamper->start_dir);
    MT_RELEASE(stamper->env);
    MT_RELEASE(stamper->encoded);
    mt_file_lister_release(&stamper->lister);
    mt_viewpoint_release(&stamper->viewpoint);
    mt_map_release(&stamper->look_by_key);
    MT_RELEASE(stamper->looks);
    free(stamper);
}

/* A file is looked at in another way if it is an input, which may be a folder. */
static struct look *look_of(struct mt_stamper *stamper, const struct mt_named_file *file) {
    uint64_t key = file->key << 1 | ((file->uses & READ_USES) != 0);
    uint32_t index = mt_map_get(&stamper->look_by_key, key);
    if (index != MT_NONE)
        return &stamper->looks.at[index];
    if (stamper->looks.count == MOST_REMEMBERED) {
        mt_map_release(&stamper->look_by_key);
        stamper->looks.count = 0;
    }
    mt_map_put(&stamper->look_by_key, key, (uint32_t)stamper->looks.count);
    MT_PUSH(stamper->looks, (struct look){.at_us = -LOOK_LASTS_US});
    return &MT_LAST(stamper->looks);
}

static void look_again(struct mt_stamper *stamper, const char *path, unsigned uses,
                       struct look *look) {
    struct mt_file_state state = mt_file_look(
        path, MT_LOOK_AFRESH | (uses & READ_USES ? MT_LOOK_EXPECTED | MT_LOOK_INSIDE : 0));
    look->kind = state.kind;
    look->failure = state.failure;
    look->file_epoch = stamper->file_epoch;
    if (state.quick == 0) {
        look->stamp = (struct mt_file_stamp){0};
    } else if (look->stamp.flags == 0 || look->stamp.quick != (state.quick & MT_STAMP_MASK)) {
        if ((uses & READ_USES) || !(uses & MT_AS_TARGET))
            mt_file_hash_content(path, &state);
        look->stamp = mt_stamp_of(&stamper->viewpoint, path, &state);
    }
    look->at_us = mt_now_us();
}

/* An output that stays as it was has not been made. One that is continued may stay so. */
static void note_leftover(const struct mt_order *order, const char *path,
                          struct mt_named_file *file) {
    if (order->checkpoints || (order->process != MT_NONE && order->process != 0))
        return;
    struct mt_file_state state = mt_file_look(path, MT_LOOK_AFRESH);
    uint64_t hash =
        mt_last_change_hash(path, &state, order->process == MT_NONE ? TICK_US : GANG_START_US);
    if (hash != 0)
        file->stamp = (struct mt_file_stamp){.quick = hash, .flags = MT_STAMP_LEFTOVER};
}

static bool stamp(struct mt_stamper *stamper, const struct mt_order *order, const char *path,
                  struct mt_named_file *file, struct mt_error *error) {
    struct look *look = look_of(stamper, file);
    bool is_missing_input = look->kind == MT_FILE_ABSENT && (file->uses & READ_USES);
    bool is_final = look->is_written || (stamper->keeps_programs && file->uses == MT_AS_PROGRAM &&
                                         look->stamp.flags != 0);
    if (!is_final && (is_missing_input || look->file_epoch < order->file_epoch ||
                      mt_now_us() - look->at_us >= LOOK_LASTS_US))
        look_again(stamper, path, file->uses, look);
    file->stamp = look->stamp;
    file->is_folder = look->kind == MT_FILE_FOLDER && (file->uses & MT_AS_INPUT);
    if (look->kind != MT_FILE_ABSENT || !(file->uses & MT_AS_INPUT))
        return true;
    if (look->failure == ENOENT && strpbrk(path, "*?$"))
        return mt_fail(error,
                       "its input \"%s\" is missing; patterns and variables are not expanded "
                       "there, so name the files or their folder",
                       path);
    return look->failure == ENOENT
               ? mt_fail(error, "its input \"%s\" is missing", path)
               : mt_fail(error, "cannot see its input \"%s\": %s", path, strerror(look->failure));
}

bool mt_stamper_begin(struct mt_stamper *stamper, const struct mt_order *order,
                      struct mt_task_files *files, struct mt_error *error) {
    /* Not at its creation, since an agent's loop must not wait for a disk. */
    if (stamper->viewpoint.is_local.count == 0)
        stamper->viewpoint = mt_viewpoint_here(stamper->start_dir);
    stamper->file_epoch = MT_MAX(stamper->file_epoch, order->file_epoch);
    mt_task_files_copy(files, mt_list_files(&stamper->lister, &order->instance));
    MT_EACH (file, files->list) {
        const char *path = mt_file_path(files, file);
        bool is_changed_in_place = (file->uses & MT_AS_OUTPUT) && (file->uses & READ_USES);
        if ((file->uses & MT_AS_DESTINATION) || is_changed_in_place)
            file->stamp.flags = MT_STAMP_CHANGED;
        else if (file->uses & MT_AS_OUTPUT)
            note_leftover(order, path, file);
        else if (!stamp(stamper, order, path, file, error))
            return false;
        /* An input that is the task's alone may be one that it uses up, as gzip does. */
        file->varies |= order->instance.number < 0;
    }
    return true;
}

/* What this host has written needs no question to a file server. */
static void see_what_changed(struct mt_stamper *stamper, const char *path,
                             struct mt_named_file *file) {
    if (file->uses & READ_USES) {
        if (file->varies && file->stamp.flags != 0 && mt_file_look(path, 0).kind == MT_FILE_ABSENT)
            file->stamp = (struct mt_file_stamp){.flags = MT_STAMP_ABSENT};
        return;
    }
    if (!(file->uses & MT_AS_WORD) || mt_stamp_kind(&file->stamp) == MT_STAMP_CHANGED ||
        (mt_file_look(path, 0).quick & MT_STAMP_MASK) == file->stamp.quick)
        return;
    struct look *look = look_of(stamper, file);
    look->is_written = true;
    look->stamp = file->stamp = (struct mt_file_stamp){.flags = MT_STAMP_CHANGED};
}

/* A task's own outputs are no change to the folder that it reads. */
static void restamp_if_written_into(struct mt_stamper *stamper, const struct mt_task_files *files,
                                    struct mt_named_file *input) {
    const char *folder = mt_file_path(files, input);
    struct look *look = look_of(stamper, input);
    MT_EACH (file, files->list) {
        if ((file->uses & (MT_AS_OUTPUT | MT_AS_DESTINATION | MT_AS_TARGET)) &&
            mt_path_is_below(mt_file_path(files, file), folder)) {
            look_again(stamper, folder, input->uses, look);
            input->stamp = look->stamp;
            return;
        }
    }
}

struct mt_reader mt_stamper_end(struct mt_stamper *stamper, struct mt_task_files *files) {
    MT_EACH (file, files->list) {
        if (file->uses & (MT_AS_OUTPUT | MT_AS_DESTINATION))
            continue;
        if (file->is_folder && file->varies)
            restamp_if_written_into(stamper, files, file);
        see_what_changed(stamper, mt_file_path(files, file), file);
    }
    stamper->encoded.count = 0;
    mt_put_stamps(&stamper->encoded, files);
    return mt_reader_of(stamper->encoded.at, stamper->encoded.count);
}
