/* Chooses how a command string is run: by the task's `shell`, else by bash, else by /bin/sh. A
 * command that means the same without a shell is first tried directly. */
#ifndef MT_EXEC_SHELL_H
#define MT_EXEC_SHELL_H

#include "model/expansion.h"

struct mt_shell {
    char *bash;        /* NULL on a host without it */
    bool has_preamble; /* the run's environment makes bash do something before each command */
    mt_buf plain_words, longer_script;
    mt_vector plain_argv, argv;
};

struct mt_shell_call {
    char **plain_argv;   /* means the same without a shell, and is tried first; or NULL */
    const char *program; /* the shell */
    char **argv;
};

/* `env` holds the variables that every task inherits. */
struct mt_shell mt_shell_find(const mt_vector *env);
/* The result is valid until the next call. */
struct mt_shell_call mt_shell_call(struct mt_shell *shell, const struct mt_command *command,
                                   char *script);

#endif
