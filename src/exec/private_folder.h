/* The folder in memory where a task's MPI library keeps its files. */
#ifndef MT_EXEC_PRIVATE_FOLDER_H
#define MT_EXEC_PRIVATE_FOLDER_H

#include "base/buf.h"

/* Returns its path, or NULL. */
char *mt_private_folder_make(void);
/* Likewise, for one that the caller holds for as long as it or a fork of it lives. */
char *mt_private_folder_make_held(void);
/* Removes this user's folders whose holders have all been killed. Making one does that too. */
void mt_private_folder_remove_abandoned(void);
/* Appends the NAME=VALUE words that send MPI libraries there. */
void mt_private_folder_add_settings(const char *folder, mt_buf *env);
/* Removes it, with what the same programs have left in TMPDIR and /dev/shm. The caller must
 * have SIGIO blocked. */
void mt_private_folder_remove(const char *folder);

#endif
