/* Says where a run's chain of batch jobs stands, and why. It changes nothing. */
#ifndef MT_LAUNCH_CHAIN_STATUS_H
#define MT_LAUNCH_CHAIN_STATUS_H

#include "launch/chain_tending.h"

/* The jobs that the live run can use, or 0 if none is there to say. */
uint32_t mt_chain_wanted_now(const struct mt_chain *chain);
void mt_chain_describe_stop(mt_buf *text, const struct mt_chain *chain);

/* Returns the run's chain as the queue shows it to be, or NULL if it has none. The result lasts
 * until the next call. A caller may poll: the batch system is asked only now and then. */
const struct mt_tender *mt_chain_look(const char *run_dir);
/* Whether a job is running or queued that is to work on the run. It accepts NULL. */
bool mt_chain_goes_on(const struct mt_tender *view);
/* As mt_chain_owes_start, for a run that may have no chain. */
bool mt_chain_has_work_left(const char *run_dir);
/* Prints the latest jobs, and what is to be submitted or why nothing is. */
void mt_chain_print(const struct mt_tender *view);

#endif
