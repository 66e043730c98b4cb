/* Listens on the run's socket on one host, and turns each connection of the run's owner, or of
 * root, into a link. It never blocks, and does not look at the bytes. */
#ifndef MT_API_LISTENER_H
#define MT_API_LISTENER_H

#include "api/link.h"
#include "os/loop.h"

struct mt_listener;

/* Returns NULL if it cannot listen, as when another process of the host does already. */
struct mt_listener *mt_listener_create(struct mt_loop *loop, const char *name, mt_link_fn *handler,
                                       void *context);
void mt_listener_destroy(struct mt_listener *listener); /* accepts NULL */

/* Takes an event from rank 0. The handler may be called meanwhile. */
void mt_listener_take(struct mt_listener *listener, struct mt_link_event event);

#endif
