#include "formats/job_keys.h"

#include "base/hash.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/home.h"
#include "formats/items.h"
#include "formats/job_numbers.h"
#include "formats/job_requests.h"
#include "formats/product.h"
#include "model/join.h"

#include <math.h>
#include <string.h>

static bool read_text(const cJSON *value, const char **text, struct mt_error *error) {
    if (!cJSON_IsString(value))
        return mt_fail(error, "must be text, not %s", mt_json_kind(value));
    *text = value->valuestring;
    return (*text)[strspn(*text, " \t\r\n")] != '\0' || mt_fail(error, "cannot be empty");
}

static bool read_word(struct mt_job_draft *task, const cJSON *value, const char **word,
                      struct mt_error *error) {
    if (!mt_json_as_typed(value, word, error))
        return false;
    if (cJSON_IsNumber(value) && (*word)[strspn(*word, "0123456789")] != '\0')
        mt_map_put(&task->workload->bare_words, mt_hash_text(*word), 0);
    return true;
}

/* A program or a library, and its arguments. Those of a shell have no placeholders. */
static bool read_words(struct mt_job_draft *task, const cJSON *list, mt_buf *words,
                       struct mt_error *error) {
    bool has_placeholders = words == &task->args;
    int position = 0;
    for (const cJSON *entry = list->child; entry; entry = entry->next) {
        const char *word;
        position++;
        if (!read_word(task, entry, &word, error))
            return mt_fail_in(error, "entry %d ", position);
        mt_words_add(words,
                     position == 1 ? mt_expand_home(task->workload, word, has_placeholders) : word);
        if (has_placeholders)
            mt_placeholders_note(&task->use, word);
    }
    return (words->count > 0 && words->at[0] != '\0') ||
           mt_fail(error, "cannot be empty, nor start with \"\"");
}

static bool add_script(struct mt_job_draft *task, const char *script, struct mt_error *error) {
    bool valid = true, is_posix = mt_shell_is_posix(mt_words_of(&task->shell));
    task->command.script = script;
    if (task->is_script_literal) {
        mt_buf_add_text(&task->args, script);
        task->script.count = 0;
        (is_posix ? mt_placeholders_escape_script : mt_placeholders_escape)(&task->script, script);
        task->command.script = mt_buf_text(&task->script);
    } else if (is_posix) {
        valid = mt_placeholders_to_variables(&task->args, script, &task->use, error);
    } else {
        valid = mt_placeholders_forbid(&task->args, script, task->use.has_columns, error);
    }
    MT_PUSH(task->args, 0);
    return valid;
}

static bool read_command(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    task->command.kind = cJSON_IsArray(value) ? MT_COMMAND_ARGV : MT_COMMAND_SHELL;
    if (cJSON_IsArray(value))
        return read_words(task, value, &task->args, error);
    if (!cJSON_IsString(value))
        return mt_fail(error, "must be a shell string or a list of arguments, not %s",
                       mt_json_kind(value));
    const char *script;
    return read_text(value, &script, error) && add_script(task, script, error);
}

static bool read_shell(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    if (!cJSON_IsArray(value))
        return mt_fail(error, "must be a list of a program and its arguments, such as "
                              "[\"/bin/sh\", \"-c\"]");
    if (!read_words(task, value, &task->shell, error))
        return false;
    return value->child->next || !mt_shell_is_posix(mt_words_of(&task->shell)) ||
           mt_fail(
               error,
               "lacks \"-c\" after the program, which would take the command for a file's name");
}

static bool read_ranges(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    if (!cJSON_IsString(value))
        return mt_fail(error, "must be text such as \"1-100\", not %s", mt_json_kind(value));
    size_t width = mt_ranges_padding(value->valuestring);
    if (width > MT_WIDEST_ITEM_NUMBER)
        return mt_fail(error, "zeros pad a number to at most %d digits", MT_WIDEST_ITEM_NUMBER);
    task->command.item_width = (uint32_t)width;
    task->use.is_padded = width > 0;
    return (task->draft.array = mt_array_of_ranges(value->valuestring, error)) != NULL;
}

static bool read_call(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    task->command.kind = MT_COMMAND_CALL;
    if (!cJSON_IsArray(value) || !value->child || !value->child->next)
        return mt_fail(error, "must be a list: [\"./library.so\", \"function\", arguments...]");
    return read_words(task, value, &task->args, error);
}

static bool read_elements(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                          struct mt_error *error) {
    if (key == MT_KEY_ARRAY)
        return read_ranges(task, value, error);
    task->draft.array = mt_alloc(1, sizeof *task->draft.array);
    if (key == MT_KEY_ITEMS_FROM)
        return read_text(value, &task->items_path, error);
    if (!cJSON_IsArray(value))
        return mt_fail(error, "must be a list, not %s", mt_json_kind(value));
    for (const cJSON *entry = value->child; entry; entry = entry->next) {
        const char *item;
        if (!read_word(task, entry, &item, error) ||
            !mt_items_add(task->workload, task->draft.array, item, error))
            return mt_fail_in(error, "entry %u ", task->draft.array->count + 1);
    }
    return true;
}

static bool read_edge_object(const cJSON *entry, const cJSON **id, int64_t *bytes, const cJSON **on,
                             struct mt_error *error) {
    static const char *const keys[] = {"id", "on", "bytes", NULL};
    if (!mt_json_object(entry, error))
        return false;
    *id = NULL;
    for (const cJSON *member = entry->child; member; member = member->next) {
        int key;
        if (mt_json_is_ignored_key(member->string))
            continue;
        if (!mt_json_find_key(member->string, keys, &key, error))
            return false;
        if (key == 0)
            *id = member;
        else if (key == 1)
            *on = member;
        else if (!mt_json_integer(member, 0, INT64_C(1) << 52, bytes, error))
            return mt_fail_in(error, "bytes: ");
    }
    return *id || mt_fail(error, "an entry lacks its \"id\"");
}

/* In a list, "item" and "position" are the names of columns. */
static bool read_on(struct mt_workload *workload, const cJSON *on, struct mt_error *error) {
    struct mt_edge *edge = &MT_LAST(workload->edges);
    if (edge->kind != MT_AFTER_EACH)
        return mt_fail(
            error, "\"on\" pairs the elements of two arrays, so it belongs under \"after_each\"");
    bool is_list = cJSON_IsArray(on),
         valid = !is_list || on->child || mt_fail(error, "cannot be empty");
    mt_buf names = {0};
    for (const cJSON *entry = is_list ? on->child : on; valid && entry;
         entry = is_list ? entry->next : NULL) {
        const char *name;
        valid = read_text(entry, &name, error);
        if (valid && !is_list && strcmp(name, "position") == 0)
            edge->is_by_position = true;
        else if (valid && (is_list || strcmp(name, "item") != 0))
            mt_words_add(&names, name);
    }
    if (valid && !edge->is_by_position)
        mt_workload_join_last_edge(workload, mt_words_of(&names));
    MT_RELEASE(names);
    return valid || mt_fail_in(error, "on: ");
}

static bool read_edges(struct mt_job_draft *task, enum mt_edge_kind kind, const cJSON *value,
                       struct mt_error *error) {
    bool is_list = cJSON_IsArray(value);
    for (const cJSON *entry = is_list ? value->child : value; entry;
         entry = is_list ? entry->next : NULL) {
        const cJSON *id = entry, *on = NULL;
        int64_t bytes = 0;
        struct mt_scalar name;
        if (cJSON_IsObject(entry) && !read_edge_object(entry, &id, &bytes, &on, error))
            return false;
        if (!mt_json_scalar(id, &name, error))
            return mt_fail_in(error, "an id ");
        mt_workload_add_edge(task->workload, kind, name.text, bytes);
        if (on && !read_on(task->workload, on, error))
            return false;
    }
    return true;
}

/* Keeps the needs sorted and free of zeros, so that equal requests make equal shapes. */
static bool set_need(struct mt_shape *shape, struct mt_need need, struct mt_error *error) {
    struct mt_need needs[MT_MAX_NEEDS + 1] = {0};
    uint32_t count = 0;
    for (uint32_t i = 0; i < shape->need_count; i++)
        if (shape->needs[i].resource < need.resource)
            needs[count++] = shape->needs[i];
    if (need.amount > 0)
        needs[count++] = need;
    for (uint32_t i = 0; i < shape->need_count; i++)
        if (shape->needs[i].resource > need.resource)
            needs[count++] = shape->needs[i];
    if (count > MT_MAX_NEEDS)
        return mt_fail(error, "a task can ask for at most %d named resources", MT_MAX_NEEDS);
    shape->need_count = count;
    memcpy(shape->needs, needs, sizeof shape->needs);
    return true;
}

static bool read_resources(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    if (!mt_json_object(value, error))
        return false;
    for (const cJSON *member = value->child; member; member = member->next) {
        const char *name = member->string;
        if (mt_json_is_ignored_key(name))
            continue;
        if (strcmp(name, "gpus") == 0 || strcmp(name, "cpus") == 0 || strcmp(name, "memory") == 0)
            return mt_fail(error, "\"%s\" is a key of the task itself", name);
        struct mt_need need = {.resource = mt_names_intern(&task->workload->resources, name)};
        if (!mt_json_count(member, 0, INT32_MAX, &need.amount, error) ||
            !set_need(&task->draft.shape, need, error))
            return mt_fail_in(error, "%.60s: ", name);
    }
    return true;
}

static bool read_estimate(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    if (!cJSON_IsObject(value))
        return mt_json_duration(value, &task->draft.estimate_us, error);
    struct mt_arena *arena = &task->workload->arena;
    MT_VEC(struct mt_host_estimate) entries = {0};
    double sum_us = 0;
    bool valid = mt_json_object(value, error) && (value->child || mt_fail(error, "names no host"));
    for (const cJSON *member = value->child; valid && member; member = member->next) {
        struct mt_host_estimate entry = {
            .host = mt_arena_text(arena, member->string, strlen(member->string))};
        valid = mt_json_duration(member, &entry.duration_us, error) ||
                mt_fail_in(error, "%.60s: ", entry.host);
        sum_us += (double)entry.duration_us;
        MT_PUSH(entries, entry);
    }
    if (valid) {
        task->draft.estimate_us = llround(sum_us / (double)entries.count);
        MT_PUSH(entries, (struct mt_host_estimate){0});
        task->draft.host_estimates =
            mt_arena_copy(arena, entries.at, entries.count * sizeof *entries.at);
    }
    MT_RELEASE(entries);
    return valid;
}

static bool check_variable_name(const char *name, struct mt_error *error) {
    return (*name && !strchr(name, '=')) ||
           mt_fail(error, "\"%.60s\" cannot be the name of a variable", name);
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted, because the order of an object's keys must not make a task count as changed. */
static bool read_env(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    mt_strings variables = {0};
    bool valid = mt_json_object(value, error);
    for (const cJSON *member = value->child; valid && member; member = member->next) {
        const char *text;
        if (!check_variable_name(member->string, error))
            valid = false;
        else if (!read_word(task, member, &text, error))
            valid = mt_fail_in(error, "%.60s: ", member->string);
        else
            MT_PUSH(variables, mt_format("%s=%s", member->string, text));
    }
    mt_sort(variables.at, variables.count, sizeof *variables.at, compare_texts);
    MT_EACH (variable, variables) {
        mt_words_add(&task->env, *variable);
        mt_placeholders_note(&task->use, strchr(*variable, '='));
    }
    mt_strings_release(&variables);
    return valid;
}

static bool read_forwards(struct mt_job_draft *task, enum mt_forward_kind kind, const cJSON *value,
                          struct mt_error *error) {
    if (!mt_json_object(value, error))
        return false;
    if (cJSON_GetArraySize(value) > MT_MOST_FORWARDS)
        return mt_fail(error, "has more entries than the limit of %d", MT_MOST_FORWARDS);
    for (const cJSON *member = value->child; member; member = member->next) {
        const char *destination;
        if (kind == MT_FORWARD_PIPE && !check_variable_name(member->string, error))
            return false;
        if (member->string[0] == '\0')
            return mt_fail(error, "the name of a file cannot be empty");
        if (!read_text(member, &destination, error))
            return mt_fail_in(error, "%.60s: ", member->string);
        mt_words_add(&task->forwards[kind],
                     kind == MT_FORWARD_FILE ? mt_expand_home(task->workload, member->string, true)
                                             : member->string);
        mt_words_add(&task->forwards[kind], mt_expand_home(task->workload, destination, true));
        if (kind == MT_FORWARD_FILE)
            mt_placeholders_note(&task->use, member->string);
        mt_placeholders_note(&task->use, destination);
    }
    return true;
}

static bool read_id(struct mt_job_draft *task, const cJSON *value, struct mt_error *error) {
    if (!mt_json_scalar(value, &task->id, error))
        return false;
    task->draft.id = task->id.text;
    return true;
}

static bool read_plain_number(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                              struct mt_error *error) {
    const struct mt_key_row *row = &mt_job_keys[key];
    int64_t number;
    if (!mt_job_key_number(key, value, &number, error))
        return false;
    /* Spelling out the default must not make a task count as changed. */
    bool is_default = number == 0 && (row->type == MT_TYPE_SWITCH || row->type == MT_TYPE_CHOICE);
    if (row->draft_size > 0)
        mt_draft_set_number(&task->draft, row, number);
    else if (!is_default)
        mt_put_number_field(&task->fields, key, number);
    return true;
}

static bool read_plain_words(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                             struct mt_error *error) {
    mt_buf words = {0};
    bool valid = cJSON_IsArray(value)
                     ? read_words(task, value, &words, error)
                     : mt_fail(error, "must be a list, not %s", mt_json_kind(value));
    mt_put_field(&task->fields, key, words.at, words.count);
    MT_RELEASE(words);
    return valid;
}

/* Sorted, because the order of the paths must not make a task count as changed. */
static bool read_paths(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                       struct mt_error *error) {
    MT_VEC(const char *) paths = {0};
    bool is_list = cJSON_IsArray(value), valid = true;
    for (const cJSON *entry = is_list ? value->child : value; valid && entry;
         entry = is_list ? entry->next : NULL) {
        const char *path;
        valid = read_text(entry, &path, error) || mt_fail_in(error, "a path ");
        if (valid)
            MT_PUSH(paths, mt_expand_home(task->workload, path, true));
    }
    mt_sort((void *)paths.at, paths.count, sizeof *paths.at, compare_texts);
    mt_buf words = {0};
    for (size_t i = 0; i < paths.count; i++) {
        mt_placeholders_note(&task->use, paths.at[i]);
        if (i == 0 || strcmp(paths.at[i - 1], paths.at[i]) != 0)
            mt_words_add(&words, paths.at[i]);
    }
    if (words.count > 0)
        mt_put_field(&task->fields, key, words.at, words.count);
    MT_RELEASE(words);
    MT_RELEASE(paths);
    return valid;
}

static bool read_by_type(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                         struct mt_error *error) {
    const struct mt_key_row *row = &mt_job_keys[key];
    if (mt_key_is_number(row))
        return read_plain_number(task, key, value, error);
    if (row->type == MT_TYPE_EDGES)
        return read_edges(task, row->edge, value, error);
    if (row->type == MT_TYPE_WORDS)
        return read_plain_words(task, key, value, error);
    if (row->type == MT_TYPE_PATHS)
        return read_paths(task, key, value, error);
    const char *text;
    if (!read_text(value, &text, error))
        return false;
    mt_placeholders_note(&task->use, text);
    mt_put_text_field(&task->fields, key,
                      row->type == MT_TYPE_PATH ? mt_expand_home(task->workload, text, true)
                                                : text);
    return true;
}

bool mt_job_key_read(struct mt_job_draft *task, enum mt_job_key key, const cJSON *value,
                     struct mt_error *error) {
    if (mt_request_varies(key, value))
        return mt_job_request_read(task, key, value, error);
    switch (key) {
    case MT_KEY_ID:
        return read_id(task, value, error);
    case MT_KEY_CATEGORY:
        return read_text(value, &task->draft.category, error);
    case MT_KEY_COMMAND:
        return read_command(task, value, error);
    case MT_KEY_SHELL:
        return read_shell(task, value, error);
    case MT_KEY_CALL:
        return read_call(task, value, error);
    case MT_KEY_ARRAY:
    case MT_KEY_ITEMS:
    case MT_KEY_ITEMS_FROM:
        return read_elements(task, key, value, error);
    case MT_KEY_PRODUCT:
        return mt_product_read(task, value, error);
    case MT_KEY_HEADER:
        return mt_job_switch(value, &task->has_header, error);
    case MT_KEY_GPUS:
        return mt_job_gpus(value, &task->draft.shape.gpu_milli, error);
    case MT_KEY_RESOURCES:
        return read_resources(task, value, error);
    case MT_KEY_ESTIMATE:
        return read_estimate(task, value, error);
    case MT_KEY_ENV:
        return read_env(task, value, error);
    case MT_KEY_PIPE_FORWARD:
        return read_forwards(task, MT_FORWARD_PIPE, value, error);
    case MT_KEY_FILE_FORWARD:
        return read_forwards(task, MT_FORWARD_FILE, value, error);
    default:
        return read_by_type(task, key, value, error);
    }
}
