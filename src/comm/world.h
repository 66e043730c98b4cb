/* Starts the MPI job, splits it into hosts and groups, and leaves it. Starting and leaving have
 * deadlines, so that a dead rank cannot make the others wait for ever. */
#ifndef MT_COMM_WORLD_H
#define MT_COMM_WORLD_H

#include "base/buf.h"
#include "base/error.h"

/* What a rank needs of rank 0's options before any message can flow. */
struct mt_world_settings {
    int64_t heartbeat_timeout_us;
    int64_t groups_by_host;
    char batch_job[256]; /* its id, or empty */
};

struct mt_world {
    uint32_t rank, size;
    uint32_t host_id;  /* the lowest rank on this host */
    bool is_agent;     /* every rank but 0, and rank 0 if it is alone on its host */
    bool surveys_host; /* the first agent of each host */
    bool has_threads;  /* MPI_THREAD_MULTIPLE, without which a call cannot use MPI */
    char host_name[256];
    struct mt_world_settings settings;
    struct mt_world_mpi *mpi; /* private to this folder; NULL in a world that is alone */
};

/* A world of this process alone. It does not start MPI, which would take most of a short run. */
struct mt_world *mt_world_alone(struct mt_world_settings settings);
/* These three are collective. Rank 0's settings reach every rank, and so does its `data`. */
struct mt_world *mt_world_start(struct mt_world_settings settings);
void mt_world_share(const struct mt_world *world, mt_buf *data);
void mt_world_join_group(struct mt_world *world, const char *group);

/* MPI_Finalize waits for every rank, so call this only if all are known to be alive. If it still
 * does not return in time, the process exits with `status`. */
void mt_world_finish(struct mt_world *world, int status);

/* Starts MPI unless that is done. Returns whether several threads may use it. */
bool mt_mpi_start(void);
/* Neither needs a started world. */
const char *mt_mpi_name(void);
bool mt_mpi_is_open_mpi(void);

#endif
