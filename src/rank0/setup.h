/* From a job file to a core that is ready to run, and a journal that is safely on disk. Nothing is
 * created or removed until the input has proved valid. */
#ifndef MT_RANK0_SETUP_H
#define MT_RANK0_SETUP_H

#include "rank0/allocation.h"
#include "rank0/deliveries.h"
#include "rank0/hosts.h"

/* It fills in all that it points to, so the loop must leave those alone meanwhile. */
struct mt_setup {
    struct mt_run_context *run;
    mt_peers first_agents;
    mt_peers *by_agent;
    mt_hosts *hosts;
    struct mt_allocation *allocation;
    struct mt_deliveries *deliveries;

    bool has_failed;
    struct mt_error error;
    int lock, journal; /* descriptors, or -1; start with that */
    mt_buf records;    /* for the recorder to begin with */
};

void mt_setup_run(struct mt_setup *setup); /* blocks */

#endif
