/* Standard input can be read only once, and `launch` may start the run many times, on any host. So
 * it keeps a copy in the run directory for as long as it lasts. */
#ifndef MT_LAUNCH_STDIN_COPY_H
#define MT_LAUNCH_STDIN_COPY_H

#include "base/error.h"

struct mt_stdin_copy {
    char *run_dir, *path;
    bool has_made_run_dir;
};

/* `run_dir` is NULL for the default one. */
bool mt_stdin_copy_make(struct mt_stdin_copy *copy, const char *run_dir, struct mt_error *error);
/* A run directory that was made for the copy goes too, unless a run began there. A zeroed copy is
 * accepted. */
void mt_stdin_copy_remove(struct mt_stdin_copy *copy);

#endif
