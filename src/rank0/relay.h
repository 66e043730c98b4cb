/* Rank 0 of a job that was started with --join.
 *
 * If no run is live, it starts an ordinary one and steps aside. Otherwise it becomes a member: its
 * agents speak MPI to it as to any rank 0, and it passes their messages to the leader over one
 * connection. If the leader goes, it keeps its agents at work and searches for the next, which may
 * be itself. It then drives the run too, and stays the relay of its own agents.
 *
 * A leader that renews the run's lock and does not hear this job will run its tasks elsewhere. So
 * the relay ends them when it has seen that go on for a lease. */
#ifndef MT_RANK0_RELAY_H
#define MT_RANK0_RELAY_H

#include "rank0/run.h"

struct mt_relay;

struct mt_relay *mt_relay_create(const struct mt_world *world, struct mt_loop *loop,
                                 struct mt_transport *transport,
                                 const struct mt_run_options *options);
void mt_relay_destroy(struct mt_relay *relay);

void mt_relay_signal(struct mt_relay *relay, int signal);
bool mt_relay_is_over(const struct mt_relay *relay);
struct mt_dismissal mt_relay_exit(const struct mt_relay *relay);

#endif
