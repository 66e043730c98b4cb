/* Makes a task's processes one MPI world. Each is offered PMIx and PMI-1, and its MPI library
 * takes the one that it speaks.
 *
 * The first member on each host runs the PMIx server and passes its variables to the members
 * beside it. Fences and barriers are gathered at the root, over the sub-communicator. */
#include "agents/gang_state.h"
#include "agents/pmi1.h"
#include "agents/pmix_server.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum protocol { PMIX, PMI1, PROTOCOL_COUNT };
enum team_frame { TEAM_ENV = 1, TEAM_GATHER, TEAM_GATHERED };

struct gathering {
    mt_buf data;
    size_t parts;
    bool is_awaited;
};

struct mt_wiring {
    struct mt_gang *gang;
    char *name;
    struct mt_channel *pmix;
    struct mt_pmi1 *pmi1;
    mt_ids processes_by_host;
    uint32_t host_index;
    size_t unstarted;
    struct gathering gatherings[PROTOCOL_COUNT];
    bool is_expecting;
};

static bool leads_host(const struct mt_gang *gang, size_t member) {
    return member == 0 || gang->members.at[member].host_id != gang->members.at[member - 1].host_id;
}

static void update_expectation(struct mt_wiring *wiring) {
    wiring->is_expecting = !wiring->gang->is_stopped &&
                           (wiring->unstarted > 0 || wiring->gatherings[PMIX].is_awaited ||
                            wiring->gatherings[PMI1].is_awaited);
}

static void start_process(struct mt_wiring *wiring, uint32_t rank, struct mt_reader pmix_env) {
    struct mt_gang *gang = wiring->gang;
    wiring->unstarted--;
    if (gang->is_stopped)
        return;
    int socket = mt_pmi1_connect(wiring->pmi1, rank - gang->first_process);
    if (socket < 0) {
        mt_gang_fail(gang, rank, -1, "the agent has run out of file descriptors");
        return;
    }
    mt_buf env = {0};
    mt_buf_add(&env, pmix_env.at, pmix_env.left);
    mt_buf_printf(&env, "PMI_FD=3%cPMI_RANK=%u%cPMI_SIZE=%u%c", 0, rank, 0, gang->process_count, 0);
    /* Without this, Open MPI 4 ignores the server and each process is a world of one. */
    mt_words_add(&env, "OMPI_MCA_schizo=ompi");
    if (gang->plan.is_crowded)
        mt_words_add(&env, "OMPI_MCA_mpi_yield_when_idle=1");
    mt_gang_add_private_dir_settings(gang, &env);
    mt_gang_start_process(gang, rank - gang->first_process, NULL, mt_words_of(&env), socket);
    MT_RELEASE(env);
}

static void on_team_frame(void *context, uint32_t member, uint8_t type, struct mt_reader body);

static void send_to_member(struct mt_wiring *wiring, uint32_t member, enum team_frame type,
                           uint32_t number, struct mt_reader data) {
    mt_buf own = {0};
    bool is_own = member == wiring->gang->plan.own_index;
    mt_buf *out = is_own ? &own : mt_team_begin(wiring->gang->team, member, (uint8_t)type);
    mt_put_uint(out, number);
    mt_buf_add(out, data.at, data.left);
    if (is_own)
        on_team_frame(wiring, member, (uint8_t)type, mt_reader_of(own.at, own.count));
    MT_RELEASE(own);
}

static void gather(struct mt_wiring *wiring, enum protocol protocol, struct mt_reader part) {
    const struct mt_gang *gang = wiring->gang;
    struct gathering *gathering = &wiring->gatherings[protocol];
    mt_buf_add(&gathering->data, part.at, part.left);
    if (++gathering->parts <
        (protocol == PMIX ? wiring->processes_by_host.count : gang->members.count))
        return;
    mt_buf all = gathering->data;
    gathering->data = (mt_buf){0};
    gathering->parts = 0;
    for (uint32_t member = 0; member < gang->members.count; member++)
        if (protocol == PMI1 || leads_host(gang, member))
            send_to_member(wiring, member, TEAM_GATHERED, protocol,
                           mt_reader_of(all.at, all.count));
    MT_RELEASE(all);
}

static void on_team_frame(void *context, uint32_t member, uint8_t type, struct mt_reader body) {
    struct mt_wiring *wiring = context;
    uint32_t number = mt_get_u32(&body);
    (void)member;
    if (type == TEAM_ENV) {
        start_process(wiring, number, body);
    } else if (type == TEAM_GATHER) {
        gather(wiring, (enum protocol)number, body);
    } else {
        wiring->gatherings[number].is_awaited = false;
        if (number == PMIX)
            mt_buf_add(mt_channel_begin(wiring->pmix, MT_PMIX_FENCED), body.at, body.left);
        else
            mt_pmi1_release_barrier(wiring->pmi1, body);
    }
    update_expectation(wiring);
}

static void contribute(struct mt_wiring *wiring, enum protocol protocol, struct mt_reader data) {
    wiring->gatherings[protocol].is_awaited = true;
    send_to_member(wiring, 0, TEAM_GATHER, protocol, data);
}

static void on_barrier(void *context, struct mt_reader new_keys) {
    contribute(context, PMI1, new_keys);
}

static void on_client_event(void *context, enum mt_client_event event, uint32_t rank, int status) {
    struct mt_wiring *wiring = context;
    struct mt_result about = mt_result_of(wiring->gang->order.ticket, MT_OUTCOME_FAILED, NULL);
    about.process = rank;
    if (event != MT_CLIENT_ABORTED) {
        mt_gang_tell(wiring->gang, event == MT_CLIENT_JOINED ? MT_NEWS_JOINED : MT_NEWS_FINALIZED,
                     &about);
        return;
    }
    char *reason = mt_format("called MPI_Abort with code %d", status);
    mt_gang_fail(wiring->gang, rank, status & 0xff, reason);
    free(reason);
}

static uint32_t member_of(const struct mt_gang *gang, uint32_t rank) {
    uint32_t member = 0;
    for (; rank >= gang->members.at[member].processes; member++)
        rank -= gang->members.at[member].processes;
    return member;
}

static void on_server_frame(void *context, uint8_t type, struct mt_reader body) {
    struct mt_wiring *wiring = context;
    if (type == MT_PMIX_ENV) {
        uint32_t rank = mt_get_u32(&body);
        send_to_member(wiring, member_of(wiring->gang, rank), TEAM_ENV, rank, body);
    } else if (type == MT_PMIX_FENCE) {
        contribute(wiring, PMIX, body);
    } else if (type == MT_PMIX_EVENT) {
        enum mt_client_event event = (enum mt_client_event)mt_get_uint(&body);
        uint32_t rank = mt_get_u32(&body);
        on_client_event(wiring, event, rank, (int)mt_get_int(&body));
    }
}

static bool start_server(struct mt_wiring *wiring, struct mt_error *error) {
    static const char words[] = "/proc/self/exe\0" MT_PMIX_SERVER_ARGUMENT;
    struct mt_gang *gang = wiring->gang;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return mt_fail(error, "cannot start its PMIx server: %s", strerror(errno));
    mt_gang_start_helper(
        gang, &(struct mt_command){.kind = MT_COMMAND_ARGV, .args = {words, sizeof words}},
        sockets[1]);
    wiring->pmix = mt_channel_create(gang->services->loop, sockets[0], on_server_frame, wiring);
    mt_buf *out = mt_channel_begin(wiring->pmix, MT_PMIX_SETUP);
    mt_put_text(out, wiring->name);
    mt_put_text(out, gang->private_dir);
    mt_put_uint(out, wiring->host_index);
    for (size_t member = 0, host = 0; member < gang->members.count; member++) {
        if (leads_host(gang, member)) {
            mt_put_text(out, gang->members.at[member].host);
            mt_put_uint(out, wiring->processes_by_host.at[host++]);
        }
    }
    return true;
}

bool mt_wiring_start(struct mt_gang *gang, struct mt_error *error) {
    if (!mt_pmix_is_built_in() && gang->process_count > 1)
        return mt_fail(
            error,
            "this mtsched was built without PMIx, so it cannot start processes as one MPI world; "
            "use \"launch\": \"each\" for plain programs, \"launch\": \"root\" with your own "
            "mpirun, or rebuild with PMIx");
    if (!mt_gang_make_private_dir(gang, error))
        return false;
    struct mt_wiring *wiring = gang->wiring = mt_alloc(1, sizeof *wiring);
    wiring->gang = gang;
    /* A PMIx server believes the user id that a client states, so the name is what keeps other
     * users out. It must appear on no command line and in no file that they can list. */
    wiring->name =
        mt_format("mtsched.%016" PRIx64 "%016" PRIx64, gang->plan.secret[0], gang->plan.secret[1]);
    wiring->unstarted = gang->placements.count;
    for (size_t member = 0; member < gang->members.count; member++) {
        if (leads_host(gang, member))
            MT_PUSH(wiring->processes_by_host, 0);
        MT_LAST(wiring->processes_by_host) += gang->members.at[member].processes;
        if (member == gang->plan.own_index)
            wiring->host_index = (uint32_t)wiring->processes_by_host.count - 1;
    }
    wiring->pmi1 = mt_pmi1_create(
        gang->services->loop,
        &(struct mt_pmi1_setup){wiring->name, gang->first_process, mt_gang_self(gang)->processes,
                                gang->process_count, &wiring->processes_by_host, on_client_event,
                                on_barrier, wiring});
    if (gang->team)
        mt_team_listen(gang->team, on_team_frame, wiring);
    if (!mt_pmix_is_built_in())
        start_process(wiring, 0, mt_reader_of(NULL, 0));
    return !mt_pmix_is_built_in() || !leads_host(gang, gang->plan.own_index) ||
           start_server(wiring, error);
}

void mt_wiring_destroy(struct mt_wiring *wiring) {
    if (!wiring)
        return;
    mt_channel_destroy(wiring->pmix);
    mt_pmi1_destroy(wiring->pmi1);
    for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        MT_RELEASE(wiring->gatherings[protocol].data);
    MT_RELEASE(wiring->processes_by_host);
    free(wiring->name);
    free(wiring);
}

bool mt_wiring_has_processes_to_start(const struct mt_wiring *wiring) {
    return wiring->unstarted > 0;
}

int64_t mt_wiring_step(struct mt_wiring *wiring, int64_t now_us) {
    update_expectation(wiring);
    int64_t wake_us = wiring->gang->team
                          ? mt_team_step(wiring->gang->team, now_us, &wiring->is_expecting)
                          : MT_NEVER;
    if (wiring->pmix)
        mt_channel_flush(wiring->pmix);
    return wake_us;
}
