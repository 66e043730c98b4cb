/* Runs multi-node tasks from rank 0. A gang is the agents of one attempt of such a task. Each is a
 * member, and the first is the root. No member starts until all have prepared, and all are stopped
 * at the first failure. Their results are merged into one. */
#ifndef MT_RANK0_GANGS_H
#define MT_RANK0_GANGS_H

#include "rank0/placements.h"

/* Is called when every member has reported. `sites` says where each one's output is. */
typedef void mt_gang_ended_fn(void *context, const struct mt_result *result,
                              const struct mt_site *sites);

struct mt_gangs;

struct mt_gangs *mt_gangs_create(const struct mt_run_context *run, const struct mt_roster *roster,
                                 const mt_hosts *hosts, mt_gang_ended_fn *on_ended, void *context);
void mt_gangs_destroy(struct mt_gangs *gangs);

/* `placements` is NULL for an adopted attempt, whose members have their orders already. */
void mt_gangs_start(struct mt_gangs *gangs, struct mt_order order,
                    const struct mt_placements *placements);
bool mt_gangs_has_booking(const struct mt_gangs *gangs, uint32_t booking);

/* The next three require that the attempt has a gang. */
void mt_gangs_result(struct mt_gangs *gangs, const struct mt_peer *from,
                     const struct mt_result *result);
void mt_gangs_stop(struct mt_gangs *gangs, const struct mt_stop *stop);
/* `loss` stands for the result of each member that has been lost. */
void mt_gangs_lose_members(struct mt_gangs *gangs, const struct mt_result *loss);

/* Handles the messages that only members of a gang send. Late ones are ignored. */
void mt_gangs_message(struct mt_gangs *gangs, enum mt_message type, struct mt_reader body);
int64_t mt_gangs_step(struct mt_gangs *gangs, int64_t now_us);

#endif
