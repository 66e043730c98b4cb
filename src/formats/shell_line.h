/* What can be told about one line of shell without running it. */
#ifndef MT_FORMATS_SHELL_LINE_H
#define MT_FORMATS_SHELL_LINE_H

#include <stdbool.h>

struct mt_shell_line {
    const char *objection; /* why it does not seem to be a command by itself, or NULL */
    bool needs_bash;       /* a plain /bin/sh would refuse it, or do something else */
};

struct mt_shell_line mt_shell_line_examine(const char *line);

#endif
