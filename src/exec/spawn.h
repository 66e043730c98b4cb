/* Starts one process for an order: in a session of its own, with default signals, no descriptors
 * but its own, and the task's environment. */
#ifndef MT_EXEC_SPAWN_H
#define MT_EXEC_SPAWN_H

#include "base/error.h"
#include "comm/messages.h"
#include "exec/forwards.h"
#include "exec/openers.h"

#include <sys/types.h>

struct mt_spawned {
    pid_t pid; /* also its session and process group; 0 if it has not started */
    char *task_id;
    /* Pipes for the streams that are captured, else -1. The writing ends stay open until the
     * process has ended, so that its exit wakes the keeper once rather than three times. */
    int pipes[MT_STREAM_COUNT][2];
    struct mt_task_file files[MT_STREAM_COUNT];
    bool passes_on[MT_STREAM_COUNT]; /* to a client, besides capturing it */
    mt_forwards forwards;
    int forward_lock;
    bool has_memory_limit;
    int input[2];        /* the pipe that a client feeds its stdin through, else -1 */
    enum mt_cause cause; /* of a failure to start, if the program is to blame */
};

#define MT_NOT_SPAWNED                                                                             \
    ((struct mt_spawned){.pipes = {{-1, -1}, {-1, -1}},                                            \
                         .input = {-1, -1},                                                        \
                         .files = {{.fd = -1}, {.fd = -1}},                                        \
                         .forward_lock = -1})

enum mt_spawning {
    MT_SPAWN_STARTED,
    MT_SPAWN_FAILED,
    MT_SPAWN_AWAITS_TURN,  /* another task is using the source of one of its forwards */
    MT_SPAWN_AWAITS_FILES, /* call again with the same opening, once that is done */
    MT_SPAWN_MUST_WAIT,    /* descriptors, processes or memory are short, which is not its fault */
};

struct mt_spawner;

/* `env` holds what every task inherits. The caller has no descriptor that survives an exec.
 * `folder` is a private one, or NULL. A spawner lasts as long as its process. */
struct mt_spawner *mt_spawner_create(struct mt_words env, const char *start_dir,
                                     const char *run_dir, const char *folder, uint32_t rank,
                                     struct mt_openers *openers);
/* `socket` becomes descriptor 3 unless it is -1. With an `opening`, slow files are not waited for.
 * Only a start leaves something to release. */
enum mt_spawning mt_spawn(struct mt_spawner *spawner, const struct mt_order *order, int socket,
                          struct mt_opening *opening, struct mt_spawned *spawned,
                          struct mt_error *error);
void mt_spawned_release(struct mt_spawned *spawned);

#endif
