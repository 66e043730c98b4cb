/* Reads keys and typed values from a user's JSON. A number may be written as a string, and the
 * reverse. */
#ifndef MT_FORMATS_JSON_VALUES_H
#define MT_FORMATS_JSON_VALUES_H

#include "base/json.h"

#include <stdio.h>

struct mt_scalar {
    const char *text; /* into the value, or into `digits` */
    struct mt_digits digits;
};

/* A number counts by its value here, so 1e3 gives "1000". */
bool mt_json_scalar(const cJSON *value, struct mt_scalar *scalar, struct mt_error *error);
/* Keeps a number as it was typed, for values that are passed to a task: 2.50 gives "2.50". */
bool mt_json_as_typed(const cJSON *value, const char **text, struct mt_error *error);
bool mt_json_number(const cJSON *value, double *number, struct mt_error *error);
bool mt_json_integer(const cJSON *value, int64_t least, int64_t most, int64_t *number,
                     struct mt_error *error);
bool mt_json_count(const cJSON *value, uint32_t least, uint32_t most, uint32_t *count,
                   struct mt_error *error);
bool mt_json_duration(const cJSON *value, int64_t *duration_us, struct mt_error *error);
bool mt_json_size(const cJSON *value, int64_t *bytes, struct mt_error *error);
bool mt_json_keyword(const cJSON *value, const char *const *words, int *index,
                     struct mt_error *error);
/* Checks that the value is an object in which no key occurs twice. */
bool mt_json_object(const cJSON *value, struct mt_error *error);

/* Whether the key is a comment: "comment", "$schema", or one that starts with an underscore. */
bool mt_json_is_ignored_key(const char *key);
/* Finds `key` in a NULL-terminated list. The error suggests the nearest one. */
bool mt_json_find_key(const char *key, const char *const *keys, int *index, struct mt_error *error);

/* Finds line numbers; cheaply when places are asked for in order. */
struct mt_json_lines {
    const char *text, *counted_to;
    uint32_t line;
};

struct mt_json_lines mt_json_lines_of(const char *text);
uint32_t mt_json_line(struct mt_json_lines *lines, const char *place);

#endif
