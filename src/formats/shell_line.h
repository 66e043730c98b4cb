/* Tells whether one line of shell can stand alone as a task, without running it. */
#ifndef MT_FORMATS_SHELL_LINE_H
#define MT_FORMATS_SHELL_LINE_H

#include <stdbool.h>

struct mt_shell_line {
    const char *objection;          /* why it does not seem to be a command by itself, or NULL */
    bool opens_block, closes_block; /* an if, a loop, a case or a { that spans lines */
    bool only_prepares;             /* it only changes its shell's state, as cd does */
    bool is_in_background;
};

struct mt_shell_line mt_shell_line_examine(const char *line);
/* Whether the line ends in a backslash that joins the next one to it. `*quote` is the quote that is
 * open, or 0, before and after the line. */
bool mt_shell_line_goes_on(const char *line, char *quote);

#endif
