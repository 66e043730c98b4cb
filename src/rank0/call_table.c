#include "rank0/call_table.h"

#include <string.h>

struct mt_held_call {
    uint32_t task;
    struct mt_awaiter first;
    MT_VEC(struct mt_awaiter) others;
    struct mt_order_call call;
    mt_buf reply;
    uint8_t payload[];
};

static struct mt_held_call *held_of(const struct mt_call_table *table, uint32_t task) {
    uint32_t place = table->calls.count > 0 ? mt_map_get(&table->place_of_task, task) : MT_NONE;
    return place == MT_NONE ? NULL : table->calls.at[place];
}

static void free_held(struct mt_held_call *held) {
    MT_RELEASE(held->others);
    MT_RELEASE(held->reply);
    free(held);
}

static void take_out(struct mt_call_table *table, const struct mt_held_call *held) {
    uint32_t place = mt_map_get(&table->place_of_task, held->task);
    table->calls.at[place] = table->calls.at[--table->calls.count];
    mt_map_put(&table->place_of_task, table->calls.at[place]->task, place);
    mt_map_remove(&table->place_of_task, held->task);
}

void mt_call_table_release(struct mt_call_table *table) {
    MT_EACH (held, table->calls)
        free_held(*held);
    MT_RELEASE(table->calls);
    mt_map_release(&table->place_of_task);
}

void mt_call_table_add(struct mt_call_table *table, uint32_t task, struct mt_awaiter awaiter,
                       struct mt_order_call call) {
    struct mt_held_call *held = held_of(table, task);
    if (held) {
        MT_PUSH(held->others, awaiter);
        return;
    }
    held = mt_alloc(1, sizeof *held + call.payload.left);
    held->task = task;
    held->first = awaiter;
    held->call = call;
    held->call.payload.at = held->payload;
    if (call.payload.left > 0)
        memcpy(held->payload, call.payload.at, call.payload.left);
    mt_map_put(&table->place_of_task, task, (uint32_t)table->calls.count);
    MT_PUSH(table->calls, held);
}

bool mt_call_table_forget(struct mt_call_table *table, uint32_t task, struct mt_awaiter awaiter) {
    struct mt_held_call *held = held_of(table, task);
    if (!held)
        return false;
    if (held->others.count == 0) {
        take_out(table, held);
        free_held(held);
        return true;
    }
    struct mt_awaiter *leaving = &held->first;
    MT_EACH (other, held->others)
        if (other->caller == awaiter.caller && other->tag == awaiter.tag)
            leaving = other;
    *leaving = held->others.at[--held->others.count];
    return false;
}

void mt_call_table_put_tags(const struct mt_call_table *table, uint32_t task, uint32_t caller,
                            mt_buf *out) {
    const struct mt_held_call *held = held_of(table, task);
    if (!held)
        return;
    if (held->first.caller == caller)
        mt_put_fixed(out, held->first.tag, 4);
    MT_EACH (other, held->others)
        if (other->caller == caller)
            mt_put_fixed(out, other->tag, 4);
}

void mt_call_table_fill_order(const struct mt_call_table *table, struct mt_order *order) {
    const struct mt_held_call *held = held_of(table, order->ticket.task);
    if (held)
        order->call = held->call;
}

void mt_call_table_note_result(struct mt_call_table *table, const struct mt_result *result) {
    struct mt_held_call *held = held_of(table, result->ticket.task);
    if (!held)
        return;
    held->reply.count = 0;
    mt_buf_add(&held->reply, result->reply.at, result->reply.left);
}

void mt_call_table_end(struct mt_call_table *table, uint32_t first_task, uint32_t count,
                       enum mt_state state, const char *reason) {
    for (uint32_t task = first_task; table->calls.count > 0 && task < first_task + count; task++) {
        struct mt_held_call *held = held_of(table, task);
        if (!held)
            continue;
        take_out(table, held);
        struct mt_call_end end = {task, state, reason,
                                  mt_reader_of(held->reply.at, held->reply.count)};
        table->on_ended(table->context, held->first, &end);
        MT_EACH (other, held->others)
            table->on_ended(table->context, *other, &end);
        free_held(held);
    }
}
