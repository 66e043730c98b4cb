/* Turns a job file into a core that is ready to run and a journal that is safely on disk. Nothing
 * is created or removed until the input has proved valid. */
#ifndef MT_RANK0_SETUP_H
#define MT_RANK0_SETUP_H

#include "rank0/allocation.h"
#include "rank0/deliveries.h"
#include "rank0/hosts.h"

/* mt_setup_run writes through these pointers on a thread, so the loop must not use them
 * meanwhile. */
struct mt_setup {
    struct mt_run_context *run;
    mt_peers first_agents;
    mt_peers *by_agent;
    mt_hosts *hosts;
    struct mt_allocation *allocation;
    struct mt_deliveries *deliveries;

    bool has_leftovers; /* see resume/leftovers.h */
    bool has_failed;
    struct mt_error error;
    int lock, journal; /* descriptors; the caller sets them to -1 */
    mt_buf records;    /* the first records for the recorder to append */
};

void mt_setup_run(struct mt_setup *setup); /* blocks */

#endif
