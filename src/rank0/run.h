/* Drives a live run on rank 0. It turns messages, signals and the clock into events for the core,
 * and the core's actions into messages and journal records. context.h lists its parts. */
#ifndef MT_RANK0_RUN_H
#define MT_RANK0_RUN_H

#include "comm/transport.h"
#include "comm/world.h"
#include "os/loop.h"
#include "rank0/options.h"

struct mt_run;

/* `options` must outlive the run. */
struct mt_run *mt_run_create(const struct mt_world *world, struct mt_loop *loop,
                             struct mt_transport *transport, const struct mt_run_options *options);

/* What a job with --join brings along when it comes to lead. */
struct mt_lead {
    int lock;
    uint64_t token;
    int own_socket;        /* to its relay, if it takes a live run over; else -1 */
    const char *start_dir; /* of that run, or NULL */
};

/* `transport` is NULL if the job has a relay. */
struct mt_run *mt_run_lead(const struct mt_world *world, struct mt_loop *loop,
                           struct mt_transport *transport, const struct mt_run_options *options,
                           struct mt_lead lead);
bool mt_run_can_be_destroyed(const struct mt_run *run); /* no thread of it is at work */
void mt_run_destroy(struct mt_run *run);

void mt_run_signal(struct mt_run *run, int signal);
bool mt_run_is_over(const struct mt_run *run);
enum mt_exit mt_run_status(const struct mt_run *run);
bool mt_run_all_ranks_live(const struct mt_run *run);

#endif
