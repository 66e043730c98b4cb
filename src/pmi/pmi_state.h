/* The state that the two versions of PMI share. It is private to these files:
 *
 *   pmi_server.c    sockets, and which version serves a request
 *   pmi_state.c     keys, barriers and answers
 *   pmi_request.c   parsing
 *   pmi1.c, pmi2.c  the commands of each version */
#ifndef MT_PMI_PMI_STATE_H
#define MT_PMI_PMI_STATE_H

#include "base/map.h"
#include "pmi/pmi_request.h"
#include "pmi/pmi_server.h"

enum { MT_PMI_LONGEST_VALUE = 1024 };

enum mt_pmi_wait {
    MT_PMI_NOT_WAITING,
    MT_PMI_AT_BARRIER,
    MT_PMI_IN_RING,      /* a barrier at which each process gets its two neighbours' values */
    MT_PMI_FOR_HOST_KEY, /* waits until the host key that its request names is put */
};

struct mt_pmi_client {
    struct mt_pmi *server;
    uint32_t rank;
    int fd, version;
    bool is_rejected;
    enum mt_pmi_wait wait;
    mt_buf input;
    mt_buf request; /* the fields of its last request */
};

struct mt_pmi_keys {
    struct mt_names names;
    mt_strings values;
};

struct mt_pmi {
    struct mt_loop *loop;
    struct mt_pmi_setup setup;
    struct mt_pmi_client *clients;
    struct mt_pmi_keys keys, host_keys;
    mt_buf new_keys; /* key, value, ... */
    uint32_t at_barrier;
};

void mt_pmi_send(const struct mt_pmi_client *client, const char *text);
/* Fails the client's task, and serves it no more. */
void mt_pmi_reject(struct mt_pmi_client *client, const char *format, ...) MT_PRINTF(2, 3);
void mt_pmi_tell(const struct mt_pmi_client *client, enum mt_client_event event, int status);
void mt_pmi_store(struct mt_pmi_keys *keys, const char *key, const char *value);
/* Stores a key that the other hosts get at the next barrier. */
void mt_pmi_put(struct mt_pmi *server, const char *key, const char *value);
const char *mt_pmi_get(const struct mt_pmi_keys *keys, const char *key); /* or NULL */
void mt_pmi_enter_barrier(struct mt_pmi_client *client, enum mt_pmi_wait wait);

/* These serve `client->request`, and return false for a command that they do not know. */
bool mt_pmi1_serve(struct mt_pmi_client *client);
bool mt_pmi2_serve(struct mt_pmi_client *client);
/* These answer a client whose wait is over. */
void mt_pmi1_wake(const struct mt_pmi_client *client);
void mt_pmi2_wake(const struct mt_pmi_client *client);

#endif
