#include "agents/pmi1.h"

#include "base/map.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

enum { LONGEST_LINE = 4096, LONGEST_VALUE = 1024 };

struct client {
    struct mt_pmi1 *server;
    uint32_t rank;
    int fd;
    mt_buf line;
};

struct mt_pmi1 {
    struct mt_loop *loop;
    struct mt_pmi1_setup setup;
    struct client *clients;
    struct mt_names keys;
    mt_strings values;
    mt_buf new_keys; /* key, value, ... */
    uint32_t at_barrier;
};

static void store(struct mt_pmi1 *server, const char *key, const char *value) {
    uint32_t id = mt_names_intern(&server->keys, key);
    if (id == server->values.count)
        MT_PUSH(server->values, NULL);
    free(server->values.at[id]);
    server->values.at[id] = mt_strdup(value);
}

/* Tells MPICH which ranks share a host, as runs of (first host, hosts, processes on each). */
static void store_mapping(struct mt_pmi1 *server, const mt_ids *counts) {
    mt_buf mapping = {0};
    mt_buf_add_text(&mapping, "(vector");
    for (size_t first = 0, end = 0; first < counts->count; first = end) {
        while (end < counts->count && counts->at[end] == counts->at[first])
            end++;
        mt_buf_printf(&mapping, ",(%zu,%zu,%u)", first, end - first, counts->at[first]);
    }
    mt_buf_add_text(&mapping, ")");
    if (mapping.count < LONGEST_VALUE)
        store(server, "PMI_process_mapping", mt_buf_text(&mapping));
    MT_RELEASE(mapping);
}

struct mt_pmi1 *mt_pmi1_create(struct mt_loop *loop, const struct mt_pmi1_setup *setup) {
    struct mt_pmi1 *server = mt_alloc(1, sizeof *server);
    server->loop = loop;
    server->setup = *setup;
    server->clients = mt_alloc(setup->local_count, sizeof *server->clients);
    for (uint32_t i = 0; i < setup->local_count; i++)
        server->clients[i] =
            (struct client){.server = server, .rank = setup->first_rank + i, .fd = -1};
    store_mapping(server, setup->processes_by_host);
    return server;
}

void mt_pmi1_destroy(struct mt_pmi1 *server) {
    if (!server)
        return;
    for (uint32_t i = 0; i < server->setup.local_count; i++) {
        mt_loop_close(server->loop, &server->clients[i].fd);
        MT_RELEASE(server->clients[i].line);
    }
    mt_names_release(&server->keys);
    mt_strings_release(&server->values);
    MT_RELEASE(server->new_keys);
    free(server->clients);
    free(server);
}

/* Takes over `line`. A client awaits each answer, so one always fits the socket's buffer. */
static void answer(const struct client *client, char *line) {
    if (client->fd >= 0)
        send(client->fd, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
    free(line);
}

/* The value of " name=value", for free(). */
static char *field(const char *line, const char *name) {
    const char *at = strstr(line, name);
    at = at ? at + strlen(name) : "";
    return mt_strndup(at, strcspn(at, " "));
}

static void handle_key(struct client *client, const char *line, bool is_put) {
    struct mt_pmi1 *server = client->server;
    char *key = field(line, " key="), *value = field(line, " value=");
    uint32_t id = mt_names_find(&server->keys, key);
    if (is_put) {
        store(server, key, value);
        mt_words_add(&server->new_keys, key);
        mt_words_add(&server->new_keys, value);
        answer(client, mt_strdup("cmd=put_result rc=0 msg=success\n"));
    } else if (id == MT_NONE) {
        answer(client, mt_strdup("cmd=get_result rc=-1 msg=key_not_found value=unknown\n"));
    } else {
        answer(client,
               mt_format("cmd=get_result rc=0 msg=success value=%s\n", server->values.at[id]));
    }
    free(key);
    free(value);
}

static void enter_barrier(struct mt_pmi1 *server) {
    if (++server->at_barrier < server->setup.local_count)
        return;
    mt_buf keys = server->new_keys;
    server->new_keys = (mt_buf){0};
    server->at_barrier = 0;
    server->setup.on_barrier(server->setup.context, mt_reader_of(keys.at, keys.count));
    MT_RELEASE(keys);
}

static void handle(struct client *client, const char *line) {
    const struct mt_pmi1_setup *setup = &client->server->setup;
    char *command = field(line, "cmd="), *exit_code = field(line, " exitcode=");
    if (strcmp(command, "init") == 0) {
        setup->on_event(setup->context, MT_CLIENT_JOINED, client->rank, 0);
        answer(client, mt_strdup("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n"));
    } else if (strcmp(command, "get_maxes") == 0) {
        answer(client,
               mt_format("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=%d\n", LONGEST_VALUE));
    } else if (strcmp(command, "get_appnum") == 0) {
        answer(client, mt_strdup("cmd=appnum appnum=0\n"));
    } else if (strcmp(command, "get_universe_size") == 0) {
        answer(client, mt_format("cmd=universe_size size=%u\n", setup->world_size));
    } else if (strcmp(command, "get_my_kvsname") == 0) {
        answer(client, mt_format("cmd=my_kvsname kvsname=%s\n", setup->name));
    } else if (strcmp(command, "put") == 0 || strcmp(command, "get") == 0) {
        handle_key(client, line, command[0] == 'p');
    } else if (strcmp(command, "barrier_in") == 0) {
        enter_barrier(client->server);
    } else if (strcmp(command, "finalize") == 0) {
        setup->on_event(setup->context, MT_CLIENT_FINALIZED, client->rank, 0);
        answer(client, mt_strdup("cmd=finalize_ack\n"));
    } else if (strcmp(command, "abort") == 0) {
        setup->on_event(setup->context, MT_CLIENT_ABORTED, client->rank,
                        (int)strtol(exit_code, NULL, 10));
    } else if (*command) {
        answer(client, mt_format("cmd=%.64s_result rc=-1 msg=not_supported\n", command));
    }
    free(command);
    free(exit_code);
}

static void on_request(void *context, int fd) {
    struct client *client = context;
    char data[LONGEST_LINE];
    ssize_t size = recv(fd, data, sizeof data, MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        mt_loop_close(client->server->loop, &client->fd);
    for (ssize_t i = 0; i < size; i++) {
        if (data[i] != '\n' && client->line.count < LONGEST_LINE)
            MT_PUSH(client->line, (uint8_t)data[i]);
        if (data[i] == '\n') {
            handle(client, mt_buf_text(&client->line));
            client->line.count = 0;
        }
    }
}

int mt_pmi1_connect(struct mt_pmi1 *server, uint32_t index) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;
    server->clients[index].fd = sockets[0];
    mt_loop_watch(server->loop, sockets[0], on_request, &server->clients[index]);
    return sockets[1];
}

void mt_pmi1_release_barrier(struct mt_pmi1 *server, struct mt_reader all_keys) {
    struct mt_words words = {(const char *)all_keys.at, all_keys.left};
    for (const char *key; (key = mt_words_next(&words));)
        store(server, key, mt_words_next(&words));
    for (uint32_t i = 0; i < server->setup.local_count; i++)
        answer(&server->clients[i], mt_strdup("cmd=barrier_out\n"));
}
