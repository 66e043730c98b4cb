#include "os/loop.h"

#include "base/units.h"
#include "os/files.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

enum { EVENTS_PER_TURN = 64, SHORTEST_ROUNDED_SLEEP_US = 4000, LONGEST_SLEEP_MS = 60000 };

/* A delay up to this is ordinary work, and counts on the awake clock. */
#define ORDINARY_DELAY_US (100 * MT_MILLISECOND_US)

struct watch {
    mt_ready_fn *ready;
    void *context;
};

struct step {
    mt_step_fn *run;
    void *context;
};

struct mt_loop {
    int epoll;
    MT_VEC(struct watch) watches; /* by descriptor */
    MT_VEC(struct step) steps;
    bool has_last_step;
    int64_t now_us, awake_us;
};

static int64_t read_clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * MT_SECOND_US + now.tv_nsec / 1000;
}

int64_t mt_now_us(void) {
    return read_clock_us(CLOCK_MONOTONIC);
}

int64_t mt_wall_clock_us(void) {
    return read_clock_us(CLOCK_REALTIME);
}

struct mt_loop *mt_loop_create(void) {
    struct mt_loop *loop = mt_alloc(1, sizeof *loop);
    loop->now_us = loop->awake_us = mt_now_us();
    loop->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (loop->epoll < 0)
        mt_exhausted("open a descriptor", errno);
    return loop;
}

void mt_loop_destroy(struct mt_loop *loop) {
    if (!loop)
        return;
    close(loop->epoll);
    MT_RELEASE(loop->watches);
    MT_RELEASE(loop->steps);
    free(loop);
}

static void control(struct mt_loop *loop, int operation, int fd, uint32_t events) {
    struct epoll_event event = {.events = events, .data.fd = fd};
    if (epoll_ctl(loop->epoll, operation, fd, &event) != 0)
        mt_exhausted("watch a descriptor", errno);
}

void mt_loop_watch(struct mt_loop *loop, int fd, mt_ready_fn *ready, void *context) {
    while (loop->watches.count <= (size_t)fd)
        MT_PUSH(loop->watches, (struct watch){0});
    loop->watches.at[fd] = (struct watch){ready, context};
    control(loop, EPOLL_CTL_ADD, fd, EPOLLIN);
}

void mt_loop_want_write(struct mt_loop *loop, int fd, bool wanted) {
    control(loop, EPOLL_CTL_MOD, fd, wanted ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void mt_loop_want(struct mt_loop *loop, int fd, bool reads, bool writes) {
    control(loop, EPOLL_CTL_MOD, fd, (reads ? EPOLLIN : 0U) | (writes ? EPOLLOUT : 0U));
}

void mt_loop_forget(struct mt_loop *loop, int fd) {
    control(loop, EPOLL_CTL_DEL, fd, 0);
    loop->watches.at[fd] = (struct watch){0};
}

void mt_loop_close(struct mt_loop *loop, int *fd) {
    if (*fd < 0)
        return;
    mt_loop_forget(loop, *fd);
    mt_close(fd);
}

void mt_loop_add_step(struct mt_loop *loop, mt_step_fn *step, void *context) {
    MT_PUSH(loop->steps, (struct step){step, context});
    if (!loop->has_last_step)
        return;
    MT_LAST(loop->steps) = loop->steps.at[loop->steps.count - 2];
    loop->steps.at[loop->steps.count - 2] = (struct step){step, context};
}

void mt_loop_add_last_step(struct mt_loop *loop, mt_step_fn *step, void *context) {
    mt_loop_add_step(loop, step, context);
    loop->has_last_step = true;
}

/* epoll_wait counts whole milliseconds, so a shorter sleep is spent in ppoll. */
static int wait_for_events(struct mt_loop *loop, int64_t sleep_us, struct epoll_event *events) {
    if (sleep_us > 0 && sleep_us < SHORTEST_ROUNDED_SLEEP_US) {
        struct pollfd any = {.fd = loop->epoll, .events = POLLIN};
        if (ppoll(&any, 1, &(struct timespec){.tv_nsec = sleep_us * 1000}, NULL) <= 0)
            return 0;
        sleep_us = 0;
    }
    int64_t sleep_ms = sleep_us > 0 ? (sleep_us - 1) / MT_MILLISECOND_US + 1 : 0;
    return epoll_wait(loop->epoll, events, EVENTS_PER_TURN,
                      (int)MT_MIN(sleep_ms, LONGEST_SLEEP_MS));
}

static int64_t advance_clocks(struct mt_loop *loop, int64_t planned_sleep_us) {
    int64_t now_us = mt_now_us();
    loop->awake_us += MT_MIN(now_us - loop->now_us, planned_sleep_us + ORDINARY_DELAY_US);
    return loop->now_us = now_us;
}

int64_t mt_loop_awake_us(const struct mt_loop *loop) {
    return loop->awake_us;
}

void mt_loop_turn(struct mt_loop *loop) {
    int64_t wake_us = MT_NEVER;
    for (size_t i = 0; i < loop->steps.count; i++) {
        int64_t wanted_us =
            loop->steps.at[i].run(loop->steps.at[i].context, advance_clocks(loop, 0));
        wake_us = MT_MIN(wake_us, wanted_us);
    }
    struct epoll_event events[EVENTS_PER_TURN];
    int64_t now_us = advance_clocks(loop, 0), sleep_us = MT_MAX(wake_us - now_us, 0);
    int count = wait_for_events(loop, sleep_us, events);
    advance_clocks(loop, MT_MIN(sleep_us, LONGEST_SLEEP_MS * MT_MILLISECOND_US));
    for (int i = 0; i < count; i++) {
        struct watch watch = loop->watches.at[events[i].data.fd];
        if (watch.ready)
            watch.ready(watch.context, events[i].data.fd);
    }
}

int mt_signals_open(const int *signals) {
    sigset_t set;
    sigemptyset(&set);
    for (; *signals; signals++)
        sigaddset(&set, *signals);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        mt_exhausted("open a descriptor", errno);
    return fd;
}

int mt_signals_next(int fd) {
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}
