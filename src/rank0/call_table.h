/* Holds the calls of clients from their arrival until their results are handed over: the payload
 * that goes out with each order, and the reply that comes back with a result. */
#ifndef MT_RANK0_CALL_TABLE_H
#define MT_RANK0_CALL_TABLE_H

#include "comm/messages.h"

/* Who waits for a task. */
struct mt_awaiter {
    uint32_t caller;
    uint32_t tag; /* the caller's own number for the call */
};

struct mt_call_end {
    uint32_t task;
    enum mt_state state;
    const char *reason; /* or NULL */
    struct mt_reader reply;
};

typedef void mt_call_ended_fn(void *context, struct mt_awaiter awaiter,
                              const struct mt_call_end *end);

struct mt_call_table {
    struct mt_map place_of_task;
    MT_VEC(struct mt_held_call *) calls;
    mt_call_ended_fn *on_ended;
    void *context;
};

void mt_call_table_release(struct mt_call_table *table);
/* Copies the payload, which may be empty. A task that is in the table only gets another awaiter. */
void mt_call_table_add(struct mt_call_table *table, uint32_t task, struct mt_awaiter awaiter,
                       struct mt_order_call call);
/* Takes an awaiter off a task. Returns whether that was the last. */
bool mt_call_table_forget(struct mt_call_table *table, uint32_t task, struct mt_awaiter awaiter);

/* Appends the tags by which the caller knows the task, in 4 bytes each. */
void mt_call_table_put_tags(const struct mt_call_table *table, uint32_t task, uint32_t caller,
                            mt_buf *out);
void mt_call_table_fill_order(const struct mt_call_table *table, struct mt_order *order);
void mt_call_table_note_result(struct mt_call_table *table, const struct mt_result *result);
/* Hands over the results of those of the tasks that are calls. */
void mt_call_table_end(struct mt_call_table *table, uint32_t first_task, uint32_t count,
                       enum mt_state state, const char *reason);

#endif
