/* Finds and fills the placeholders {item}, {id}, {attempt} and {item.COLUMN}. Their values are
 * data: they are never searched for further placeholders, and never become shell code. */
#ifndef MT_MODEL_PLACEHOLDERS_H
#define MT_MODEL_PLACEHOLDERS_H

#include "base/error.h"
#include "model/command.h"

/* A column's variable is this prefix and the column's place in the command's `columns`, from 1. */
#define MT_COLUMN_VARIABLE "MTSCHED_COLUMN_"

/* Inside ${ }, this gives a range element's number without leading zeros, which arithmetic would
 * take for octal. */
#define MT_UNPADDED_ITEM "MTSCHED_TASK_ID##*."

enum mt_placeholder {
    MT_PLACEHOLDER_ITEM,
    MT_PLACEHOLDER_ID,
    MT_PLACEHOLDER_ATTEMPT,
    MT_PLACEHOLDER_COUNT
};

struct mt_placeholder_match {
    size_t length; /* 0 if the text does not start with a placeholder */
    enum mt_placeholder which;
    bool is_escaped;    /* {{item}} */
    const char *column; /* in the text, for {item.COLUMN}; else NULL */
    size_t column_length;
};

/* What a value must be like to stay data at its place in a shell string. These are bits. */
enum mt_value_rule {
    MT_RULE_NUMBER = 1,
    MT_RULE_NOT_OCTAL = 2,
    MT_RULE_NO_CODE = 4,
    MT_RULE_NO_PATTERN = 8,
    MT_RULE_PLAIN_WORD = 16,
};

/* What the texts of one task ask of its items. */
struct mt_item_use {
    bool has_columns; /* set beforehand; without it, {item.COLUMN} is ordinary text */
    bool is_padded;   /* set beforehand, for a range such as 001-100 */
    bool uses_item;
    bool uses_row;  /* it has {item} itself, and not only columns */
    mt_buf columns; /* words, each name once */
    mt_buf rules;   /* by enum mt_placeholder, then by column; those past its end have none */
};

struct mt_placeholder_values {
    const char *of[MT_PLACEHOLDER_COUNT];
    struct mt_words column_names;
    const char *const *columns;
};

struct mt_placeholder_match mt_placeholder_at(const char *text, bool has_columns);
const char *mt_placeholder_variable(enum mt_placeholder which);
/* Returns the place of the match's column, if it has one. */
size_t mt_item_use_add(struct mt_item_use *use, struct mt_placeholder_match match);

/* These two handle an argument, a path or a variable's value. Filling appends no NUL. */
void mt_placeholders_note(struct mt_item_use *use, const char *text);
void mt_placeholders_fill(mt_buf *out, const char *text,
                          const struct mt_placeholder_values *values);
/* For a script in a language in which a value cannot be kept from being code: refuses placeholders,
 * and undoes their escapes. */
bool mt_placeholders_forbid(mt_buf *out, const char *text, bool has_columns,
                            struct mt_error *error);
/* Appends `text` with its placeholders escaped, so that filling it gives `text` back. */
void mt_placeholders_escape(mt_buf *out, const char *text);

/* For a shell script: each placeholder becomes a reference to its variable, quoted so that it
 * gives exactly one word where it stands. They append no NUL. */
bool mt_placeholders_to_variables(mt_buf *out, const char *script, struct mt_item_use *use,
                                  struct mt_error *error);
void mt_placeholders_escape_script(mt_buf *out, const char *script);
/* Whether a command's `shell` has the POSIX quoting that the two functions above rely on. */
bool mt_shell_is_posix(struct mt_words shell);
/* Returns why the shell could evaluate `value` at a place with these rules, or NULL. */
const char *mt_value_breaks_rule(const char *value, unsigned rules);

#endif
