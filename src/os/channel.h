/* A channel carries frames and descriptors over a socket pair between two processes of one host.
 * Neither side ever blocks. */
#ifndef MT_OS_CHANNEL_H
#define MT_OS_CHANNEL_H

#include "base/buf.h"
#include "os/loop.h"

enum { MT_CHANNEL_CLOSED = 0 }; /* the type of the last, empty frame: the other side is gone */

typedef void mt_frame_fn(void *context, uint8_t type, struct mt_reader body);

struct mt_channel;

/* Takes over `fd`. The handler must not destroy the channel. */
struct mt_channel *mt_channel_create(struct mt_loop *loop, int fd, mt_frame_fn *handler,
                                     void *context);
void mt_channel_destroy(struct mt_channel *channel);

/* Write the body into the returned buffer. The frame ends at the next begin or flush. */
mt_buf *mt_channel_begin(struct mt_channel *channel, uint8_t type);
/* Takes over `fd`; the other side gets it from mt_channel_take_fd, in the order given. */
void mt_channel_attach_fd(struct mt_channel *channel, int fd);
int mt_channel_take_fd(struct mt_channel *channel); /* -1 if it did not arrive */
void mt_channel_flush(struct mt_channel *channel);

#endif
