/* The transport of a live run is MPI, with world ranks as addresses. MPI can wait only by spinning,
 * so this module lets every rank sleep, and makes sure that none sleeps through a message.
 *
 * Within a host, the sender rings the receiver's bell (see bell.h). A bell cannot cross hosts, so
 * rank 0 and one rank on each other host, its watcher, poll, ever more rarely while nothing comes.
 * Rank 0 asks the watcher to ring for the other ranks there. No data passes through a watcher, so
 * none is lost if it dies.
 *
 * Agents may also write to each other. A sender that cannot ring asks rank 0 to do so. */
#ifndef MT_COMM_MPI_TRANSPORT_H
#define MT_COMM_MPI_TRANSPORT_H

#include "comm/transport.h"
#include "comm/world.h"
#include "os/loop.h"

/* Adds a step that receives, and a last step that sends, so that what a turn of the loop has
 * written leaves in that turn. */
struct mt_transport *mt_mpi_transport_create(struct mt_world *world, struct mt_loop *loop);
/* Sends all that is written and waits, for a bounded time, until it has left. */
void mt_mpi_transport_drain(struct mt_transport *transport);
void mt_mpi_transport_destroy(struct mt_transport *transport);

#endif
