/* A warrant goes to a job's relay with each order. It says which task the order is for and what it
 * was granted, in terms that mean the same to the run's next leader. The relay keeps it, without
 * reading it, until it hears that the attempt's end is on disk. */
#ifndef MT_RANK0_WARRANTS_H
#define MT_RANK0_WARRANTS_H

#include "rank0/hub.h"
#include "rank0/placements.h"

struct mt_warrant {
    uint64_t fingerprint, dependency_stamp;
    uint32_t task; /* as it was numbered then, and most likely still is */
    struct mt_grant grant;
    mt_ids cores;
};

/* Comes before the order. It does nothing for agents that have no relay. */
void mt_warrant_send(const struct mt_run_context *run, const struct mt_roster *roster,
                     const struct mt_placements *placements, struct mt_ticket ticket);
/* Fails if an agent of the attempt is not in the pool. Release the warrant either way. */
bool mt_warrant_read(const struct mt_run_context *run, const struct mt_roster *roster,
                     struct mt_reader in, struct mt_warrant *warrant);
void mt_warrant_release(struct mt_warrant *warrant);

#endif
