/* Reads the outer structure of a job file or of JSON Lines, and hands each task to job_task.c. */
#include "formats/job_task.h"
#include "formats/job_writer.h"
#include "formats/json_values.h"
#include "formats/key_rules.h"
#include "formats/readers.h"

#include <string.h>

enum section { NAME, DEFAULTS, TASKS, SECTION_COUNT };

static const char *const section_keys[SECTION_COUNT + 1] = {"name", "defaults", "tasks", NULL};

struct job_file {
    struct mt_json_lines lines;
    const char *sections[SECTION_COUNT];
    struct mt_task_reader *tasks;
    struct mt_error *error;
};

static bool fail_at(struct job_file *file, const char *place) {
    return mt_fail_in(file->error, "%u: ", mt_json_line(&file->lines, place));
}

static bool note_section(struct job_file *file, const char *key, const char *value) {
    int section;
    if (mt_json_is_ignored_key(key))
        return true;
    if (mt_task_key_exists(key))
        return mt_fail(
            file->error,
            "unknown key \"%s\" at the top: it belongs in a task, under \"tasks\" or \"defaults\"",
            key);
    if (!mt_json_find_key(key, section_keys, &section, file->error))
        return false;
    if (file->sections[section])
        return mt_fail(file->error, "duplicate key \"%s\"", key);
    file->sections[section] = value;
    return true;
}

static bool find_sections(struct job_file *file, const char *top) {
    if (*top == '[')
        file->sections[TASKS] = top;
    for (struct mt_json_walk walk = mt_json_enter(top); *top == '{' && mt_json_step(&walk);) {
        cJSON *key = mt_json_parse(walk.key);
        bool known = note_section(file, key->valuestring, walk.value);
        cJSON_Delete(key);
        if (!known)
            return fail_at(file, walk.key);
    }
    if (file->sections[TASKS] && *file->sections[TASKS] == '[')
        return true;
    if (file->sections[TASKS])
        mt_error_set(file->error, "tasks: must be a list");
    else
        mt_error_set(file->error, "expected a list of tasks, or an object with the key \"tasks\"");
    return fail_at(file, file->sections[TASKS] ? file->sections[TASKS] : top);
}

static bool read_name(struct job_file *file, struct mt_workload *workload) {
    cJSON *name = mt_json_parse(file->sections[NAME]);
    struct mt_scalar text = {.text = NULL};
    bool valid = cJSON_IsNull(name) || mt_json_scalar(name, &text, file->error) ||
                 mt_fail_in(file->error, "name: ");
    if (valid && text.text)
        workload->name = mt_strdup(text.text);
    cJSON_Delete(name);
    return valid || fail_at(file, file->sections[NAME]);
}

/* An error in --set has no line number, so a space follows the "FILE:" instead. */
static bool fail_in_setting(struct mt_task_fault fault, struct mt_error *error) {
    return mt_fail_in(error, " --set %s: ", fault.key);
}

static bool fail_in_task(struct job_file *file, const char *object, const char *path) {
    struct mt_task_fault fault = mt_task_reader_fault(file->tasks);
    if (fault.in_settings)
        return fail_in_setting(fault, file->error);
    if (fault.in_defaults && file->sections[DEFAULTS]) {
        object = file->sections[DEFAULTS];
        path = "defaults";
    }
    mt_error_prefix(file->error, "%s%s%s: ", path, fault.key && fault.names_key ? "." : "",
                    fault.key && fault.names_key ? fault.key : "");
    return fail_at(file, fault.key ? mt_json_locate(object, fault.key) : object);
}

static bool read_tasks(struct job_file *file) {
    const char *defaults = file->sections[DEFAULTS];
    if (!mt_task_reader_set_defaults(file->tasks, defaults, file->error))
        return fail_in_task(file, defaults ? defaults : file->sections[TASKS], "defaults");
    size_t position = 0;
    for (struct mt_json_walk walk = mt_json_enter(file->sections[TASKS]); mt_json_step(&walk);
         position++) {
        if (!mt_task_reader_add(file->tasks, walk.value, mt_json_line(&file->lines, walk.value),
                                file->error)) {
            char path[32];
            snprintf(path, sizeof path, "tasks[%zu]", position);
            return fail_in_task(file, walk.value, path);
        }
    }
    return mt_task_reader_finish(file->tasks, file->error) ||
           fail_in_task(file, file->sections[TASKS], "tasks");
}

/* Where no task has outputs, a list that cannot be read is an error at once. */
static struct mt_task_reader *reader_for(struct mt_workload *workload, const char *text,
                                         const struct mt_read_options *options) {
    struct mt_task_reader *reader = mt_task_reader_create(workload, options);
    if (options->list_folder || strstr(text, "\"outputs\"") ||
        mt_read_options_have_setting(options, "outputs"))
        mt_task_reader_allow_stand_ins(reader);
    return reader;
}

bool mt_job_file_read(struct mt_workload *workload, char *text,
                      const struct mt_read_options *options, struct mt_error *error) {
    const char *top = mt_json_validate(text, error);
    struct job_file file = {.lines = mt_json_lines_of(text), .error = error};
    if (!top || !find_sections(&file, top) || (file.sections[NAME] && !read_name(&file, workload)))
        return false;
    file.tasks = reader_for(workload, text, options);
    bool valid = read_tasks(&file);
    mt_task_reader_destroy(file.tasks);
    return valid;
}

bool mt_json_lines_read(struct mt_workload *workload, char *text,
                        const struct mt_read_options *options, struct mt_error *error) {
    const char *first = mt_json_validate_sequence(text, error);
    if (!first)
        return false;
    struct job_file file = {.lines = mt_json_lines_of(text),
                            .tasks = reader_for(workload, text, options),
                            .error = error};
    bool valid =
        mt_task_reader_set_defaults(file.tasks, NULL, error) || fail_in_task(&file, first, "task");
    for (struct mt_json_walk walk = mt_json_enter_sequence(first); valid && mt_json_step(&walk);)
        valid = mt_task_reader_add(file.tasks, walk.value, mt_json_line(&file.lines, walk.value),
                                   error) ||
                fail_in_task(&file, walk.value, "task");
    valid =
        valid && (mt_task_reader_finish(file.tasks, error) || fail_in_task(&file, first, "task"));
    mt_task_reader_destroy(file.tasks);
    return valid;
}

/* Each task goes through the text that `convert` would print, so a setting means the same in every
 * format. */
bool mt_read_with_settings(struct mt_workload *workload, const struct mt_workload *plain,
                           const struct mt_read_options *options, struct mt_error *error) {
    struct mt_task_reader *tasks = mt_task_reader_create(workload, options);
    mt_buf text = {0};
    uint32_t line = 1;
    bool valid = mt_task_reader_set_defaults(tasks, NULL, error);
    for (size_t i = 0; valid && i < plain->defs.count; i++) {
        text.count = 0;
        line = plain->defs.at[i].line;
        mt_job_task_write(&text, plain, &plain->defs.at[i],
                          (struct mt_write_style){.keeps_stated = true});
        valid = mt_task_reader_add(tasks, mt_buf_text(&text), line, error);
    }
    valid = valid && mt_task_reader_finish(tasks, error);
    if (!valid && mt_task_reader_fault(tasks).in_settings)
        fail_in_setting(mt_task_reader_fault(tasks), error);
    else if (!valid)
        mt_error_prefix(error, "%u: ", line);
    mt_task_reader_destroy(tasks);
    MT_RELEASE(text);
    return valid;
}
