/* Passes a ping of rank 0 on to the other agents of the host, and collects their answers for it:
 * see rank0/pings.h. A zeroed struct is ready. */
#ifndef MT_AGENTS_NEIGHBOURS_H
#define MT_AGENTS_NEIGHBOURS_H

#include "agents/services.h"

struct mt_neighbours {
    mt_buf alive;   /* the addresses that have answered */
    size_t awaited; /* answers; 0 while no round is open */
    int64_t pinged_us, answer_at_us;
};

/* Answers rank 0's ping, at once if it names no other agent. */
void mt_neighbours_take_ping(struct mt_neighbours *neighbours, const struct mt_services *services,
                             struct mt_reader others);
void mt_neighbours_take_answer(struct mt_neighbours *neighbours, const struct mt_services *services,
                               mt_address from);
int64_t mt_neighbours_step(struct mt_neighbours *neighbours, const struct mt_services *services,
                           int64_t now_us);

#endif
