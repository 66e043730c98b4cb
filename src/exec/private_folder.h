/* The folder in memory where a task's MPI library keeps its files. */
#ifndef MT_EXEC_PRIVATE_FOLDER_H
#define MT_EXEC_PRIVATE_FOLDER_H

/* Removes it, with what the same programs have left in TMPDIR and /dev/shm. The caller must
 * have SIGIO blocked. */
void mt_private_folder_remove(const char *folder);

#endif
