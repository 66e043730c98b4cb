/* {item}, {id} and {attempt}. Their values are data: never scanned again, never shell code. */
#ifndef MT_MODEL_PLACEHOLDERS_H
#define MT_MODEL_PLACEHOLDERS_H

#include "base/buf.h"
#include "base/error.h"

enum mt_placeholder {
    MT_PLACEHOLDER_ITEM,
    MT_PLACEHOLDER_ID,
    MT_PLACEHOLDER_ATTEMPT,
    MT_PLACEHOLDER_COUNT
};

struct mt_placeholder_match {
    size_t length; /* 0 if the text does not start with a placeholder */
    enum mt_placeholder which;
    bool is_escaped; /* {{item}} */
};

struct mt_placeholder_match mt_placeholder_at(const char *text);
const char *mt_placeholder_variable(enum mt_placeholder which);

/* For an argument, a path or a variable's value. Appends no NUL. */
void mt_placeholders_fill(mt_buf *out, const char *text,
                          const char *const values[MT_PLACEHOLDER_COUNT]);
bool mt_placeholders_use_item(const char *text);

/* For a shell script: each placeholder becomes a reference to its variable, quoted so that it
 * gives exactly one word where it stands. Appends no NUL. */
bool mt_placeholders_to_variables(mt_buf *out, const char *script, bool *uses_item,
                                  struct mt_error *error);

#endif
