/* Command lines: long options by a table, anywhere among the operands. */
#ifndef MT_CLI_ARGUMENTS_H
#define MT_CLI_ARGUMENTS_H

#include "base/error.h"
#include "model/command.h"

struct mt_option {
    const char *name;  /* NULL ends a table; one letter makes a short option */
    const char *value; /* what the help calls its value; NULL for a flag */
    const char *help;  /* NULL: not shown */
    bool reads_env;    /* MTSCHED_<NAME> stands in when it is not given */
};

struct mt_given_option {
    int option;        /* its index in the table */
    const char *value; /* "" for a flag */
    bool is_from_env;
};

struct mt_arguments {
    MT_VEC(struct mt_given_option) options;
    MT_VEC(const char *) operands;
};

#define MT_MORE_OPERANDS "..." /* as the last name: any number more */

/* Expects the operands named in the NULL-terminated list. Goes on past an error, to collect what
 * it can, and reports the first. */
bool mt_arguments_parse(struct mt_arguments *arguments, int argc, char **argv,
                        const struct mt_option *table, const char *const *operand_names,
                        struct mt_error *error);
void mt_arguments_release(struct mt_arguments *arguments);
const char *mt_arguments_value(const struct mt_arguments *arguments,
                               int option); /* the last, or NULL */
/* All of them, which replace the contents of `words`. */
struct mt_words mt_arguments_values(const struct mt_arguments *arguments, int option,
                                    mt_buf *words);
/* Puts the option's name, as the user gave it, before the error. */
void mt_option_blame(const struct mt_option *table, const struct mt_given_option *given,
                     struct mt_error *error);
void mt_options_print_help(const struct mt_option *table);

#endif
