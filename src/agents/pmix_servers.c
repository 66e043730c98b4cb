#include "agents/pmix_servers.h"

#include "base/units.h"
#include "exec/keeper.h"
#include "exec/private_folder.h"
#include "pmi/pmix_server.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define LONGEST_IDLE_US (5 * MT_SECOND_US)

enum { MOST_TASKS = 256 }; /* for one server, since PMIx keeps a little of each */

struct mt_pmix_server {
    struct mt_services *services;
    struct mt_ticket ticket;
    struct mt_channel *channel;
    char *folder;
    enum { SERVING, RESETTING, IDLE, ENDING, ENDED } state;
    struct mt_pmix_user user;
    uint32_t tasks;
    int64_t end_at_us; /* unless it is serving by then */
};

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    struct mt_pmix_server *server = context;
    if (type == MT_CHANNEL_CLOSED && (server->state == RESETTING || server->state == IDLE))
        server->state = ENDING;
    else if (server->state == SERVING)
        server->user.on_frame(server->user.context, type, body);
    else if (server->state == RESETTING && type == MT_PMIX_IS_RESET)
        server->state = IDLE;
}

static void send_order(const struct mt_pmix_server *server, int socket) {
    static const char words[] = "/proc/self/exe\0" MT_PMIX_SERVER_ARGUMENT;
    struct mt_keeper *keeper = server->services->keeper;
    mt_buf command = {0};
    mt_command_encode(&command,
                      &(struct mt_command){.kind = MT_COMMAND_ARGV, .args = {words, sizeof words}});
    mt_put_text(mt_keeper_begin(keeper, MT_KEEPER_OWN_FOLDER, -1), server->folder);
    mt_put_order(
        mt_keeper_begin(keeper, MT_KEEPER_RUN, socket),
        &(struct mt_order){.ticket = server->ticket,
                           .instance = {.def_id = "(PMIx server)",
                                        .number = -1,
                                        .command = mt_reader_of(command.at, command.count)},
                           .placement = {.cpus = 1, .gpus = ""},
                           .background = MT_BACKGROUND_KILL,
                           .process = MT_HELPER_PROCESS,
                           .is_auxiliary = true,
                           .has_socket = true});
    mt_keeper_flush(keeper);
    MT_RELEASE(command);
}

static struct mt_pmix_server *start(struct mt_services *services, struct mt_error *error) {
    int sockets[2];
    char *folder = mt_private_folder_make();
    if (!folder || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        mt_error_set(error, "cannot start its PMIx server: %s", strerror(errno));
        if (folder)
            rmdir(folder);
        free(folder);
        return NULL;
    }
    struct mt_pmix_server *server = mt_alloc(1, sizeof *server);
    /* No task has an attempt 0. */
    *server = (struct mt_pmix_server){.services = services,
                                      .ticket = {MT_NONE - 1, services->pmix_servers_started++, 0},
                                      .folder = folder};
    server->channel = mt_channel_create(services->loop, sockets[0], on_frame, server);
    mt_put_text(mt_channel_begin(server->channel, MT_PMIX_START), folder);
    send_order(server, sockets[1]);
    services->processes++;
    MT_PUSH(services->pmix_servers, server);
    return server;
}

struct mt_pmix_server *mt_pmix_server_take(struct mt_services *services, struct mt_pmix_user user,
                                           struct mt_error *error) {
    struct mt_pmix_server *server = NULL;
    MT_EACH (other, services->pmix_servers)
        server = !server && (*other)->state == IDLE ? *other : server;
    if (!server && !(server = start(services, error)))
        return NULL;
    server->state = SERVING;
    server->user = user;
    server->tasks++;
    return server;
}

struct mt_channel *mt_pmix_server_channel(const struct mt_pmix_server *server) {
    return server->channel;
}

static void end(struct mt_pmix_server *server) {
    server->state = ENDING;
    mt_put_stop_request(mt_keeper_begin(server->services->keeper, MT_KEEPER_STOP, -1),
                        &(struct mt_stop){server->ticket, MT_OUTCOME_SUCCEEDED, SIGKILL, 0, ""});
}

static void destroy(struct mt_pmix_server *server) {
    mt_channel_destroy(server->channel);
    free(server->folder);
    free(server);
}

void mt_pmix_server_give_back(struct mt_pmix_server *server, bool has_gone_well) {
    if (server->state == ENDED) {
        destroy(server);
    } else if (has_gone_well && server->tasks < MOST_TASKS) {
        server->state = RESETTING;
        server->end_at_us = mt_now_us() + LONGEST_IDLE_US;
        mt_channel_begin(server->channel, MT_PMIX_RESET);
    } else {
        end(server);
    }
}

void mt_pmix_servers_note_end(struct mt_services *services, const struct mt_result *result) {
    size_t place = 0;
    while (!mt_ticket_equal(services->pmix_servers.at[place]->ticket, result->ticket))
        place++;
    struct mt_pmix_server *server = services->pmix_servers.at[place];
    services->pmix_servers.at[place] = services->pmix_servers.at[--services->pmix_servers.count];
    mt_put_text(mt_keeper_begin(services->keeper, MT_KEEPER_DROP_FOLDER, -1), server->folder);
    if (server->state != SERVING) {
        destroy(server);
        return;
    }
    server->state = ENDED;
    /* Otherwise the keeper has stopped it, together with the task. */
    if (result->outcome == MT_OUTCOME_FAILED)
        server->user.on_failure(server->user.context, result->reason);
}

int64_t mt_pmix_servers_step(struct mt_services *services, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    MT_EACH (each, services->pmix_servers) {
        struct mt_pmix_server *server = *each;
        bool is_spare = server->state == RESETTING || server->state == IDLE;
        if (is_spare && now_us >= server->end_at_us)
            end(server);
        else if (is_spare)
            wake_us = MT_MIN(wake_us, server->end_at_us);
        mt_channel_flush(server->channel);
    }
    return wake_us;
}

void mt_pmix_servers_release(struct mt_services *services) {
    MT_EACH (server, services->pmix_servers)
        destroy(*server);
    MT_RELEASE(services->pmix_servers);
}
