/* Warm workers: processes that stay after a client's call, to run the next one.
 *
 * An order with a payload is such a call. Its command starts a worker, which gets a socket as
 * descriptor 3. For the length of a call the worker's processes are those of an ordinary child, so
 * limits, pauses, stops and output work as for any task. A worker that is stopped or dies is not
 * used again.
 *
 * The frames on the socket (base/buf.h) have little-endian numbers of fixed size:
 *
 *   1, to the worker    attempt (4), whether its cores have changed (1), length of the task's id
 *                       (2), the id, the payload
 *   2, from the worker  CPU microseconds (8), its highest memory so far in bytes (8), length of the
 *                       reason (2; 0 for a success), the reason, the reply
 *
 * With the first frame comes a descriptor of shared memory, where the worker can note its progress:
 * a length (4, in the host's byte order) and that many bytes. If the worker dies during a call,
 * these are the call's reply. */
#ifndef MT_EXEC_WARM_H
#define MT_EXEC_WARM_H

#include "exec/children.h"

/* Gives the call to an idle worker. False if there is none that fits. */
bool mt_warm_reuse(struct mt_child *child, const struct mt_order *order);
enum mt_spawning mt_warm_spawn(struct mt_child *child, const struct mt_order *order,
                               struct mt_error *error);
/* Comes before any process starts. Ends idle workers that hold its GPUs, or much memory. */
void mt_warm_make_room(struct mt_children *children, const struct mt_order *order);
/* For a child that has ended with its worker, before it is judged. */
void mt_warm_lose(struct mt_child *child);

void mt_warm_note_exit(struct mt_children *children, pid_t pid);
/* Ends the workers of a family, the busy ones after their call. 0 means all that are idle. */
void mt_warm_dismiss(struct mt_children *children, uint64_t family);
/* Ends workers that have been idle for long. Returns when to call again. */
int64_t mt_warm_step(struct mt_children *children);

#endif
