/* The environments of those who call `exec` and `submit --`. Each is one file in RUN/environments,
 * named after its content, so tasks that share it carry only that name. They may hold secrets, so
 * they stay closed to others even when the run is shared. */
#ifndef MT_RUNDIR_ENVIRONMENTS_H
#define MT_RUNDIR_ENVIRONMENTS_H

#include "base/error.h"
#include "model/command.h"

char *mt_environment_name(struct mt_words variables); /* for free() */
/* `is_lasting` has it wait for the disk. */
bool mt_environment_store(const char *run_dir, struct mt_words variables, bool is_lasting,
                          struct mt_error *error);
/* Replaces the contents of `variables`. */
bool mt_environment_load(const char *run_dir, const char *name, mt_buf *variables,
                         struct mt_error *error);
void mt_environments_remove(const char *run_dir);

#endif
