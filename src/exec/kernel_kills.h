/* Tells whether it was the kernel that killed a task, for lack of memory.
 *
 * The kernel counts such kills for each cgroup, but does not say whom they hit. So a task counts as
 * the victim only if all of this holds, which keeps a user's `kill -9` apart:
 *
 * - It ended by SIGKILL, or with the code 137 by which a shell reports that.
 * - The count rose while it ran and just before its end, and no other task here has claimed that.
 * - It was large enough. The kernel takes the largest process, and an agent is in the same
 *   cgroup. */
#ifndef MT_EXEC_KERNEL_KILLS_H
#define MT_EXEC_KERNEL_KILLS_H

#include "base/buf.h"

/* Starts zeroed. Times are by any one clock. */
struct mt_kernel_kills {
    bool has_searched;
    char *path; /* of the file with the count; NULL if there is none */
    int64_t count, unclaimed;
    int64_t read_us, rose_us;
};

/* Returns the count, which it reads anew if it was last read `max_age_us` ago or more. */
int64_t mt_kernel_kills_count(struct mt_kernel_kills *kills, int64_t now_us, int64_t max_age_us);
/* For a task that SIGKILL has just ended. Returns whether it was the kernel's. */
bool mt_kernel_kills_claim(struct mt_kernel_kills *kills, int64_t now_us, int64_t count_at_start,
                           int64_t peak_bytes);

#endif
