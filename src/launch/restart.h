/* Starts a run under mpirun, and starts it again after a crash for as long as that helps. It gives
 * up after three starts in a row without progress, or when no host answers. */
#ifndef MT_LAUNCH_RESTART_H
#define MT_LAUNCH_RESTART_H

#include "launch/mpirun.h"

struct mt_launch_order {
    struct mt_mpirun mpirun;
    mt_host_list hosts; /* empty: mpirun chooses. Hosts that stop answering are taken out. */
    uint32_t ranks;     /* if there are no hosts */
    const char *file;
    const char *run_dir;                     /* NULL: named after the file */
    mt_strings options, first_start_options; /* for `mtsched run` */
    int64_t began_us, walltime_us;           /* a walltime of 0 is the allocation's */
    int64_t heartbeat_timeout_us;
};

/* Returns the run's exit status. `signals` delivers SIGCHLD and the signals that stop a run. */
int mt_launch_until_done(struct mt_launch_order *order, int signals);

#endif
