/* Finds out which tasks have a `stdout` or `stderr` file in common. A task writes to a file of its
 * own by itself, as it runs. For a shared file, its output is captured and appended afterwards.
 *
 * Files are told apart by their paths, with links followed. */
#ifndef MT_RANK0_OUTPUT_PATHS_H
#define MT_RANK0_OUTPUT_PATHS_H

#include "model/workload.h"
#include "rundir/output.h"

/* Where one stream of a task goes. */
struct mt_destination {
    uint32_t stream;
    const char *path; /* relative, if it lies below the folder where the run was started */
};

struct mt_output_paths;

/* `workload` and `start_dir` must outlive the result. */
struct mt_output_paths *mt_output_paths_create(const struct mt_workload *workload,
                                               const char *start_dir);
void mt_output_paths_destroy(struct mt_output_paths *paths);

/* Marks a file as shared because output was appended to it earlier. */
void mt_output_paths_share(struct mt_output_paths *paths, const char *path);
/* The task is withdrawn, so the next that names the file does not share it with this one. */
void mt_output_paths_give_up(struct mt_output_paths *paths, const char *path, uint32_t task);
/* Scans the definitions that were added since the last call. */
void mt_output_paths_scan(struct mt_output_paths *paths);

/* Whether the definition names any file for its output, shared or not. */
bool mt_output_paths_concern(const struct mt_output_paths *paths, const struct mt_def *def);
bool mt_output_is_shared(const struct mt_output_paths *paths, uint32_t task, enum mt_stream stream);
/* The task that had the file for itself before the scan that found it shared, or MT_NONE. */
uint32_t mt_output_paths_first_user(const struct mt_output_paths *paths, const char *path);
bool mt_output_paths_include(const void *paths, const char *path);
bool mt_output_paths_is_forwarded_to(const struct mt_output_paths *paths, const char *path);

typedef void mt_destination_fn(void *context, struct mt_destination destination);

/* Visits all files that an attempt's output goes to. */
void mt_output_paths_visit(struct mt_output_paths *paths, uint32_t task, uint32_t attempt,
                           mt_destination_fn *visit, void *context);

#endif
