#include "exec/warm.h"

#include "base/hash.h"
#include "exec/affinity.h"
#include "exec/child_parts.h"
#include "exec/process_memory.h"
#include "os/channel.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define LONGEST_IDLE_US (600 * MT_SECOND_US)
/* Another agent of the host may be given the same devices, and cannot end this one's workers. */
#define LONGEST_IDLE_ON_GPU_US (2 * MT_SECOND_US)
#define MEASURE_INTERVAL_US (100 * MT_MILLISECOND_US)
#define BARE_WORKER_BYTES (16 * MT_MIB)
#define HEAVY_BYTES (256 * MT_MIB)
#define WORKER_VARIABLE "MTSCHED_WORKER=1"

enum { FRAME_CALL = 1, FRAME_RETURNED, SPARE_WORKERS = 4 };

struct progress {
    volatile uint32_t size;
    uint8_t bytes[(256 << 10) - sizeof(uint32_t)];
};

struct mt_warm_worker {
    struct mt_children *owner;
    uint64_t family, key;
    uint64_t processors; /* a hash of those that it is pinned to */
    char *gpus;
    uint32_t cpus;
    pid_t session;
    struct mt_channel *channel;
    struct progress *progress;
    struct mt_child *child;    /* NULL while it is idle */
    struct mt_spawned process; /* while it is idle; the child has these two otherwise */
    mt_pids sessions;
    int64_t ends_at_us; /* if it stays idle */
    int64_t held_bytes, highest_bytes, measured_us;
    bool is_dismissed;
};

static uint64_t key_of(const struct mt_order *order) {
    return mt_hash_pair(mt_hash_pair(order->call.family, order->call.kind),
                        mt_hash_pair(order->placement.cpus, mt_hash_text(order->placement.gpus)));
}

static uint64_t processors_of(const struct mt_order *order) {
    struct mt_reader processors = order->placement.processors;
    return processors.left > 0 ? mt_hash_bytes(processors.at, processors.left) : 0;
}

static bool is_available(const struct mt_warm_worker *worker) {
    return !worker->child && !worker->is_dismissed;
}

static void dismiss(struct mt_warm_worker *worker) {
    worker->is_dismissed = true;
    worker->owner->warm_due_us = 0;
    if (worker->child)
        return;
    mt_map_remove(&worker->owner->warm_sessions, (uint64_t)worker->session);
    if (worker->process.pid != 0)
        kill(-worker->process.pid, SIGKILL);
}

/* What a worker prints between calls belongs to no task. */
static void on_output(void *context, int fd) {
    const struct mt_warm_worker *worker = context;
    char unused[4096];
    if (worker->child)
        mt_child_read_output(worker->child, fd);
    else if (read(fd, unused, sizeof unused) < 0)
        return;
}

static void measure(struct mt_warm_worker *worker, int64_t highest_bytes) {
    struct mt_child *child = worker->child;
    bool has_risen = highest_bytes > worker->highest_bytes + MT_MIB;
    if (has_risen || mt_child_now_us(child) >= worker->measured_us + MEASURE_INTERVAL_US) {
        struct mt_process_table table = {0};
        mt_pids pids = mt_child_processes(child, &table);
        struct mt_memory memory = mt_process_memory(&pids, false);
        MT_RELEASE(pids);
        mt_process_table_release(&table);
        worker->held_bytes = memory.bytes;
        worker->measured_us = mt_child_now_us(child);
        if (has_risen) {
            child->memory.most_file_bytes = memory.most_file_bytes;
            child->memory.largest_process_bytes = worker->highest_bytes = highest_bytes;
        }
    }
    child->result.max_rss_bytes = MT_MAX(mt_child_peak_bytes(child), worker->held_bytes);
}

/* Without a limit, a worker may keep half of the host's memory for each of its cores. */
static bool holds_too_much(const struct mt_warm_worker *worker, int64_t limit_bytes) {
    if (limit_bytes > 0)
        return worker->held_bytes > limit_bytes - limit_bytes / 10;
    return worker->held_bytes > HEAVY_BYTES &&
           worker->held_bytes > sysconf(_SC_PHYS_PAGES) / sysconf(_SC_NPROCESSORS_CONF) *
                                    sysconf(_SC_PAGESIZE) * worker->cpus / 2;
}

static void take_back(struct mt_warm_worker *worker) {
    struct mt_child *child = worker->child;
    worker->process = child->process;
    worker->sessions = child->sessions;
    worker->child = NULL;
    worker->ends_at_us =
        mt_child_now_us(child) + (*worker->gpus ? LONGEST_IDLE_ON_GPU_US : LONGEST_IDLE_US);
    worker->owner->warm_due_us = MT_MIN(worker->owner->warm_due_us, worker->ends_at_us);
    child->process = MT_NOT_SPAWNED;
    child->sessions = (mt_pids){0};
    child->worker = NULL;
    child->has_exited = child->has_ended = true;
    if (worker->is_dismissed || child->stop_reason ||
        holds_too_much(worker, child->memory.limit_bytes))
        dismiss(worker);
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    struct mt_warm_worker *worker = context;
    struct mt_child *child = worker->child;
    if (!child) {
        dismiss(worker);
        return;
    }
    /* In these cases the call ends when its worker does. */
    if (type == MT_CHANNEL_CLOSED || child->stop_reason || child->has_exited)
        return;
    int64_t cpu_us = (int64_t)(mt_get_fixed(&body, 8) & INT64_MAX >> 8),
            highest_bytes = (int64_t)(mt_get_fixed(&body, 8) & INT64_MAX >> 8);
    size_t reason_size = mt_get_fixed(&body, 2);
    if (type != FRAME_RETURNED || body.bad || reason_size >= body.left) {
        mt_child_fail_output(child, mt_strdup("it wrote to its worker's socket, descriptor 3"));
        return;
    }
    struct mt_result *result = &child->result;
    result->ended_us = mt_now_us();
    result->run_us = result->ended_us - child->started_us;
    result->cpu_us = cpu_us;
    result->exit_code = reason_size > 0;
    mt_child_drain_output(child);
    measure(worker, highest_bytes);
    take_back(worker);
    if (child->stop_reason)
        return;
    if (reason_size > 0)
        child->stop_reason = mt_strndup((const char *)body.at, reason_size);
    mt_buf_add(&child->reply, body.at + reason_size, body.left - reason_size);
    result->reply = mt_reader_of(child->reply.at, child->reply.count);
}

static void send_call(struct mt_warm_worker *worker, struct mt_child *child,
                      const struct mt_order *order, bool has_moved) {
    worker->child = child;
    worker->progress->size = 0;
    worker->processors = processors_of(order);
    child->worker = worker;
    child->background = MT_BACKGROUND_KILL;
    char element[24] = "";
    if (order->instance.number >= 0)
        snprintf(element, sizeof element, ".%lld", (long long)order->instance.number);
    mt_buf *out = mt_channel_begin(worker->channel, FRAME_CALL);
    mt_put_fixed(out, order->ticket.attempt, 4);
    mt_put_fixed(out, has_moved, 1);
    mt_put_fixed(out, strlen(order->instance.def_id) + strlen(element), 2);
    mt_buf_add_text(out, order->instance.def_id);
    mt_buf_add_text(out, element);
    mt_buf_add(out, order->call.payload.at, order->call.payload.left);
    mt_channel_flush(worker->channel);
}

static void pin(struct mt_child *child, const struct mt_order *order) {
    struct mt_affinity affinity = order->placement.processors.left > 0
                                      ? mt_affinity_of(order->placement.processors)
                                      : mt_affinity_own();
    struct mt_process_table table = {0};
    mt_pids pids = mt_child_processes(child, &table);
    MT_EACH (pid, pids) {
        char folder[32];
        snprintf(folder, sizeof folder, "/proc/%d/task", *pid);
        mt_pids threads = mt_process_list_folder(folder);
        MT_EACH (thread, threads)
            mt_affinity_apply_to(*thread, &affinity);
        MT_RELEASE(threads);
    }
    MT_RELEASE(pids);
    mt_process_table_release(&table);
}

bool mt_warm_reuse(struct mt_child *child, const struct mt_order *order) {
    uint64_t key = key_of(order), processors = processors_of(order);
    struct mt_warm_worker *found = NULL;
    MT_EACH (worker, child->owner->workers)
        if (is_available(*worker) && (*worker)->key == key &&
            (!found || (*worker)->processors == processors))
            found = *worker;
    if (!found)
        return false;
    child->process = found->process;
    child->sessions = found->sessions;
    found->process = MT_NOT_SPAWNED;
    found->sessions = (mt_pids){0};
    if (found->processors != processors)
        pin(child, order);
    send_call(found, child, order, found->processors != processors);
    return true;
}

/* Returns NULL and sets errno if it fails. */
static struct progress *share_progress(int *fd) {
    void *memory = MAP_FAILED;
    *fd = memfd_create("progress", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd >= 0 && ftruncate(*fd, sizeof(struct progress)) == 0 &&
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        memory = mmap(NULL, sizeof(struct progress), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (memory == MAP_FAILED && *fd >= 0)
        close(*fd);
    return memory == MAP_FAILED ? NULL : memory;
}

enum mt_spawning mt_warm_spawn(struct mt_child *child, const struct mt_order *order,
                               struct mt_error *error) {
    struct mt_children *children = child->owner;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        mt_error_set(error, "cannot make a socket: %s", strerror(errno));
        return MT_SPAWN_MUST_WAIT;
    }
    int progress_fd;
    struct progress *progress = share_progress(&progress_fd);
    if (!progress) {
        mt_error_set(error, "cannot make shared memory: %s", strerror(errno));
        close(sockets[0]);
        close(sockets[1]);
        return MT_SPAWN_MUST_WAIT;
    }
    struct mt_order first = *order;
    first.extra_env = (struct mt_words){WORKER_VARIABLE, sizeof WORKER_VARIABLE};
    enum mt_spawning spawning =
        mt_spawn(children->spawner, &first, sockets[1], NULL, &child->process, error);
    close(sockets[1]);
    if (spawning != MT_SPAWN_STARTED) {
        close(sockets[0]);
        close(progress_fd);
        munmap(progress, sizeof *progress);
        return spawning;
    }
    struct mt_warm_worker *worker = mt_alloc(1, sizeof *worker);
    *worker = (struct mt_warm_worker){
        .owner = children,
        .family = order->call.family,
        .key = key_of(order),
        .gpus = mt_strdup(order->placement.gpus),
        .cpus = order->placement.cpus,
        .session = child->process.pid,
        .channel = mt_channel_create(children->loop, sockets[0], on_frame, worker),
        .progress = progress,
        .process = MT_NOT_SPAWNED};
    mt_channel_attach_fd(worker->channel, progress_fd);
    MT_PUSH(children->workers, worker);
    mt_map_put(&children->warm_sessions, (uint64_t)worker->session, 0);
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        mt_loop_watch(children->loop, child->process.pipes[stream][0], on_output, worker);
    send_call(worker, child, order, false);
    return spawning;
}

static bool share_a_device(const char *list, const char *other_list) {
    for (const char *one = list; *one; one += strcspn(one, ","), one += *one == ',')
        for (const char *other = other_list; *other;
             other += strcspn(other, ","), other += *other == ',')
            if (strcspn(one, ",") == strcspn(other, ",") &&
                strncmp(one, other, strcspn(one, ",")) == 0)
                return true;
    return false;
}

void mt_warm_make_room(struct mt_children *children, const struct mt_order *order) {
    children->most_at_once = MT_MAX(children->most_at_once, children->list.count);
    struct mt_warm_worker *oldest = NULL;
    size_t idle = 0;
    MT_EACH (entry, children->workers) {
        struct mt_warm_worker *worker = *entry;
        if (!is_available(worker))
            continue;
        if (share_a_device(worker->gpus, order->placement.gpus) ||
            (order->memory_bytes > 0 && worker->held_bytes > HEAVY_BYTES))
            dismiss(worker);
        else if (idle++ == 0 || (oldest && worker->ends_at_us < oldest->ends_at_us))
            oldest = worker;
    }
    if (oldest && idle > children->most_at_once + SPARE_WORKERS)
        dismiss(oldest);
}

void mt_warm_lose(struct mt_child *child) {
    struct mt_warm_worker *worker = child->worker;
    struct mt_result *result = &child->result;
    if (result->cause == MT_CAUSE_MEMORY_LIMIT &&
        worker->held_bytes > BARE_WORKER_BYTES + child->memory.limit_bytes / 16) {
        free(child->stop_reason);
        child->stop_reason = mt_format("interrupted: earlier calls had left %s in its worker",
                                       mt_show_size(worker->held_bytes).text);
        result->outcome = MT_OUTCOME_INTERRUPTED;
        result->cause = MT_CAUSE_NONE;
    } else if (!child->stop_reason && result->exit_code == 0) {
        child->stop_reason = mt_strdup("its worker exited before the call returned");
        result->exit_code = -1;
    }
    size_t noted = worker->progress->size;
    mt_buf_add(&child->reply, worker->progress->bytes,
               MT_MIN(noted, sizeof worker->progress->bytes));
    result->reply = mt_reader_of(child->reply.at, child->reply.count);
    /* The kernel's figure covers the earlier calls too. */
    if (worker->measured_us != 0)
        result->cpu_us = -1;
    worker->child = NULL;
    child->worker = NULL;
    dismiss(worker);
}

void mt_warm_note_exit(struct mt_children *children, pid_t pid) {
    MT_EACH (worker, children->workers) {
        if ((*worker)->process.pid == pid) {
            (*worker)->process.pid = 0;
            dismiss(*worker);
        }
    }
}

void mt_warm_dismiss(struct mt_children *children, uint64_t family) {
    MT_EACH (worker, children->workers)
        if (family == 0 ? !(*worker)->child : (*worker)->family == family)
            dismiss(*worker);
}

/* What is left of its processes is ended as strays. */
static void free_worker(struct mt_warm_worker *worker) {
    struct mt_children *children = worker->owner;
    children->strays_are_possible = true;
    mt_channel_destroy(worker->channel);
    munmap(worker->progress, sizeof *worker->progress);
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        mt_loop_close(children->loop, &worker->process.pipes[stream][0]);
    mt_spawned_release(&worker->process);
    MT_RELEASE(worker->sessions);
    free(worker->gpus);
    free(worker);
}

int64_t mt_warm_step(struct mt_children *children) {
    int64_t now_us = mt_loop_awake_us(children->loop), due_us = MT_NEVER;
    if (now_us < children->warm_due_us)
        return children->warm_due_us;
    for (size_t i = children->workers.count; i-- > 0;) {
        struct mt_warm_worker *worker = children->workers.at[i];
        if (worker->child)
            continue;
        if (!worker->is_dismissed && now_us < worker->ends_at_us) {
            due_us = MT_MIN(due_us, worker->ends_at_us);
            continue;
        }
        dismiss(worker);
        free_worker(worker);
        children->workers.at[i] = children->workers.at[--children->workers.count];
    }
    return children->warm_due_us = due_us;
}
