#include "resume/inspection.h"

#include "os/parallel.h"
#include "rundir/file_stamps.h"

#include <string.h>

enum { FILES_PER_THREAD = 32, READ_USES = MT_AS_INPUT | MT_AS_STDIN };

struct file {
    const char *path;
    uint64_t key;
    uint64_t expected_quick; /* its content is read unless it has this */
    uint32_t editors;        /* the successes that changed it in place */
    bool is_read, is_input;
    bool is_passed_on; /* by the run's tasks to those that submit it, so it may change in turns */
    struct mt_file_state state;
};

/* One file of neighbouring tasks whose stamps are equal. */
struct check {
    uint32_t first_task, count;
    uint32_t file;
    uint8_t uses;
    bool is_retired;
    struct mt_file_stamp stamp;
};

struct mt_inspection {
    const struct mt_workload *workload;
    struct mt_watch *watch;
    struct mt_inspection_setting setting;
    struct mt_viewpoint viewpoint;
    struct mt_file_lister lister;
    struct mt_task_files with_submitted;
    struct mt_arena arena;
    MT_VEC(struct file) files;
    struct mt_map file_by_key;
    MT_VEC(struct check) checks;
    struct mt_inspected last; /* its checks are those from the next index on */
    size_t last_checks;
    struct mt_drifts columns; /* the results whose rows have changed */
    struct mt_drifts drifts;  /* those whose files have */
    mt_buf restamped, scratch;
};

struct mt_inspection *mt_inspection_create(const struct mt_workload *workload,
                                           struct mt_watch *watch,
                                           struct mt_inspection_setting setting) {
    struct mt_inspection *inspection = mt_alloc(1, sizeof *inspection);
    *inspection =
        (struct mt_inspection){.workload = workload,
                               .watch = watch,
                               .setting = setting,
                               .viewpoint = mt_viewpoint_here(setting.start_dir),
                               .lister = {.start_dir = setting.start_dir, .env = setting.env},
                               .last.def = MT_NONE};
    return inspection;
}

void mt_inspection_destroy(struct mt_inspection *inspection) {
    if (!inspection)
        return;
    mt_viewpoint_release(&inspection->viewpoint);
    mt_file_lister_release(&inspection->lister);
    mt_task_files_release(&inspection->with_submitted);
    mt_arena_release(&inspection->arena);
    MT_RELEASE(inspection->files);
    mt_map_release(&inspection->file_by_key);
    MT_RELEASE(inspection->checks);
    mt_drifts_release(&inspection->columns);
    mt_drifts_release(&inspection->drifts);
    MT_RELEASE(inspection->scratch);
    MT_RELEASE(inspection->restamped);
    free(inspection);
}

static struct mt_task_files *files_of(struct mt_inspection *inspection,
                                      const struct mt_inspected *result) {
    struct mt_instance instance = result->instance
                                      ? *result->instance
                                      : mt_instance_of(&inspection->workload->defs.at[result->def],
                                                       result->task, result->attempt);
    struct mt_task_files *files = mt_list_files(&inspection->lister, &instance);
    inspection->scratch.count = 0;
    mt_get_stamped_paths(result->stamps, &inspection->scratch);
    if (inspection->scratch.count > 0) {
        mt_task_files_copy(&inspection->with_submitted, files);
        files = &inspection->with_submitted;
        mt_task_files_add_submitted(files, inspection->setting.start_dir,
                                    mt_words_of(&inspection->scratch));
    }
    mt_get_stamps(result->stamps, files);
    return files;
}

bool mt_inspection_concerns(struct mt_inspection *inspection, uint32_t id) {
    const struct mt_def *def = &inspection->workload->defs.at[id];
    if (def->task_count < 2 || mt_array_kind(def->array) != MT_ELEMENTS_RANGES)
        return true;
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    if (mt_command_is_sbatch_script(&command))
        return true;
    files_of(inspection, &(struct mt_inspected){.def = id, .task = def->first_task});
    return inspection->lister.words.list.count > 0;
}

static bool is_changed_in_place(unsigned uses, const struct mt_file_stamp *stamp) {
    return (uses & READ_USES) && mt_stamp_kind(stamp) == MT_STAMP_MADE && stamp->quick != 0;
}

static uint32_t add_file(struct mt_inspection *inspection, const char *path,
                         const struct mt_named_file *named, bool adopts) {
    uint32_t index = mt_map_get(&inspection->file_by_key, named->key);
    if (index == MT_NONE) {
        mt_map_put(&inspection->file_by_key, named->key, index = (uint32_t)inspection->files.count);
        MT_PUSH(inspection->files,
                (struct file){.path = mt_arena_text(&inspection->arena, path, strlen(path)),
                              .key = named->key});
    }
    struct file *file = &inspection->files.at[index];
    if (is_changed_in_place(named->uses, &named->stamp))
        file->editors++;
    else if (named->uses & MT_AS_OUTPUT)
        return index;
    bool is_disputed = adopts || (file->is_read && file->expected_quick != named->stamp.quick);
    file->expected_quick = is_disputed ? 0 : named->stamp.quick;
    file->is_read = true;
    file->is_passed_on |= (named->stamp.flags & MT_STAMP_IS_RECENT) != 0;
    file->is_input |= (named->uses & READ_USES) != 0;
    return index;
}

static bool needs_look(const struct mt_inspection *inspection, const struct mt_inspected *result,
                       const struct mt_named_file *file) {
    unsigned kind = mt_stamp_kind(&file->stamp);
    if (file->uses & MT_AS_OUTPUT)
        return inspection->setting.earlier_changes && kind != MT_STAMP_ABSENT;
    if (result->is_unstamped)
        return !(file->uses & (MT_AS_TARGET | MT_AS_DESTINATION));
    return kind == MT_STAMP_SEEN || kind == MT_STAMP_ABSENT;
}

static bool is_like_last(const struct mt_inspection *inspection,
                         const struct mt_inspected *result) {
    const struct mt_inspected *last = &inspection->last;
    return last->def == result->def && last->task + 1 == result->task &&
           !inspection->lister.varies && last->is_retired == result->is_retired &&
           last->is_unstamped == result->is_unstamped && last->stamps.left == result->stamps.left &&
           (last->stamps.left == 0 ||
            memcmp(last->stamps.at, result->stamps.at, last->stamps.left) == 0);
}

void mt_inspection_add(struct mt_inspection *inspection, const struct mt_inspected *result) {
    const char *column =
        result->instance
            ? NULL
            : mt_changed_column(result->stamps, &inspection->workload->defs.at[result->def],
                                result->task, &inspection->scratch);
    if (column) {
        bool is_range =
            mt_array_kind(inspection->workload->defs.at[result->def].array) == MT_ELEMENTS_RANGES;
        mt_drifts_add(&inspection->columns, result->task, 1,
                      (struct mt_drift){
                          is_range ? MT_DRIFT_DIRECTIVE_CHANGED : MT_DRIFT_COLUMN_CHANGED, column});
    }
    bool is_alike = is_like_last(inspection, result);
    inspection->last = *result;
    for (size_t i = inspection->last_checks; is_alike && i < inspection->checks.count; i++)
        inspection->checks.at[i].count++;
    if (is_alike)
        return;
    inspection->last_checks = inspection->checks.count;
    const struct mt_task_files *files = files_of(inspection, result);
    MT_EACH (file, files->list) {
        if (!needs_look(inspection, result, file))
            continue;
        uint32_t index =
            add_file(inspection, mt_file_path(files, file), file, result->is_unstamped);
        if (!result->is_unstamped)
            MT_PUSH(inspection->checks, (struct check){result->task, 1, index, file->uses,
                                                       result->is_retired, file->stamp});
    }
}

static void look(void *context, size_t index) {
    struct file *file = &((struct mt_inspection *)context)->files.at[index];
    file->state = mt_file_look(file->path, MT_LOOK_AFRESH | MT_LOOK_EXPECTED |
                                               (file->is_input ? MT_LOOK_INSIDE : 0));
    if (file->is_read && file->expected_quick != (file->state.quick & MT_STAMP_MASK))
        mt_file_hash_content(file->path, &file->state);
}

static bool is_own_change(struct mt_inspection *inspection, const struct file *file,
                          bool is_input) {
    const struct mt_map *earlier = inspection->setting.earlier_changes;
    struct mt_watch *watch = inspection->watch;
    uint32_t left_as = (uint32_t)file->state.quick & INT32_MAX;
    bool is_gone = file->state.kind == MT_FILE_ABSENT, is_own;
    if (is_gone && !earlier)
        is_own = mt_map_get(&watch->missing, file->key) == MT_NONE;
    else
        is_own = earlier && (is_gone || !is_input) && mt_map_get(earlier, file->key) == left_as;
    is_own |= !is_input && mt_map_get(&watch->writings, file->key) != MT_NONE;
    if (is_own)
        mt_map_put(&watch->own_changes, file->key, left_as);
    else if (is_gone)
        mt_map_put(&watch->missing, file->key, 0);
    return is_own;
}

/* Of a file that several tasks change, no one stamp says how it should be. */
static bool has_lost_its_edit(const struct mt_inspection *inspection, const struct check *check) {
    const struct file *file = &inspection->files.at[check->file];
    return is_changed_in_place(check->uses, &check->stamp) && file->editors == 1 &&
           check->count == 1 && file->state.kind != MT_FILE_ABSENT &&
           mt_map_get(&inspection->watch->writings, file->key) != MT_STAMP_CHANGED &&
           !mt_stamp_matches(&inspection->viewpoint, &check->stamp, &file->state);
}

static enum mt_drift_kind judge(struct mt_inspection *inspection, const struct check *check) {
    if (has_lost_its_edit(inspection, check))
        return MT_DRIFT_INPUT_CHANGED;
    const struct file *file = &inspection->files.at[check->file];
    bool is_gone = file->state.kind == MT_FILE_ABSENT, is_input = check->uses & READ_USES;
    if (check->uses & MT_AS_OUTPUT) {
        bool is_replaced = check->is_retired && mt_stamp_kind(&check->stamp) == MT_STAMP_MADE &&
                           file->state.kind == MT_FILE_REGULAR &&
                           !mt_stamp_matches(&inspection->viewpoint, &check->stamp, &file->state);
        return is_gone       ? MT_DRIFT_OUTPUT_MISSING
               : is_replaced ? MT_DRIFT_OUTPUT_REPLACED
                             : MT_DRIFT_NONE;
    }
    /* The journal has the tasks that were submitted, so their files may be tidied away. */
    if (((is_gone || file->is_passed_on) && check->uses == MT_AS_SUBMITTED) ||
        mt_stamp_matches(&inspection->viewpoint, &check->stamp, &file->state) ||
        is_own_change(inspection, file, is_input))
        return MT_DRIFT_NONE;
    if (is_input)
        return is_gone ? MT_DRIFT_INPUT_MISSING : MT_DRIFT_INPUT_CHANGED;
    return is_gone ? MT_DRIFT_FILE_MISSING : MT_DRIFT_FILE_CHANGED;
}

void mt_inspection_run(struct mt_inspection *inspection) {
    mt_in_parallel(inspection->files.count, FILES_PER_THREAD, look, inspection);
    struct mt_drift first = {0};
    MT_EACH (check, inspection->checks) {
        enum mt_drift_kind kind = judge(inspection, check);
        if (kind != MT_DRIFT_NONE && (first.kind == MT_DRIFT_NONE || kind < first.kind))
            first = (struct mt_drift){kind, inspection->files.at[check->file].path};
        if (check < &MT_LAST(inspection->checks) && check[1].first_task == check->first_task)
            continue;
        if (first.kind != MT_DRIFT_NONE)
            mt_drifts_add(&inspection->drifts, check->first_task, check->count, first);
        first.kind = MT_DRIFT_NONE;
    }
}

struct mt_drift mt_inspection_drift(const struct mt_inspection *inspection, uint32_t task) {
    if (!inspection)
        return (struct mt_drift){0};
    struct mt_drift drift = mt_drifts_of(&inspection->drifts, task);
    return drift.kind != MT_DRIFT_NONE ? drift : mt_drifts_of(&inspection->columns, task);
}

static struct mt_file_stamp stamp_now(struct mt_inspection *inspection,
                                      const struct mt_named_file *named) {
    const struct file *file =
        &inspection->files.at[mt_map_get(&inspection->file_by_key, named->key)];
    bool is_gone = file->state.kind == MT_FILE_ABSENT;
    if (named->uses & MT_AS_OUTPUT)
        return is_gone ? (struct mt_file_stamp){.flags = MT_STAMP_ABSENT}
                       : mt_stamp_of_output(&file->state);
    if (named->stamp.flags != 0 &&
        ((named->stamp.flags & MT_STAMP_IS_RECENT) ||
         mt_stamp_matches(&inspection->viewpoint, &named->stamp, &file->state)))
        return named->stamp;
    if (is_gone && (named->uses & READ_USES))
        return (struct mt_file_stamp){.flags = MT_STAMP_ABSENT};
    bool is_watched = file->state.kind == MT_FILE_REGULAR ||
                      (file->state.kind == MT_FILE_FOLDER && (named->uses & READ_USES));
    return is_watched ? mt_stamp_of(&inspection->viewpoint, file->path, &file->state)
                      : (struct mt_file_stamp){0};
}

struct mt_reader mt_inspection_restamp(struct mt_inspection *inspection,
                                       const struct mt_inspected *result) {
    struct mt_task_files *files = files_of(inspection, result);
    MT_EACH (file, files->list) {
        if (needs_look(inspection, result, file))
            file->stamp = stamp_now(inspection, file);
        else if (result->is_unstamped)
            file->stamp.flags = MT_STAMP_CHANGED;
    }
    inspection->restamped.count = 0;
    mt_put_stamps(&inspection->restamped, files);
    mt_put_column_stamps(&inspection->restamped, &inspection->workload->defs.at[result->def],
                         result->task, &inspection->scratch);
    return mt_reader_of(inspection->restamped.at, inspection->restamped.count);
}
