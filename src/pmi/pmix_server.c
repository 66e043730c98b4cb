#include "pmi/pmix_server.h"

#include "base/text.h"

#ifndef MT_HAVE_PMIX

bool mt_pmix_is_built_in(void) {
    return false;
}

int mt_pmix_serve(void) {
    mt_say("built without PMIx");
    return EXIT_FAILURE;
}

#else

#include "os/channel.h"
#include "os/files.h"
#include "pmi/pmi_server.h"

#include <pmix.h>
#include <pmix_server.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { AGENT_SOCKET = 3 };

/* A request for data, which PMIx waits for. */
struct request {
    pmix_modex_cbfunc_t done;
    void *context;
};

/* Global, because PMIx calls back, on its own thread, with no context of ours. */
static struct {
    char *folder;
    bool has_started;
    pmix_nspace_t name;
    uint32_t size, first_local, local_count;
    pthread_mutex_t lock;           /* guards the socket and the lists */
    MT_VEC(struct request) fences;  /* oldest first */
    MT_VEC(struct request) fetches; /* by number */
    mt_ids free_numbers;
    atomic_uint supplies; /* that PMIx has yet to answer */
} server = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Takes over `body`. The agent always reads, so writing may block. */
static void tell_agent(enum mt_pmix_frame type, mt_buf body) {
    mt_buf frame = {0};
    size_t begun_at = mt_frame_begin(&frame, (uint8_t)type);
    mt_buf_add(&frame, body.at, body.count);
    mt_frame_end(&frame, begun_at);
    pthread_mutex_lock(&server.lock);
    mt_write_all(AGENT_SOCKET, frame.at, frame.count);
    pthread_mutex_unlock(&server.lock);
    MT_RELEASE(frame);
    MT_RELEASE(body);
}

static pmix_status_t tell_event(enum mt_client_event event, const pmix_proc_t *client, int status) {
    mt_buf body = {0};
    mt_put_uint(&body, event);
    mt_put_uint(&body, client->rank);
    mt_put_int(&body, status);
    tell_agent(MT_PMIX_EVENT, body);
    return PMIX_OPERATION_SUCCEEDED;
}

static pmix_status_t on_connected(const pmix_proc_t *client, void *object, pmix_op_cbfunc_t done,
                                  void *context) {
    (void)object, (void)done, (void)context;
    return tell_event(MT_CLIENT_JOINED, client, 0);
}

static pmix_status_t on_finalized(const pmix_proc_t *client, void *object, pmix_op_cbfunc_t done,
                                  void *context) {
    (void)object, (void)done, (void)context;
    return tell_event(MT_CLIENT_FINALIZED, client, 0);
}

static pmix_status_t on_abort(const pmix_proc_t *client, void *object, int status,
                              const char message[], pmix_proc_t targets[], size_t target_count,
                              pmix_op_cbfunc_t done, void *context) {
    (void)object, (void)message, (void)targets, (void)target_count;
    tell_event(MT_CLIENT_ABORTED, client, status);
    done(PMIX_SUCCESS, context);
    return PMIX_SUCCESS;
}

static void answer(struct request request, pmix_status_t status, struct mt_reader data) {
    mt_buf copy = {0};
    mt_buf_add(&copy, data.at, data.left);
    request.done(status, (const char *)copy.at, copy.count, request.context, free, copy.at);
}

static bool is_local(uint32_t rank) {
    return rank >= server.first_local && rank - server.first_local < server.local_count;
}

/* The hosts match their fences by order alone, so a fence must span the whole world or one host. */
static pmix_status_t on_fence(const pmix_proc_t members[], size_t member_count,
                              const pmix_info_t info[], size_t info_count, char *data, size_t size,
                              pmix_modex_cbfunc_t done, void *context) {
    (void)info, (void)info_count;
    bool is_whole = member_count >= server.size, stays_here = true;
    for (size_t i = 0; i < member_count; i++) {
        is_whole |= members[i].rank == PMIX_RANK_WILDCARD;
        stays_here &= is_local(members[i].rank);
    }
    if (!is_whole && stays_here) {
        answer((struct request){done, context}, PMIX_SUCCESS, mt_reader_of(data, size));
        return PMIX_SUCCESS;
    }
    mt_buf body = {0};
    if (!is_whole) {
        mt_put_text(&body, "it asked PMIx for a fence of only some of its processes on several "
                           "hosts, which mtsched does not serve");
        tell_agent(MT_PMIX_REJECTED, body);
        return PMIX_SUCCESS; /* the fence never completes, since the task is ended */
    }
    pthread_mutex_lock(&server.lock);
    MT_PUSH(server.fences, (struct request){done, context});
    pthread_mutex_unlock(&server.lock);
    mt_buf_add(&body, data, size);
    tell_agent(MT_PMIX_FENCE, body);
    return PMIX_SUCCESS;
}

static void finish_fence(struct mt_reader all) {
    pthread_mutex_lock(&server.lock);
    MT_ASSERT(server.fences.count > 0);
    struct request fence = server.fences.at[0];
    memmove(server.fences.at, server.fences.at + 1, --server.fences.count * sizeof fence);
    pthread_mutex_unlock(&server.lock);
    answer(fence, PMIX_SUCCESS, all);
}

/* Where no fence has carried a process's addresses, its peers fetch them from its host's server. */
static pmix_status_t on_fetch(const pmix_proc_t *wanted, const pmix_info_t info[],
                              size_t info_count, pmix_modex_cbfunc_t done, void *context) {
    (void)info, (void)info_count;
    if (strcmp(wanted->nspace, server.name) != 0 || wanted->rank >= server.size ||
        is_local(wanted->rank))
        return PMIX_ERR_NOT_FOUND;
    pthread_mutex_lock(&server.lock);
    if (server.free_numbers.count == 0) {
        MT_PUSH(server.free_numbers, (uint32_t)server.fetches.count);
        MT_PUSH(server.fetches, (struct request){0});
    }
    uint32_t number = server.free_numbers.at[--server.free_numbers.count];
    server.fetches.at[number] = (struct request){done, context};
    pthread_mutex_unlock(&server.lock);
    mt_buf body = {0};
    mt_put_uint(&body, wanted->rank);
    mt_put_uint(&body, number);
    tell_agent(MT_PMIX_FETCH, body);
    return PMIX_SUCCESS;
}

static void finish_fetch(struct mt_reader in) {
    uint32_t number = mt_get_u32(&in);
    pmix_status_t status = (pmix_status_t)mt_get_int(&in);
    pthread_mutex_lock(&server.lock);
    MT_ASSERT(number < server.fetches.count);
    struct request fetch = server.fetches.at[number];
    MT_PUSH(server.free_numbers, number);
    pthread_mutex_unlock(&server.lock);
    answer(fetch, status, in);
}

/* `context` is the start of the frame, which this takes over. */
static void on_supplied(pmix_status_t status, char *data, size_t size, void *context) {
    mt_buf *body = context;
    mt_put_int(body, status);
    mt_buf_add(body, data, size);
    tell_agent(MT_PMIX_SUPPLIED, *body);
    free(body);
    server.supplies--;
}

/* PMIx holds the request until that process has committed its data. */
static void supply(struct mt_reader in) {
    pmix_proc_t wanted = {.rank = mt_get_u32(&in)};
    memcpy(wanted.nspace, server.name, sizeof wanted.nspace);
    uint32_t number = mt_get_u32(&in), asker = mt_get_u32(&in);
    mt_buf *body = mt_alloc(1, sizeof *body);
    mt_put_uint(body, asker);
    mt_put_uint(body, number);
    server.supplies++;
    pmix_status_t status = PMIx_server_dmodex_request(&wanted, on_supplied, body);
    if (status != PMIX_SUCCESS)
        on_supplied(status, NULL, 0, body);
}

static void require(pmix_status_t status, const char *step) {
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return;
    char *cause = mt_format("its PMIx server failed: %s: %s", step, PMIx_Error_string(status));
    mt_buf body = {0};
    mt_put_text(&body, cause);
    tell_agent(MT_PMIX_REJECTED, body);
    _Exit(EXIT_FAILURE);
}

typedef MT_VEC(pmix_info_t) info_list;

static void add_info(info_list *list, const char *key, const void *value, pmix_data_type_t type) {
    MT_PUSH(*list, (pmix_info_t){0});
#if PMIX_VERSION_MAJOR >= 5 || (PMIX_VERSION_MAJOR == 4 && PMIX_VERSION_MINOR >= 2)
    PMIx_Info_load(&MT_LAST(*list), key, value, type);
#else
    PMIX_INFO_LOAD(&MT_LAST(*list), key, value, type);
#endif
}

struct layout {
    const char *name, *folder, *own_host;
    uint32_t size, first_local, local_count;
    mt_buf hosts, ranks; /* "a,b" and "0,1;2" */
};

static struct layout read_layout(struct mt_reader in) {
    struct layout layout = {.name = mt_get_text(&in)};
    layout.folder = mt_get_text(&in);
    uint32_t own_index = mt_get_u32(&in);
    for (uint32_t index = 0; in.left > 0; index++) {
        const char *host = mt_get_text(&in);
        uint32_t count = mt_get_u32(&in);
        if (index == own_index) {
            layout.own_host = host;
            layout.first_local = layout.size;
            layout.local_count = count;
        }
        mt_buf_printf(&layout.hosts, "%s%s", index > 0 ? "," : "", host);
        for (uint32_t i = 0; i < count; i++)
            mt_buf_printf(&layout.ranks, "%s%u", i > 0 ? "," : index > 0 ? ";" : "", layout.size++);
    }
    return layout;
}

static void start_library(const struct layout *layout) {
    static pmix_server_module_t callbacks = {.client_connected = on_connected,
                                             .client_finalized = on_finalized,
                                             .abort = on_abort,
                                             .fence_nb = on_fence,
                                             .direct_modex = on_fetch};
    static info_list settings; /* PMIx may refer to them for as long as it runs */
    add_info(&settings, PMIX_SERVER_TMPDIR, server.folder, PMIX_STRING);
    add_info(&settings, PMIX_SYSTEM_TMPDIR, server.folder, PMIX_STRING);
    add_info(&settings, PMIX_HOSTNAME, layout->own_host, PMIX_STRING);
    /* The server's own name would otherwise be made of its host and its process id. */
    char *own_name = mt_format("%s.server", layout->name);
    add_info(&settings, PMIX_SERVER_NSPACE, own_name, PMIX_STRING);
    add_info(&settings, PMIX_SERVER_RANK, &layout->first_local, PMIX_PROC_RANK);
    free(own_name);
#ifdef PMIX_SERVER_SHARE_TOPOLOGY
    /* Otherwise each process of each task would discover the topology for itself. */
    add_info(&settings, PMIX_SERVER_SHARE_TOPOLOGY, &(bool){true}, PMIX_BOOL);
#endif
    require(PMIx_server_init(&callbacks, settings.at, settings.count), "PMIx_server_init");
    server.has_started = true;
}

static void register_world(struct layout *layout) {
    info_list job = {0}; /* never freed, since PMIx may refer to it */
    char *node_map, *process_map;
    require(PMIx_generate_regex(mt_buf_text(&layout->hosts), &node_map), "PMIx_generate_regex");
    require(PMIx_generate_ppn(mt_buf_text(&layout->ranks), &process_map), "PMIx_generate_ppn");
    uint32_t zero = 0, one = 1;
    bool yes = true;
    add_info(&job, PMIX_JOBID, layout->name, PMIX_STRING);
    add_info(&job, PMIX_JOB_SIZE, &layout->size, PMIX_UINT32);
    add_info(&job, PMIX_UNIV_SIZE, &layout->size, PMIX_UINT32);
    add_info(&job, PMIX_MAX_PROCS, &layout->size, PMIX_UINT32);
    add_info(&job, PMIX_JOB_NUM_APPS, &one, PMIX_UINT32);
    add_info(&job, PMIX_APPNUM, &zero, PMIX_UINT32);
    add_info(&job, PMIX_TMPDIR, layout->folder, PMIX_STRING);
    add_info(&job, PMIX_NSDIR, layout->folder, PMIX_STRING);
    add_info(&job, PMIX_TDIR_RMCLEAN, &yes, PMIX_BOOL);
#if PMIX_VERSION_MAJOR >= 4
    pmix_data_type_t map_type = PMIX_REGEX;
#else
    pmix_data_type_t map_type = PMIX_STRING;
#endif
    add_info(&job, PMIX_NODE_MAP, node_map, map_type);
    add_info(&job, PMIX_PROC_MAP, process_map, map_type);
    require(PMIx_server_register_nspace(server.name, (int)layout->local_count, job.at, job.count,
                                        NULL, NULL),
            "PMIx_server_register_nspace");
    free(node_map);
    free(process_map);
}

static void set_up(struct mt_reader in) {
    struct layout layout = read_layout(in);
    PMIX_LOAD_NSPACE(server.name, layout.name);
    server.size = layout.size;
    server.first_local = layout.first_local;
    server.local_count = layout.local_count;
    if (!server.has_started)
        start_library(&layout);
    register_world(&layout);
    for (uint32_t rank = layout.first_local; rank < layout.first_local + layout.local_count;
         rank++) {
        pmix_proc_t client = {.rank = rank};
        PMIX_LOAD_NSPACE(client.nspace, layout.name);
        char **env = NULL;
        require(PMIx_server_register_client(&client, getuid(), getgid(), NULL, NULL, NULL),
                "PMIx_server_register_client");
        require(PMIx_server_setup_fork(&client, &env), "PMIx_server_setup_fork");
        mt_buf body = {0};
        mt_put_uint(&body, rank);
        for (char **variable = env; *variable; free(*variable++))
            mt_words_add(&body, *variable);
        free((void *)env);
        tell_agent(MT_PMIX_ENV, body);
    }
    MT_RELEASE(layout.hosts);
    MT_RELEASE(layout.ranks);
}

/* A request that is still open could be answered in the time of the next task. */
static void reset(void) {
    PMIx_server_deregister_nspace(server.name, NULL, NULL);
    pthread_mutex_lock(&server.lock);
    if (server.fences.count > 0 || server.fetches.count > server.free_numbers.count ||
        server.supplies > 0)
        _Exit(EXIT_SUCCESS);
    pthread_mutex_unlock(&server.lock);
    tell_agent(MT_PMIX_IS_RESET, (mt_buf){0});
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    (void)context;
    if (type == MT_PMIX_START)
        server.folder = mt_strdup(mt_get_text(&body));
    else if (type == MT_PMIX_RESET)
        reset();
    else if (type == MT_PMIX_SETUP)
        set_up(body);
    else if (type == MT_PMIX_FENCED)
        finish_fence(body);
    else if (type == MT_PMIX_SUPPLY)
        supply(body);
    else if (type == MT_PMIX_FETCHED)
        finish_fetch(body);
    else
        _Exit(EXIT_SUCCESS); /* the keeper removes the folder, so there is nothing to tidy */
}

bool mt_pmix_is_built_in(void) {
    return true;
}

int mt_pmix_serve(void) {
    /* A batch system signals every process, and tasks that clean up still need their server. */
    static const int warnings[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < MT_COUNT_OF(warnings); i++)
        signal(warnings[i], SIG_IGN);
    /* PMIx's shared-memory stores need one version on both sides; the hash store does not. */
    setenv("PMIX_MCA_gds", "hash", 1);
    struct mt_loop *loop = mt_loop_create();
    mt_channel_create(loop, AGENT_SOCKET, on_frame, NULL);
    for (;;)
        mt_loop_turn(loop);
}

#endif
