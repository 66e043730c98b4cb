#include "exec/lease.h"

#include "exec/process_tree.h"
#include "rundir/run_dir.h"

/* Rank 0 renews the lock every second, so a renewal shows that it runs for about that long. */
#define RENEWAL_SPAN_US (1250 * MT_MILLISECOND_US)

void mt_lease_renew(struct mt_lease *lease, int64_t now_us) {
    lease->heard_us = now_us;
    lease->is_watching = false;
}

bool mt_lease_is_in_doubt(struct mt_lease *lease, int64_t now_us) {
    bool is_in_doubt = now_us - lease->heard_us >= lease->length_us / 2 ||
                       mt_process_status(lease->agent).state == 'T';
    lease->is_watching &= is_in_doubt;
    return is_in_doubt;
}

bool mt_lease_is_over(struct mt_lease *lease, const char *run_dir, int64_t now_us) {
    int64_t renewal = mt_run_dir_last_renewal(run_dir);
    if (!lease->is_watching) {
        lease->is_watching = true;
        lease->used_us = MT_MIN(now_us - lease->heard_us, lease->length_us / 2);
        lease->counted_until_us = lease->rank0_runs_until_us = now_us;
    } else if (renewal != lease->renewal) {
        lease->counted_until_us = MT_MAX(lease->counted_until_us, now_us - RENEWAL_SPAN_US);
        lease->rank0_runs_until_us = now_us + RENEWAL_SPAN_US;
    }
    lease->renewal = renewal;
    int64_t until_us = MT_MIN(now_us, lease->rank0_runs_until_us);
    lease->used_us += until_us - lease->counted_until_us;
    lease->counted_until_us = until_us;
    return lease->used_us >= lease->length_us;
}
