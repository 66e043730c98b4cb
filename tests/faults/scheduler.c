/* Stands in for os/loop.c and os/worker.c. Among all that is due (a loop's turn, a thread's job, a
 * message, a keeper's next act) the seed picks what happens next. */
#include "simulation.h"

#include <sys/eventfd.h>

enum { MOST_IDLE_TURNS = 50 };

struct chore {
    mt_job_fn *work, *done;
    void *context;
};

struct mt_worker {
    MT_VEC(struct chore) jobs;
    int64_t due_us;
    bool has_worked; /* on the first job */
};

struct mt_loop *current;
static int64_t clock_us, suspended_us;

int64_t mt_now_us(void) {
    return clock_us;
}

int64_t mt_wall_clock_us(void) {
    return clock_us + INT64_C(1700000000) * MT_SECOND_US;
}

void reset_clock(void) {
    clock_us = MT_SECOND_US;
    suspended_us = 0;
}

void suspend_all(int64_t duration_us) {
    clock_us += duration_us;
    suspended_us += duration_us;
}

void mt_loop_add_step(struct mt_loop *loop, mt_step_fn *step, void *context) {
    MT_PUSH(loop->steps, (struct loop_step){step, context});
}

int64_t mt_loop_awake_us(const struct mt_loop *loop) {
    (void)loop;
    return clock_us - suspended_us;
}

/* Code that is linked in, and that the simulation never reaches, needs these to exist. */
static _Noreturn void not_simulated(void) {
    give_up("descriptors and signals are not simulated");
}

#define NOT_SIMULATED(name)                                                                        \
    void absent_##name(void) __asm__(#name);                                                       \
    void absent_##name(void) {                                                                     \
        not_simulated();                                                                           \
    }
NOT_SIMULATED(mt_loop_create)
NOT_SIMULATED(mt_loop_destroy)
NOT_SIMULATED(mt_loop_watch)
NOT_SIMULATED(mt_loop_want)
NOT_SIMULATED(mt_loop_want_write)
NOT_SIMULATED(mt_loop_close)
NOT_SIMULATED(mt_loop_forget)
NOT_SIMULATED(mt_loop_add_last_step)
NOT_SIMULATED(mt_loop_turn)
NOT_SIMULATED(mt_signals_open)
NOT_SIMULATED(mt_signals_next)
NOT_SIMULATED(mt_wakeup_clear)

/* The one real thread renews the lock while a run loads. It ends before it has done anything. */
int mt_thread_try(pthread_t *thread, void *(*run)(void *), void *context, size_t stack_bytes) {
    (void)stack_bytes;
    return pthread_create(thread, NULL, run, context);
}

pthread_t mt_thread_start(void *(*run)(void *), void *context, size_t stack_bytes) {
    pthread_t thread;
    expect(mt_thread_try(&thread, run, context, stack_bytes) == 0, "cannot start a thread");
    return thread;
}

int mt_wakeup_open(void) {
    return eventfd(0, 0);
}

void mt_wakeup_send(int fd) {
    eventfd_write(fd, 1);
}

struct mt_worker *mt_worker_create(struct mt_loop *loop) {
    MT_PUSH(loop->workers, mt_alloc(1, sizeof(struct mt_worker)));
    return MT_LAST(loop->workers);
}

void mt_worker_destroy(struct mt_worker *worker) {
    worker->jobs.count = 0;
}

/* Now and then the disk is slow. */
static int64_t job_due_us(void) {
    return clock_us + (below(100) ? 0 : below(2 * MT_SECOND_US));
}

void mt_worker_submit(struct mt_worker *worker, mt_job_fn *work, mt_job_fn *done, void *context) {
    if (worker->jobs.count == 0)
        worker->due_us = job_due_us();
    MT_PUSH(worker->jobs, (struct chore){work, done, context});
}

bool mt_worker_is_idle(const struct mt_worker *worker) {
    return worker->jobs.count == 0;
}

static void advance(struct mt_worker *worker) {
    struct chore job = worker->jobs.at[0];
    worker->has_worked = !worker->has_worked;
    if (worker->has_worked) {
        job.work(job.context);
        return;
    }
    for (size_t i = 1; i < worker->jobs.count; i++)
        worker->jobs.at[i - 1] = worker->jobs.at[i];
    worker->jobs.count--;
    worker->due_us = job_due_us();
    job.done(job.context);
}

static void turn(struct mt_loop *process) {
    process->turn_at_us = MT_NEVER;
    MT_EACH (step, process->steps) {
        int64_t wanted_us = step->run(step->context, clock_us);
        process->turn_at_us = MT_MIN(process->turn_at_us, wanted_us);
    }
    process->idle_turns = process->turn_at_us <= clock_us ? process->idle_turns + 1 : 0;
    expect(process->idle_turns < MOST_IDLE_TURNS ||
               (process->run && mt_run_is_over(process->run)) ||
               (process->relay && mt_relay_is_over(process->relay)),
           "rank %u spins", process->world.rank);
}

void wake(struct mt_loop *process) {
    process->turn_at_us = clock_us;
    process->idle_turns = 0;
}

static void deliver(const struct job *job) {
    struct mt_memory_network *network = job->network;
    size_t place = below(mt_memory_network_busy_routes(network));
    struct mt_route route = mt_memory_network_route(network, place);
    struct mt_loop *from = job->ranks.at[route.from], *to = job->ranks.at[route.to];
    bool is_lost = to->is_dead || (from != to && (from->is_cut_off || to->is_cut_off));
    mt_memory_network_pass(network, place, is_lost);
    if (!is_lost)
        wake(to);
}

struct event {
    struct mt_loop *process;
    enum { TURN, WORKER, KEEPER, MESSAGE, FRAMES } kind;
    struct mt_worker *worker;
};

static MT_VEC(struct event) due;

static void consider(struct event event, int64_t at_us, int64_t *next_us) {
    if (at_us <= clock_us)
        MT_PUSH(due, event);
    *next_us = MT_MIN(*next_us, at_us);
}

static void consider_process(struct mt_loop *process, int64_t *next_us) {
    for (size_t routes =
             process->world.rank == 0 ? mt_memory_network_busy_routes(process->job->network) : 0;
         routes > 0; routes--)
        consider((struct event){process, MESSAGE, NULL}, 0, next_us);
    if (process->is_dead)
        return;
    if (process->frozen_until_us > clock_us) {
        *next_us = MT_MIN(*next_us, process->frozen_until_us);
        return;
    }
    consider((struct event){process, TURN, NULL}, process->turn_at_us, next_us);
    if (process->keeper)
        consider((struct event){process, KEEPER, NULL}, keeper_due_us(process->keeper), next_us);
    if (process->world.rank == 0 && links_have_frames_for(process))
        consider((struct event){process, FRAMES, NULL}, 0, next_us);
    MT_EACH (worker, process->workers)
        if ((*worker)->jobs.count > 0)
            consider((struct event){process, WORKER, *worker}, (*worker)->due_us, next_us);
}

void run_next_event(const processes *all, int64_t until_us) {
    due.count = 0;
    MT_EACH (process, *all)
        consider_process(*process, &until_us);
    if (due.count == 0) {
        expect(until_us != MT_NEVER, "the run hangs");
        clock_us = MT_MAX(clock_us, until_us);
        return;
    }
    clock_us += below(100);
    struct event event = due.at[below(due.count)];
    current = event.process;
    if (event.kind == TURN)
        turn(event.process);
    else if (event.kind == MESSAGE)
        deliver(event.process->job);
    else if (event.kind == WORKER)
        advance(event.worker);
    else if (event.kind == KEEPER)
        keeper_act(event.process->keeper);
    else
        links_deliver_to(event.process);
    if (event.kind != TURN && event.kind != MESSAGE)
        wake(event.process);
}
