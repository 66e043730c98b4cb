/* Starts one process for an order: in a process group of its own, with default signals, no
 * descriptors but its own, and the task's environment. */
#ifndef MT_AGENTS_SPAWN_H
#define MT_AGENTS_SPAWN_H

#include "agents/expansion.h"
#include "agents/forwards.h"
#include "base/error.h"
#include "journal/output.h"

#include <sys/types.h>

struct mt_spawned {
    pid_t pid;
    /* Pipes for the streams that are captured, else -1. The writing ends stay open until the
     * process has ended, so that its exit wakes the keeper once rather than three times. */
    int pipes[MT_STREAM_COUNT][2];
    char *stderr_path; /* if redirected; for free() */
    mt_forwards forwards;
    bool has_memory_limit;
};

struct mt_spawner;

/* `env` holds what every task inherits. The caller has no descriptor that survives an exec. */
struct mt_spawner *mt_spawner_create(struct mt_words env, const char *start_dir, uint32_t rank);
void mt_spawner_destroy(struct mt_spawner *spawner);
/* `socket` becomes descriptor 3 unless it is -1. */
bool mt_spawn(struct mt_spawner *spawner, const struct mt_order *order, int socket,
              struct mt_spawned *spawned, struct mt_error *error);

#endif
