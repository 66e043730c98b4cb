#include "comm/bell.h"

#include "os/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNREACHABLE = -1, NOT_OPENED = -2, MOST_RINGS = 4096 };

struct mt_bells {
    int pipe[2];
    struct mt_bell_address *neighbours;
    int *fds;
    size_t count;
};

struct mt_bells *mt_bells_create(void) {
    struct mt_bells *bells = mt_alloc(1, sizeof *bells);
    MT_ASSERT(pipe2(bells->pipe, O_CLOEXEC | O_NONBLOCK) == 0);
    return bells;
}

void mt_bells_destroy(struct mt_bells *bells) {
    for (size_t i = 0; i < bells->count; i++)
        mt_close(&bells->fds[i]);
    close(bells->pipe[0]);
    close(bells->pipe[1]);
    free(bells->neighbours);
    free(bells->fds);
    free(bells);
}

struct mt_bell_address mt_bells_address(const struct mt_bells *bells, uint32_t rank) {
    struct stat status = {0};
    fstat(bells->pipe[0], &status);
    return (struct mt_bell_address){rank, (uint64_t)getpid(), (uint64_t)bells->pipe[0],
                                    status.st_ino};
}

void mt_bells_meet(struct mt_bells *bells, struct mt_bell_address *addresses, size_t count) {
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

/* The inode shows that the process id means the same process here. Opened for reading too, so
 * that ringing a dead rank raises no SIGPIPE. */
static int open_bell(const struct mt_bell_address *address) {
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%u/fd/%u", (unsigned)address->pid, (unsigned)address->fd);
    if (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode) || status.st_ino != address->inode)
        return UNREACHABLE;
    return open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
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
    if (*fd == NOT_OPENED)
        *fd = open_bell(address);
    return *fd;
}

bool mt_bells_reach(struct mt_bells *bells, uint32_t rank) {
    return bell_of(bells, rank) >= 0;
}

void mt_bells_ring(struct mt_bells *bells, uint32_t rank, size_t times) {
    static const char rings[MOST_RINGS];
    int fd = bell_of(bells, rank);
    /* A full pipe is a bell that is ringing already. */
    if (fd >= 0)
        mt_write_all(fd, rings, MT_MIN(times, sizeof rings));
}

void mt_bells_ring_all(struct mt_bells *bells) {
    for (size_t i = 0; i < bells->count; i++)
        mt_bells_ring(bells, (uint32_t)bells->neighbours[i].rank, 1);
}
