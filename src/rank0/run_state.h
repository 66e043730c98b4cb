/* The live driver's state, shared by the files of this folder.
 *
 *   run.c       the phases of a run, signals and deadlines
 *   setup.c     loading, locking and resuming, off the loop
 *   dispatch.c  actions to messages, results to events and records
 *   settling.c  attempts that wait for their output; deliveries.c brings that to shared files
 *   seats.c     the cores and GPUs of each booking
 *   gangs.c     multi-node tasks, from their preparation to their one result
 *   liveness.c  heartbeats, and agents that leave
 *   steering.c  requests to submit, cancel and explain
 *   console.c   the first line, progress and the summary
 *   advice.c    warnings at the start, and why tasks were left waiting */
#ifndef MT_RANK0_RUN_STATE_H
#define MT_RANK0_RUN_STATE_H

#include "journal/events.h"
#include "os/worker.h"
#include "rank0/allocation.h"
#include "rank0/recorder.h"
#include "rank0/roster.h"
#include "rank0/settling.h"
#include "rank0/steering.h"
#include "resume/session.h"

enum mt_run_phase {
    MT_RUN_GREETING,
    MT_RUN_LOADING,
    MT_RUN_CONFIGURING,
    MT_RUN_RUNNING,
    MT_RUN_RECORDING,
    MT_RUN_OVER
};

struct mt_seat_core {
    uint32_t host, core;
};

/* What rank 0 adds to a booking. */
struct mt_seat {
    MT_VEC(struct mt_seat_core) cores;
    mt_buf placements; /* per member: bytes of one mt_placement per process */
    struct mt_live_gang *gang;
    bool is_start_unrecorded, is_paused;
};

struct mt_held_start {
    struct mt_ticket ticket;
    uint64_t mark;
};

struct mt_console {
    uint32_t columns; /* 0: not a terminal */
    bool shows_progress;
    int64_t next_progress_us;
    uint32_t ended_at_start;
    mt_buf failures; /* the END records of the first few */
    uint32_t failure_count;
    mt_strings left_waiting;
};

struct mt_run {
    const struct mt_run_options *options;
    struct mt_world *world;
    struct mt_loop *loop;
    struct mt_transport *transport;
    enum mt_run_phase phase;
    struct mt_roster roster;
    uint32_t unanswered; /* agents yet to answer in this phase */
    struct mt_worker *loader;
    struct mt_lock_minder *lock_minder; /* the loader's */
    int64_t abandon_load_at_us;         /* 0 until a signal comes while it loads */
    bool has_abandoned_load;
    struct mt_error error;
    enum mt_exit status;

    char *start_dir, *run_dir;
    int lock, journal;
    struct mt_workload *workload;
    struct mt_pool *pool;
    struct mt_sched *sched;
    struct mt_session *session;
    struct mt_recorder *recorder;
    struct mt_settling *settling;
    struct mt_deliveries *deliveries; /* the settling's */
    mt_buf accepted;                  /* see mt_carried */
    int64_t clock_offset_us;          /* from the monotonic clock to the run's */
    struct mt_allocation *allocation;

    MT_VEC(struct mt_seat) seats; /* by booking */
    mt_ids unrecorded_starts;
    MT_VEC(struct mt_held_start) held_starts;
    mt_ids gangs; /* their bookings */
    mt_ids free_port_hints;
    uint32_t gang_serial, port_hint_count;
    mt_buf doubted; /* END records */
    struct mt_map doubted_at;
    mt_buf scratch, sites, replay;
    struct mt_preemption_record preemption;
    uint32_t finished;

    int64_t next_ping_us, paused_until_us;
    struct mt_worker *obituary_reader;
    mt_ids obituaries; /* the reader's, while it works */
    int64_t next_obituaries_us;
    uint32_t signalled_agents;
    uint32_t startup_loss; /* a rank that died before the run began, or MT_NONE */
    bool wants_drain, wants_stop, wants_cancel, is_draining;
    int64_t give_up_at_us; /* 0 until all tasks have been told to stop */
    enum mt_stop_reason stop_reason;
    uint64_t final_mark;
    struct mt_console console;
    struct mt_steering steering;
};

static inline int64_t mt_run_time_us(const struct mt_run *run) {
    return mt_now_us() + run->clock_offset_us;
}

static inline mt_buf *mt_to_agent(struct mt_run *run, uint32_t agent, enum mt_message type) {
    return mt_message_begin(run->transport, run->roster.ranks.at[agent], type);
}

/* Blocks. Leaves a failure in `run->error`. */
void mt_setup(void *run);

void mt_dispatch_actions(struct mt_run *run);
void mt_dispatch_result(struct mt_run *run, uint32_t rank, struct mt_reader body);
void mt_dispatch_returned(struct mt_run *run, uint32_t rank, struct mt_ticket ticket);
void mt_dispatch_stop(struct mt_run *run, const struct mt_stop *stop);
/* Ends the booking's attempt. `result->ended_us` is by the run's clock. If its output is unsaved,
 * the rank of the first site will say when that is over. */
void mt_dispatch_conclude(struct mt_run *run, const struct mt_result *result,
                          struct mt_reader sites);
void mt_dispatch_settled(void *run, struct mt_unsettled attempt, struct mt_attempt_record *record);
struct mt_ticket mt_running_ticket(const struct mt_run *run, uint32_t booking);
struct mt_order mt_order_for(struct mt_run *run, struct mt_ticket ticket);

void mt_seat_take(struct mt_run *run, uint32_t booking);
/* A paused task keeps its cores, and others may use them meanwhile. */
void mt_seat_set_paused(struct mt_run *run, uint32_t booking, bool is_paused);
void mt_seat_give_back(struct mt_run *run, uint32_t booking);
uint32_t mt_member_processes(const struct mt_run *run, const struct mt_def *def,
                             const struct mt_member *member);

void mt_gangs_start(struct mt_run *run, struct mt_ticket ticket);
void mt_gangs_message(struct mt_run *run, enum mt_message type, struct mt_reader body);
void mt_gangs_result(struct mt_run *run, uint32_t rank, const struct mt_result *result);
void mt_gangs_stop(struct mt_run *run, const struct mt_stop *stop);
void mt_gangs_orphaned(struct mt_run *run, const struct mt_result *loss);
int64_t mt_gangs_step(struct mt_run *run, int64_t now_us);
void mt_live_gang_destroy(struct mt_live_gang *gang);

int64_t mt_liveness_step(struct mt_run *run, int64_t now_us);
void mt_liveness_leaving(struct mt_run *run, uint32_t rank, struct mt_reader body);

/* A line for the user; a note is also kept in the journal. */
void mt_console_say(struct mt_run *run, const char *format, ...) MT_PRINTF(2, 3);
void mt_console_note(struct mt_run *run, const char *format, ...) MT_PRINTF(2, 3);
void mt_console_begin(struct mt_run *run);
int64_t mt_console_step(struct mt_run *run, int64_t now_us);
void mt_console_keep_failure(struct mt_run *run, const struct mt_attempt_record *attempt);
void mt_console_summary(struct mt_run *run);
void mt_console_report_to_launch(struct mt_run *run);

/* Warnings about the workload on this pool, and at the end why tasks were left waiting. */
void mt_advice_at_start(struct mt_run *run);
void mt_advice_at_end(struct mt_run *run);
/* Lines about the waiting tasks, from that definition on, that can never run here. */
mt_strings mt_advice_on_misfits(const struct mt_run *run, size_t first_def);

#endif
