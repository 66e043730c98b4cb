/* The commands of PMI-1.1. Every client begins with its "init", whichever version it speaks. */
#include "pmi/pmi_state.h"

#include <string.h>

/* Takes over `line`. */
static void answer(const struct mt_pmi_client *client, char *line) {
    mt_pmi_send(client, line);
    free(line);
}

static void init(struct mt_pmi_client *client) {
    const char *version = mt_pmi_field(&client->request, "pmi_version");
    if (strcmp(version, "1") != 0 && strcmp(version, "2") != 0) {
        mt_pmi_reject(client,
                      "speaks version \"%.20s\" of PMI; mtsched serves PMI-1, PMI-2 and PMIx",
                      version);
        return;
    }
    client->version = *version - '0';
    mt_pmi_tell(client, MT_CLIENT_JOINED, 0);
    answer(client, mt_format("cmd=response_to_init pmi_version=%d pmi_subversion=%d rc=0\n",
                             client->version, client->version == 1));
}

static void get(const struct mt_pmi_client *client) {
    const char *value = mt_pmi_get(&client->server->keys, mt_pmi_field(&client->request, "key"));
    if (value)
        answer(client, mt_format("cmd=get_result rc=0 msg=success value=%s\n", value));
    else
        mt_pmi_send(client, "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
}

/* A program may do without these, so they get an error and the task goes on. */
static bool decline(const struct mt_pmi_client *client, const char *command) {
    static const char *const declined[][2] = {{"spawn", "spawn_result"},
                                              {"publish_name", "publish_result"},
                                              {"unpublish_name", "unpublish_result"},
                                              {"lookup_name", "lookup_result"}};
    /* Spawning several programs takes a request for each, and only the last one is answered. */
    bool is_last = strcmp(mt_pmi_field(&client->request, "spawnssofar"),
                          mt_pmi_field(&client->request, "totspawns")) == 0;
    for (size_t i = 0; i < MT_COUNT_OF(declined); i++) {
        if (strcmp(command, declined[i][0]) != 0)
            continue;
        if (is_last)
            answer(client, mt_format("cmd=%s rc=-1 msg=not_served_by_mtsched\n", declined[i][1]));
        return true;
    }
    return false;
}

bool mt_pmi1_serve(struct mt_pmi_client *client) {
    const struct mt_pmi_setup *setup = &client->server->setup;
    const mt_buf *request = &client->request;
    const char *command = mt_pmi_field(request, "cmd");
    if (strcmp(command, "init") == 0) {
        init(client);
    } else if (strcmp(command, "get_maxes") == 0) {
        answer(client, mt_format("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=%d\n",
                                 MT_PMI_LONGEST_VALUE));
    } else if (strcmp(command, "get_appnum") == 0) {
        mt_pmi_send(client, "cmd=appnum appnum=0\n");
    } else if (strcmp(command, "get_universe_size") == 0) {
        answer(client, mt_format("cmd=universe_size size=%u\n", setup->world_size));
    } else if (strcmp(command, "get_my_kvsname") == 0) {
        answer(client, mt_format("cmd=my_kvsname kvsname=%s\n", setup->name));
    } else if (strcmp(command, "put") == 0) {
        mt_pmi_put(client->server, mt_pmi_field(request, "key"), mt_pmi_field(request, "value"));
        mt_pmi_send(client, "cmd=put_result rc=0 msg=success\n");
    } else if (strcmp(command, "get") == 0) {
        get(client);
    } else if (strcmp(command, "barrier_in") == 0) {
        mt_pmi_enter_barrier(client, MT_PMI_AT_BARRIER);
    } else if (strcmp(command, "finalize") == 0) {
        mt_pmi_tell(client, MT_CLIENT_FINALIZED, 0);
        mt_pmi_send(client, "cmd=finalize_ack\n");
    } else {
        return decline(client, command);
    }
    return true;
}

void mt_pmi1_wake(const struct mt_pmi_client *client) {
    mt_pmi_send(client, "cmd=barrier_out\n");
}
