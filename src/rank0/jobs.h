/* Admits other jobs to the run, and takes them out again.
 *
 * A job gets work once its record is on disk and all its agents are ready. It leaves when it has
 * drained, or has been idle for long. One that falls silent is lost when its lease has surely run
 * out, or sooner if all its agents have left death notices. Its relay watches its single agents.
 *
 * After a handover nothing starts until every job of the last leader has reported or is lost, since
 * the journal does not show all the tasks that such a job may be running. */
#ifndef MT_RANK0_JOBS_H
#define MT_RANK0_JOBS_H

#include "rank0/heartbeats.h"
#include "rank0/shutdown.h"

struct mt_jobs_setting {
    const struct mt_run_context *run;
    struct mt_roster *roster;
    mt_hosts *hosts;
    struct mt_console *console;
    struct mt_dispatcher *dispatch;
    struct mt_heartbeats *heartbeats;
    struct mt_shutdown *shutdown;
};

struct mt_jobs;

struct mt_jobs *mt_jobs_create(struct mt_jobs_setting setting);
void mt_jobs_destroy(struct mt_jobs *jobs);
/* As the run begins. `own_socket` leads to this job's relay, or is -1. `source` must last. */
void mt_jobs_begin(struct mt_jobs *jobs, int own_socket, const char *source);

/* These two come before the core's round, and after the run has been found to go on. */
void mt_jobs_admit(struct mt_jobs *jobs, bool expects_definitions);
int64_t mt_jobs_review(struct mt_jobs *jobs, int64_t now_us);
/* Comes last in every turn. */
int64_t mt_jobs_step(struct mt_jobs *jobs, int64_t now_us);

/* A death notice of an agent that has not reported to this leader. */
void mt_jobs_note_death(struct mt_jobs *jobs, uint32_t id);
/* After a handover: whether a job is saying what it runs, and whether any has yet to. */
bool mt_jobs_are_reporting(const struct mt_jobs *jobs);
bool mt_jobs_are_awaited(const struct mt_jobs *jobs);
bool mt_jobs_are_entering(const struct mt_jobs *jobs);
/* Whether another job may have taken the run over, for all that this one can tell. */
bool mt_jobs_have_lost_lead(const struct mt_jobs *jobs);

/* Records the end of this job, and unless the run is handed over, that of all others. */
void mt_jobs_record_end(struct mt_jobs *jobs, enum mt_departure own_end, bool hands_over);
/* Admits no more. True once no thread is at work. */
bool mt_jobs_close(struct mt_jobs *jobs);
/* Once the lock is released. With a `status` of -1, the other jobs look for a new leader. */
void mt_jobs_dismiss(struct mt_jobs *jobs, int status);
/* Whether they have heard that, or have had their time to. */
bool mt_jobs_are_dismissed(const struct mt_jobs *jobs);

#endif
