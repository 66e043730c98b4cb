/* A gang's state, shared by the files that start its processes.
 *
 *   gang.c            its life cycle and its result
 *   gang_processes.c  handing a process to the keeper, and news of it for rank 0
 *   gang_files.c      the task directory, the node file, the port and private folders
 *   wiring.c          "launch": "all": makes the processes one MPI world, by PMIx and PMI
 *   nested.c          "launch": "root": lets the task's own mpirun reach the members */
#ifndef MT_AGENTS_GANG_STATE_H
#define MT_AGENTS_GANG_STATE_H

#include "agents/gang.h"

struct mt_gang {
    struct mt_services *services;
    mt_buf message; /* what the next five point into */
    struct mt_order order;
    struct mt_command command;
    struct mt_gang_layout layout;
    MT_VEC(struct mt_gang_member) members;
    MT_VEC(struct mt_placement) placements;
    uint32_t first_process, first_on_host, process_count; /* in the task's world */
    uint32_t port;
    char *task_dir, *private_dir;
    struct mt_error setup_error, append_error;
    mt_buf remote_sites; /* encoded mt_sites: where the output of other hosts was captured */

    struct mt_team *team;
    int64_t forming_since_us; /* 0 unless its sub-communicator is being formed */
    struct mt_wiring *wiring;
    struct mt_nested *nested;
    size_t disk_jobs;
    size_t running;
    bool is_stopped, has_reported, has_ended;
    int64_t started_us, over_at_us;
    mt_buf stamps; /* of the files of the processes that have ended */
    struct mt_result result;
    char *reason;
};

static inline const struct mt_gang_member *mt_gang_self(const struct mt_gang *gang) {
    return &gang->members.at[gang->layout.own_index];
}

/* The member's MPI rank; no less than the world's size if it is in another job. */
static inline uint32_t mt_gang_rank_of(const struct mt_gang *gang, uint32_t member) {
    return gang->members.at[member].id - gang->services->id + gang->services->world->rank;
}

/* Begins an MT_MSG_GANG_WIRING. To another job it travels by way of the leader. */
mt_buf *mt_gang_to_member(const struct mt_gang *gang, uint32_t member);

/* Starts the `index`th process of this member, or with `command` something else in its place.
 * Takes over `socket` unless it is -1. */
void mt_gang_start_process(struct mt_gang *gang, uint32_t index, const struct mt_command *command,
                           struct mt_words env, int socket);
void mt_gang_tell(struct mt_gang *gang, enum mt_gang_news news, const struct mt_result *result);
/* Has rank 0 stop the whole task. `process` may be MT_NONE, and `exit_code` -1. */
void mt_gang_fail(struct mt_gang *gang, uint32_t process, int exit_code, const char *reason);

/* The next two block on the disk. The first leaves a failure in `setup_error`. */
void mt_gang_make_files(void *gang);
void mt_gang_remove_files(void *gang);
/* Only the root's host writes to the task's files, since NFS garbles appends from several. What the
 * other hosts wrote was captured, and is added here. It blocks, and sets `append_error`. */
void mt_gang_append_remote_output(void *gang);
/* A folder in memory that only this user can enter; the keeper removes it, whatever happens. */
bool mt_gang_make_private_dir(struct mt_gang *gang, struct mt_error *error);
/* Sets the batch system's variables to the task's hosts and sizes. It needs the private folder. */
void mt_gang_add_batch_variables(const struct mt_gang *gang, uint32_t cpus, mt_buf *env);

bool mt_wiring_start(struct mt_gang *gang, struct mt_error *error);
void mt_wiring_destroy(struct mt_wiring *wiring);
bool mt_wiring_has_processes_to_start(const struct mt_wiring *wiring);
void mt_wiring_end(struct mt_wiring *wiring, bool has_succeeded); /* accepts NULL */

bool mt_nested_start(struct mt_gang *gang, struct mt_error *error);
/* Lets the stand-in for ssh with this process id exit, since its remote command has ended. */
void mt_nested_release_shell(const struct mt_gang *gang, uint32_t pid);
void mt_nested_destroy(struct mt_nested *nested);

#endif
