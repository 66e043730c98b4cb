/* How long a keeper's tasks may go on without word from rank 0.
 *
 * When the agent is stopped or silent, the keeper cannot tell at once whether the whole job has
 * been suspended or this agent alone has failed. So the tasks are first stopped, which is right in
 * both cases. The lease then runs out only while rank 0 is seen to renew the run's lock: only a
 * rank 0 that is running will declare the agent lost and start its tasks elsewhere.
 *
 * Times are by the loop's awake clock. */
#ifndef MT_EXEC_LEASE_H
#define MT_EXEC_LEASE_H

#include "base/mem.h"

#include <sys/types.h>

struct mt_lease {
    pid_t agent;
    int64_t length_us;
    int64_t heard_us;
    bool is_watching; /* it is watching the run's lock; the fields below are set only then */
    int64_t renewal;
    int64_t used_us, counted_until_us, rank0_runs_until_us;
};

void mt_lease_renew(struct mt_lease *lease, int64_t now_us);
bool mt_lease_is_in_doubt(struct mt_lease *lease, int64_t now_us);
/* Call this several times a second while in doubt. It reads the run directory, so it may block. */
bool mt_lease_is_over(struct mt_lease *lease, const char *run_dir, int64_t now_us);

#endif
