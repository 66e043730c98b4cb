/* The server side of PMI-1, the line protocol by which MPICH programs find each other. */
#ifndef MT_AGENTS_PMI1_H
#define MT_AGENTS_PMI1_H

#include "model/command.h"
#include "os/loop.h"

enum mt_client_event { MT_CLIENT_JOINED, MT_CLIENT_FINALIZED, MT_CLIENT_ABORTED };

struct mt_pmi1_setup {
    const char *name; /* of the world; outlives the server */
    uint32_t first_rank, local_count, world_size;
    const mt_ids *processes_by_host;
    /* `status` is for MT_CLIENT_ABORTED. */
    void (*on_event)(void *context, enum mt_client_event event, uint32_t rank, int status);
    /* All local processes are at a barrier. Answer with everyone's keys, joined. */
    void (*on_barrier)(void *context, struct mt_reader new_keys);
    void *context;
};

struct mt_pmi1;

struct mt_pmi1 *mt_pmi1_create(struct mt_loop *loop, const struct mt_pmi1_setup *setup);
void mt_pmi1_destroy(struct mt_pmi1 *server);
/* Returns the socket for the `index`th local process, or -1. */
int mt_pmi1_connect(struct mt_pmi1 *server, uint32_t index);
void mt_pmi1_release_barrier(struct mt_pmi1 *server, struct mt_reader all_keys);

#endif
