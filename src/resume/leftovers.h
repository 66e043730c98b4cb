/* Decides when the captured output of replaced results is freed. A start frees what its new journal
 * no longer holds. A retired result is still needed then, in case its edit is undone, so its output
 * is freed at the session's end if its replacement has started.
 *
 * Both functions read the journal anew, which must be on disk, and wait for the disk. */
#ifndef MT_RESUME_LEFTOVERS_H
#define MT_RESUME_LEFTOVERS_H

#include "journal/history.h"

/* `old` is the journal that the start has replaced, and `carried` how many successes it has kept.
 * A start that has replaced nothing reads nothing. Returns whether the end may free more. */
bool mt_leftovers_free_at_start(const char *run_dir, const struct mt_history *old,
                                uint32_t carried);
void mt_leftovers_free_at_end(const char *run_dir);

#endif
