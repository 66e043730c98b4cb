/* Files to which several tasks send their output: forwarded data, and `stdout` or `stderr` paths
 * that tasks have in common. Each gets a task's output whole and once.
 *
 * The output is captured first, and one writer appends it, since appends from several hosts garble
 * a file on NFS. The ledger says what was appended. Before a task runs again, after a crash, an
 * edit or --fresh, what it had added is cut out again. Bytes that are not in the ledger, or are no
 * longer as they were written, are never cut.
 *
 * A file that no task writes any more is left alone: giving it another name is how a user keeps old
 * results. Paths are relative where they can be, so a copied project has files of its own.
 *
 * All of these functions wait for the disk. */
#ifndef MT_RUNDIR_SHARED_FILES_H
#define MT_RUNDIR_SHARED_FILES_H

#include "rundir/ledger.h"

#include <stdatomic.h>

/* One stream of one task, for one file. */
struct mt_piece {
    char *path;
    uint64_t owner; /* the task's fingerprint */
    uint32_t stream;
    struct mt_reader attempts; /* records of the attempts that wrote it, in order */
    bool may_empty;            /* if it is the first for its file, it replaces what is there */
    bool is_claim; /* nothing is appended: the task wrote the whole file before it was shared */
    char *failure; /* why it could not be appended, for free(); or NULL */
};

typedef MT_VEC(struct mt_piece) mt_pieces;

struct mt_shared_files {
    char *run_dir, *ledger_path, *rewrite_path;
    int ledger;
    const int *lock; /* the run's, or NULL; set it before the files are opened */
    int64_t lock_checked_us;
    struct mt_map in_use;     /* by the hash of its path: the files that hold output which counts */
    struct mt_map left_alone; /* likewise, those that still hold output which does not */
    atomic_bool gives_up;     /* another thread sets it to end a wait for somebody's lock */
};

typedef bool mt_path_test_fn(const void *context, const char *path);

bool mt_shared_files_exist(const char *run_dir);
/* What has become of a task's output in the files. Where several hold, the last does. */
enum mt_shared_output {
    MT_SHARED_IS_THERE,
    MT_SHARED_WAS_DELETED, /* with its file */
    MT_SHARED_HAS_NO_COPY, /* the task wrote the file by itself, so nothing can be appended anew */
};

/* Maps the fingerprint of each task that has such output to an enum mt_shared_output. */
struct mt_map mt_shared_files_owners(const char *run_dir);
/* From the files that the run writes, cuts out the output of all tasks whose fingerprints are not
 * in `kept`. Appends the paths of the files that hold output of the others to `paths`. `files` must
 * be closed even if it fails. */
bool mt_shared_files_open(struct mt_shared_files *files, const char *run_dir,
                          const struct mt_map *kept, mt_path_test_fn *is_written,
                          const void *context, mt_strings *paths, struct mt_error *error);
void mt_shared_files_close(struct mt_shared_files *files);

/* First cuts out what the tasks in `replaced` added before. Afterwards a task's pieces are all on
 * disk, or one has a failure and none of them is in a file. Returns whether the cut succeeded. */
bool mt_shared_files_append(struct mt_shared_files *files, mt_pieces *pieces,
                            const struct mt_map *replaced, struct mt_error *error);

#endif
