/* Keeps the tasks whose clients wait for other tasks, and has the core lend their slots for as long
 * as any of those waits lasts: see sched/lending.c. */
#ifndef MT_RANK0_LENDERS_H
#define MT_RANK0_LENDERS_H

#include "rank0/clients.h"
#include "rank0/dispatch.h"

struct mt_lender {
    struct mt_ticket ticket; /* its booking is MT_NONE until the attempt is known to run */
    uint32_t waits;
    bool is_stopped;
};

/* Set the first two members, and zero the rest. */
struct mt_lenders {
    const struct mt_run_context *run;
    struct mt_dispatcher *dispatch;
    MT_VEC(struct mt_lender) list;
    struct mt_map place_of_attempt;
    bool has_unplaced;
};

/* The client's task, or MT_NONE if it has none, or is of an attempt that is not the latest. */
uint32_t mt_task_of_client(const struct mt_run_context *run, const struct mt_client *client);

void mt_lenders_begin_wait(struct mt_lenders *lenders, uint32_t task, uint32_t attempt);
void mt_lenders_end_wait(struct mt_lenders *lenders, uint32_t task, uint32_t attempt);
/* Comes before the core's round. */
void mt_lenders_step(struct mt_lenders *lenders);
void mt_lenders_release(struct mt_lenders *lenders);

#endif
