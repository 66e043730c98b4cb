/* A bell lets a rank sleep until a message comes, which MPI itself can only do by spinning.
 *
 * A rank's bell is a pipe, which the other ranks on the host open through /proc. That needs no file
 * and no listener, and the kernel lets only the same user in. To ring is to write one byte for each
 * MPI message sent; all data still travels by MPI.
 *
 * Each rank also holds the only writing end of a second pipe, `life`, so its readers see it die. */
#ifndef MT_COMM_BELL_H
#define MT_COMM_BELL_H

#include "base/mem.h"

struct mt_pipe_address {
    uint64_t fd, inode;
};

struct mt_bell_address {
    uint64_t rank, pid;
    struct mt_pipe_address bell, life;
};

struct mt_bells;

struct mt_bells *mt_bells_create(void);
void mt_bells_destroy(struct mt_bells *bells);
struct mt_bell_address mt_bells_address(const struct mt_bells *bells, uint32_t rank);
/* Takes over the addresses of all ranks of the host, in the order of their ranks. */
void mt_bells_connect(struct mt_bells *bells, struct mt_bell_address *addresses, size_t count);

int mt_bells_fd(const struct mt_bells *bells);
size_t mt_bells_collect(struct mt_bells *bells); /* rings since the last call */
/* False for a rank on another host, or in another container. */
bool mt_bells_reach(struct mt_bells *bells, uint32_t rank);
void mt_bells_ring(struct mt_bells *bells, uint32_t rank, size_t times);
void mt_bells_ring_all(struct mt_bells *bells);

/* Returns a descriptor that becomes readable when the nearest living rank of this host below `rank`
 * dies, or -1 if there is none. */
int mt_bells_watch_lower_rank(const struct mt_bells *bells, uint32_t rank);

#endif
