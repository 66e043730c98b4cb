/* Backfilling lets smaller tasks pass a blocked one without starving it.
 *
 * The first blocked task gets a hold, as in EASY backfilling (Lifka 1995). The core pretends that
 * running tasks end, in the expected order, until the blocked task fits. Whatever that task would
 * take of the capacity that is free now is held for it. Another task passes if it fits beside the
 * hold, or should end before the blocked one can start. Where estimates cannot tell, the slots that
 * were idle when the task became blocked are lent once; slots freed since then are not.
 *
 * A generation has passed when as many slots have been started as the pool has. This measures
 * waiting without a clock, so the rules suit tasks of milliseconds and of hours alike. */
#include "base/hash.h"
#include "sched/core.h"

enum { MOST_PLANNED_IN_FULL = 1024, SPARE_HOSTS = 7, FULL_PLANS_PER_GENERATION = 8 };

static uint64_t generation(const struct mt_sched *sched) {
    return (uint64_t)MT_MAX(sched->pool->tally.slots, 1);
}

static bool can_be_crowded_out(const struct mt_shape *shape) {
    return shape->layout != MT_LAYOUT_SINGLE || shape->cpus > 1 || shape->memory_bytes > 0 ||
           shape->gpu_milli > 0 || shape->need_count > 0;
}

/* A queue that has started nothing for a whole generation is starved. It moves to the front of its
 * priority, and gets a hold of its own. */
void mt_backfill_mark_starved(struct mt_sched *sched) {
    if (!sched->options.backfill || !sched->options.policy->may_reorder ||
        sched->active.count < 2 || sched->slots_started < sched->next_starvation_check)
        return;
    sched->next_starvation_check =
        sched->slots_started + MT_MAX(generation(sched) / 4, sched->active.count / 8);
    uint32_t oldest = MT_NONE;
    size_t starved = 0;
    MT_EACH (entry, sched->active) {
        const struct mt_queue *queue = &sched->queues.at[entry->id];
        starved += queue->is_starved;
        if (!queue->is_starved && can_be_crowded_out(mt_queue_shape(sched, entry->id)) &&
            (oldest == MT_NONE || queue->served_at < sched->queues.at[oldest].served_at))
            oldest = entry->id;
    }
    if (oldest != MT_NONE && starved + 1 < MT_MAX_HOLDS &&
        sched->slots_started - sched->queues.at[oldest].served_at > generation(sched)) {
        sched->queues.at[oldest].is_starved = true;
        mt_ready_refresh(sched, oldest);
    }
}

void mt_backfill_note_blocked(struct mt_sched *sched, uint32_t id) {
    struct mt_queue *queue = &sched->queues.at[id];
    if (sched->hold_count == MT_MAX_HOLDS || (sched->hold_count > 0 && !queue->is_starved))
        return;
    sched->holds[sched->hold_count].queue = id;
    sched->holds[sched->hold_count++].is_current = false;
    if (!queue->is_blocked) {
        queue->is_blocked = true;
        queue->lendable_slots = queue->is_starved ? 0 : sched->pool->tally.free_slots;
        queue->blocked_at = sched->slots_started;
        queue->long_runners_before = 0;
    }
    /* The tasks that the hold waits for may be very long. After one generation they count as long
     * runners, and the hold moves to other tasks. The span grows each time, so that in the end the
     * hold stays in one place until the tasks there have ended. */
    uint64_t patience =
        generation(sched) +
        2 * (MT_MAX(queue->long_runners_before, queue->blocked_at) - queue->blocked_at);
    if (sched->slots_started - queue->blocked_at > patience)
        queue->long_runners_before = sched->slots_started;
}

/* Among tasks without an estimate, the oldest is expected to end first, except that long runners
 * are taken youngest first and ahead of the others. */
static void add_by_expected_end(const struct mt_sched *sched, const struct mt_queue *queue,
                                const mt_ids *bookings, struct mt_heap *running) {
    MT_EACH (id, *bookings) {
        const struct mt_booking *booking = &sched->bookings.at[*id];
        int64_t sequence = (int64_t)booking->sequence;
        struct mt_key key = {MT_MAX(booking->expected_end_us, sched->now_us),
                             booking->sequence < queue->long_runners_before ? -sequence : sequence,
                             0};
        mt_heap_push(running, (struct mt_heap_entry){.key = key, .id = *id});
    }
}

static void add_host(const struct mt_sched *sched, const struct mt_queue *queue, uint32_t host,
                     struct mt_heap *running) {
    MT_EACH (agent, sched->pool->hosts.at[host].agents)
        if (*agent + 1 < sched->bookings_by_agent.count)
            add_by_expected_end(sched, queue, &sched->bookings_by_agent.at[*agent + 1], running);
}

/* Changes whenever the hold should look for a new place. */
static uint64_t occasion_of(const struct mt_sched *sched, const struct mt_queue *queue) {
    return mt_hash_pair(mt_hash_pair(queue->blocked_at, queue->long_runners_before),
                        sched->pool->version);
}

/* Every round plans its holds anew, which a large pool cannot afford over all of its hosts. There a
 * hold stays on the hosts that a full plan chose. If the last full plan was only just made, for
 * another task, a few hosts do until the next is due. Returns false for a full plan. */
static bool add_some_hosts(const struct mt_sched *sched, const struct mt_queue *queue,
                           struct mt_heap *running) {
    const struct mt_pool *pool = sched->pool;
    size_t wanted = SPARE_HOSTS + (size_t)queue->shape.width, count = pool->hosts.count;
    bool has_hosts = queue->held_hosts.count > 0 && queue->held_for == occasion_of(sched, queue);
    if (sched->live.count <= MOST_PLANNED_IN_FULL ||
        (!has_hosts && (sched->slots_started >= sched->next_full_plan || 2 * wanted > count)))
        return false;
    for (size_t i = 0; has_hosts && i < queue->held_hosts.count; i++)
        add_host(sched, queue, queue->held_hosts.at[i], running);
    for (size_t i = 0; !has_hosts && i < count && wanted > 0; i++) {
        uint32_t host = (uint32_t)((occasion_of(sched, queue) % count + i) % count);
        if (mt_pool_fits_host(pool, &queue->shape, host, MT_WHEN_EMPTY)) {
            add_host(sched, queue, host, running);
            wanted--;
        }
    }
    add_by_expected_end(sched, queue, &sched->bookings_by_agent.at[0], running);
    return true;
}

static void note_full_plan(struct mt_sched *sched, struct mt_queue *queue,
                           const struct mt_grant *future) {
    struct mt_map known = {0};
    sched->next_full_plan = sched->slots_started + sched->live.count / FULL_PLANS_PER_GENERATION;
    queue->held_for = occasion_of(sched, queue);
    queue->held_hosts.count = 0;
    MT_EACH (member, future->members) {
        uint32_t host = sched->pool->agents.at[member->agent].host;
        if (mt_map_tally(&known, host) == 0)
            MT_PUSH(queue->held_hosts, host);
    }
    mt_map_release(&known);
}

static bool fits_after_release(const struct mt_pool *pool, const struct mt_shape *shape,
                               const struct mt_grant *released) {
    if (shape->layout != MT_LAYOUT_SINGLE || shape->need_count > 0)
        return mt_pool_fits(pool, shape, MT_NOW);
    MT_EACH (member, released->members)
        if (mt_pool_fits_host(pool, shape, pool->agents.at[member->agent].host, MT_NOW))
            return true;
    return false;
}

/* Gives back the grants of running tasks until the shape fits, and returns whether it does. */
static bool await_room(struct mt_sched *sched, struct mt_hold *hold, struct mt_heap *running,
                       mt_ids *awaited) {
    const struct mt_shape *shape = mt_queue_shape(sched, hold->queue);
    bool fits = false;
    hold->start_us = sched->now_us;
    while (running->count > 0 &&
           (!fits || (running->at[0].key.first == hold->start_us && hold->start_us != MT_NEVER))) {
        struct mt_heap_entry next = mt_heap_pop(running);
        const struct mt_grant *grant = &sched->bookings.at[next.id].grant;
        hold->start_us = next.key.first;
        MT_PUSH(*awaited, next.id);
        mt_pool_give(sched->pool, grant);
        fits = fits || fits_after_release(sched->pool, shape, grant);
    }
    return fits;
}

static void take_back(struct mt_sched *sched, mt_ids *awaited) {
    MT_EACH (id, *awaited)
        mt_pool_take(sched->pool, &sched->bookings.at[*id].grant);
    awaited->count = 0;
}

/* Afterwards each claim of `hold->held` says how much of its counter others may still take. */
static void plan_hold(struct mt_sched *sched, struct mt_hold *hold) {
    struct mt_pool *pool = sched->pool;
    struct mt_queue *queue = &sched->queues.at[hold->queue];
    const struct mt_shape *shape = &queue->shape;
    struct mt_heap running = {0};
    mt_ids awaited = {0};
    bool is_full =
        !add_some_hosts(sched, queue, &running) || !await_room(sched, hold, &running, &awaited);
    if (is_full) {
        take_back(sched, &awaited);
        add_by_expected_end(sched, queue, &sched->live, &running);
        await_room(sched, hold, &running, &awaited);
    }
    struct mt_grant future = {0};
    hold->held.claims.count = 0;
    mt_pool_place(pool, shape, MT_NONE, &future);
    MT_EACH (claim, future.claims)
        MT_PUSH(hold->held.claims,
                (struct mt_claim){claim->counter, pool->counters.at[claim->counter].free});
    if (is_full && sched->live.count > MOST_PLANNED_IN_FULL)
        note_full_plan(sched, queue, &future);
    mt_pool_give(pool, &future);
    take_back(sched, &awaited);
    hold->is_current = true;
    hold->counted_at = UINT64_MAX;
    mt_grant_release(&future);
    MT_RELEASE(awaited);
    MT_RELEASE(running);
}

static bool place_beside_holds(struct mt_sched *sched, const struct mt_shape *shape) {
    struct mt_pool *pool = sched->pool;
    struct mt_grant fence = {0};
    for (size_t i = 0; i < sched->hold_count; i++) {
        MT_EACH (spare, sched->holds[i].held.claims) {
            struct mt_claim excess = {spare->counter,
                                      pool->counters.at[spare->counter].free - spare->amount};
            if (excess.amount <= 0)
                continue;
            mt_pool_take(pool, &(struct mt_grant){.claims = {&excess, 1, 1}});
            MT_PUSH(fence.claims, excess);
        }
    }
    bool placed = mt_pool_place(pool, shape, MT_NONE, &sched->offer);
    mt_pool_give(pool, &fence);
    mt_grant_release(&fence);
    return placed;
}

/* A passing task that may outlast a hold reduces what others may still take beside that hold. */
static void use_up_spare(struct mt_sched *sched) {
    for (size_t i = 0; i < sched->hold_count; i++)
        MT_EACH (spare, sched->holds[i].held.claims)
            MT_EACH (claim, sched->offer.claims)
                if (claim->counter == spare->counter)
                    spare->amount = MT_MAX(spare->amount - claim->amount, 0);
}

static bool can_borrow(const struct mt_sched *sched, int64_t slots) {
    for (size_t i = 0; i < sched->hold_count; i++)
        if (sched->queues.at[sched->holds[i].queue].lendable_slots < slots)
            return false;
    return true;
}

static bool borrow_slots(struct mt_sched *sched, int64_t slots) {
    if (!can_borrow(sched, slots))
        return false;
    for (size_t i = 0; i < sched->hold_count; i++)
        sched->queues.at[sched->holds[i].queue].lendable_slots -= slots;
    return true;
}

/* The time until the first blocked task should start, and whether estimates tell that of all. */
static int64_t window_of(const struct mt_sched *sched, bool *is_known) {
    int64_t window_us = MT_NEVER;
    *is_known = true;
    for (const struct mt_hold *hold = sched->holds; hold < sched->holds + sched->hold_count;
         hold++) {
        *is_known &= hold->start_us != MT_NEVER;
        window_us = MT_MIN(window_us, hold->start_us - sched->now_us);
    }
    return window_us;
}

static enum mt_passage refusal(int64_t window_us, bool window_is_known) {
    return window_is_known && window_us > 0 ? MT_SHORTER_MAY_PASS : MT_SHAPE_MAY_NOT_PASS;
}

/* How many of the free slots the hold keeps from others. That changes only when a task starts. */
static int64_t slots_held(const struct mt_sched *sched, struct mt_hold *hold) {
    if (hold->counted_at == sched->slots_started)
        return hold->slots;
    hold->counted_at = sched->slots_started;
    hold->slots = 0;
    MT_EACH (spare, hold->held.claims) {
        const struct mt_counter *counter = &sched->pool->counters.at[spare->counter];
        if (counter->kind == MT_COUNTER_SLOTS)
            hold->slots += MT_MAX(counter->free - spare->amount, 0);
    }
    return hold->slots;
}

enum mt_passage mt_backfill_rule_out(struct mt_sched *sched, uint32_t queue, uint32_t task) {
    const struct mt_shape *shape = mt_queue_shape(sched, queue);
    int64_t slots = (int64_t)shape->width * (mt_shape_takes_whole_agents(shape) ? 1 : shape->cpus);
    int64_t free_slots = sched->pool->tally.free_slots, held = 0;
    if (sched->hold_count == 0 || slots > free_slots || sched->queues.at[queue].is_starved)
        return MT_PASSES;
    for (struct mt_hold *hold = sched->holds; hold < sched->holds + sched->hold_count; hold++) {
        if (!hold->is_current)
            plan_hold(sched, hold);
        int64_t own = slots_held(sched, hold);
        held = MT_MAX(held, own);
    }
    bool window_is_known;
    int64_t window_us = window_of(sched, &window_is_known);
    bool can_tell = window_is_known && mt_sched_def_of(sched, task)->estimate_us != MT_UNKNOWN_US;
    if (slots <= free_slots - held ||
        (can_tell ? mt_least_run_us(sched, task) < (double)window_us + 1
                  : can_borrow(sched, slots)))
        return MT_PASSES;
    enum mt_passage passage = refusal(window_us, window_is_known);
    return passage == MT_SHORTER_MAY_PASS && !mt_pool_fits(sched->pool, shape, MT_NOW) ? MT_PASSES
                                                                                       : passage;
}

static void plan_holds_without_offer(struct mt_sched *sched) {
    for (struct mt_hold *hold = sched->holds; hold < sched->holds + sched->hold_count; hold++) {
        if (hold->is_current)
            continue;
        mt_pool_give(sched->pool, &sched->offer);
        plan_hold(sched, hold);
        mt_pool_take(sched->pool, &sched->offer);
    }
}

enum mt_passage mt_backfill_try_pass(struct mt_sched *sched, uint32_t task) {
    const struct mt_shape *shape = mt_queue_shape(sched, mt_queue_of(sched, task));
    int64_t run_us = mt_expected_run_us(sched, task, &sched->offer);
    int64_t slots = sched->offer.slots;
    plan_holds_without_offer(sched);
    bool window_is_known;
    int64_t window_us = window_of(sched, &window_is_known);
    bool can_tell = window_is_known && run_us != MT_UNKNOWN_US;
    if (can_tell && run_us <= window_us)
        return MT_PASSES;
    mt_pool_undo_reserve(sched->pool, &sched->offer);
    if (place_beside_holds(sched, shape) ||
        (!can_tell && borrow_slots(sched, slots) &&
         mt_pool_place(sched->pool, shape, MT_NONE, &sched->offer))) {
        use_up_spare(sched);
        return MT_PASSES;
    }
    return refusal(window_us, window_is_known);
}
