/* Watches one start of mpirun. Once a rank has died, mpirun may exit with any status or not at all,
 * so this goes by the reports that rank 0 prints, and ends an mpirun whose rank 0 falls silent. */
#ifndef MT_LAUNCH_SUPERVISE_H
#define MT_LAUNCH_SUPERVISE_H

#include "base/error.h"

struct mt_supervision {
    const char *token;
    const char *run_dir;
    int64_t heartbeat_timeout_us;
    int terminal_stops; /* delivers SIGTSTP */
    int signals;
    /* These last over all starts. */
    bool is_stop_requested;
    bool has_spoken;              /* some rank 0 got through MPI's start */
    bool has_session;             /* some rank 0 wrote its journal */
    struct mt_lock_renewer *mark; /* in the run directory, from the first session on */
    /* Of the last start. */
    int status;    /* rank 0's, or -1 if it gave none */
    bool is_final; /* starting again would not help */
};

/* Returns when mpirun and all that it started on this host are gone. `argv` ends with NULL. */
bool mt_supervise(struct mt_supervision *supervision, const mt_strings *argv,
                  struct mt_error *error);

#endif
