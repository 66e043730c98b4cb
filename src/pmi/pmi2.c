/* The commands of PMI-2, with the ring exchange that Slurm has added to it. */
#include "pmi/pmi_state.h"

#include <stdio.h>
#include <string.h>

static void add_field(mt_buf *text, const char *name, const char *value) {
    mt_buf_printf(text, "%s=", name);
    for (; *value; value++)
        mt_buf_add(text, *value == ';' ? ";;" : value, *value == ';' ? 2 : 1);
    mt_buf_add_text(text, ";");
}

/* `fields` holds names and values, and ends with NULL. */
static void answer_with(const struct mt_pmi_client *client, int code, const char *const *fields) {
    mt_buf body = {0};
    mt_buf_printf(&body, "cmd=%s-response;", mt_pmi_field(&client->request, "cmd"));
    /* A client with threads tells by this which of them has asked. */
    const char *thread = mt_pmi_field(&client->request, "thrid");
    if (*thread)
        add_field(&body, "thrid", thread);
    mt_buf_printf(&body, "rc=%d;", code);
    for (; fields && *fields; fields += 2)
        add_field(&body, fields[0], fields[1]);
    char *text = mt_format("%-*zu%s", MT_PMI2_LENGTH_BYTES, body.count, mt_buf_text(&body));
    mt_pmi_send(client, text);
    free(text);
    MT_RELEASE(body);
}

static void answer_lookup(const struct mt_pmi_client *client, const char *value) {
    answer_with(client, 0,
                value ? (const char *[]){"found", "TRUE", "value", value, NULL}
                      : (const char *[]){"found", "FALSE", NULL});
}

struct number {
    char text[12];
};

static struct number show(uint32_t value) {
    struct number number;
    snprintf(number.text, sizeof number.text, "%u", value);
    return number;
}

static void full_init(const struct mt_pmi_client *client) {
    struct number rank = show(client->rank), size = show(client->server->setup.world_size);
    answer_with(client, 0,
                (const char *[]){"pmi-version", "2", "pmi-subversion", "0", "rank", rank.text,
                                 "size", size.text, "appnum", "0", "debugged", "FALSE",
                                 "pmiverbose", "FALSE", NULL});
}

static void get_job_attribute(const struct mt_pmi_client *client, const char *key) {
    struct number size = show(client->server->setup.world_size);
    answer_lookup(client, strcmp(key, "universeSize") == 0
                              ? size.text
                              : mt_pmi_get(&client->server->keys, key));
}

static void get_host_key(struct mt_pmi_client *client, const char *key) {
    const char *value = mt_pmi_get(&client->server->host_keys, key);
    if (!value && strcmp(mt_pmi_field(&client->request, "wait"), "TRUE") == 0)
        client->wait = MT_PMI_FOR_HOST_KEY;
    else
        answer_lookup(client, value);
}

static void put_host_key(const struct mt_pmi_client *client, const char *key, const char *value) {
    const struct mt_pmi_setup *setup = &client->server->setup;
    mt_buf pair = {0};
    mt_words_add(&pair, key);
    mt_words_add(&pair, value);
    setup->on_host_key(setup->context, mt_reader_of(pair.at, pair.count));
    MT_RELEASE(pair);
    answer_with(client, 0, NULL);
}

static char *ring_key(uint32_t rank) {
    return mt_format("mtsched-ring-%u", rank);
}

static void enter_ring(struct mt_pmi_client *client) {
    char *key = ring_key(client->rank);
    mt_pmi_put(client->server, key, mt_pmi_field(&client->request, "ring-left"));
    free(key);
    mt_pmi_enter_barrier(client, MT_PMI_IN_RING);
}

static const char *ring_value(const struct mt_pmi *server, uint32_t rank) {
    char *key = ring_key(rank % server->setup.world_size);
    const char *value = mt_pmi_get(&server->keys, key);
    free(key);
    return value ? value : "";
}

static void leave_ring(const struct mt_pmi_client *client) {
    const struct mt_pmi *server = client->server;
    struct number rank = show(client->rank);
    answer_with(client, 0,
                (const char *[]){"ring-count", rank.text, "ring-left",
                                 ring_value(server, client->rank + server->setup.world_size - 1),
                                 "ring-right", ring_value(server, client->rank + 1), NULL});
}

/* A program may do without these, so they get an error and the task goes on. */
static bool decline(const struct mt_pmi_client *client, const char *command) {
    static const char *const declined[] = {"spawn",        "job-connect",    "job-disconnect",
                                           "name-publish", "name-unpublish", "name-lookup"};
    for (size_t i = 0; i < MT_COUNT_OF(declined); i++) {
        if (strcmp(command, declined[i]) == 0) {
            answer_with(client, 1, (const char *[]){"errmsg", "not served by mtsched", NULL});
            return true;
        }
    }
    return false;
}

bool mt_pmi2_serve(struct mt_pmi_client *client) {
    struct mt_pmi *server = client->server;
    const char *command = mt_pmi_field(&client->request, "cmd"),
               *key = mt_pmi_field(&client->request, "key"),
               *value = mt_pmi_field(&client->request, "value");
    if (strcmp(command, "fullinit") == 0) {
        full_init(client);
    } else if (strcmp(command, "job-getid") == 0) {
        answer_with(client, 0, (const char *[]){"jobid", server->setup.name, NULL});
    } else if (strcmp(command, "kvs-put") == 0) {
        mt_pmi_put(server, key, value);
        answer_with(client, 0, NULL);
    } else if (strcmp(command, "kvs-get") == 0) {
        answer_lookup(client, mt_pmi_get(&server->keys, key));
    } else if (strcmp(command, "kvs-fence") == 0) {
        mt_pmi_enter_barrier(client, MT_PMI_AT_BARRIER);
    } else if (strcmp(command, "ring") == 0) {
        enter_ring(client);
    } else if (strcmp(command, "info-getjobattr") == 0) {
        get_job_attribute(client, key);
    } else if (strcmp(command, "info-getnodeattr") == 0) {
        get_host_key(client, key);
    } else if (strcmp(command, "info-putnodeattr") == 0) {
        put_host_key(client, key, value);
    } else if (strcmp(command, "finalize") == 0) {
        mt_pmi_tell(client, MT_CLIENT_FINALIZED, 0);
        answer_with(client, 0, NULL);
        client->version = 1; /* a later program of the task would begin with "init" again */
    } else {
        return decline(client, command);
    }
    return true;
}

void mt_pmi2_wake(const struct mt_pmi_client *client) {
    if (client->wait == MT_PMI_IN_RING)
        leave_ring(client);
    else if (client->wait == MT_PMI_FOR_HOST_KEY)
        answer_lookup(
            client, mt_pmi_get(&client->server->host_keys, mt_pmi_field(&client->request, "key")));
    else
        answer_with(client, 0, NULL);
}
