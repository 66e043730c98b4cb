/* Recognises the directives and variables of other launchers in a list of commands. If they were
 * ignored, tasks would run in the wrong order, with too few resources, or all on one output file.
 * So each is refused by name, with what to write instead. */
#ifndef MT_FORMATS_OTHER_LAUNCHERS_H
#define MT_FORMATS_OTHER_LAUNCHERS_H

#include "base/error.h"
#include "model/command.h"

#define MT_INSTEAD_OF_BARRIER                                                                      \
    "split the list there and run the parts one after the other, or order the tasks with "         \
    "\"after\" in a job file"

/* Refuses a line, comment or not, that is an instruction to another launcher. */
bool mt_check_no_directive(const char *line, struct mt_error *error);
/* Refuses a script that reads a variable by which another launcher tells its tasks apart, unless
 * the script, `env` or this process's environment sets it. */
bool mt_check_no_foreign_variable(const char *script, struct mt_words env, struct mt_error *error);

#endif
