/* The strict wrapper around cJSON.
 *
 * cJSON gives no reason for an error, passes several malformed inputs silently, and needs over a
 * kilobyte per task as a tree. So a document is validated here first, walked as text, and handed
 * to cJSON one small value at a time. */
#ifndef MT_BASE_JSON_H
#define MT_BASE_JSON_H

#include "base/error.h"

#include <cJSON.h>

enum { MT_JSON_MAX_DEPTH = 64 };

/* Checks a whole NUL-terminated document, and blanks out its comments and trailing commas. Returns
 * its top value, or NULL with "LINE:COLUMN: cause". Walking and parsing need text checked so. */
const char *mt_json_validate(char *text, struct mt_error *error);
/* The same for objects, lists or strings that follow one another. Returns the first. */
const char *mt_json_validate_sequence(char *text, struct mt_error *error);

/* A walk over the members of a list or an object. */
struct mt_json_walk {
    const char *key; /* at its opening quote; NULL in a list */
    const char *value;
    const char *next;
    bool is_object;
};

struct mt_json_walk mt_json_enter(const char *container);
struct mt_json_walk mt_json_enter_sequence(const char *first);
bool mt_json_step(struct mt_json_walk *walk);

/* The tree of one value, for cJSON_Delete. A number has its text, as typed, in `valuestring`. */
cJSON *mt_json_parse(const char *value);

struct mt_digits {
    char text[32];
};

/* The shortest text that gives the number back. */
struct mt_digits mt_json_digits(double number);
/* Where the last member `key` stands in an object; the object itself if it has none. */
const char *mt_json_locate(const char *object, const char *key);
/* A key that occurs twice in `object`, or NULL. */
const char *mt_json_repeated_key(const cJSON *object);
/* "a list", "text", ...: for messages. */
const char *mt_json_kind(const cJSON *value);

#endif
