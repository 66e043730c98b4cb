#include "model/keys.h"

#define AS_ROW(key, tag, name, ...) [tag] = {__VA_ARGS__},
#define AS_NAME(key, tag, name, ...) [tag] = (name),

const struct mt_key_row mt_job_keys[MT_KEY_COUNT] = {MT_JOB_KEYS(AS_ROW)};
const char *const mt_job_key_names[MT_KEY_COUNT + 1] = {MT_JOB_KEYS(AS_NAME)};

void mt_draft_set_number(struct mt_draft *draft, const struct mt_key_row *key, int64_t number) {
    void *place = (char *)draft + key->draft_offset;
    if (key->draft_size == sizeof(int64_t))
        *(int64_t *)place = number;
    else if (key->draft_size == sizeof(uint16_t))
        *(uint16_t *)place = (uint16_t)number;
    else
        *(int32_t *)place = (int32_t)number;
    if (key->layout != MT_LAYOUT_SINGLE)
        draft->shape.layout = key->layout;
}

enum mt_job_key mt_key_of_edge(enum mt_edge_kind kind) {
    return kind == MT_AFTER       ? MT_KEY_AFTER
           : kind == MT_AFTER_ANY ? MT_KEY_AFTER_ANY
                                  : MT_KEY_AFTER_EACH;
}

bool mt_key_is_number(const struct mt_key_row *key) {
    return key->type == MT_TYPE_SWITCH || key->type == MT_TYPE_CHOICE ||
           key->type == MT_TYPE_INTEGER || key->type == MT_TYPE_DURATION ||
           key->type == MT_TYPE_SIZE;
}

bool mt_key_allows(const struct mt_key_row *key, int64_t number) {
    int64_t most = key->most > 0 ? key->most : INT64_MAX / 8;
    for (int64_t i = 0; key->words && key->words[i]; i++)
        most = i;
    return number >= key->least && number <= most;
}
