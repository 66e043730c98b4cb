/* The keeper's children. A child is one order's main process with all that descends from it, from
 * the order's arrival until the last of those processes has gone. Its work is split over:
 *
 *   children.c        starting, stopping, the time limit, and saying how it ended
 *   child_output.c    capturing what it writes
 *   child_input.c     feeding it what a client has on its stdin
 *   child_tree.c      finding its processes, also those that have lost their parent
 *   child_ending.c    what becomes of the processes that outlive the main one
 *   child_memory.c    its peak memory and its memory limit
 *   warm.c            processes that stay for the next call
 *
 * Times are by the loop's awake clock, except those in a result. */
#ifndef MT_EXEC_CHILDREN_H
#define MT_EXEC_CHILDREN_H

#include "base/units.h"
#include "exec/backlog.h"
#include "exec/kernel_kills.h"
#include "exec/process_budget.h"
#include "exec/process_tree.h"
#include "exec/spawn.h"
#include "exec/stamper.h"
#include "os/loop.h"

/* While there are tasks the keeper wakes this often, and so notices that the job was stopped. */
#define MT_KEEPER_TICK_US (250 * MT_MILLISECOND_US)

struct mt_child_ending {
    bool has_looked;
    int64_t look_at_us, look_interval_us;
    int64_t grace_ends_us; /* when its background processes are told to end */
    mt_pids draining;
    /* when the draining processes last worked, and their CPU time then */
    int64_t busy_us, busy_cpu_us;
};

struct mt_child_memory {
    int64_t limit_bytes; /* for all of the task's children here; 0: none */
    int64_t latest_bytes, peak_bytes, most_file_bytes;
    int64_t largest_process_bytes; /* as the kernel counts it, with mapped files */
    int64_t sample_at_us;
    uint64_t samples;
    MT_VEC(clockid_t) clocks;    /* of its processes' CPU time, as they were at the last sample */
    int64_t cpu_ns;              /* their sum then, or -1 */
    int64_t kernel_kills_before; /* the count at its start */
    bool was_killed_by_kernel;
};

struct mt_child {
    struct mt_children *owner;
    mt_buf waiting_order; /* encoded, until it can start */
    int waiting_socket;
    struct mt_opening opening;
    struct mt_spawned process;
    mt_pids sessions; /* the sessions that its processes had made at the last look */
    struct mt_result result;
    struct mt_task_files files;
    enum mt_background background;
    bool is_awaited, checkpoints;
    int64_t untaken_bytes; /* of the output that it has passed on */
    mt_buf input;          /* from its client, and yet to be written */
    bool is_asking;        /* for more of that */
    int64_t time_limit_us, worked_us;
    int64_t working_since_us; /* 0 while it is paused or has not started */
    int64_t started_us;       /* by the real clock */
    char *stop_reason;        /* set once it is being stopped; `result.outcome` is then fixed */
    int64_t kill_at_us;
    bool has_exited; /* the main process */
    bool has_ended;  /* all of its processes */
    int64_t report_at_us;
    struct mt_child_ending ending;
    struct mt_child_memory memory;
    struct mt_warm_worker *worker; /* while one runs its call */
    mt_buf reply;
    struct mt_backlog backlog; /* only keeper.c uses this and the next two */
    size_t results_held;
    int64_t hold_us;
};

/* The child is out of the list by then, and is freed afterwards. */
typedef void mt_child_ended_fn(void *context, struct mt_child *child);

struct mt_spared {
    pid_t pid;
    int64_t until_us;
};

struct mt_children {
    struct mt_loop *loop;
    struct mt_spawner *spawner;
    struct mt_stamper *stamper;
    struct mt_output_file output;
    int64_t kill_grace_us;
    mt_child_ended_fn *on_ended;
    void (*on_output)(void *context, struct mt_output_note note, uint32_t stream,
                      struct mt_reader data);
    void *context;
    MT_VEC(struct mt_child *) list;
    int64_t warned_us; /* by the real clock: when a batch system sent SIGUSR1 to every process */
    MT_VEC(struct mt_ticket) paused;
    bool are_all_paused;
    struct mt_error shortage; /* why some have not started; empty if all have */
    int64_t retry_at_us;
    bool is_behind;                       /* some wait because a turn had no time to start them */
    int64_t turn_awake_us, turn_began_us; /* of the latest start: see has_time_to_start */
    struct mt_process_budget budget;
    struct mt_kernel_kills kernel_kills;
    MT_VEC(struct mt_spared) spared; /* strays that get time to end by themselves */
    MT_VEC(struct mt_warm_worker *) workers;
    struct mt_map warm_sessions; /* of those workers, which are no strays while idle */
    size_t most_at_once;         /* children */
    int64_t warm_due_us;
    bool strays_are_possible;
    int64_t next_stray_search_us, next_memory_check_us;
};

/* Takes over `socket` unless it is -1. A child that cannot start is reported like any other. */
struct mt_child *mt_children_start(struct mt_children *children, struct mt_reader order,
                                   int socket);
void mt_children_stop(struct mt_children *children, const struct mt_stop *stop);
/* A pause also applies to processes that start later. Time limits pause too. */
void mt_children_pause(struct mt_children *children, struct mt_ticket ticket, bool is_paused);
void mt_children_pause_all(struct mt_children *children, bool is_paused);
void mt_children_note_output_taken(struct mt_children *children, struct mt_output_note note);
void mt_children_take_input(struct mt_children *children, struct mt_reader body); /* MT_MSG_INPUT */
void mt_children_reap(struct mt_children *children);
/* Fails every child that has captured output, since that output may be lost. */
void mt_children_lose_output(struct mt_children *children, const char *why);
/* Whether children wait for a shortage to pass, and no task here will end to relieve it. */
bool mt_children_are_starved(const struct mt_children *children);
bool mt_children_has_tasks(const struct mt_children *children); /* beside PMIx servers */
/* Returns when it next needs a turn. */
int64_t mt_children_step(struct mt_children *children);
/* Kills everything at once, keeps what it had written, and reports nothing. */
void mt_children_abandon(struct mt_children *children);

#endif
