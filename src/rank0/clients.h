/* Keeps the clients of a live run, whichever way they come (see api/link.h). It cuts what they send
 * into frames, greets them, and hands each request to the service for its kind.
 *
 * No client can harm another. One that does not read is not served until it does, and one that
 * breaks the protocol, or lets too many replies pile up, is cut off.
 *
 * To add requests, give their kinds numbers in api/protocol.h, and add a service. */
#ifndef MT_RANK0_CLIENTS_H
#define MT_RANK0_CLIENTS_H

#include "api/protocol.h"
#include "rank0/context.h"

struct mt_client {
    uint32_t serial; /* unique in the session */
    /* The task that it said it runs in, and that task's attempt; NULL and 0 from outside. */
    char *task_id;
    uint32_t attempt;
    struct mt_wait *waits; /* these three belong to waits.c */
    bool is_lending;
    uint32_t lender;
};

/* Any function may be NULL. */
struct mt_service {
    void *context;
    /* Returns false if the request is not of its kinds. The body is valid during the call. */
    bool (*on_request)(void *context, struct mt_client *client, struct mt_frame request);
    void (*on_room)(void *context, struct mt_client *client); /* it is congested no more */
    void (*on_gone)(void *context, struct mt_client *client); /* it is freed afterwards */
};

struct mt_clients;

/* Listens at once, on `run->socket_name`. Clients wait until the run serves them. */
struct mt_clients *mt_clients_create(const struct mt_run_context *run);
void mt_clients_destroy(struct mt_clients *clients);
void mt_clients_add_service(struct mt_clients *clients, struct mt_service service);

/* An agent's MT_MSG_FROM_CLIENT, and the loss of an agent with all that it relayed. */
void mt_clients_relayed(struct mt_clients *clients, mt_address from, struct mt_reader body);
void mt_clients_lose_relay(struct mt_clients *clients, mt_address address);

/* The first comes before the core's round, and the second after its actions. That one sends the
 * replies, and returns when it next needs a turn. */
void mt_clients_serve(struct mt_clients *clients);
int64_t mt_clients_step(struct mt_clients *clients, int64_t now_us);
/* Stands in for both once the run has stopped: it refuses all requests, and sends the last replies.
 * True when that is done; until then it needs a turn by `*wake_us`. */
bool mt_clients_close(struct mt_clients *clients, int64_t *wake_us);

/* Write the body into the returned buffer, before the client's next reply is begun. */
mt_buf *mt_client_reply(struct mt_client *client, uint8_t kind, uint32_t request);
/* The same, but unless `flags` has MT_NO_SYNC, the reply is held until all that this turn records
 * is on disk. Others pass it meanwhile. */
mt_buf *mt_client_answer(struct mt_client *client, uint8_t kind, uint32_t request, unsigned flags);
/* MT_REFUSED_MALFORMED also ends the connection. `details` may be NULL. */
void mt_client_refuse(struct mt_client *client, uint32_t request, enum mt_refusal cause,
                      const char *details);
/* Whether replies that can be put off should be, until the service's `on_room`. */
bool mt_client_is_congested(struct mt_client *client);

#endif
