/* Checks the core's invariants for tests: nothing is overbooked, no task starts early, and every
 * derived count is right. */
#include "sched/core.h"

#include <string.h>

static bool check_counters(const struct mt_sched *sched, struct mt_error *error) {
    const struct mt_pool *pool = sched->pool;
    int64_t *claimed = mt_alloc(pool->counters.count, sizeof *claimed);
    MT_EACH (id, sched->live)
        MT_EACH (claim, sched->bookings.at[*id].grant.claims)
            claimed[claim->counter] += claim->amount;
    size_t i = 0;
    while (i < pool->counters.count && pool->counters.at[i].free >= 0 &&
           pool->counters.at[i].free == pool->counters.at[i].capacity - claimed[i])
        i++;
    free(claimed);
    return i == pool->counters.count ||
           mt_fail(error, "counter %zu is overbooked or miscounted", i);
}

static void add_to_tally(const struct mt_pool *pool, const mt_ids *agents, struct mt_tally *tally) {
    MT_EACH (agent, *agents) {
        const struct mt_counter *slots = mt_agent_slots(pool, *agent);
        if (!pool->agents.at[*agent].is_usable)
            continue;
        tally->slots += slots->capacity;
        tally->free_slots += slots->free;
        tally->agents++;
        tally->idle_agents += slots->free == slots->capacity;
    }
}

static bool cells_add_up_to(const struct mt_pool *pool, const mt_ids *cells,
                            const struct mt_tally *expected) {
    struct mt_tally sum = {0};
    MT_EACH (cell, *cells)
        add_to_tally(pool, &pool->cells.at[*cell].agents, &sum);
    return memcmp(&sum, expected, sizeof sum) == 0;
}

static bool check_tallies(const struct mt_pool *pool, struct mt_error *error) {
    struct mt_tally total = {0};
    bool right = true;
    for (uint32_t cell = 0; cell < pool->cells.count; cell++) {
        right &= cells_add_up_to(pool, &(mt_ids){&cell, 1, 1}, &pool->cells.at[cell].tally);
        add_to_tally(pool, &pool->cells.at[cell].agents, &total);
    }
    MT_EACH (host, pool->hosts)
        right &= cells_add_up_to(pool, &host->cells, &host->tally);
    MT_EACH (group, pool->groups)
        right &= cells_add_up_to(pool, &group->cells, &group->tally);
    for (uint32_t agent = 0; agent < pool->agents.count; agent++)
        right &= mt_heap_holds(&pool->agent_places, agent) ==
                 (pool->agents.at[agent].is_usable && mt_agent_slots(pool, agent)->free > 0);
    return (right && memcmp(&total, &pool->tally, sizeof total) == 0) ||
           mt_fail(error, "a sum or an index of the pool is wrong");
}

static bool check_grant(const struct mt_sched *sched, const struct mt_booking *booking,
                        struct mt_error *error) {
    const struct mt_pool *pool = sched->pool;
    struct mt_task_request request = mt_sched_request(sched, booking->task);
    const struct mt_shape *shape = &request.shape;
    if (memcmp(shape, mt_queue_shape(sched, booking->queue), sizeof *shape) != 0)
        return mt_fail(error, "task %u runs on a booking of another shape", booking->task);
    const struct mt_cell *first =
        &pool->cells.at[pool->agents.at[booking->grant.members.at[0].agent].cell];
    int64_t units = 0, slots = 0, gpu_milli = 0;
    MT_EACH (member, booking->grant.members)
        units += member->units;
    MT_EACH (claim, booking->grant.claims) {
        const struct mt_counter *counter = &pool->counters.at[claim->counter];
        size_t place = (size_t)(claim - booking->grant.claims.at);
        int64_t amount =
            claim->amount + (place < booking->lent.count ? booking->lent.at[place] : 0);
        gpu_milli += counter->kind == MT_COUNTER_GPU ? amount : 0;
        if (counter->kind != MT_COUNTER_SLOTS)
            continue;
        const struct mt_cell *cell = &pool->cells.at[pool->agents.at[counter->owner].cell];
        slots += amount;
        if (shape->layout == MT_LAYOUT_SINGLE ? cell->host != first->host
                                              : cell->group != first->group)
            return mt_fail(error, "task %u spans hosts or groups that it must not", booking->task);
        if (mt_shape_takes_whole_agents(shape) && amount != counter->capacity)
            return mt_fail(error, "task %u shares one of its nodes", booking->task);
    }
    MT_EACH (claim, booking->parked.claims)
        slots += booking->is_suspended ? claim->amount : 0;
    bool slots_match = slots == booking->grant.slots &&
                       (mt_shape_takes_whole_agents(shape) || slots == units * shape->cpus);
    return (units == shape->width && slots_match && gpu_milli == units * shape->gpu_milli) ||
           mt_fail(error, "task %u did not get what it asked for", booking->task);
}

static bool check_bookings(const struct mt_sched *sched, struct mt_error *error) {
    size_t queued = 0;
    MT_EACH (id, sched->live) {
        const struct mt_booking *booking = &sched->bookings.at[*id];
        if (sched->live.at + booking->live_index != id ||
            sched->tasks.at[booking->task].phase != MT_PHASE_RUNNING)
            return mt_fail(error, "booking %u runs nothing", *id);
        for (size_t i = booking->next_queued; i < booking->queued.count; i++)
            if (sched->tasks.at[booking->queued.at[i]].phase != MT_PHASE_QUEUED ||
                mt_queue_of(sched, booking->queued.at[i]) != booking->queue)
                return mt_fail(error, "task %u does not belong behind booking %u",
                               booking->queued.at[i], *id);
        queued += mt_booking_queued(booking);
        if (!check_grant(sched, booking, error))
            return false;
    }
    return (queued == sched->queued_count &&
            sched->live.count + sched->unsettled_count == sched->counts[MT_RUNNING]) ||
           mt_fail(error, "the bookings are miscounted");
}

static bool is_covered(const struct mt_sched *sched, uint32_t task) {
    uint32_t first = mt_sched_def_of(sched, task)->first_task;
    const struct mt_variety *variety = mt_variety_of(sched, task);
    MT_EACH (entry, sched->queues.at[mt_queue_of(sched, task)].entries) {
        if (task < entry->id || task >= entry->value)
            continue;
        uint32_t reached = variety ? entry->id : task;
        while (reached < task)
            reached = first + mt_variety_next_alike(variety, reached - first);
        if (reached == task)
            return true;
    }
    return false;
}

static bool has_arrived(const struct mt_sched *sched, uint32_t def) {
    MT_EACH (entry, sched->arrivals)
        if (entry->id == def)
            return false;
    return true;
}

static bool check_task(const struct mt_sched *sched, uint32_t task, struct mt_error *error) {
    const struct mt_def *def = mt_sched_def_of(sched, task);
    const struct mt_def_state *state = &sched->defs.at[sched->tasks.at[task].def];
    enum mt_phase phase = sched->tasks.at[task].phase;
    bool is_pending = state->is_held || !has_arrived(sched, sched->tasks.at[task].def);
    bool is_broken = false;
    uint32_t unmet_each = 0;
    for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++) {
        enum mt_edge_status status = mt_edge_status(sched, &sched->workload->edges.at[edge], task);
        is_pending |= status == MT_EDGE_PENDING;
        is_broken |= status == MT_EDGE_BROKEN;
        unmet_each +=
            sched->workload->edges.at[edge].kind == MT_AFTER_EACH && status != MT_EDGE_MET;
    }
    if (phase == MT_PHASE_BLOCKED && unmet_each != sched->tasks.at[task].unmet_each)
        return mt_fail(error, "the partners of task %u are miscounted", task);
    if (phase > MT_PHASE_BLOCKED && phase <= MT_PHASE_RUNNING &&
        (is_pending || is_broken || def->submit_at_us > sched->now_us))
        return mt_fail(error, "task %u was released early", task);
    if ((phase == MT_PHASE_BLOCKED && (is_broken || !is_pending)) ||
        (phase == MT_PHASE_SKIPPED && !is_broken && !state->is_given_up))
        return mt_fail(error, "task %u is blocked or skipped without cause", task);
    return phase != MT_PHASE_READY || is_covered(sched, task) ||
           mt_fail(error, "ready task %u is in no queue", task);
}

static bool check_defs(const struct mt_sched *sched, struct mt_error *error) {
    uint32_t counts[MT_STATE_COUNT + 1] = {0};
    for (uint32_t id = 0; id < sched->defs.count; id++) {
        const struct mt_def *def = &sched->workload->defs.at[id];
        uint32_t unfinished = 0, running = 0;
        bool is_spoiled = false;
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
            enum mt_state state = mt_phase_state(sched->tasks.at[task].phase);
            counts[mt_count_of(&sched->tasks.at[task], sched->tasks.at[task].phase)]++;
            unfinished += !mt_state_is_final(state);
            is_spoiled |= state > MT_SUCCEEDED;
            if (!check_task(sched, task, error))
                return false;
        }
        counts[MT_COUNT_WITHDRAWN] += mt_workload_spare_ids(sched->workload, id);
        if (def->task_count > 0 && (unfinished != sched->defs.at[id].unfinished ||
                                    is_spoiled != sched->defs.at[id].is_spoiled))
            return mt_fail(error, "definition %u is miscounted", id);
        MT_EACH (booking, sched->live)
            running += sched->tasks.at[sched->bookings.at[*booking].task].def == id &&
                       !sched->bookings.at[*booking].has_lent_turn;
        if (def->terms->max_parallel > 0 && running > def->terms->max_parallel)
            return mt_fail(error, "definition %u exceeds max_parallel", id);
    }
    return memcmp(counts, sched->counts, sizeof counts) == 0 ||
           mt_fail(error, "the counts by state are wrong");
}

static bool check_family(const struct mt_sched *sched, const struct mt_family *family) {
    uint32_t bookings = 0;
    MT_EACH (booking, sched->live)
        bookings += mt_family_of(sched, sched->bookings.at[*booking].queue) == family;
    bool may_start = family->queues.count > 0 && bookings < family->max_parallel;
    return bookings == family->bookings &&
           family->active_queue == (may_start ? family->queues.at[0].id : MT_NONE);
}

static bool check_queue(const struct mt_sched *sched, uint32_t id, uint32_t ready) {
    const struct mt_queue *queue = &sched->queues.at[id];
    const struct mt_family *family = mt_family_of(sched, id);
    uint32_t bookings = 0;
    MT_EACH (booking, sched->live)
        bookings += sched->bookings.at[*booking].queue == id;
    bool could_start = ready > 0 && !queue->is_unplaceable;
    if (family &&
        (!check_family(sched, family) || could_start != mt_heap_holds(&sched->family_places, id)))
        return false;
    return ready == queue->ready && bookings == queue->bookings &&
           (family ? family->active_queue == id : could_start) ==
               mt_heap_holds(&sched->active_places, id);
}

static bool check_queues(const struct mt_sched *sched, struct mt_error *error) {
    uint32_t *ready = mt_alloc(sched->queues.count, sizeof *ready), id = 0;
    for (uint32_t task = 0; task < sched->tasks.count; task++)
        if (sched->tasks.at[task].phase == MT_PHASE_READY)
            ready[mt_queue_of(sched, task)]++;
    while (id < sched->queues.count && check_queue(sched, id, ready[id]))
        id++;
    free(ready);
    return id == sched->queues.count || mt_fail(error, "queue %u is miscounted or hidden", id);
}

bool mt_sched_check(const struct mt_sched *sched, struct mt_error *error) {
    return check_counters(sched, error) && check_tallies(sched->pool, error) &&
           check_bookings(sched, error) && check_defs(sched, error) && check_queues(sched, error);
}
