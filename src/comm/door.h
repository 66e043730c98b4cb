/* The leader's side of joining: see rundir/invitations.h. A port is open only between a job's
 * request and its connection, and only on loopback if that job is on the same machine. The door
 * reads nothing from a connection but the few bytes of a proof. */
#ifndef MT_COMM_DOOR_H
#define MT_COMM_DOOR_H

#include "os/loop.h"

/* Jobs must agree on every message, and their number changes with nearly every change to them. */
const char *mt_join_version(void);

/* Takes over the socket of a job that has proved itself. */
typedef void mt_entered_fn(void *context, int socket);

struct mt_door;

struct mt_door *mt_door_create(struct mt_loop *loop, mt_entered_fn *on_entered, void *context);
void mt_door_destroy(struct mt_door *door);

/* Looks for requests now and then, and often if it `expects_jobs`. */
int64_t mt_door_step(struct mt_door *door, const char *run_dir, bool expects_jobs, int64_t now_us);
/* Lets nobody in any more. True once no thread is at work. */
bool mt_door_close(struct mt_door *door);

#endif
