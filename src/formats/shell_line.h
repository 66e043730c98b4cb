/* Tells a command that stands by itself from a line of a script or of some other file. */
#ifndef MT_FORMATS_SHELL_LINE_H
#define MT_FORMATS_SHELL_LINE_H

/* NULL if the line can be a task; else why not. `line` has no spaces at its start. */
const char *mt_shell_line_objection(const char *line);

#endif
