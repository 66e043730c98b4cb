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

    uint64_t token; /* of this job */
    bool is_handover;

    char *source;                  /* see mt_setup_source */
    enum mt_stop_reason inherited; /* the stop that the last leader was carrying out, if any */
    bool is_too_late;              /* for a handover: the run has gone on without this job */
    bool has_leftovers;            /* see resume/leftovers.h */
    bool has_failed;
    struct mt_error error;
    int lock, journal; /* descriptors; the caller sets them to -1, or passes the lock */
    mt_buf records;    /* the first records for the recorder to append */
};

void mt_setup_run(struct mt_setup *setup); /* blocks */

/* These are the steps that only read, which a dry run takes too. */
char *mt_setup_source(const struct mt_run_context *run); /* the job file's path, for free() */
char *mt_setup_run_dir(const struct mt_run_options *options, const char *folder); /* for free() */
/* Sets the run's directory and its workload. */
bool mt_setup_workload(struct mt_run_context *run, struct mt_error *error);
/* Returns what the run continues from, or NULL if the run directory holds something else. */
struct mt_history *mt_setup_history(const struct mt_run_context *run, const char *source,
                                    struct mt_error *error);
struct mt_session_request mt_setup_request(const struct mt_run_context *run, const char *source);

#endif
