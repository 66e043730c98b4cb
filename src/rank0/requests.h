/* Serves the requests to submit, cancel, stop and explain: see api/protocol.h. */
#ifndef MT_RANK0_REQUESTS_H
#define MT_RANK0_REQUESTS_H

#include "rank0/deliveries.h"
#include "rank0/shutdown.h"
#include "rank0/waits.h"

struct mt_request_server;

struct mt_request_server *mt_requests_create(const struct mt_run_context *run,
                                             struct mt_clients *clients, struct mt_waits *waits,
                                             struct mt_shutdown *shutdown,
                                             const struct mt_deliveries *deliveries);
void mt_requests_destroy(struct mt_request_server *server);

#endif
