#include "comm/bell.h"

#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNREACHABLE = -1, NOT_OPENED = -2, MOST_RINGS = 4096 };

struct mt_bells {
    int pipe[2], life[2];
    struct mt_bell_address *neighbours;
    int *fds;
    size_t count;
};

struct mt_bells *mt_bells_create(void) {
    struct mt_bells *bells = mt_alloc(1, sizeof *bells);
    if (pipe2(bells->pipe, O_CLOEXEC | O_NONBLOCK) != 0 || pipe2(bells->life, O_CLOEXEC) != 0)
        mt_exhausted("open a pipe", errno);
    mt_close(&bells->life[0]);
    return bells;
}

void mt_bells_destroy(struct mt_bells *bells) {
    for (size_t i = 0; i < bells->count; i++)
        mt_close(&bells->fds[i]);
    close(bells->pipe[0]);
    close(bells->pipe[1]);
    close(bells->life[1]);
    free(bells->neighbours);
    free(bells->fds);
    free(bells);
}

static struct mt_pipe_address address_of(int fd) {
    struct stat status = {0};
    fstat(fd, &status);
    return (struct mt_pipe_address){(uint64_t)fd, status.st_ino};
}

struct mt_bell_address mt_bells_address(const struct mt_bells *bells, uint32_t rank) {
    return (struct mt_bell_address){rank, (uint64_t)getpid(), address_of(bells->pipe[0]),
                                    address_of(bells->life[1])};
}

void mt_bells_connect(struct mt_bells *bells, struct mt_bell_address *addresses, size_t count) {
    bells->neighbours = addresses;
    bells->count = count;
    bells->fds = mt_alloc(count, sizeof *bells->fds);
    for (size_t i = 0; i < count; i++)
        bells->fds[i] = NOT_OPENED;
}

int mt_bells_fd(const struct mt_bells *bells) {
    return bells->pipe[0];
}

size_t mt_bells_collect(struct mt_bells *bells) {
    char rings[MOST_RINGS];
    ssize_t count = read(bells->pipe[0], rings, sizeof rings);
    return (size_t)MT_MAX(count, 0);
}

/* The inode is checked because, in another container, the process id may name another process. */
static int open_pipe(uint64_t pid, const struct mt_pipe_address *address, int flags) {
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%u/fd/%u", (unsigned)pid, (unsigned)address->fd);
    if (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode) || status.st_ino != address->inode)
        return UNREACHABLE;
    return open(path, flags | O_NONBLOCK | O_CLOEXEC);
}

static int compare_rank(const void *rank, const void *address) {
    return MT_COMPARE(*(const uint32_t *)rank, ((const struct mt_bell_address *)address)->rank);
}

static int bell_of(struct mt_bells *bells, uint32_t rank) {
    const struct mt_bell_address *address =
        bsearch(&rank, bells->neighbours, bells->count, sizeof *address, compare_rank);
    if (!address)
        return UNREACHABLE;
    int *fd = &bells->fds[address - bells->neighbours];
    /* It is opened for reading too, so that ringing a dead rank raises no SIGPIPE. */
    if (*fd == NOT_OPENED)
        *fd = open_pipe(address->pid, &address->bell, O_RDWR);
    return *fd;
}

bool mt_bells_reach(struct mt_bells *bells, uint32_t rank) {
    return bell_of(bells, rank) >= 0;
}

void mt_bells_ring(struct mt_bells *bells, uint32_t rank, size_t times) {
    static const char rings[MOST_RINGS];
    int fd = bell_of(bells, rank);
    /* The write may fail if the pipe is full, but then the rank will wake anyway. */
    if (fd >= 0)
        mt_write_all(fd, rings, MT_MIN(times, sizeof rings));
}

void mt_bells_ring_all(struct mt_bells *bells) {
    for (size_t i = 0; i < bells->count; i++)
        mt_bells_ring(bells, (uint32_t)bells->neighbours[i].rank, 1);
}

int mt_bells_watch_lower_rank(const struct mt_bells *bells, uint32_t rank) {
    int fd = -1;
    for (size_t i = bells->count; fd < 0 && i-- > 0;)
        if (bells->neighbours[i].rank < rank)
            fd = open_pipe(bells->neighbours[i].pid, &bells->neighbours[i].life, O_RDONLY);
    return fd;
}
