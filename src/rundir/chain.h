/* A chain is the series of batch jobs that `mtsched batch` begins for a run. No server watches over
 * it, so all that is known of it lies in RUN/batch:
 *
 *   1, 2, 3...    its events, each a file that never changes
 *   TOKEN.env     the environment for sbatch or qsub, which only the owner can read
 *   TOKEN.stdin   the job file, if that came from standard input
 *   mtsched-TOKEN.sh   a job's script, by whose name the job is also found in the queue
 *   wanted        how many jobs the run's tasks can use, from its rank 0
 *
 * Any number of processes may act on a chain, without a lock. Each reads the events, decides, and
 * appends the next one with link(2), which fails if another process was quicker. It then reads that
 * one's event and decides again. A job is recorded before it is submitted, and does nothing unless
 * the events still expect it. So no kill can make a job count twice, or run unknown. */
#ifndef MT_RUNDIR_CHAIN_H
#define MT_RUNDIR_CHAIN_H

#include "site/queue.h"

#define MT_CHAIN_HAS_STARTED INT64_C(-1)

/* What the user asked for. */
struct mt_chain_order {
    uint64_t token; /* names its files */
    enum mt_queue_kind queue;
    uint32_t user, max_jobs, max_total, max_failures;
    /* When the run's last session before the chain began, or 0 if there was none. While that is
     * still the last, the first start is yet to come. It is MT_CHAIN_HAS_STARTED for a run that was
     * live. */
    int64_t earlier_session;
    char *program, *start_dir, *run_dir;
    char *file; /* NULL if there is none */
    mt_strings options, first_start_options, arguments;
};

/* Events store the values of the next three enums, so a new one goes at the end. */
enum mt_chain_end {
    MT_BATCH_NOT_ENDED,
    MT_BATCH_EXITED,
    MT_BATCH_KILLED,    /* it began, and left the queue without a word */
    MT_BATCH_VANISHED,  /* it left the queue before mtsched began in it */
    MT_BATCH_WITHDRAWN, /* it was cancelled as not needed */
    MT_BATCH_REFUSED,   /* by the batch system */
    MT_BATCH_ABANDONED, /* whoever submitted it did not record the answer, and it is not in the
                         * queue
                         */
    MT_BATCH_ELSEWHERE, /* it belongs to the run directory of which this is a copy */
    MT_BATCH_END_COUNT
};

enum mt_chain_stop {
    MT_CHAIN_GOES_ON,
    MT_CHAIN_FINISHED,
    MT_CHAIN_CANCELLED,
    MT_CHAIN_MAX_TOTAL,
    MT_CHAIN_MAX_FAILURES,
    MT_CHAIN_NO_PROGRESS,
    MT_CHAIN_NO_FIT,
    MT_CHAIN_REFUSED,
    MT_CHAIN_MOVED,
    MT_CHAIN_STOP_COUNT
};

enum mt_chain_event_kind {
    MT_EVENT_ORDER,    /* begins a chain, or begins it anew */
    MT_EVENT_REVISION, /* changes the order of a chain that goes on */
    MT_EVENT_ASKED,    /* a new job is about to be submitted */
    MT_EVENT_QUEUED,
    MT_EVENT_BEGAN,
    MT_EVENT_ENDED,
    MT_EVENT_STOPPED,
    MT_EVENT_KINDS
};

/* Jobs are numbered from 1, and 0 is none. Times are those of the wall clock. */
struct mt_chain_event {
    enum mt_chain_event_kind kind;
    uint32_t job;
    int64_t time_us;
    /* ASKED: the asker's host. QUEUED, BEGAN: the job's id. ENDED, STOPPED: the details, or NULL.
     */
    const char *text;
    const struct mt_chain_order *order; /* ORDER, REVISION */
    uint64_t token;                     /* ASKED, as the next three */
    uint32_t after, asker, asker_pid;
    int64_t progress;      /* BEGAN */
    enum mt_chain_end end; /* ENDED, as the next two */
    uint32_t exit_code;
    bool has_progress;
    enum mt_chain_stop stop; /* STOPPED */
};

enum mt_chain_stage { MT_BATCH_ASKED, MT_BATCH_QUEUED, MT_BATCH_RUNNING, MT_BATCH_ENDED };

struct mt_chain_job {
    enum mt_chain_stage stage;
    uint64_t token;
    char *id;       /* the batch system's; NULL until it is known */
    uint32_t after; /* the job whose end it waits for */
    uint32_t asker, asker_pid;
    char *asker_host;
    bool is_outdated; /* the order has other arguments by now */
    int64_t asked_us, began_us, ended_us;
    int64_t progress; /* the run's, when the job began */
    enum mt_chain_end end;
    uint32_t exit_code;
    bool has_progress;
    char *details; /* or NULL */
};

struct mt_chain {
    char *run_dir;
    uint32_t event_count;
    int64_t last_event_us;
    bool has_order;
    struct mt_chain_order order;
    MT_VEC(struct mt_chain_job) jobs;
    size_t earlier_jobs; /* these are from before the chain was last begun */
    mt_ids ends;         /* of the other jobs, in the order in which they ended */
    enum mt_chain_stop stop;
    char *stop_details; /* or NULL */
};

/* Reads the events. Returns false if the run has no chain. Release it either way. */
bool mt_chain_open(struct mt_chain *chain, const char *run_dir);
void mt_chain_release(struct mt_chain *chain);
void mt_chain_order_release(struct mt_chain_order *order);
/* Reads the events that are new, and returns whether there were any. */
bool mt_chain_catch_up(struct mt_chain *chain);

enum mt_chain_append { MT_APPENDED, MT_OVERTAKEN, MT_NOT_WRITTEN };

/* Sets the event's time. Unless it returns MT_NOT_WRITTEN, the chain is up to date afterwards. */
enum mt_chain_append mt_chain_append(struct mt_chain *chain, struct mt_chain_event event,
                                     struct mt_error *error);
/* These two change the chain only in memory. They ignore what makes no sense. */
void mt_chain_apply(struct mt_chain *chain, const struct mt_chain_event *event);
void mt_chain_apply_encoded(struct mt_chain *chain, struct mt_reader body);

static inline struct mt_chain_job *mt_chain_job(const struct mt_chain *chain, uint32_t number) {
    return &chain->jobs.at[number - 1];
}

static inline uint32_t mt_chain_number(const struct mt_chain *chain,
                                       const struct mt_chain_job *job) {
    return (uint32_t)(job - chain->jobs.at) + 1;
}

bool mt_chain_has_jobs_left(const struct mt_chain *chain);
bool mt_strings_are_equal(const mt_strings *one, const mt_strings *other);

/* Paths, for free(). */
char *mt_chain_path(const char *run_dir, uint64_t token, const char *extension);
char *mt_chain_script_name(uint64_t token);
/* Writes a new file in RUN/batch, which is on disk when this returns. */
bool mt_chain_write(const char *run_dir, const char *path, const mt_buf *content, bool is_secret,
                    struct mt_error *error);

/* 0 stands for not known. */
void mt_chain_set_wanted(const char *run_dir, uint32_t jobs);
uint32_t mt_chain_wanted(const char *run_dir);

#endif
