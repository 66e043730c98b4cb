/* An agent's side of its keeper: starting it, talking to it, and seeing it end. */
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
/* Has it end its tasks and itself, and waits for that for a bounded time. Frees `keeper`. */
void mt_keeper_dismiss(struct mt_keeper *keeper);

/* As for a channel. `socket` travels with the frame and is taken over, unless it is -1. */
mt_buf *mt_keeper_begin(struct mt_keeper *keeper, enum mt_keeper_frame type, int socket);
void mt_keeper_flush(struct mt_keeper *keeper);

/* Whether a signal has stopped it. */
bool mt_keeper_is_stopped(const struct mt_keeper *keeper);
void mt_keeper_continue(const struct mt_keeper *keeper);

#endif
