/* Appends to the journal on other threads, so that a slow disk never stops the loop.
 * Records reach the file within about 20 ms, and the disk within about half a second.
 *
 * It also renews the run's lock. Once another job has joined, that job may take the lock from a
 * leader that was stopped or cut off. So a leader acts only for MT_LOCK_HOLD_US after a renewal has
 * found the lock still its own, and a job that takes the lock first waits as long. */
#ifndef MT_RANK0_RECORDER_H
#define MT_RANK0_RECORDER_H

#include "base/buf.h"
#include "os/loop.h"

struct mt_recorder;

/* Takes over the journal's descriptor, and keeps renewing the run directory's lock. */
struct mt_recorder *mt_recorder_create(struct mt_loop *loop, const char *run_dir, int journal,
                                       int lock);
void mt_recorder_destroy(struct mt_recorder *recorder);

mt_buf *mt_recorder_buffer(struct mt_recorder *recorder);
/* Returns a mark for mt_recorder_has_synced, and has everything so far synced without delay. */
uint64_t mt_recorder_mark(struct mt_recorder *recorder);
uint64_t mt_recorder_position(const struct mt_recorder *recorder); /* the same, without hurry */
bool mt_recorder_has_synced(const struct mt_recorder *recorder, uint64_t mark);
/* Whether so many records wait for the disk that no more tasks should start. */
bool mt_recorder_is_congested(const struct mt_recorder *recorder);
int mt_recorder_failure(const struct mt_recorder *recorder); /* an errno, or 0 */
/* Until the first of these is called, the lock counts as held. */
void mt_recorder_guard_lock(struct mt_recorder *recorder);
bool mt_recorder_holds_lock(const struct mt_recorder *recorder, int64_t now_us);
bool mt_recorder_has_lost_lock(const struct mt_recorder *recorder);
/* Stops renewing the lock. True once no thread is at work. */
bool mt_recorder_close(struct mt_recorder *recorder);

int64_t mt_recorder_step(struct mt_recorder *recorder, int64_t now_us);

#endif
