/* Gives a file one name, however a task writes it. Links are not followed, since most of a run's
 * files do not exist when it begins. */
#ifndef MT_MODEL_PATHS_H
#define MT_MODEL_PATHS_H

#include "base/buf.h"

/* Replaces the contents of `out` with the path from `start_dir`, and returns that. It has no "."
 * and no repeated or final slash, and is relative if it lies below `start_dir`. A relative `path`
 * starts at `folder`, which may be NULL or relative itself. */
char *mt_path_tidy(mt_buf *out, const char *start_dir, const char *folder, const char *path);
/* Both are tidy. */
bool mt_path_is_below(const char *path, const char *folder);

#endif
