#include "formats/json_values.h"

#include "base/text.h"
#include "base/units.h"

#include <math.h>
#include <string.h>

bool mt_json_scalar(const cJSON *value, struct mt_scalar *scalar, struct mt_error *error) {
    if (cJSON_IsString(value)) {
        scalar->text = value->valuestring;
        return true;
    }
    if (!cJSON_IsNumber(value))
        return mt_fail(error, "must be text or a number, not %s", mt_json_kind(value));
    double number = value->valuedouble;
    if (!(fabs(number) < 0x1p53))
        return mt_fail(error, "%g is too large to be kept exactly; put it in quotes if it is text",
                       number);
    scalar->digits = mt_json_digits(number);
    scalar->text = scalar->digits.text;
    return true;
}

bool mt_json_as_typed(const cJSON *value, const char **text, struct mt_error *error) {
    *text = value->valuestring;
    return cJSON_IsString(value) || cJSON_IsNumber(value) ||
           mt_fail(error, "must be text or a number, not %s", mt_json_kind(value));
}

bool mt_json_number(const cJSON *value, double *number, struct mt_error *error) {
    struct mt_scalar scalar;
    return mt_json_scalar(value, &scalar, error) && mt_parse_number(scalar.text, number, error);
}

bool mt_json_integer(const cJSON *value, int64_t least, int64_t most, int64_t *number,
                     struct mt_error *error) {
    struct mt_scalar scalar;
    if (!cJSON_IsString(value) && !cJSON_IsNumber(value))
        return mt_fail(error, "must be a whole number, not %s", mt_json_kind(value));
    return mt_json_scalar(value, &scalar, error) &&
           mt_parse_integer(scalar.text, least, most, number, error);
}

bool mt_json_count(const cJSON *value, uint32_t least, uint32_t most, uint32_t *count,
                   struct mt_error *error) {
    int64_t number;
    if (!mt_json_integer(value, least, most, &number, error))
        return false;
    *count = (uint32_t)number;
    return true;
}

bool mt_json_duration(const cJSON *value, int64_t *duration_us, struct mt_error *error) {
    struct mt_scalar scalar;
    return mt_json_scalar(value, &scalar, error) &&
           mt_parse_duration(scalar.text, duration_us, error);
}

bool mt_json_size(const cJSON *value, int64_t *bytes, struct mt_error *error) {
    struct mt_scalar scalar;
    return mt_json_scalar(value, &scalar, error) && mt_parse_size(scalar.text, bytes, error);
}

bool mt_json_keyword(const cJSON *value, const char *const *words, int *index,
                     struct mt_error *error) {
    struct mt_scalar scalar;
    return mt_json_scalar(value, &scalar, error) &&
           mt_parse_keyword(scalar.text, words, index, error);
}

bool mt_json_object(const cJSON *value, struct mt_error *error) {
    if (!cJSON_IsObject(value))
        return mt_fail(error, "must be an object, not %s", mt_json_kind(value));
    const char *repeated = mt_json_repeated_key(value);
    return !repeated || mt_fail(error, "duplicate key \"%.60s\"", repeated);
}

bool mt_json_is_ignored_key(const char *key) {
    return key[0] == '_' || strcmp(key, "comment") == 0 || strcmp(key, "$schema") == 0;
}

bool mt_json_find_key(const char *key, const char *const *keys, int *index,
                      struct mt_error *error) {
    for (*index = 0; keys[*index]; ++*index)
        if (strcmp(key, keys[*index]) == 0)
            return true;
    struct mt_suggestion near = {.typed = key};
    for (; *keys; keys++)
        mt_suggestion_consider(&near, *keys);
    return mt_fail_unknown(error, "key", &near);
}

struct mt_json_lines mt_json_lines_of(const char *text) {
    return (struct mt_json_lines){.text = text, .counted_to = text, .line = 1};
}

uint32_t mt_json_line(struct mt_json_lines *lines, const char *place) {
    if (place < lines->counted_to)
        *lines = mt_json_lines_of(lines->text);
    for (; lines->counted_to < place; lines->counted_to++)
        lines->line += *lines->counted_to == '\n';
    return lines->line;
}
