/* The keeper's children: capturing their output, holding them to their limits, ending their whole
 * trees, and saying how they ended. */
#ifndef MT_AGENTS_CHILDREN_H
#define MT_AGENTS_CHILDREN_H

#include "agents/backlog.h"
#include "agents/spawn.h"
#include "os/loop.h"

struct mt_child {
    struct mt_children *owner;
    struct mt_spawned process;
    struct mt_result result;
    int64_t started_us, time_limit_us, memory_limit_bytes;
    char *stop_reason; /* set once it is being stopped; `result.outcome` is then settled */
    int64_t kill_at_us;
    int64_t paused_at_us, paused_us; /* the first is 0 while it runs */
    bool has_exited;
    int64_t report_at_us;      /* once it has exited */
    struct mt_backlog backlog; /* these two are the keeper's */
    size_t results_held;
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
    struct mt_output_file output;
    int64_t kill_grace_us;
    mt_child_ended_fn *on_ended;
    void *context;
    MT_VEC(struct mt_child *) list;
    int64_t warned_us; /* when a batch system sent SIGUSR1 to every process here, or 0 */
    MT_VEC(struct mt_ticket) paused;
    MT_VEC(struct mt_spared) spared; /* strays that are let end by themselves */
    bool strays_are_possible;
    int64_t next_stray_search_us, next_memory_check_us;
};

struct mt_child *mt_children_start(struct mt_children *children, const struct mt_order *order,
                                   int socket, struct mt_error *error);
void mt_children_stop(struct mt_children *children, const struct mt_stop *stop);
/* Holds also for processes of the task that start later. Its time limit pauses too. */
void mt_children_pause(struct mt_children *children, struct mt_ticket ticket, bool is_paused);
void mt_children_reap(struct mt_children *children);
int64_t mt_children_step(struct mt_children *children, int64_t now_us);
/* Kills everything at once, keeps what it had written, and reports nothing. */
void mt_children_abandon(struct mt_children *children);

#endif
