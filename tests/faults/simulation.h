/* The real rank 0 and the real agents, in one process, on a clock that the test turns. A seed
 * chooses the workload, the cluster, the faults and the order of all events, and so replays a run.
 *
 *   main.c        runs the seeds, and counts what they met
 *   inventions.c  random job files and hosts
 *   session.c     one start of the run, and the faults that strike it
 *   scheduler.c   stands in for the clock, the event loops and their threads
 *   keeper.c      stands in for the keeper and for calls: tasks only take time
 *   links.c       stands in for the connections between jobs, and for their finding each other
 *   requests.c    stands in for the request files
 *   submitters.c  tasks that submit something else in each attempt
 *   truth.c       what really happened, and the promises that are checked against it
 *
 * Messages go through the memory transport. The journal and the rest of the run directory are real
 * files. */
#ifndef MT_TESTS_SIMULATION_H
#define MT_TESTS_SIMULATION_H

#include "agents/agent.h"
#include "base/units.h"
#include "comm/memory_transport.h"
#include "journal/history.h"
#include "os/worker.h"
#include "rank0/relay.h"

enum { SUBMITTERS = 2, MOST_DEFS = 10, MOST_TASKS = 40 * MOST_DEFS };
#define JOB_FILE "jobs.json"
#define RUN_DIR "jobs.run"
#define KILL_GRACE_US MT_SECOND_US

#define expect(condition, ...) ((condition) ? (void)0 : give_up(__VA_ARGS__))
_Noreturn void give_up(const char *format, ...) MT_PRINTF(1, 2);

uint32_t below(uint64_t limit);
#define PICK(table) ((table)[below(MT_COUNT_OF(table))])

/* A batch of seeds that met none of one of these has checked less than it should. */
// clang-format off
#define TALLIES(X)                                                                                 \
    X(sessions) X(attempts) X(attempts_on_several_agents) X(attempts_on_agents_that_joined)        \
    X(agents_killed) X(agents_cut_off) X(agents_at_their_deadline) X(signals) X(suspensions)       \
    X(journals_cut) X(submissions) X(cancellations) X(preemptions) X(outputs_not_saved) \
    X(definitions_withdrawn) X(submitted_successes_kept)          \
    X(jobs_killed) X(jobs_cut_off) X(jobs_idle) X(leaders_frozen) X(leaders_deposed)               \
    X(handovers_in_order) X(handovers_after_a_kill) X(attempts_adopted)                            \
    X(attempts_with_more_memory) X(attempts_with_more_time) X(orders_in_bulk)
// clang-format on

#define TALLY_FIELD(name) uint64_t name;
extern struct tally { TALLIES(TALLY_FIELD) } * tally;

/* One run, over all its sessions. */
extern struct scenario {
    mt_buf jobs;
    size_t unsubmitted_at; /* in `jobs`: the file ends there, and the rest is submitted; 0: none */
    bool may_cancel;
    bool has_submitters; /* see submitters.c, whose promises then replace those about tasks */
    bool is_calm;        /* the last session: nothing fails, and everything fits */
} scenario;

struct host_kind {
    uint32_t slots[9]; /* of its agents, up to a 0 */
    int64_t memory_gib;
    const char *group, *resources[3];
};

void invent_jobs(void);
const struct host_kind *invent_host(uint32_t index);
void invent_options(struct mt_run_options *options);

struct job {
    struct mt_memory_network *network;
    MT_VEC(struct mt_loop *) ranks;
    struct mt_run_options options;
    bool has_joined, is_cut_off; /* the second: from the other jobs */
};

/* A process of one of the MPI jobs. */
struct mt_loop {
    struct job *job;
    struct mt_world world;
    struct mt_agent_options options;
    mt_buf resources, survey;
    struct mt_run *run;
    struct mt_relay *relay;
    struct mt_node_agent *agent;
    struct mt_keeper *keeper;
    bool is_dead, is_killed, is_cut_off, fails_everything;
    int64_t end_us; /* of its job, or MT_NEVER */
    int64_t frozen_until_us;

    MT_VEC(struct loop_step {
        mt_step_fn *run;
        void *context;
    }) steps;
    MT_VEC(struct mt_worker *) workers;
    int64_t turn_at_us;
    uint32_t idle_turns; /* in a row, each of which asked for the next at once */
};

typedef MT_VEC(struct mt_loop *) processes;

extern struct mt_loop *current; /* whose turn it is, or whose thread works */

void run_session(void);

void reset_clock(void);
void suspend_all(int64_t duration_us);
/* Lets one thing happen that is due, or else moves the clock on, but not beyond `until_us`. */
void run_next_event(const processes *all, int64_t until_us);
void wake(struct mt_loop *process);

/* `first` holds the run's lock, or is the one to take it. */
void links_reset(struct mt_loop *first);
struct mt_loop *links_leader(void);
bool links_have_frames_for(const struct mt_loop *process);
void links_deliver_to(struct mt_loop *process);

struct mt_keeper *keeper_create(struct mt_loop *process);
int64_t keeper_due_us(const struct mt_keeper *keeper);
void keeper_act(struct mt_keeper *keeper);
void keeper_starve(struct mt_keeper *keeper);
/* Ends its tasks without a word, and returns how many there were. */
size_t keeper_kill(struct mt_keeper *keeper, bool leaves_notice);

void requests_reset(void);
void request_something(void);
/* `number` comes back to submitters_granted. */
void request_as_task(const char *id, uint32_t attempt, char *jobs, uint32_t number);

void submitters_invent_jobs(void);
void submitters_process_starts(const struct mt_def *def, struct mt_ticket ticket);
void submitters_process_ends(const struct mt_def *def, struct mt_ticket ticket);
void submitters_process_succeeded(const struct mt_def *def, struct mt_ticket ticket);
void submitters_granted(uint32_t number, const struct mt_workload *workload);
void submitters_end_session(const struct mt_history *history);

void truth_reset(void);
void truth_begin_session(void);
const struct mt_workload *truth_workload(void); /* NULL until the run has made a round */
/* Another job has taken the lock. */
void truth_change_leader(void);
struct mt_task_request truth_request(struct mt_ticket ticket);
void truth_process_starts(struct mt_ticket ticket);
void truth_process_ends(struct mt_ticket ticket);
void truth_process_succeeded(struct mt_ticket ticket); /* and its output is saved */
void truth_submission_granted(void);
void truth_cancel_granted(uint32_t task);
/* Loses some of what had not been synced, as the crash of a host does. */
void truth_cut_journal(void);
/* `status` is the run's exit status, or -1 if it was killed. */
void truth_end_session(int status);
/* Whether the last session left a task failed without trying it: see mt_review_keeps_failure. */
bool truth_put_off_a_failure(void);

#endif
