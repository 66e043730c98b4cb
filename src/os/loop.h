/* The event loop of one process watches descriptors, and runs its steps on every turn. No handler
 * or step should block, since everything else waits for it. */
#ifndef MT_OS_LOOP_H
#define MT_OS_LOOP_H

#include "base/mem.h"

int64_t mt_now_us(void);        /* monotonic */
int64_t mt_wall_clock_us(void); /* since 1970 */

/* When a periodic chore is next due. Chores that go by this share their wake-ups, which are most of
 * what an idle run costs. */
static inline int64_t mt_next_multiple_us(int64_t after_us, int64_t period_us) {
    return period_us > 0 ? (after_us / period_us + 1) * period_us : after_us;
}

struct mt_loop;

typedef void mt_ready_fn(void *context, int fd);
/* Does what is due, and returns when it next needs a turn: MT_NEVER if only after an event. */
typedef int64_t mt_step_fn(void *context, int64_t now_us);

struct mt_loop *mt_loop_create(void);
void mt_loop_destroy(struct mt_loop *loop);

/* `ready` may be called when nothing is there after all, so descriptors must not block. */
void mt_loop_watch(struct mt_loop *loop, int fd, mt_ready_fn *ready, void *context);
void mt_loop_want_write(struct mt_loop *loop, int fd, bool wanted);
/* A hang-up is reported even if neither is wanted. */
void mt_loop_want(struct mt_loop *loop, int fd, bool reads, bool writes);
void mt_loop_forget(struct mt_loop *loop, int fd); /* stops watching it */
/* Stops watching `*fd`, closes it and sets it to -1. It does nothing if `*fd` is -1 already. */
void mt_loop_close(struct mt_loop *loop, int *fd);

void mt_loop_add_step(struct mt_loop *loop, mt_step_fn *step, void *context);
/* One step can stay behind all others, also those that are added later. */
void mt_loop_add_last_step(struct mt_loop *loop, mt_step_fn *step, void *context);
/* Runs the steps in the order they were added, sleeps, and handles what became ready. */
void mt_loop_turn(struct mt_loop *loop);

/* A clock that leaves out the time in which the loop could not turn: the process was stopped, or a
 * step waited for a disk. It stands still within a step or handler. A stop is noticed only by how
 * late the loop wakes, so whoever counts by this clock must ask for frequent turns. */
int64_t mt_loop_awake_us(const struct mt_loop *loop);

/* Blocks a zero-terminated list of signals and returns a descriptor that delivers them. */
int mt_signals_open(const int *signals);
int mt_signals_next(int fd); /* 0 when none is pending */

#endif
