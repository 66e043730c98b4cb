/* What the parts of rank 0 work on. Loading fills it in, and after that no part changes it: each
 * keeps its own state to itself.
 *
 * The parts, each of which calls only those above it:
 *
 *   recorder      appends to the journal
 *   call_table    the payloads and replies of clients' calls
 *   roster        who the agents are: their ids and addresses
 *   hub           the run's MPI jobs, and the way to their agents
 *   hosts         what their hosts offer
 *   allocation    when the batch job ends
 *   console       what the user sees; advice adds warnings, and launch_report speaks to `launch`
 *   handshake     how an agent enters the run
 *   placements    the cores and GPUs of each process
 *   warrants      what a relay keeps of each order, for the next leader
 *   deliveries    output for shared files; output_paths finds those
 *   outputs       whether a task has made the files that it promised
 *   settling      attempts that wait for their output to be on disk
 *   sites         the agents of each booking
 *   attempt_log   attempts as journal records
 *   reviser       lists that tasks make, and the inputs of resubmitted tasks
 *   gangs         multi-node tasks, from their preparation to their one result
 *   dispatch      the core's actions as messages, and agents' results as events
 *   heartbeats    agents that die or fall silent; pings sends one round
 *   job_demand    how many jobs of `mtsched batch` the tasks can use
 *   shutdown      draining and stopping, on a signal or at a deadline
 *   adoption      attempts that the last leader began
 *   jobs          other jobs that come and go
 *   clients       connections from other programs, and which part gets each request
 *   reattaching   clients that a handover has cut off from their tasks
 *   lenders       tasks that wait for others, and lend their slots
 *   waits         output and results for clients that wait; awaited finds their tasks,
 *                 and deadlock ends the waits that nothing else would
 *   requests      submit, cancel and explain
 *   callers       clients that make calls, as the Python package does
 *   setup         loading the job file and resuming, off the loop
 *   closing       from a stop to the exit status
 *   run           the phases of a run, and which part gets each message
 *   relay         rank 0 of a job that joins, with relay_agents, relay_attempts and relay_course */
#ifndef MT_RANK0_CONTEXT_H
#define MT_RANK0_CONTEXT_H

#include "api/address.h"
#include "comm/transport.h"
#include "journal/events.h"
#include "rank0/call_table.h"
#include "rank0/options.h"
#include "rank0/recorder.h"
#include "resume/session.h"

struct mt_run_context {
    const struct mt_run_options *options;
    struct mt_loop *loop;
    struct mt_hub *hub;
    struct mt_transport *transport; /* the hub's */
    int64_t heartbeat_timeout_us;
    struct mt_socket_name socket_name;
    char *start_dir, *run_dir;
    struct mt_workload *workload;
    struct mt_pool *pool;
    struct mt_sched *sched;
    struct mt_session *session;
    struct mt_call_table *calls;
    struct mt_recorder *recorder; /* NULL until the journal is in place */
    int64_t clock_offset_us; /* from the monotonic clock to the run's, which spans its sessions */
};

static inline int64_t mt_run_time_us(const struct mt_run_context *run) {
    return mt_now_us() + run->clock_offset_us;
}

static inline mt_buf *mt_journal_of(const struct mt_run_context *run) {
    return mt_recorder_buffer(run->recorder);
}

static inline const struct mt_grant *mt_grant_of(const struct mt_run_context *run,
                                                 uint32_t booking) {
    return &mt_sched_booking(run->sched, booking)->grant;
}

/* A ticket names one attempt of a task on a booking. This is that of the running attempt. */
static inline struct mt_ticket mt_ticket_of(const struct mt_run_context *run, uint32_t booking) {
    uint32_t task = mt_sched_booking(run->sched, booking)->task;
    return (struct mt_ticket){booking, task, mt_sched_task(run->sched, task).attempts};
}

#endif
