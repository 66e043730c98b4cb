/* Submits, lists and cancels the jobs of Slurm or PBS. No argument passes through a shell. Every
 * function that runs a program of the batch system may wait for it. */
#ifndef MT_SITE_QUEUE_H
#define MT_SITE_QUEUE_H

#include "base/buf.h"
#include "base/error.h"
#include "base/units.h"

#define MT_SUBMIT_TIMEOUT_US (60 * MT_SECOND_US)

/* Run directories store these values. */
enum mt_queue_kind { MT_QUEUE_UNKNOWN, MT_QUEUE_SLURM, MT_QUEUE_PBS, MT_QUEUE_KINDS };

struct mt_queue_access {
    enum mt_queue_kind kind;
    const mt_strings *arguments; /* the user's, for sbatch or qsub */
    char *const *variables;      /* the environment of the system's programs; ends in NULL */
    uint32_t user;               /* who owns the jobs */
};

/* Goes by which of sbatch and qsub comes first on the PATH. */
enum mt_queue_kind mt_queue_detect(void);
const char *mt_queue_submitter(enum mt_queue_kind kind); /* "sbatch" or "qsub" */
/* Whether a variable, as NAME=VALUE, describes the job that this process is in. */
bool mt_queue_is_of_this_job(const char *variable);

/* Refuses arguments with which one submission would not be one job that runs our script. */
bool mt_queue_check_arguments(const struct mt_queue_access *access, struct mt_error *error);
/* Has the batch system check them, and leaves no job. */
bool mt_queue_try_arguments(const struct mt_queue_access *access, struct mt_error *error);

struct mt_queue_request {
    const char *script;
    const char *after; /* the id of a job that must end first, or NULL */
    int64_t delay_us;
    bool is_first; /* only the first job gets the user's dependencies, start time and hold */
};

enum mt_queue_answer { MT_QUEUE_ACCEPTED, MT_QUEUE_REFUSED, MT_QUEUE_SILENT };

/* Appends the job's id, or else the system's complaint, to `text`. */
enum mt_queue_answer mt_queue_submit(const struct mt_queue_access *access,
                                     const struct mt_queue_request *request, mt_buf *text);

struct mt_queue_entry {
    char *id;
    char *description; /* holds the path of its script */
    char *reason;      /* why it waits; may be empty */
    bool has_started, is_ending;
};

typedef MT_VEC(struct mt_queue_entry) mt_queue_entries;

/* Appends all jobs of the user that have not ended. */
bool mt_queue_list(const struct mt_queue_access *access, mt_queue_entries *entries,
                   struct mt_error *error);
/* Takes apart, in place, what squeue or qstat has printed. */
void mt_queue_parse(enum mt_queue_kind kind, char *text, mt_queue_entries *entries);
void mt_queue_entries_release(mt_queue_entries *entries);
bool mt_queue_cancel(const struct mt_queue_access *access, const char *id, struct mt_error *error);

#endif
