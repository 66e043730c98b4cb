/* The jobs of a run as its leader sees them, and the transport that reaches all their agents. An
 * agent's address here is its id.
 *
 * The job that began the session speaks MPI to its agents. Every other job has a channel to its
 * relay. A job that has taken the run over still has its relay, and a channel to that. */
#ifndef MT_RANK0_HUB_H
#define MT_RANK0_HUB_H

#include "comm/job_frames.h"
#include "os/channel.h"
#include "rank0/context.h"
#include "rank0/roster.h"

enum mt_job_stage {
    MT_JOB_AWAITED,   /* it worked for the last leader, and has yet to report */
    MT_JOB_RECORDING, /* until its record is on disk */
    MT_JOB_WELCOMING, /* until its agents are ready */
    MT_JOB_WORKING,
    MT_JOB_GONE,
};

struct mt_job {
    struct mt_job_record record; /* owns its texts */
    enum mt_job_stage stage;
    bool is_own, is_relayed;
    struct mt_channel *channel; /* NULL unless it is connected */
    mt_peers peers;
    struct mt_job_news news;
    bool is_draining; /* its agents get no more work */
    uint64_t mark;    /* of its record */
    int64_t heard_us; /* by the clock of rank0/jobs.c */
    int64_t idle_timeout_us, busy_at_us;
    uint64_t releases; /* changes whenever its slots were used */
    /* Only after a handover. */
    mt_ids recorded_agents; /* whose death has not been reported */
    bool owes_report, owes_all_clear;
};

struct mt_hub {
    struct mt_transport transport;
    struct mt_transport *direct;  /* NULL if this job has a relay */
    MT_VEC(struct mt_job *) jobs; /* of the session */
    MT_VEC(struct mt_job *) by_id;
    struct mt_job *own;
    uint32_t others; /* jobs that are not gone */
    bool has_had_others;
    uint32_t next_number;
    /* Task numbers can change in a handover, so the agents' tickets get this added to them. */
    uint32_t ticket_offset;
    struct mt_map adopted_keys; /* by task and attempt: the task's number in the agents' ticket */
    mt_buf discarded;
};

/* For the leader of that term. Multiples of the golden ratio lie far apart, however many. */
static inline uint32_t mt_ticket_offset(uint32_t term) {
    return term * UINT32_C(0x9e3779b1) >> 1;
}

struct mt_hub *mt_hub_create(struct mt_transport *direct);
void mt_hub_destroy(struct mt_hub *hub);

/* Copies the record. */
struct mt_job *mt_hub_add_job(struct mt_hub *hub, const struct mt_job_record *record, bool is_own);
/* Like mt_channel_begin. What is written for a job without a connection is dropped. */
mt_buf *mt_to_job(struct mt_hub *hub, const struct mt_job *job, enum mt_job_frame type);
/* Takes the job out of the run, and records that. */
void mt_hub_note_end(const struct mt_run_context *run, struct mt_job *job, enum mt_departure end);

/* Takes the job's agents out of the pool. Their tasks go on. */
void mt_job_drain(const struct mt_run_context *run, struct mt_job *job);
bool mt_job_has_usable_agents(const struct mt_run_context *run, const struct mt_job *job);
bool mt_job_takes_part(const struct mt_run_context *run, const struct mt_roster *roster,
                       const struct mt_job *job, uint32_t booking);
bool mt_job_has_bookings(const struct mt_run_context *run, const struct mt_roster *roster,
                         const struct mt_job *job);
/* Tells the core when each host's job ends. */
void mt_hub_set_deadlines(const struct mt_run_context *run);
/* Whether the attempt began under another leader. */
bool mt_hub_has_adopted(const struct mt_hub *hub, uint32_t task, uint32_t attempt);
/* The key of the attempt's chunks in the agents' output files. */
uint32_t mt_hub_output_key(const struct mt_hub *hub, uint32_t task, uint32_t attempt);

#endif
