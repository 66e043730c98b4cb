/* Lets an agent start its keeper, exchange frames with it, and end it. */
#ifndef MT_EXEC_KEEPER_CLIENT_H
#define MT_EXEC_KEEPER_CLIENT_H

#include "exec/keeper.h"
#include "os/channel.h"

struct mt_keeper;

/* Call it while the process has one thread. NULL, with errno set, if it cannot be started. */
struct mt_keeper *mt_keeper_start(void);
/* When the keeper has died, the handler gets MT_CHANNEL_CLOSED; its tasks are gone by then. */
void mt_keeper_connect(struct mt_keeper *keeper, struct mt_loop *loop, mt_frame_fn *handler,
                       void *context);
/* Has the keeper end its tasks and exit, and waits a bounded time for that. Frees `keeper`. */
void mt_keeper_dismiss(struct mt_keeper *keeper);

/* Begins a frame. Unless `socket` is -1, it is taken over and travels with the frame. */
mt_buf *mt_keeper_begin(struct mt_keeper *keeper, enum mt_keeper_frame type, int socket);
void mt_keeper_flush(struct mt_keeper *keeper);

/* Whether a signal has stopped the keeper. */
bool mt_keeper_is_stopped(const struct mt_keeper *keeper);
void mt_keeper_continue(const struct mt_keeper *keeper);

#endif
