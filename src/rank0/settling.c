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
    struct mt_outputs *outputs;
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

/* An attempt that has failed by itself keeps its own reason. Without a cause, it counts as
 * interrupted. */
static void spoil(struct held *held, enum mt_cause cause, const char *reason) {
    if (held->record->outcome != MT_OUTCOME_SUCCEEDED && held->record->cause != MT_CAUSE_BACKGROUND)
        return;
    struct mt_attempt_record spoiled = *held->record, *earlier = held->record;
    spoiled.reason = reason;
    spoiled.outcome = cause == MT_CAUSE_NONE ? MT_OUTCOME_INTERRUPTED : MT_OUTCOME_FAILED;
    spoiled.cause = cause;
    held->record = mt_attempt_copy(&spoiled);
    free(earlier);
}

static void on_delivered(void *context, uint32_t task, const char *failure) {
    struct held *held = held_of(context, task);
    MT_ASSERT(held);
    if (failure)
        spoil(held, MT_CAUSE_OUTPUT, failure);
    settle(context, held);
}

/* The output of an attempt that is followed by another stays in the run directory. */
static void deliver(struct mt_settling *settling, struct held *held) {
    enum mt_outcome outcome = held->record->outcome;
    bool is_last =
        outcome == MT_OUTCOME_SUCCEEDED || (outcome == MT_OUTCOME_FAILED && !held->has_retry);
    if (!is_last || !mt_deliveries_concern(settling->deliveries, held->record->task) ||
        !mt_deliveries_add(settling->deliveries, held->record))
        settle(settling, held);
}

static void on_outputs_checked(void *context, uint32_t task, struct mt_reader stamps,
                               const char *failure) {
    struct held *held = held_of(context, task);
    MT_ASSERT(held);
    struct mt_attempt_record *earlier = held->record;
    earlier->stamps = stamps;
    held->record = mt_attempt_copy(earlier);
    free(earlier);
    if (failure)
        spoil(held, MT_CAUSE_MISSING_OUTPUT, failure);
    deliver(context, held);
}

static void check_outputs(struct mt_settling *settling, struct held *held) {
    held->saver = MT_NONE;
    if (mt_outputs_concern(settling->outputs, held->record))
        mt_outputs_add(settling->outputs, held->record);
    else
        deliver(settling, held);
}

struct mt_settling *mt_settling_create(const struct mt_run_context *run, mt_settled_fn *on_settled,
                                       void *context) {
    struct mt_settling *settling = mt_alloc(1, sizeof *settling);
    settling->deliveries = mt_deliveries_create(run->loop, on_delivered, settling);
    settling->outputs = mt_outputs_create(run, on_outputs_checked, settling);
    settling->on_settled = on_settled;
    settling->context = context;
    return settling;
}

void mt_settling_destroy(struct mt_settling *settling) {
    mt_deliveries_destroy(settling->deliveries);
    mt_outputs_destroy(settling->outputs);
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
    if (saver == MT_NONE && !mt_deliveries_concern(settling->deliveries, record->task) &&
        !mt_outputs_concern(settling->outputs, record)) {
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
        check_outputs(settling, &MT_LAST(settling->held));
}

void mt_settling_saved(struct mt_settling *settling, struct mt_ticket ticket, const char *failure) {
    struct held *held = held_of(settling, ticket.task);
    if (!held || held->saver == MT_NONE || held->record->attempt != ticket.attempt)
        return;
    if (!failure) {
        check_outputs(settling, held);
        return;
    }
    spoil(held, MT_CAUSE_OUTPUT, failure);
    settle(settling, held);
}

void mt_settling_lose_agent(struct mt_settling *settling, uint32_t id) {
    for (size_t i = settling->held.count; i-- > 0;) {
        if (settling->held.at[i].saver != id)
            continue;
        spoil(&settling->held.at[i], MT_CAUSE_NONE,
              "interrupted: its agent was lost before its output was on disk");
        settle(settling, &settling->held.at[i]);
    }
}

bool mt_settling_concerns(const struct mt_settling *settling, uint32_t first_id, uint32_t count) {
    MT_EACH (held, settling->held)
        for (struct mt_reader sites = held->record->sites; sites.left > 0;)
            if (mt_get_site(&sites).rank - first_id < count)
                return true;
    return false;
}

bool mt_settling_has_failures(const struct mt_settling *settling) {
    return settling->failures > 0;
}

int64_t mt_settling_step(struct mt_settling *settling, int64_t now_us) {
    mt_deliveries_step(settling->deliveries);
    return mt_outputs_step(settling->outputs, now_us);
}

bool mt_settling_close(struct mt_settling *settling) {
    return mt_deliveries_close(settling->deliveries) && mt_outputs_are_idle(settling->outputs);
}
