#include "cli/program_task.h"

#include "api/connection.h"
#include "base/json.h"
#include "base/text.h"
#include "comm/caller.h"
#include "formats/key_rules.h"
#include "formats/settings.h"
#include "model/encoding.h"
#include "model/placeholders.h"
#include "rundir/environments.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_list(enum mt_job_key key) {
    return mt_job_keys[key].type == MT_TYPE_EDGES || mt_job_keys[key].type == MT_TYPE_PATHS;
}

static bool check_key(const struct mt_settings *settings, enum mt_job_key key,
                      struct mt_error *error) {
    if (key == MT_KEY_COMMAND || key == MT_KEY_CALL || key == MT_KEY_SHELL)
        return mt_fail(error, "--%s: the words after -- are the command", mt_job_key_names[key]);
    bool makes_array = key == MT_KEY_ARRAY || key == MT_KEY_ITEMS || key == MT_KEY_ITEMS_FROM ||
                       key == MT_KEY_PRODUCT;
    return !makes_array || settings->command->id != MT_FOR_EXEC ||
           mt_fail(error, "--%s: exec runs one task; use submit and wait", mt_job_key_names[key]);
}

/* Takes over the value. A key that takes a list may be repeated. */
static void add_value(cJSON *task, enum mt_job_key key, cJSON *value) {
    const char *name = mt_job_key_names[key];
    cJSON *earlier = cJSON_GetObjectItemCaseSensitive(task, name);
    if (is_list(key) && !earlier)
        earlier = cJSON_AddArrayToObject(task, name);
    if (is_list(key) && !cJSON_IsArray(value)) {
        cJSON_AddItemToArray(earlier, value);
    } else if (is_list(key) || (cJSON_IsObject(earlier) && cJSON_IsObject(value))) {
        while (value->child) {
            cJSON *member = cJSON_DetachItemViaPointer(value, value->child);
            if (member->string)
                cJSON_DeleteItemFromObjectCaseSensitive(earlier, member->string);
            cJSON_AddItemToArray(earlier, member);
        }
        cJSON_Delete(value);
    } else {
        cJSON_DeleteItemFromObjectCaseSensitive(task, name);
        cJSON_AddItemToObject(task, name, value);
    }
}

/* The user typed the path in the caller's directory, and not where the run was started. */
static cJSON *from_folder(cJSON *value, const char *folder) {
    if (cJSON_IsArray(value)) {
        cJSON *list = cJSON_CreateArray();
        while (value->child)
            cJSON_AddItemToArray(
                list, from_folder(cJSON_DetachItemViaPointer(value, value->child), folder));
        cJSON_Delete(value);
        return list;
    }
    const char *path = cJSON_GetStringValue(value);
    if (!path || !*path || *path == '/' || mt_text_starts_with(path, "~/"))
        return value;
    char *whole = mt_format("%s/%s", folder, path);
    cJSON_Delete(value);
    value = cJSON_CreateString(whole);
    free(whole);
    return value;
}

static bool add_setting(struct mt_settings *settings, cJSON *task, const char *setting,
                        const char *folder) {
    struct mt_error *error = &settings->error;
    cJSON *object = mt_settings_parse((struct mt_words){setting, strlen(setting) + 1}, error);
    enum mt_job_key key;
    bool valid = object && mt_task_key_find(object->child->string, &key, error) &&
                 check_key(settings, key, error);
    if (valid) {
        enum mt_key_type type = mt_job_keys[key].type;
        cJSON *value = cJSON_DetachItemViaPointer(object, object->child);
        bool is_path = (type == MT_TYPE_PATH || type == MT_TYPE_PATHS) && key != MT_KEY_ITEMS_FROM;
        add_value(task, key, is_path ? from_folder(value, folder) : value);
    }
    cJSON_Delete(object);
    return valid;
}

/* The words need not be UTF-8, so the task is read with another command at first. */
static struct mt_workload *read_keys(struct mt_settings *settings, const char *folder) {
    cJSON *list = mt_json_parse("[{\"command\": [\"true\"]}]");
    struct mt_words given = mt_words_of(&settings->task_defaults);
    bool valid = true;
    for (const char *setting; valid && (setting = mt_words_next(&given));)
        valid = add_setting(settings, list->child, setting, folder);
    char *text = cJSON_PrintUnformatted(list);
    struct mt_workload *workload =
        valid ? mt_workload_parse(settings->command->name, text,
                                  &(struct mt_read_options){.format = MT_FORMAT_JSON},
                                  &settings->error)
              : NULL;
    cJSON_free(text);
    cJSON_Delete(list);
    return workload;
}

static void put_command(const struct mt_settings *settings, const struct mt_def *def,
                        const char *folder, unsigned manners, struct mt_words environment,
                        mt_buf *out) {
    struct mt_command command = mt_command_decode(mt_reader_of(def->command, def->command_size));
    mt_buf words = {0};
    for (char **word = settings->program; *word; word++) {
        mt_placeholders_escape(&words, *word);
        MT_PUSH(words, 0);
    }
    command.args = mt_words_of(&words);
    if (!command.paths[MT_PATH_CWD])
        command.paths[MT_PATH_CWD] = folder;
    const char *input = command.paths[MT_PATH_STDIN];
    if (input && settings->command->id == MT_FOR_EXEC && strcmp(input, "/dev/stdin") == 0)
        command.paths[MT_PATH_STDIN] = NULL;
    command.manners = command.paths[MT_PATH_STDIN] ? manners & ~(unsigned)MT_FEEDS_STDIN : manners;
    char *name = mt_environment_name(environment);
    command.environment = name;
    mt_command_encode(out, &command);
    free(name);
    MT_RELEASE(words);
}

const char *mt_path_in_project(const char *run_dir, const char *whole, mt_buf *out) {
    const char *start = getenv(MT_START_DIR_VARIABLE);
    size_t length = start ? strlen(start) : 0;
    if (!start || !mt_own_task_in(run_dir) || !mt_text_starts_with(whole, start) ||
        (whole[length] != '/' && whole[length] != '\0'))
        return whole;
    mt_buf_printf(out, ".%s", whole + length);
    return mt_buf_text(out);
}

bool mt_program_task_encode(struct mt_settings *settings, unsigned manners, mt_buf *tasks,
                            mt_buf *environment) {
    char *here = getcwd(NULL, 0);
    if (!here)
        return mt_fail(&settings->error, "cannot find the current directory: %s", strerror(errno));
    mode_t mask = umask(0);
    umask(mask);
    mt_buf folder = {0}, command = {0}, relative = {0};
    mt_placeholders_escape(&folder,
                           settings->command->id == MT_FOR_EXEC
                               ? here
                               : mt_path_in_project(settings->operands.at[0], here, &relative));
    MT_RELEASE(relative);
    free(here);
    struct mt_workload *workload = read_keys(settings, mt_buf_text(&folder));
    bool valid = workload != NULL;
    if (valid) {
        struct mt_def *def = &workload->defs.at[0];
        mt_env_add_callers(environment);
        put_command(settings, def, mt_buf_text(&folder), manners | MT_HAS_UMASK | mask,
                    mt_words_of(environment), &command);
        def->command = command.at;
        def->command_size = (uint32_t)command.count;
        mt_workload_encode(tasks, workload);
        mt_workload_destroy(workload);
    }
    MT_RELEASE(folder);
    MT_RELEASE(command);
    return valid;
}
