/* Reads WfFormat 1.2 to 1.5. From 1.5 on, `specification` has the graph and `execution` the
 * measurements, joined by id. Before that, one list has both, and parents go by `name`. */
#include "formats/json_values.h"
#include "formats/readers.h"
#include "formats/workflow.h"

#include <string.h>

struct wfformat {
    struct mt_json_lines lines;
    uint32_t line;
    struct mt_workflow workflow;
    MT_VEC(double) file_sizes;
    struct mt_error *error;
};

typedef bool entry_fn(struct wfformat *file, const cJSON *entry);

/* The text of a member's value, or NULL. */
static const char *member(const char *object, const char *key) {
    const char *place = object && *object == '{' ? mt_json_locate(object, key) : object;
    if (place == object)
        return NULL;
    struct mt_json_walk walk = {.next = place, .is_object = true};
    mt_json_step(&walk);
    return walk.value;
}

static const cJSON *field(const cJSON *entry, const char *key) {
    const cJSON *value = cJSON_GetObjectItemCaseSensitive(entry, key);
    return cJSON_IsNull(value) ? NULL : value;
}

/* Leaves `*value` alone if the key is absent. */
static bool read_number(struct wfformat *file, const cJSON *entry, const char *key, double *value) {
    return !field(entry, key) || mt_json_number(field(entry, key), value, file->error) ||
           mt_fail_in(file->error, "%s: ", key);
}

static bool read_name(struct wfformat *file, const cJSON *entry, const char *key,
                      struct mt_scalar *name) {
    if (!field(entry, key))
        return mt_fail(file->error, "an entry has no \"%s\"", key);
    return mt_json_scalar(field(entry, key), name, file->error) ||
           mt_fail_in(file->error, "%s: ", key);
}

static const char *text_of(const cJSON *entry, const char *key) {
    return cJSON_GetStringValue(field(entry, key));
}

/* Nextflow's traces give a task's type as its `name`, and a whole script as its program. Others
 * repeat the id as the name, and give the type as the program. */
static void read_category(struct wfformat *file, const cJSON *entry, uint32_t task) {
    struct mt_workflow *workflow = &file->workflow;
    const char *name = text_of(entry, "name"),
               *program = text_of(field(entry, "command"), "program");
    mt_workflow_offer_category(workflow, task, text_of(entry, "category"));
    if (name && strcmp(name, workflow->ids.names.at[task]) != 0)
        mt_workflow_offer_category(workflow, task, name);
    if (program && !strpbrk(program, " \t\r\n"))
        mt_workflow_offer_category(workflow, task, program);
}

static bool read_measurements(struct wfformat *file, const cJSON *entry, uint32_t id) {
    read_category(file, entry, id);
    struct mt_recorded_task *task = &file->workflow.tasks.at[id];
    double memory_kb = 0;
    task->has_runtime = field(entry, "runtime") || field(entry, "runtimeInSeconds");
    bool valid = read_number(file, entry, "runtime", &task->runtime_s) &&
                 read_number(file, entry, "runtimeInSeconds", &task->runtime_s) &&
                 read_number(file, entry, "cores", &task->cores) &&
                 read_number(file, entry, "coreCount", &task->cores) &&
                 read_number(file, entry, "memory", &memory_kb);
    task->memory_bytes = memory_kb * 1e3;
    return valid && read_number(file, entry, "memoryInBytes", &task->memory_bytes);
}

static void add_listed(struct wfformat *file, uint32_t task, const char *key, const char *name) {
    struct mt_workflow *workflow = &file->workflow;
    if (strcmp(key, "parents") == 0) {
        mt_workflow_add_edge(workflow, mt_workflow_mention(workflow, name, file->line), task);
    } else if (strcmp(key, "children") == 0) {
        mt_workflow_add_edge(workflow, task, mt_workflow_mention(workflow, name, file->line));
    } else {
        uint32_t id = mt_names_find(&workflow->files, name);
        mt_workflow_use_file(workflow, task, name, strcmp(key, "outputFiles") == 0,
                             id < file->file_sizes.count ? file->file_sizes.at[id] : 0);
    }
}

static bool read_lists(struct wfformat *file, const cJSON *entry, uint32_t task) {
    static const char *const keys[] = {"parents", "children", "inputFiles", "outputFiles"};
    for (size_t i = 0; i < MT_COUNT_OF(keys); i++) {
        const cJSON *list = field(entry, keys[i]);
        bool is_list = cJSON_IsArray(list);
        for (const cJSON *item = is_list ? list->child : list; item;
             item = is_list ? item->next : NULL) {
            struct mt_scalar name;
            if (!mt_json_scalar(item, &name, file->error))
                return mt_fail_in(file->error, "%s: an entry ", keys[i]);
            add_listed(file, task, keys[i], name.text);
        }
    }
    return true;
}

static uint32_t define_task(struct wfformat *file, const cJSON *entry, const char *key) {
    struct mt_scalar id;
    uint32_t task = read_name(file, entry, key, &id)
                        ? mt_workflow_define(&file->workflow, id.text, file->line, file->error)
                        : MT_NONE;
    return task != MT_NONE && read_lists(file, entry, task) ? task : MT_NONE;
}

static bool read_file_size(struct wfformat *file, const cJSON *entry) {
    struct mt_scalar id;
    if (!read_name(file, entry, "id", &id))
        return false;
    uint32_t index = mt_names_intern(&file->workflow.files, id.text);
    if (index == file->file_sizes.count)
        MT_PUSH(file->file_sizes, 0);
    return read_number(file, entry, "sizeInBytes", &file->file_sizes.at[index]);
}

static bool read_specified_task(struct wfformat *file, const cJSON *entry) {
    uint32_t task = define_task(file, entry, "id");
    if (task != MT_NONE)
        read_category(file, entry, task);
    return task != MT_NONE;
}

static bool read_executed_task(struct wfformat *file, const cJSON *entry) {
    struct mt_scalar id;
    return read_name(file, entry, "id", &id) &&
           read_measurements(file, entry,
                             mt_workflow_mention(&file->workflow, id.text, file->line));
}

static bool read_older_task(struct wfformat *file, const cJSON *entry) {
    uint32_t task = define_task(file, entry, "name");
    if (task == MT_NONE || !read_measurements(file, entry, task))
        return false;
    const cJSON *files = field(entry, "files");
    if (files && !cJSON_IsArray(files))
        return mt_fail(file->error, "files: must be a list");
    for (const cJSON *use = files ? files->child : NULL; use; use = use->next) {
        struct mt_scalar name, link;
        double bytes = 0;
        if (!read_name(file, use, "name", &name) || !read_name(file, use, "link", &link) ||
            !read_number(file, use, "size", &bytes) ||
            !read_number(file, use, "sizeInBytes", &bytes))
            return mt_fail_in(file->error, "files: ");
        mt_workflow_use_file(&file->workflow, task, name.text, strcmp(link.text, "output") == 0,
                             bytes);
    }
    return true;
}

static bool read_entries(struct wfformat *file, const char *list, entry_fn *read_entry) {
    if (!list)
        return true;
    if (*list != '[')
        return mt_fail(file->error, "%u: expected a list", mt_json_line(&file->lines, list));
    for (struct mt_json_walk walk = mt_json_enter(list); mt_json_step(&walk);) {
        file->line = mt_json_line(&file->lines, walk.value);
        cJSON *entry = mt_json_parse(walk.value);
        bool valid = mt_json_object(entry, file->error) && read_entry(file, entry);
        cJSON_Delete(entry);
        if (!valid)
            return mt_fail_in(file->error, "%u: ", file->line);
    }
    return true;
}

static bool read_workflow(struct wfformat *file, const char *top) {
    const char *workflow = member(top, "workflow"),
               *specification = member(workflow, "specification");
    const char *tasks = member(specification ? specification : workflow, "tasks");
    if (!tasks && !(tasks = member(workflow, "jobs")))
        return mt_fail(file->error,
                       "%u: not WfFormat 1.2 to 1.5: found no workflow.specification.tasks, "
                       "workflow.tasks or workflow.jobs",
                       mt_json_line(&file->lines, workflow ? workflow : top));
    if (!specification)
        return read_entries(file, tasks, read_older_task);
    return read_entries(file, member(specification, "files"), read_file_size) &&
           read_entries(file, tasks, read_specified_task) &&
           read_entries(file, member(member(workflow, "execution"), "tasks"), read_executed_task);
}

bool mt_wfformat_read(struct mt_workload *workload, char *text,
                      const struct mt_read_options *options, struct mt_error *error) {
    const char *top = mt_json_validate(text, error), *name = member(top, "name");
    if (name && *name == '"') {
        cJSON *value = mt_json_parse(name);
        workload->name = mt_strdup(value->valuestring);
        cJSON_Delete(value);
    }
    struct wfformat file = {.lines = mt_json_lines_of(text), .error = error};
    bool valid = top && read_workflow(&file, top) &&
                 mt_workflow_export(&file.workflow, workload, options, error);
    mt_workflow_release(&file.workflow);
    MT_RELEASE(file.file_sizes);
    return valid;
}
