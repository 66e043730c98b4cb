#include "formats/settings.h"

#include "base/text.h"
#include "formats/key_rules.h"
#include "model/requests.h"

#include <string.h>

static bool is_merged(const char *key) {
    return strcmp(key, "env") == 0 || strcmp(key, "resources") == 0;
}

static void put_member(cJSON *object, const char *key, cJSON *value) {
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    cJSON_AddItemToObject(object, key, value);
}

/* Takes over the value. */
static void put_setting(cJSON *object, const char *key, cJSON *value) {
    cJSON *earlier = cJSON_GetObjectItemCaseSensitive(object, key);
    if (!is_merged(key) || !cJSON_IsObject(earlier) || !cJSON_IsObject(value)) {
        put_member(object, key, value);
        return;
    }
    for (const cJSON *member = value->child; member; member = member->next)
        put_member(earlier, member->string, cJSON_Duplicate(member, true));
    cJSON_Delete(value);
}

static cJSON *list_of_words(char *text, const char *separators) {
    cJSON *list = cJSON_CreateArray();
    for (const char *word; (word = strtok_r(text, separators, &text));)
        cJSON_AddItemToArray(list, cJSON_CreateString(word));
    return list;
}

/* A value is text unless it is plainly JSON: `{id}.out` and `true` are a path and a command. */
static cJSON *value_of(enum mt_job_key key, char *text, struct mt_error *error) {
    const char *inside = text + strspn(text, "[{ ");
    bool is_switch = mt_job_keys[key].type == MT_TYPE_SWITCH;
    /* A shell takes the quotes out of ["1G","4G"]. */
    if (mt_key_may_have_steps(key) && *text == '[' && text[strlen(text) - 1] == ']' &&
        !strchr(text, '"'))
        return list_of_words(text, "[], \t");
    if (strcmp(text, "null") == 0 ||
        (is_switch && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)) ||
        (*text == '[' && (key != MT_KEY_COMMAND || *inside == '"')) ||
        (*text == '{' && strchr("\"}", *inside))) {
        const char *top = mt_json_validate(text, error);
        return top ? mt_json_parse(top) : NULL;
    }
    return mt_job_keys[key].type == MT_TYPE_WORDS ? list_of_words(text, " \t")
                                                  : cJSON_CreateString(text);
}

static bool add_setting(cJSON *object, char *setting, struct mt_error *error) {
    char *text = strchr(setting, '=');
    if (!text || text == setting)
        return mt_fail(error, "--set: expected KEY=VALUE, such as gpus=1, not \"%.60s\"", setting);
    *text++ = '\0';
    const char *name = setting;
    char *key_name = strsep(&setting, ".");
    for (char *dash = key_name; (dash = strchr(dash, '-'));)
        *dash = '_';
    enum mt_job_key key;
    if (!mt_task_key_find(name, &key, error))
        return mt_fail_in(error, "--set: ");
    if (setting && !is_merged(name))
        return mt_fail(error, "--set %s: only env and resources take a name after a dot", name);
    if (!setting && is_merged(name) && *text != '{' && strcmp(text, "null") != 0)
        return mt_fail(error, "--set %s: write --set %s.NAME=VALUE", name, name);
    cJSON *value = setting ? cJSON_CreateObject() : value_of(key, text, error);
    if (!value)
        return mt_fail_in(error, "--set %s: ", name);
    if (setting)
        cJSON_AddItemToObject(value, setting, cJSON_CreateString(text));
    put_setting(object, name, value);
    return true;
}

cJSON *mt_settings_parse(struct mt_words settings, struct mt_error *error) {
    cJSON *object = mt_json_parse("{}");
    for (const char *setting; object && (setting = mt_words_next(&settings));) {
        char *copy = mt_strdup(setting);
        if (!add_setting(object, copy, error)) {
            cJSON_Delete(object);
            object = NULL;
        }
        free(copy);
    }
    return object;
}

void mt_settings_apply(cJSON *defaults, const cJSON *settings) {
    struct mt_error unused;
    uint64_t given = 0;
    enum mt_job_key key;
    for (const cJSON *setting = settings->child; setting; setting = setting->next)
        if (!cJSON_IsNull(setting) && mt_task_key_find(setting->string, &key, &unused))
            given |= mt_key_bit(key);
    for (key = 0; key < MT_KEY_COUNT; key++)
        if (mt_keys_excluded_by(given) & mt_key_bit(key))
            cJSON_DeleteItemFromObjectCaseSensitive(defaults, mt_job_key_names[key]);
    for (const cJSON *setting = settings->child; setting; setting = setting->next)
        put_setting(defaults, setting->string, cJSON_Duplicate(setting, true));
}
