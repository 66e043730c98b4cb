/* Makes a task's processes one MPI world. Each is offered PMIx and PMI, and its MPI library takes
 * the one that it speaks.
 *
 * The first member on each host runs the PMIx server and passes its variables to the members
 * beside it. Fences and barriers are gathered at the root. Members send each other these frames
 * from their loops, so no thread and no sub-communicator is needed. */
#include "agents/gang_state.h"
#include "agents/pmix_servers.h"
#include "base/hash.h"
#include "exec/private_folder.h"
#include "pmi/pmi_server.h"
#include "pmi/pmix_server.h"

#include <inttypes.h>

enum protocol { PMIX, PMI, PROTOCOL_COUNT };

/* Each frame holds a number, then data. */
enum frame {
    FRAME_ENV = 1,  /* a rank; its PMIx variables */
    FRAME_GATHER,   /* a protocol; one member's part of a fence or a barrier */
    FRAME_GATHERED, /* a protocol; all the parts */
    FRAME_HOST_KEY, /* nothing; a key that PMI-2 shares within a host */
    FRAME_FETCH,    /* the member that asks; the body of MT_PMIX_FETCH */
    FRAME_FETCHED,  /* nothing; the body of MT_PMIX_FETCHED */
};

struct gathering {
    mt_buf data;
    size_t parts;
};

struct mt_wiring {
    struct mt_gang *gang;
    char *name;
    struct mt_pmix_server *server;
    struct mt_pmi *pmi;
    mt_ids processes_by_host;
    uint32_t host_index;
    size_t unstarted;
    struct gathering gatherings[PROTOCOL_COUNT];
    bool has_started;
    mt_buf early_frames; /* from members that were told to go before this one */
};

static bool leads_host(const struct mt_gang *gang, size_t member) {
    return member == 0 || gang->members.at[member].host_id != gang->members.at[member - 1].host_id;
}

static void start_process(struct mt_wiring *wiring, uint32_t rank, struct mt_reader pmix_env) {
    struct mt_gang *gang = wiring->gang;
    wiring->unstarted--;
    if (gang->is_stopped)
        return;
    int socket = mt_pmi_connect(wiring->pmi, rank - gang->first_process);
    if (socket < 0) {
        mt_gang_fail(gang, rank, -1, "the agent has run out of file descriptors");
        return;
    }
    mt_buf env = {0};
    mt_buf_add(&env, pmix_env.at, pmix_env.left);
    mt_buf_printf(&env, "PMI_FD=3%cPMI_RANK=%u%cPMI_SIZE=%u%c", 0, rank, 0, gang->process_count, 0);
    /* Without this, Open MPI 4 ignores the server and each process is a world of one. */
    mt_words_add(&env, "OMPI_MCA_schizo=ompi");
    /* Our PMIx server offers only the hash data store, whatever the site prefers. */
    mt_words_add(&env, "PMIX_MCA_gds=hash");
    /* Open MPI's PSM2 transport needs a key that is the world's own. */
    mt_buf_printf(&env, "OMPI_MCA_orte_precondition_transports=%016" PRIx64 "-%016" PRIx64 "%c",
                  gang->layout.secret[2], gang->layout.secret[3], 0);
    /* MPICH 5 refuses to choose between PMI and PMIx by itself. */
    if (!getenv("MPIR_CVAR_PMI_VERSION"))
        mt_words_add(&env, "MPIR_CVAR_PMI_VERSION=1");
    if (gang->layout.is_crowded)
        mt_words_add(&env, "OMPI_MCA_mpi_yield_when_idle=1");
    mt_private_folder_add_settings(gang->private_dir, &env);
    mt_gang_start_process(gang, rank - gang->first_process, NULL, mt_words_of(&env), socket);
    MT_RELEASE(env);
}

static void on_frame(struct mt_wiring *wiring, struct mt_reader frame);

static void send_to_member(struct mt_wiring *wiring, uint32_t member, enum frame type,
                           uint32_t number, struct mt_reader data) {
    const struct mt_gang *gang = wiring->gang;
    mt_buf own = {0}, *out = &own;
    if (member != gang->layout.own_index)
        out = mt_gang_to_member(gang, member);
    mt_put_uint(out, type);
    mt_put_uint(out, number);
    mt_buf_add(out, data.at, data.left);
    if (out == &own)
        on_frame(wiring, mt_reader_of(own.at, own.count));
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
        if (protocol == PMI || leads_host(gang, member))
            send_to_member(wiring, member, FRAME_GATHERED, protocol,
                           mt_reader_of(all.at, all.count));
    MT_RELEASE(all);
}

static mt_buf *to_server(struct mt_wiring *wiring, enum mt_pmix_frame type, struct mt_reader body) {
    mt_buf *out = mt_channel_begin(mt_pmix_server_channel(wiring->server), (uint8_t)type);
    mt_buf_add(out, body.at, body.left);
    return out;
}

static void on_frame(struct mt_wiring *wiring, struct mt_reader frame) {
    enum frame type = (enum frame)mt_get_uint(&frame);
    uint32_t number = mt_get_u32(&frame);
    /* Its server may have gone on to another task. */
    if (wiring->gang->has_ended)
        return;
    if (type == FRAME_ENV) {
        start_process(wiring, number, frame);
    } else if (type == FRAME_GATHER) {
        gather(wiring, (enum protocol)number, frame);
    } else if (type == FRAME_GATHERED && number == PMI) {
        mt_pmi_release_barrier(wiring->pmi, frame);
    } else if (type == FRAME_GATHERED) {
        to_server(wiring, MT_PMIX_FENCED, frame);
    } else if (type == FRAME_HOST_KEY) {
        mt_pmi_add_host_key(wiring->pmi, frame);
    } else if (type == FRAME_FETCHED) {
        to_server(wiring, MT_PMIX_FETCHED, frame);
    } else {
        mt_put_uint(to_server(wiring, MT_PMIX_SUPPLY, frame), number);
    }
}

static void on_barrier(void *context, struct mt_reader new_keys) {
    send_to_member(context, 0, FRAME_GATHER, PMI, new_keys);
}

static void on_host_key(void *context, struct mt_reader key) {
    struct mt_wiring *wiring = context;
    const struct mt_gang *gang = wiring->gang;
    for (uint32_t member = 0; member < gang->members.count; member++)
        if (gang->members.at[member].host_id == mt_gang_self(gang)->host_id)
            send_to_member(wiring, member, FRAME_HOST_KEY, 0, key);
}

static void on_rejected(void *context, uint32_t rank, const char *reason) {
    mt_gang_fail(((struct mt_wiring *)context)->gang, rank, -1, reason);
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

static uint32_t server_of(const struct mt_gang *gang, uint32_t rank) {
    uint32_t member = member_of(gang, rank);
    while (!leads_host(gang, member))
        member--;
    return member;
}

static void on_server_frame(void *context, uint8_t type, struct mt_reader body) {
    struct mt_wiring *wiring = context;
    if (type == MT_PMIX_ENV) {
        uint32_t rank = mt_get_u32(&body);
        send_to_member(wiring, member_of(wiring->gang, rank), FRAME_ENV, rank, body);
    } else if (type == MT_PMIX_FENCE) {
        send_to_member(wiring, 0, FRAME_GATHER, PMIX, body);
    } else if (type == MT_PMIX_FETCH) {
        struct mt_reader request = body;
        send_to_member(wiring, server_of(wiring->gang, mt_get_u32(&request)), FRAME_FETCH,
                       wiring->gang->layout.own_index, body);
    } else if (type == MT_PMIX_SUPPLIED) {
        uint32_t asker = mt_get_u32(&body);
        send_to_member(wiring, asker, FRAME_FETCHED, 0, body);
    } else if (type == MT_PMIX_REJECTED) {
        on_rejected(wiring, MT_NONE, mt_get_text(&body));
    } else if (type == MT_PMIX_EVENT) {
        enum mt_client_event event = (enum mt_client_event)mt_get_uint(&body);
        uint32_t rank = mt_get_u32(&body);
        on_client_event(wiring, event, rank, (int)mt_get_int(&body));
    }
}

static void on_server_failure(void *context, const char *cause) {
    struct mt_gang *gang = ((struct mt_wiring *)context)->gang;
    char *reason = mt_format("its PMIx server on %s ended: %s", mt_gang_self(gang)->host, cause);
    mt_gang_fail(gang, MT_NONE, -1, reason);
    free(reason);
}

static bool set_up_server(struct mt_wiring *wiring, struct mt_error *error) {
    struct mt_gang *gang = wiring->gang;
    wiring->server = mt_pmix_server_take(
        gang->services, (struct mt_pmix_user){on_server_frame, on_server_failure, wiring}, error);
    if (!wiring->server)
        return false;
    mt_buf *out = to_server(wiring, MT_PMIX_SETUP, mt_reader_of(NULL, 0));
    mt_put_text(out, wiring->name);
    mt_put_text(out, gang->private_dir);
    mt_put_uint(out, wiring->host_index);
    struct mt_map seen = {0};
    for (size_t member = 0, host = 0; member < gang->members.count; member++) {
        if (!leads_host(gang, member))
            continue;
        /* Two jobs on one machine have a server each, which PMIx tells apart only by name. */
        const char *name = gang->members.at[member].host;
        uint32_t earlier = mt_map_tally(&seen, mt_hash_text(name));
        char *unique = earlier > 0 ? mt_format("part%u-%s", earlier + 1, name) : mt_strdup(name);
        mt_put_text(out, unique);
        mt_put_uint(out, wiring->processes_by_host.at[host++]);
        free(unique);
    }
    mt_map_release(&seen);
    return true;
}

static struct mt_wiring *wiring_of(struct mt_gang *gang) {
    if (!gang->wiring) {
        gang->wiring = mt_alloc(1, sizeof *gang->wiring);
        gang->wiring->gang = gang;
    }
    return gang->wiring;
}

void mt_gang_wire(struct mt_gang *gang, struct mt_reader frame) {
    if (gang->command.launch == MT_LAUNCH_ROOT) {
        mt_nested_release_shell(gang, mt_get_u32(&frame));
        return;
    }
    struct mt_wiring *wiring = wiring_of(gang);
    if (wiring->has_started)
        on_frame(wiring, frame);
    else
        mt_put_bytes(&wiring->early_frames, frame.at, frame.left);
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
    struct mt_wiring *wiring = wiring_of(gang);
    /* A PMIx server believes the user id that a client states, so the name is what keeps other
     * users out. It must appear on no command line and in no file that they can list. */
    wiring->name = mt_format("mtsched.%016" PRIx64 "%016" PRIx64, gang->layout.secret[0],
                             gang->layout.secret[1]);
    wiring->unstarted = gang->placements.count;
    for (size_t member = 0; member < gang->members.count; member++) {
        if (leads_host(gang, member))
            MT_PUSH(wiring->processes_by_host, 0);
        MT_LAST(wiring->processes_by_host) += gang->members.at[member].processes;
        if (member == gang->layout.own_index)
            wiring->host_index = (uint32_t)wiring->processes_by_host.count - 1;
    }
    wiring->pmi = mt_pmi_create(
        gang->services->loop,
        &(struct mt_pmi_setup){wiring->name, gang->first_process, mt_gang_self(gang)->processes,
                               gang->process_count, &wiring->processes_by_host, on_client_event,
                               on_rejected, on_barrier, on_host_key, wiring});
    if (!mt_pmix_is_built_in())
        start_process(wiring, 0, mt_reader_of(NULL, 0));
    else if (leads_host(gang, gang->layout.own_index) && !set_up_server(wiring, error))
        return false;
    wiring->has_started = true;
    struct mt_reader early = mt_reader_of(wiring->early_frames.at, wiring->early_frames.count);
    while (early.left > 0)
        on_frame(wiring, mt_get_bytes(&early));
    return true;
}

void mt_wiring_destroy(struct mt_wiring *wiring) {
    if (!wiring)
        return;
    mt_wiring_end(wiring, false);
    mt_pmi_destroy(wiring->pmi);
    for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        MT_RELEASE(wiring->gatherings[protocol].data);
    MT_RELEASE(wiring->processes_by_host);
    MT_RELEASE(wiring->early_frames);
    free(wiring->name);
    free(wiring);
}

bool mt_wiring_has_processes_to_start(const struct mt_wiring *wiring) {
    return wiring->unstarted > 0;
}

void mt_wiring_end(struct mt_wiring *wiring, bool has_succeeded) {
    if (!wiring || !wiring->server)
        return;
    mt_pmix_server_give_back(wiring->server, has_succeeded);
    wiring->server = NULL;
}
