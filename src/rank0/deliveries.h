/* Brings tasks' captured output to the files that they share, on a thread, and keeps what that
 * takes: which files are shared, and which earlier attempts a checkpointing task continues. */
#ifndef MT_RANK0_DELIVERIES_H
#define MT_RANK0_DELIVERIES_H

#include "comm/messages.h"
#include "os/loop.h"
#include "resume/session.h"
#include "rundir/output.h"

/* `failure` is NULL if all of the task's output is in its files and on disk, or is owed. */
typedef void mt_delivered_fn(void *context, uint32_t task, const char *failure);

struct mt_deliveries;

struct mt_deliveries *mt_deliveries_create(struct mt_loop *loop, mt_delivered_fn *on_delivered,
                                           void *context);
void mt_deliveries_destroy(struct mt_deliveries *deliveries);

/* What it works on, all of which outlives it. */
struct mt_delivery_setting {
    const char *run_dir, *start_dir;
    const struct mt_identities *identities;
    const struct mt_sched *sched;
    const int *lock;
    const struct mt_map *unended; /* see mt_carried */
    int64_t began_wall_clock_us;  /* of the session */
};

/* Once the session's journal is in place. It blocks: it cuts out of the files what no longer
 * counts, and appends the output of the attempts that `carried` has accepted as successes or
 * found owing. */
bool mt_deliveries_open(struct mt_deliveries *deliveries, struct mt_delivery_setting setting,
                        const struct mt_carried *carried, struct mt_error *error);

/* Says in the order what is captured, and whether it continues earlier attempts. */
void mt_deliveries_fill_order(struct mt_deliveries *deliveries, struct mt_order *order);
/* The attempt was carried over as one that was cut short, and turns out to go on. */
void mt_deliveries_reopen(struct mt_deliveries *deliveries, uint32_t task, uint32_t attempt);
/* For an order that came back unstarted. */
void mt_deliveries_forget_order(struct mt_deliveries *deliveries, uint32_t task);
/* The first of the attempts that the task's next or running one continues, or 0. */
uint32_t mt_deliveries_first_part(const struct mt_deliveries *deliveries, uint32_t task);
/* The records of those attempts, oldest first. */
struct mt_reader mt_deliveries_parts(const struct mt_deliveries *deliveries, uint32_t task);

bool mt_deliveries_is_shared(const struct mt_deliveries *deliveries, uint32_t task,
                             enum mt_stream stream);
/* Whether mt_deliveries_add may have work for an attempt of this task. */
bool mt_deliveries_concern(struct mt_deliveries *deliveries, uint32_t task);
/* Whether any of the definition's tasks adds to a shared file. */
bool mt_deliveries_append_for(struct mt_deliveries *deliveries, const struct mt_def *def);
/* For an attempt whose output is on disk, and after which the task has ended. Returns false if it
 * has nothing to deliver; otherwise the callback follows. */
bool mt_deliveries_add(struct mt_deliveries *deliveries, const struct mt_attempt_record *attempt);
/* Whether some of the task's output was put off, because another task still writes to its file. */
bool mt_deliveries_owe(const struct mt_deliveries *deliveries, uint32_t task);
/* For every attempt, when its end is recorded. */
void mt_deliveries_note_end(struct mt_deliveries *deliveries,
                            const struct mt_attempt_record *attempt);
/* These three follow a revision: see mt_revision_listener. A withdrawn definition gives up its
 * files, a task that takes over a success counts as having written them, and a void task's output
 * is cut out. */
void mt_deliveries_withdraw(struct mt_deliveries *deliveries, uint32_t def);
void mt_deliveries_adopt(struct mt_deliveries *deliveries, uint32_t task);
void mt_deliveries_take_back(struct mt_deliveries *deliveries, uint32_t task);
bool mt_deliveries_are_cutting(const struct mt_deliveries *deliveries);
/* Why a void task's output has stayed in its file, or NULL. The next start tries again. */
const char *mt_deliveries_cut_failure(const struct mt_deliveries *deliveries);
/* Records what was owed and has been appended. Returns whether more is about to be. */
bool mt_deliveries_record(struct mt_deliveries *deliveries, mt_buf *journal);
/* Why output is still owed at the run's end, or NULL. The next start appends it. */
const char *mt_deliveries_debt(const struct mt_deliveries *deliveries);

void mt_deliveries_step(struct mt_deliveries *deliveries);
/* Starts no more work. True once the thread is idle. */
bool mt_deliveries_close(struct mt_deliveries *deliveries);

#endif
