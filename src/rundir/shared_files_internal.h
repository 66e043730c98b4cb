/* What appending to shared files takes from the file that cuts them. */
#ifndef MT_RUNDIR_SHARED_FILES_INTERNAL_H
#define MT_RUNDIR_SHARED_FILES_INTERNAL_H

#include "rundir/shared_files.h"

/* Other programs may append under the same lock. A file system without locks is used without. */
bool mt_shared_file_lock(struct mt_shared_files *files, int fd);
/* Appends records to the ledger, and waits for the disk if they must be there before a change. */
bool mt_shared_files_note(struct mt_shared_files *files, const mt_buf *records, bool syncs,
                          struct mt_error *error);
/* Before a file that was left alone is written to again, cuts out what no longer counts. */
bool mt_shared_file_take_up(struct mt_shared_files *files, const char *path,
                            struct mt_error *error);
/* Cuts out of every file what the tasks in `owners` added. */
bool mt_shared_files_cut(struct mt_shared_files *files, const struct mt_map *owners,
                         struct mt_error *error);
/* False, with ENOLCK, once another job has taken the run over. Ask right before each change. */
bool mt_shared_files_may_change(struct mt_shared_files *files);

#endif
