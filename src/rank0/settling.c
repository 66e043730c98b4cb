#include "rank0/settling.h"

#include "rank0/attempt_copy.h"

struct held {
    struct mt_unsettled attempt;
    struct mt_attempt_record *record; /* a copy */
    uint32_t saver;
    bool has_retry, came_as_failure;
};

struct mt_settling {
    struct mt_deliveries *deliveries;
    mt_settled_fn *on_settled;
    void *context;
    MT_VEC(struct held) held;
    struct mt_map place_of_task;
    size_t failures;
};

static struct held *held_of(const struct mt_settling *settling, uint32_t task) {
    uint32_t place = mt_map_get(&settling->place_of_task, task);
    return place == MT_NONE ? NULL : &settling->held.at[place];
}

static void settle(struct mt_settling *settling, struct held *entry) {
    struct held held = *entry;
    *entry = settling->held.at[--settling->held.count];
    mt_map_put(&settling->place_of_task, entry->record->task,
               (uint32_t)(entry - settling->held.at));
    mt_map_remove(&settling->place_of_task, held.record->task);
    settling->failures -= held.came_as_failure;
    settling->on_settled(settling->context, held.attempt, held.record);
    free(held.record);
}

/* An attempt that has failed by itself keeps its own reason. */
static void spoil(struct held *held, enum mt_outcome outcome, const char *reason) {
    if (held->record->outcome != MT_OUTCOME_SUCCEEDED && held->record->cause != MT_CAUSE_BACKGROUND)
        return;
    struct mt_attempt_record spoiled = *held->record, *earlier = held->record;
    spoiled.reason = reason;
    spoiled.outcome = outcome;
    spoiled.cause = outcome == MT_OUTCOME_FAILED ? MT_CAUSE_OUTPUT : MT_CAUSE_NONE;
    held->record = mt_attempt_copy(&spoiled);
    free(earlier);
}

static void on_delivered(void *context, uint32_t task, const char *failure) {
    struct held *held = held_of(context, task);
    MT_ASSERT(held);
    if (failure)
        spoil(held, MT_OUTCOME_FAILED, failure);
    settle(context, held);
}

/* The output of an attempt that is followed by another stays in the run directory. */
static void deliver(struct mt_settling *settling, struct held *held) {
    enum mt_outcome outcome = held->record->outcome;
    bool is_last =
        outcome == MT_OUTCOME_SUCCEEDED || (outcome == MT_OUTCOME_FAILED && !held->has_retry);
    held->saver = MT_NONE;
    if (!is_last || !mt_deliveries_concern(settling->deliveries, held->record->task) ||
        !mt_deliveries_add(settling->deliveries, held->record))
        settle(settling, held);
}

struct mt_settling *mt_settling_create(struct mt_loop *loop, mt_settled_fn *on_settled,
                                       void *context) {
    struct mt_settling *settling = mt_alloc(1, sizeof *settling);
    settling->deliveries = mt_deliveries_create(loop, on_delivered, settling);
    settling->on_settled = on_settled;
    settling->context = context;
    return settling;
}

void mt_settling_destroy(struct mt_settling *settling) {
    mt_deliveries_destroy(settling->deliveries);
    MT_EACH (held, settling->held)
        free(held->record);
    MT_RELEASE(settling->held);
    mt_map_release(&settling->place_of_task);
    free(settling);
}

struct mt_deliveries *mt_settling_deliveries(const struct mt_settling *settling) {
    return settling->deliveries;
}

void mt_settling_add(struct mt_settling *settling, struct mt_unsettled attempt,
                     struct mt_attempt_record *record, uint32_t saver, bool has_retry) {
    if (saver == MT_NONE && !mt_deliveries_concern(settling->deliveries, record->task)) {
        settling->on_settled(settling->context, attempt, record);
        return;
    }
    struct held held = {.attempt = attempt,
                        .record = mt_attempt_copy(record),
                        .saver = saver,
                        .has_retry = has_retry,
                        .came_as_failure = record->outcome == MT_OUTCOME_FAILED};
    settling->failures += held.came_as_failure;
    mt_map_put(&settling->place_of_task, record->task, (uint32_t)settling->held.count);
    MT_PUSH(settling->held, held);
    if (saver == MT_NONE)
        deliver(settling, &MT_LAST(settling->held));
}

void mt_settling_saved(struct mt_settling *settling, struct mt_ticket ticket, const char *failure) {
    struct held *held = held_of(settling, ticket.task);
    if (!held || held->saver == MT_NONE || held->record->attempt != ticket.attempt)
        return;
    if (!failure) {
        deliver(settling, held);
        return;
    }
    spoil(held, MT_OUTCOME_FAILED, failure);
    settle(settling, held);
}

void mt_settling_lose_agent(struct mt_settling *settling, uint32_t id) {
    for (size_t i = settling->held.count; i-- > 0;) {
        if (settling->held.at[i].saver != id)
            continue;
        spoil(&settling->held.at[i], MT_OUTCOME_INTERRUPTED,
              "interrupted: its agent was lost before its output was on disk");
        settle(settling, &settling->held.at[i]);
    }
}

bool mt_settling_has_failures(const struct mt_settling *settling) {
    return settling->failures > 0;
}
