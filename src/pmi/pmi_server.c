#include "pmi/pmi_state.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

static void store_all(struct mt_pmi_keys *keys, struct mt_reader pairs) {
    struct mt_words words = {(const char *)pairs.at, pairs.left};
    for (const char *key; (key = mt_words_next(&words));)
        mt_pmi_store(keys, key, mt_words_next(&words));
}

static void release_keys(struct mt_pmi_keys *keys) {
    mt_names_release(&keys->names);
    mt_strings_release(&keys->values);
}

/* Tells MPICH which ranks share a host, as runs of (first host, hosts, processes on each). */
static void store_mapping(struct mt_pmi *server, const mt_ids *counts) {
    mt_buf mapping = {0};
    mt_buf_add_text(&mapping, "(vector");
    for (size_t first = 0, end = 0; first < counts->count; first = end) {
        while (end < counts->count && counts->at[end] == counts->at[first])
            end++;
        mt_buf_printf(&mapping, ",(%zu,%zu,%u)", first, end - first, counts->at[first]);
    }
    mt_buf_add_text(&mapping, ")");
    if (mapping.count < MT_PMI_LONGEST_VALUE)
        mt_pmi_store(&server->keys, "PMI_process_mapping", mt_buf_text(&mapping));
    MT_RELEASE(mapping);
}

struct mt_pmi *mt_pmi_create(struct mt_loop *loop, const struct mt_pmi_setup *setup) {
    struct mt_pmi *server = mt_alloc(1, sizeof *server);
    server->loop = loop;
    server->setup = *setup;
    server->clients = mt_alloc(setup->local_count, sizeof *server->clients);
    for (uint32_t i = 0; i < setup->local_count; i++)
        server->clients[i] = (struct mt_pmi_client){
            .server = server, .rank = setup->first_rank + i, .fd = -1, .version = 1};
    store_mapping(server, setup->processes_by_host);
    return server;
}

void mt_pmi_destroy(struct mt_pmi *server) {
    if (!server)
        return;
    for (uint32_t i = 0; i < server->setup.local_count; i++) {
        mt_loop_close(server->loop, &server->clients[i].fd);
        MT_RELEASE(server->clients[i].input);
        MT_RELEASE(server->clients[i].request);
    }
    release_keys(&server->keys);
    release_keys(&server->host_keys);
    MT_RELEASE(server->new_keys);
    free(server->clients);
    free(server);
}

static void wake(struct mt_pmi_client *client) {
    (client->version == 2 ? mt_pmi2_wake : mt_pmi1_wake)(client);
    client->wait = MT_PMI_NOT_WAITING;
}

void mt_pmi_release_barrier(struct mt_pmi *server, struct mt_reader all_keys) {
    store_all(&server->keys, all_keys);
    for (uint32_t i = 0; i < server->setup.local_count; i++)
        wake(&server->clients[i]);
}

void mt_pmi_add_host_key(struct mt_pmi *server, struct mt_reader key) {
    store_all(&server->host_keys, key);
    for (uint32_t i = 0; i < server->setup.local_count; i++) {
        struct mt_pmi_client *client = &server->clients[i];
        if (client->wait == MT_PMI_FOR_HOST_KEY &&
            mt_pmi_get(&server->host_keys, mt_pmi_field(&client->request, "key")))
            wake(client);
    }
}

/* Takes over `request`. */
static void serve(struct mt_pmi_client *client, mt_buf request) {
    const char *command = mt_pmi_field(&request, "cmd");
    /* Another thread of a process may abort while the first one waits. */
    if (strcmp(command, "abort") == 0) {
        const char *code = mt_pmi_field(&request, "exitcode");
        mt_pmi_tell(client, MT_CLIENT_ABORTED, *code ? (int)strtol(code, NULL, 10) : 1);
    } else if (client->wait != MT_PMI_NOT_WAITING) {
        mt_pmi_reject(client, "sent the PMI command \"%.40s\" before its last one was answered",
                      command);
    } else {
        mt_buf older = client->request;
        client->request = request;
        request = older;
        if (!(client->version == 2 ? mt_pmi2_serve : mt_pmi1_serve)(client))
            mt_pmi_reject(client, "sent the PMI-%d command \"%.40s\", which mtsched does not serve",
                          client->version, command);
    }
    MT_RELEASE(request);
}

void mt_pmi_receive(struct mt_pmi *server, uint32_t index, struct mt_reader bytes) {
    struct mt_pmi_client *client = &server->clients[index];
    if (client->is_rejected)
        return;
    mt_buf_add(&client->input, bytes.at, bytes.left);
    struct mt_reader rest = mt_reader_of(client->input.at, client->input.count);
    for (enum mt_pmi_parsed parsed = MT_PMI_COMPLETE;
         parsed == MT_PMI_COMPLETE && !client->is_rejected;) {
        mt_buf request = {0};
        parsed = mt_pmi_parse(client->version, &rest, &request);
        if (parsed == MT_PMI_COMPLETE)
            serve(client, request);
        else
            MT_RELEASE(request);
        if (parsed == MT_PMI_MALFORMED)
            mt_pmi_reject(client,
                          "wrote \"%.*s\" to descriptor 3 (PMI_FD), which is not PMI-%d; a plain "
                          "program that uses that descriptor needs \"launch\": \"each\"",
                          (int)MT_MIN(rest.left, 40), (const char *)rest.at, client->version);
    }
    mt_buf_drop_front(&client->input, client->input.count - rest.left);
}

static void on_readable(void *context, int fd) {
    struct mt_pmi_client *client = context;
    uint8_t data[4096];
    ssize_t size = recv(fd, data, sizeof data, MSG_DONTWAIT);
    if (size > 0)
        mt_pmi_receive(client->server, (uint32_t)(client - client->server->clients),
                       mt_reader_of(data, (size_t)size));
    else if (size == 0 || (errno != EAGAIN && errno != EINTR))
        mt_loop_close(client->server->loop, &client->fd);
}

int mt_pmi_connect(struct mt_pmi *server, uint32_t index) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;
    server->clients[index].fd = sockets[0];
    mt_loop_watch(server->loop, sockets[0], on_readable, &server->clients[index]);
    return sockets[1];
}
