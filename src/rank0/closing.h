/* Closes a run that has stopped: records why, waits until the journal is on disk and no part is at
 * work any more, and works out the exit status. */
#ifndef MT_RANK0_CLOSING_H
#define MT_RANK0_CLOSING_H

#include "os/worker.h"
#include "rank0/handshake.h"
#include "rank0/job_demand.h"
#include "rank0/jobs.h"
#include "rank0/reviser.h"
#include "rank0/setup.h"
#include "rank0/waits.h"

struct mt_closing {
    /* The run sets these parts, and owns them. */
    const struct mt_run_context *run;
    const struct mt_handshake *handshake;
    struct mt_setup *setup;
    struct mt_console *console;
    struct mt_attempt_log *log;
    struct mt_dispatcher *dispatch;
    struct mt_heartbeats *heartbeats;
    struct mt_shutdown *shutdown;
    struct mt_jobs *jobs;
    struct mt_clients *clients;
    struct mt_waits *waits;
    struct mt_reviser *reviser;
    struct mt_job_demand *job_demand;
    struct mt_worker *loader;

    enum mt_stop_reason stop_reason;
    bool hands_over;
    uint64_t final_mark;      /* the run is over once the journal is synced up to here */
    bool owes_last_look;      /* at the files of its results */
    const char *changed_list; /* or NULL */
    mt_buf last_records;
    mt_strings left_waiting;
};

/* Not needed for a run that an agent has refused. */
void mt_closing_begin(struct mt_closing *closing, enum mt_stop_reason reason);
/* Returns true, and sets `*status`, once the run is closed. Until then it may lower `*wake_us`. */
bool mt_closing_step(struct mt_closing *closing, int64_t *wake_us, enum mt_exit *status);
void mt_closing_release(struct mt_closing *closing);

#endif
