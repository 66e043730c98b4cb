/* Serves `submit`, `cancel` and `explain`. It fetches requests from the run directory on a thread,
 * grants or refuses them on the loop, and answers once their effects are safely in the journal. */
#ifndef MT_RANK0_REQUESTS_H
#define MT_RANK0_REQUESTS_H

#include "rank0/shutdown.h"

struct mt_request_server;

struct mt_request_server *mt_requests_create(const struct mt_run_context *run,
                                             struct mt_dispatcher *dispatch,
                                             struct mt_shutdown *shutdown,
                                             const struct mt_deliveries *deliveries);
void mt_requests_destroy(struct mt_request_server *server);

int64_t mt_requests_step(struct mt_request_server *server, int64_t now_us);
/* Refuses what it has fetched, and fetches no more. True once every request has its answer. */
bool mt_requests_close(struct mt_request_server *server);

#endif
