/* Makes the stamps of users' files, and compares them. Agents make them and rank 0 compares them,
 * so both have to allow for a file that each host has for itself, as under /usr or /tmp. */
#ifndef MT_RUNDIR_FILE_STAMPS_H
#define MT_RUNDIR_FILE_STAMPS_H

#include "model/task_files.h"
#include "os/file_state.h"

/* Where the files are seen from. */
struct mt_viewpoint {
    uint32_t host;          /* a hash of its name */
    struct mt_map is_local; /* by device */
};

/* The folder where the run was started counts as shared, whatever it lies on. */
struct mt_viewpoint mt_viewpoint_here(const char *start_dir);
void mt_viewpoint_release(struct mt_viewpoint *viewpoint);

/* These two are for a file that is there. */
struct mt_file_stamp mt_stamp_of_output(const struct mt_file_state *state);
struct mt_file_stamp mt_stamp_of(struct mt_viewpoint *viewpoint, const char *path,
                                 const struct mt_file_state *state);
/* Whether the file is as the stamp found it, as far as this host can see. Its content must have
 * been read if its quick hash differs. */
bool mt_stamp_matches(const struct mt_viewpoint *viewpoint, const struct mt_file_stamp *stamp,
                      const struct mt_file_state *state);
/* A hash that differs once the file, or the link to it, has been written or replaced. It is 0 for
 * anything but a regular file, and for one that changed within the last `recent_us`. */
uint64_t mt_last_change_hash(const char *path, const struct mt_file_state *state,
                             int64_t recent_us);

#endif
