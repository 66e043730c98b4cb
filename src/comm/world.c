#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "comm/stream.h"
#include "comm/world_mpi.h"
#include "model/state.h"
#include "os/printer.h"
#include "os/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FINALIZE_TIMEOUT_S = 20, SHORTEST_START_TIMEOUT_S = 10, HEARTBEAT_TIMEOUTS_TO_START = 10 };

/* MPI's start and end wait for ever for a rank that has died, if the launcher lets them. */
struct deadline {
    clockid_t clock;
    unsigned seconds;
    int status;
    const char *complaint;
    atomic_bool is_met;
};

static struct deadline start_deadline = {.clock = CLOCK_MONOTONIC};
#ifdef MPICH
/* Here the deadline counts CPU time, because a rank that waits for a dead peer spins. A rank that
 * sleeps is waiting for MPICH's mpirun, which stalls while its terminal takes no output, and which
 * would report an exit at the deadline as a crash. */
static struct deadline finish_deadline = {.clock = CLOCK_PROCESS_CPUTIME_ID};
#else
static struct deadline finish_deadline = {.clock = CLOCK_MONOTONIC};
#endif

static void *exit_at_deadline(void *context) {
    struct deadline *deadline = context;
    struct timespec left = {.tv_sec = deadline->seconds};
    while (clock_nanosleep(deadline->clock, 0, &left, &left) == EINTR)
        continue;
    if (deadline->is_met)
        return NULL;
    if (deadline->complaint)
        mt_say("%s", deadline->complaint);
    /* A run's summary may still be waiting for its terminal. */
    mt_printer_await(MT_NEVER, -1);
    _Exit(deadline->status);
}

static void enforce(struct deadline *deadline, int64_t seconds, int status, const char *complaint) {
    deadline->seconds = (unsigned)MT_MIN(seconds, INT32_MAX);
    deadline->status = status;
    deadline->complaint = complaint;
    pthread_t watchdog;
    if (mt_thread_try(&watchdog, exit_at_deadline, deadline, MT_SMALL_STACK_BYTES) == 0)
        pthread_detach(watchdog);
}

static void split_hosts(struct mt_world *world) {
    struct mt_world_mpi *mpi = world->mpi;
    int size;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &mpi->host);
    MPI_Comm_size(mpi->host, &size);
    mpi->bells = mt_bells_create();
    struct mt_bell_address own = mt_bells_address(mpi->bells, world->rank);
    struct mt_bell_address *all = mt_alloc((size_t)size, sizeof *all);
    MPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, mpi->host);
    world->host_id = (uint32_t)all[0].rank;
    world->is_agent = world->rank > 0 || size == 1;
    world->surveys_host = world->rank == all[world->host_id == 0 && size > 1].rank;
    mt_bells_connect(mpi->bells, all, (size_t)size);
}

bool mt_mpi_start(void) {
    int is_started, provided;
    MPI_Initialized(&is_started);
    if (is_started) {
        MPI_Query_thread(&provided);
        return provided == MPI_THREAD_MULTIPLE;
    }
    /* Without a launcher, Open MPI 4 would start a daemon that only MPI_Comm_spawn needs. */
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5
    /* Alone, Open MPI 5 would make a file in /dev/shm for peers, and never remove it. */
    if (!getenv("PMIX_RANK"))
        setenv("OMPI_MCA_btl", "self", 1);
#endif
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    return provided == MPI_THREAD_MULTIPLE;
}

struct mt_world *mt_world_alone(struct mt_world_settings settings) {
    struct mt_world *world = mt_alloc(1, sizeof *world);
    *world =
        (struct mt_world){.size = 1, .is_agent = true, .surveys_host = true, .settings = settings};
    gethostname(world->host_name, sizeof world->host_name - 1);
    return world;
}

struct mt_world *mt_world_start(struct mt_world_settings settings) {
    enforce(&start_deadline,
            MT_MAX(settings.heartbeat_timeout_us / MT_SECOND_US * HEARTBEAT_TIMEOUTS_TO_START,
                   SHORTEST_START_TIMEOUT_S),
            MT_EXIT_UNFINISHED,
            "MPI did not start: a rank has died, or else raise --heartbeat-timeout");
    struct mt_world *world = mt_world_alone(settings);
    world->has_threads = mt_mpi_start();
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    world->rank = (uint32_t)rank;
    world->size = (uint32_t)size;
    world->mpi = mt_alloc(1, sizeof *world->mpi);
    split_hosts(world);
    MPI_Bcast(&world->settings, sizeof world->settings, MPI_BYTE, 0, MPI_COMM_WORLD);
    return world;
}

void mt_world_share(const struct mt_world *world, mt_buf *data) {
    if (!world->mpi)
        return;
    uint64_t size = data->count;
    MPI_Bcast(&size, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    MT_RESERVE(*data, size);
    data->count = size;
    MPI_Bcast(data->at, (int)size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

void mt_world_join_group(struct mt_world *world, const char *group) {
    if (!world->mpi)
        return;
    /* Two groups whose names hash alike would share a communicator, but still never a task. */
    int colour = world->is_agent ? (int)(mt_hash_text(group) >> 33) : MPI_UNDEFINED;
    MPI_Comm_split(MPI_COMM_WORLD, colour, 0, &world->mpi->group);
    start_deadline.is_met = true;
    /* From here on a dead peer must not take this rank with it. */
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(world->mpi->host, MPI_ERRORS_RETURN);
    if (world->is_agent)
        MPI_Comm_set_errhandler(world->mpi->group, MPI_ERRORS_RETURN);
}

void mt_world_finish(struct mt_world *world, int status) {
    fflush(NULL);
    int is_started;
    MPI_Initialized(&is_started);
    if (!is_started) {
        free(world);
        return;
    }
    /* Rank 0 gives up first, because a launcher reports the first exit that it sees. */
    enforce(&finish_deadline, FINALIZE_TIMEOUT_S + (world->rank > 0 ? 2 : 0), status, NULL);
    if (world->mpi && world->mpi->stream)
        mt_stream_close(world->mpi->stream);
    MPI_Finalize();
    finish_deadline.is_met = true;
    if (world->mpi)
        mt_bells_destroy(world->mpi->bells);
    free(world->mpi);
    free(world);
}

const char *mt_mpi_name(void) {
    static char name[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(name, &length);
    name[strcspn(name, ",\n")] = '\0';
    return name;
}

bool mt_mpi_is_open_mpi(void) {
#ifdef OPEN_MPI
    return true;
#else
    return false;
#endif
}
