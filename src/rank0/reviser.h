/* Does for resume/revisions.h what needs the disk, on a thread: it reads the lists that tasks have
 * made, and looks at the inputs of resubmitted tasks. It also keeps rank 0's other parts in step
 * with the definitions that come and go. */
#ifndef MT_RANK0_REVISER_H
#define MT_RANK0_REVISER_H

#include "rank0/console.h"
#include "rank0/deliveries.h"

struct mt_reviser;

struct mt_reviser *mt_reviser_create(const struct mt_run_context *run,
                                     struct mt_deliveries *deliveries, struct mt_console *console);
void mt_reviser_destroy(struct mt_reviser *reviser);
/* Once the journal is in place. */
void mt_reviser_begin(struct mt_reviser *reviser);

/* Returns whether the core has changed, and so needs another round at once. */
bool mt_reviser_step(struct mt_reviser *reviser);
/* Whether the thread's findings have yet to be taken in, or replaced output to be cut out. Until
 * then the run is not complete. */
bool mt_reviser_is_behind(const struct mt_reviser *reviser);
/* Takes in no more of them. True once the thread is idle. */
bool mt_reviser_close(struct mt_reviser *reviser);

#endif
