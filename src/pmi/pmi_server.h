/* The server side of PMI, by which the processes of MPICH and of programs linked to Slurm's libpmi2
 * find each other. Each process has a socket of its own, and chooses version 1 or 2 in its first
 * request. One agent serves its own processes; keys reach the others at each barrier. */
#ifndef MT_PMI_PMI_SERVER_H
#define MT_PMI_PMI_SERVER_H

#include "model/command.h"
#include "os/loop.h"

enum mt_client_event { MT_CLIENT_JOINED, MT_CLIENT_FINALIZED, MT_CLIENT_ABORTED };

struct mt_pmi_setup {
    const char *name; /* of the world; outlives the server */
    uint32_t first_rank, local_count, world_size;
    const mt_ids *processes_by_host;
    /* `status` is for MT_CLIENT_ABORTED. */
    void (*on_event)(void *context, enum mt_client_event event, uint32_t rank, int status);
    /* The process cannot be served, so its task must fail. */
    void (*on_rejected)(void *context, uint32_t rank, const char *reason);
    /* All local processes are at a barrier. Answer by calling mt_pmi_release_barrier with the new
     * keys of all servers, concatenated. */
    void (*on_barrier)(void *context, struct mt_reader new_keys);
    /* Pass this to mt_pmi_add_host_key of every server on this host, including this one. */
    void (*on_host_key)(void *context, struct mt_reader key);
    void *context;
};

struct mt_pmi;

struct mt_pmi *mt_pmi_create(struct mt_loop *loop, const struct mt_pmi_setup *setup);
void mt_pmi_destroy(struct mt_pmi *server);
/* Returns the socket for the `index`th local process, or -1. */
int mt_pmi_connect(struct mt_pmi *server, uint32_t index);
/* Serves bytes from that process. The server calls this itself for what comes on the socket. */
void mt_pmi_receive(struct mt_pmi *server, uint32_t index, struct mt_reader bytes);
void mt_pmi_release_barrier(struct mt_pmi *server, struct mt_reader all_keys);
void mt_pmi_add_host_key(struct mt_pmi *server, struct mt_reader key);

#endif
