#include "exec/calls.h"

#include "base/units.h"
#include "comm/world.h"
#include "exec/affinity.h"
#include "exec/backlog.h"
#include "exec/stamper.h"
#include "model/expansion.h"
#include "mtsched.h"
#include "os/worker.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { THREAD_STACK_BYTES = 64 << 20 }; /* callers expect the room of a main thread */

/* Only the call thread uses this state. */
struct caller {
    mt_buf order, function_name, processors;
    struct mt_expansion expansion;
    struct mt_stamper *stamper;
    struct mt_task_files files;
    mtsched_call_fn *function;
    struct mt_affinity unpinned;
    struct mt_error reason;
    int64_t cpu_us;
    bool may_use_mpi; /* whether a call may use MPI while the loop does */
};

struct mt_calls {
    struct mt_loop *loop;
    struct mt_call_handlers handlers;
    int wakeup;
    bool has_thread, has_new_work, is_refusing;
    pthread_t thread;
    struct caller caller;
    mt_buf delivering;
    uint32_t booking;
    struct mt_stop stop; /* of the running call, while `stop_reason` is set */
    char *stop_reason;
    int64_t give_up_at_us;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    struct mt_backlog backlog;
    const struct mt_team *team;
    mt_buf results; /* frames */
    size_t results_held;
    bool is_running, is_closing, has_woken_loop;
    struct mt_result running; /* what to report if it never returns */
    int64_t started_us, time_limit_us;
};

/* Remembers the last function, since arrays call the same one again and again. Libraries are
 * never closed, so each is loaded once. */
static bool find_function(struct caller *caller) {
    char **argv = caller->expansion.argv.at;
    size_t size = (size_t)(argv[1] - argv[0]) + strlen(argv[1]) + 1;
    if (caller->function && caller->function_name.count == size &&
        memcmp(caller->function_name.at, argv[0], size) == 0)
        return true;
    caller->function = NULL;
    void *library = dlopen(argv[0], RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return mt_fail(&caller->reason, "cannot load the library: %s", dlerror());
    if (!caller->may_use_mpi && dlsym(library, "MPI_Init"))
        return mt_fail(&caller->reason,
                       "%s is linked to MPI, and this MPI library lacks MPI_THREAD_MULTIPLE, "
                       "without which a call cannot use it",
                       argv[0]);
    void *symbol = dlsym(library, argv[1]);
    if (!symbol)
        return mt_fail(&caller->reason, "%s has no function \"%s\"", argv[0], argv[1]);
    memcpy((void *)&caller->function, (const void *)&symbol, sizeof symbol);
    caller->function_name.count = 0;
    mt_buf_add(&caller->function_name, argv[0], size);
    return true;
}

static void move_to(struct caller *caller, struct mt_reader processors) {
    if (processors.left == caller->processors.count &&
        (processors.left == 0 ||
         memcmp(processors.at, caller->processors.at, processors.left) == 0))
        return;
    struct mt_affinity affinity =
        processors.left > 0 ? mt_affinity_of(processors) : caller->unpinned;
    mt_affinity_apply(&affinity);
    caller->processors.count = 0;
    mt_buf_add(&caller->processors, processors.at, processors.left);
}

static void call(struct caller *caller, const struct mt_order *order, const struct mt_team *team,
                 struct mt_result *result) {
    mt_expansion_fill(&caller->expansion, &order->instance);
    result->reason = caller->reason.text;
    if (!mt_stamper_begin(caller->stamper, order, &caller->files, &caller->reason)) {
        result->cause = MT_CAUSE_MISSING_INPUT;
        return;
    }
    if (!find_function(caller))
        return;
    move_to(caller, order->placement.processors);
    MPI_Comm comm = team ? *(const MPI_Comm *)mt_team_communicator(team) : MPI_COMM_SELF;
    int status = caller->function(comm, (int)caller->expansion.argv.count - 2,
                                  caller->expansion.argv.at + 1);
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    int64_t cpu_us = used.tv_sec * MT_SECOND_US + used.tv_nsec / 1000;
    result->cpu_us = cpu_us - caller->cpu_us;
    caller->cpu_us = cpu_us;
    result->stamps = mt_stamper_end(caller->stamper, &caller->files);
    result->exit_code = status < 0 ? (status & 0xff) | !(status & 0xff) : status;
    if (status == 0) {
        result->outcome = MT_OUTCOME_SUCCEEDED;
        result->reason = NULL;
    } else {
        mt_error_set(&caller->reason, "the call returned %d", status);
    }
}

static void keep_result(struct mt_calls *calls, const struct mt_result *result) {
    size_t begun_at = mt_frame_begin(&calls->results, 1);
    mt_put_result(&calls->results, result);
    mt_frame_end(&calls->results, begun_at);
    calls->is_running = false;
    if (++calls->results_held >= mt_backlog_count(&calls->backlog) && !calls->has_woken_loop &&
        !calls->is_closing) {
        calls->has_woken_loop = true;
        mt_wakeup_send(calls->wakeup);
    }
}

static void *serve(void *context) {
    struct mt_calls *calls = context;
    struct caller *caller = &calls->caller;
    pthread_mutex_lock(&calls->lock);
    while (!calls->is_closing) {
        if (mt_backlog_count(&calls->backlog) == 0) {
            pthread_cond_wait(&calls->changed, &calls->lock);
            continue;
        }
        struct mt_reader encoded = mt_backlog_take_first(&calls->backlog);
        caller->order.count = 0;
        mt_buf_add(&caller->order, encoded.at, encoded.left);
        encoded.at = caller->order.at;
        struct mt_order order = mt_get_order(&encoded);
        struct mt_result result = mt_result_of(order.ticket, MT_OUTCOME_FAILED, NULL);
        const struct mt_team *team = calls->team;
        result.process = order.process;
        calls->running = result;
        calls->is_running = true;
        calls->time_limit_us = order.time_limit_us;
        int64_t started_us = calls->started_us = mt_now_us();
        pthread_mutex_unlock(&calls->lock);
        call(caller, &order, team, &result);
        result.ended_us = mt_now_us();
        result.run_us = result.ended_us - started_us;
        pthread_mutex_lock(&calls->lock);
        if (calls->is_running)
            keep_result(calls, &result);
    }
    pthread_mutex_unlock(&calls->lock);
    return NULL;
}

static void on_wakeup(void *context, int fd) {
    (void)context;
    mt_wakeup_clear(fd);
}

struct mt_calls *mt_calls_create(struct mt_loop *loop, struct mt_call_handlers handlers) {
    struct mt_calls *calls = mt_alloc(1, sizeof *calls);
    calls->loop = loop;
    calls->handlers = handlers;
    calls->wakeup = mt_wakeup_open();
    calls->caller.unpinned = mt_affinity_own();
    calls->booking = MT_NONE;
    pthread_mutex_init(&calls->lock, NULL);
    pthread_cond_init(&calls->changed, NULL);
    mt_loop_watch(loop, calls->wakeup, on_wakeup, calls);
    return calls;
}

void mt_calls_welcome(struct mt_calls *calls, const struct mt_welcome *welcome) {
    calls->caller.stamper = mt_stamper_create(welcome->start_dir, welcome->env, true);
}

bool mt_calls_destroy(struct mt_calls *calls) {
    pthread_mutex_lock(&calls->lock);
    bool is_busy = calls->is_running || calls->is_closing;
    calls->is_closing = true;
    pthread_cond_signal(&calls->changed);
    pthread_mutex_unlock(&calls->lock);
    if (is_busy)
        return false;
    if (calls->has_thread)
        pthread_join(calls->thread, NULL);
    mt_loop_close(calls->loop, &calls->wakeup);
    mt_buf *buffers[] = {&calls->caller.order, &calls->caller.function_name,
                         &calls->caller.processors, &calls->delivering, &calls->results};
    for (size_t i = 0; i < MT_COUNT_OF(buffers); i++)
        MT_RELEASE(*buffers[i]);
    mt_expansion_release(&calls->caller.expansion);
    mt_stamper_destroy(calls->caller.stamper);
    mt_task_files_release(&calls->caller.files);
    mt_backlog_release(&calls->backlog);
    free(calls->stop_reason);
    free(calls);
    return true;
}

/* The thread's stack is large, so it starts with the first call, which fails if it cannot. */
static bool start_thread(struct mt_calls *calls, struct mt_reader encoded) {
    /* An MPI that runs out of memory as it starts would end the process. */
    if (mt_has_room_for(THREAD_STACK_BYTES)) {
        calls->caller.may_use_mpi = mt_mpi_start();
        calls->has_thread = mt_thread_try(&calls->thread, serve, calls, THREAD_STACK_BYTES) == 0;
    }
    if (calls->has_thread)
        return true;
    struct mt_order order = mt_get_order(&encoded);
    struct mt_result result =
        mt_result_of(order.ticket, MT_OUTCOME_FAILED,
                     "its agent has no room for the 64 MiB stack of a call; raise `ulimit -v`, or "
                     "else `ulimit -u`");
    result.process = order.process;
    result.ended_us = mt_now_us();
    mt_buf report = {0};
    mt_put_result(&report, &result);
    calls->handlers.on_result(calls->handlers.context, mt_reader_of(report.at, report.count));
    MT_RELEASE(report);
    return false;
}

void mt_calls_run(struct mt_calls *calls, struct mt_reader order, const struct mt_team *team) {
    struct mt_reader in = order;
    struct mt_ticket ticket = mt_get_ticket(&in);
    if (calls->is_refusing) {
        calls->handlers.on_returned(calls->handlers.context, ticket);
        return;
    }
    if (!calls->has_thread && !start_thread(calls, order))
        return;
    calls->booking = ticket.booking;
    calls->has_new_work = true;
    pthread_mutex_lock(&calls->lock);
    mt_backlog_push(&calls->backlog, order);
    calls->team = team;
    pthread_mutex_unlock(&calls->lock);
}

/* The first order counts as started even if the thread has yet to pick it up. */
static void give_back_backlog(struct mt_calls *calls) {
    pthread_mutex_lock(&calls->lock);
    while (mt_backlog_count(&calls->backlog) > !calls->is_running)
        calls->handlers.on_returned(calls->handlers.context, mt_backlog_take_last(&calls->backlog));
    pthread_mutex_unlock(&calls->lock);
}

void mt_calls_recall(struct mt_calls *calls, uint32_t booking) {
    if (booking == calls->booking)
        give_back_backlog(calls);
}

void mt_calls_stop(struct mt_calls *calls, const struct mt_stop *stop) {
    bool stops_all = stop->ticket.booking == MT_NONE;
    calls->is_refusing |= stops_all;
    if (stops_all)
        give_back_backlog(calls);
    if (stops_all || stop->ticket.booking == calls->booking) {
        free(calls->stop_reason);
        calls->stop = *stop;
        calls->stop_reason = mt_strdup(stop->reason);
        calls->give_up_at_us = mt_now_us() + stop->grace_us;
    }
}

/* Returns when the running call will count as stuck. The caller holds the lock. */
static int64_t stuck_at_us(const struct mt_calls *calls, bool *by_stop) {
    if (!calls->is_running)
        return MT_NEVER;
    int64_t limit_us =
        calls->time_limit_us > 0 ? calls->started_us + calls->time_limit_us : MT_NEVER;
    *by_stop = calls->stop_reason && calls->give_up_at_us < limit_us &&
               (calls->stop.ticket.booking == MT_NONE ||
                mt_ticket_equal(calls->stop.ticket, calls->running.ticket));
    return *by_stop ? calls->give_up_at_us : limit_us;
}

/* Reports the stuck call as ended, and refuses further calls. The caller holds the lock. */
static void give_up(struct mt_calls *calls, bool by_stop, int64_t now_us) {
    char overrun[96];
    snprintf(overrun, sizeof overrun, "exceeded its time limit of %s",
             mt_show_duration(calls->time_limit_us).text);
    struct mt_result result = calls->running;
    result.outcome = by_stop ? calls->stop.outcome : MT_OUTCOME_FAILED;
    result.cause = by_stop ? MT_CAUSE_NONE : MT_CAUSE_TIME_LIMIT;
    result.reason = by_stop ? calls->stop_reason : overrun;
    result.ended_us = now_us;
    result.run_us = now_us - calls->started_us;
    calls->is_closing = calls->is_refusing = true;
    calls->handlers.on_stuck(calls->handlers.context,
                             by_stop ? "a call did not return when its task was stopped"
                                     : "a call overran its time limit");
    while (mt_backlog_count(&calls->backlog) > 0)
        calls->handlers.on_returned(calls->handlers.context, mt_backlog_take_last(&calls->backlog));
    keep_result(calls, &result);
}

int64_t mt_calls_step(struct mt_calls *calls, int64_t now_us) {
    if (!calls->has_thread)
        return MT_NEVER;
    pthread_mutex_lock(&calls->lock);
    bool by_stop = false;
    if (now_us >= stuck_at_us(calls, &by_stop))
        give_up(calls, by_stop, now_us);
    int64_t wake_us = mt_backlog_count(&calls->backlog) > 0 ? now_us + MT_RESULT_HOLD_US : MT_NEVER;
    int64_t limit_us = stuck_at_us(calls, &by_stop);
    mt_buf results = calls->results;
    calls->results = calls->delivering;
    calls->results_held = 0;
    calls->has_woken_loop = false;
    pthread_mutex_unlock(&calls->lock);
    if (calls->has_new_work)
        pthread_cond_signal(&calls->changed);
    calls->has_new_work = false;
    struct mt_reader stream = mt_reader_of(results.at, results.count), body;
    for (uint8_t type; mt_frame_next(&stream, &type, &body);)
        calls->handlers.on_result(calls->handlers.context, body);
    results.count = 0;
    calls->delivering = results;
    return MT_MIN(wake_us, limit_us);
}
