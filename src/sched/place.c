/* Decides whether a shape fits the pool, and which counters to claim for it. A shape is placed
 * whole or not at all: a single task on one host, any other on the fewest hosts of one group. */
#include "sched/pool.h"

#include <string.h>

struct offer {
    uint32_t cell;
    int64_t units;
    uint64_t freed_at;
    const char *host_name; /* once it is chosen */
};

typedef MT_VEC(struct offer) offer_list;

static int64_t available(const struct mt_pool *pool, uint32_t counter, enum mt_when when) {
    if (counter == MT_NONE)
        return 0;
    return when == MT_NOW ? pool->counters.at[counter].free : pool->counters.at[counter].capacity;
}

static int64_t gpu_units(const struct mt_pool *pool, const struct mt_host *host, uint32_t gpu_milli,
                         enum mt_when when) {
    int64_t pieces = 0;
    for (uint32_t device = 0; device < host->gpu_count; device++)
        pieces += available(pool, host->first_gpu_counter + device, when) /
                  MT_MIN(gpu_milli, MT_GPU_MILLI);
    return pieces / MT_MAX(gpu_milli / MT_GPU_MILLI, 1);
}

/* Lowers `units` to what the host's memory, GPUs and named resources allow. */
static int64_t limit_by_host(const struct mt_pool *pool, const struct mt_shape *shape,
                             const struct mt_host *host, int64_t units, enum mt_when when) {
    if (pool->needed_until_us != 0 && host->deadline_us < pool->needed_until_us)
        return 0;
    if (shape->memory_bytes > 0)
        units = MT_MIN(units, available(pool, host->memory_counter, when) / shape->memory_bytes);
    if (shape->gpu_milli > 0 && units > 0) {
        int64_t by_gpus = gpu_units(pool, host, shape->gpu_milli, when);
        units = MT_MIN(units, by_gpus);
    }
    for (const struct mt_need *need = shape->needs; need < shape->needs + shape->need_count;
         need++) {
        if (mt_named_counter_find(&pool->shared, need->resource) != MT_NONE)
            continue;
        int64_t by_need =
            available(pool, mt_named_counter_find(&host->resources, need->resource), when) /
            need->amount;
        units = MT_MIN(units, by_need);
    }
    return units;
}

static int64_t units_by_slots(const struct mt_shape *shape, const struct mt_tally *tally,
                              enum mt_when when) {
    if (mt_shape_takes_whole_agents(shape))
        return when == MT_NOW ? tally->idle_agents : tally->agents;
    return (when == MT_NOW ? tally->free_slots : tally->slots) / shape->cpus;
}

static int64_t cell_units(const struct mt_pool *pool, const struct mt_shape *shape, uint32_t id,
                          enum mt_when when) {
    const struct mt_cell *cell = &pool->cells.at[id];
    int64_t units = units_by_slots(shape, &cell->tally, when);
    if (shape->layout == MT_LAYOUT_HOSTS)
        units = units > 0 && units == cell->tally.agents;
    return units > 0 ? limit_by_host(pool, shape, &pool->hosts.at[cell->host], units, when) : 0;
}

/* Neighbours in a group's list of cells. */
struct stretch {
    const uint32_t *at;
    size_t count;
    int64_t units;
};

/* All of the group's cells, or for a call those of the job that has the most room. */
static struct stretch usable_cells(const struct mt_pool *pool, const struct mt_shape *shape,
                                   uint32_t group, enum mt_when when) {
    struct stretch best = {0}, last = {0};
    uint32_t last_job = 0;
    MT_EACH (cell, pool->groups.at[group].cells) {
        uint32_t job = shape->is_call ? pool->hosts.at[pool->cells.at[*cell].host].job : 0;
        if (last.count == 0 || job != last_job)
            last = (struct stretch){.at = cell};
        last_job = job;
        last.count++;
        last.units += cell_units(pool, shape, *cell, when);
        best = last.units >= best.units ? last : best;
    }
    return best;
}

int64_t mt_pool_group_units(const struct mt_pool *pool, const struct mt_shape *shape,
                            uint32_t group, enum mt_when when) {
    return usable_cells(pool, shape, group, when).units;
}

static bool group_fits(const struct mt_pool *pool, const struct mt_shape *shape, uint32_t group,
                       enum mt_when when) {
    return units_by_slots(shape, &pool->groups.at[group].tally, when) >= shape->width &&
           mt_pool_group_units(pool, shape, group, when) >= shape->width;
}

/* The host's best agent with a free slot; optionally of one cell, or with no call running. */
static const struct mt_heap_entry *best_open_agent(const struct mt_pool *pool, uint32_t host,
                                                   uint32_t cell, bool for_call) {
    const struct mt_heap *open = &pool->hosts.at[host].open_agents;
    const struct mt_heap_entry *best = NULL;
    for (size_t i = 0; i < open->count && best != open->at; i++) {
        const struct mt_agent *agent = &pool->agents.at[open->at[i].id];
        bool suits = (cell == MT_NONE || agent->cell == cell) &&
                     (!for_call || available(pool, agent->call_counter, MT_NOW) > 0);
        if (suits && (!best || mt_heap_before(&open->at[i], best)))
            best = &open->at[i];
    }
    return best;
}

bool mt_pool_fits_host(const struct mt_pool *pool, const struct mt_shape *shape, uint32_t id,
                       enum mt_when when) {
    const struct mt_host *host = &pool->hosts.at[id];
    return units_by_slots(shape, &host->tally, when) > 0 &&
           limit_by_host(pool, shape, host, 1, when) > 0 &&
           (!shape->is_call || when == MT_WHEN_EMPTY || best_open_agent(pool, id, MT_NONE, true));
}

static bool fits_shared(const struct mt_pool *pool, const struct mt_shape *shape,
                        enum mt_when when) {
    for (const struct mt_need *need = shape->needs; need < shape->needs + shape->need_count;
         need++) {
        uint32_t counter = mt_named_counter_find(&pool->shared, need->resource);
        if (counter != MT_NONE && available(pool, counter, when) < need->amount)
            return false;
    }
    return true;
}

static void try_host(const struct mt_pool *pool, const struct mt_shape *shape,
                     const struct mt_heap_entry *host, const struct mt_heap_entry **best) {
    if ((!*best || mt_heap_before(host, *best)) && mt_pool_fits_host(pool, shape, host->id, MT_NOW))
        *best = host;
}

/* Tries the open hosts that have the memory. In that heap, none is below one that lacks it. */
static void try_hosts_with_memory(const struct mt_pool *pool, const struct mt_shape *shape,
                                  size_t at, const struct mt_heap_entry **best) {
    const struct mt_heap *hosts = &pool->hosts_by_memory;
    if (at >= hosts->count || -hosts->at[at].key.first < shape->memory_bytes)
        return;
    uint32_t id = hosts->at[at].id;
    if (mt_heap_holds(&pool->host_places, id))
        try_host(pool, shape, &pool->open_hosts.at[pool->host_places.at[id] - 1], best);
    try_hosts_with_memory(pool, shape, 2 * at + 1, best);
    try_hosts_with_memory(pool, shape, 2 * at + 2, best);
}

/* Where most hosts have a free slot and yet the first does not fit, memory is what runs short. */
static uint32_t best_host(const struct mt_pool *pool, const struct mt_shape *shape) {
    const struct mt_heap *open = &pool->open_hosts;
    const struct mt_heap_entry *best = NULL;
    bool goes_by_memory = shape->memory_bytes > 0 && open->count > pool->hosts.count / 2;
    for (size_t i = 0; i < (goes_by_memory ? 1 : open->count) && best != open->at; i++)
        try_host(pool, shape, &open->at[i], &best);
    if (goes_by_memory && !best)
        try_hosts_with_memory(pool, shape, 0, &best);
    return best ? best->id : MT_NONE;
}

bool mt_pool_fits(const struct mt_pool *pool, const struct mt_shape *shape, enum mt_when when) {
    if (units_by_slots(shape, &pool->tally, when) < shape->width || !fits_shared(pool, shape, when))
        return false;
    if (shape->layout == MT_LAYOUT_SINGLE && when == MT_NOW)
        return best_host(pool, shape) != MT_NONE;
    bool is_single = shape->layout == MT_LAYOUT_SINGLE;
    for (uint32_t id = 0; id < (is_single ? pool->hosts.count : pool->groups.count); id++)
        if (is_single ? mt_pool_fits_host(pool, shape, id, when)
                      : group_fits(pool, shape, id, when))
            return true;
    return false;
}

/* Claims from the fullest GPU that still has room, which keeps whole GPUs free. */
static void claim_gpu_piece(struct mt_pool *pool, const struct mt_host *host, int64_t milli,
                            struct mt_grant *grant) {
    uint32_t best = MT_NONE;
    for (uint32_t counter = host->first_gpu_counter;
         counter < host->first_gpu_counter + host->gpu_count; counter++) {
        int64_t room = available(pool, counter, MT_NOW);
        if (room >= milli && (best == MT_NONE || room < available(pool, best, MT_NOW)))
            best = counter;
    }
    mt_pool_claim(pool, grant, best, milli);
}

/* Adds a member, and claims all that it needs but slots. */
static void add_member(struct mt_pool *pool, const struct mt_shape *shape, struct mt_member member,
                       struct mt_grant *grant) {
    const struct mt_agent *agent = &pool->agents.at[member.agent];
    const struct mt_host *host = &pool->hosts.at[agent->host];
    MT_PUSH(grant->members, member);
    if (shape->is_call)
        mt_pool_claim(pool, grant, agent->call_counter, 1);
    if (shape->memory_bytes > 0)
        mt_pool_claim(pool, grant, host->memory_counter, shape->memory_bytes * member.units);
    uint64_t pieces =
        (uint64_t)member.units * ((shape->gpu_milli + MT_GPU_MILLI - 1) / MT_GPU_MILLI);
    while (pieces-- > 0)
        claim_gpu_piece(pool, host, MT_MIN(shape->gpu_milli, MT_GPU_MILLI), grant);
    for (const struct mt_need *need = shape->needs; need < shape->needs + shape->need_count; need++)
        if (mt_named_counter_find(&pool->shared, need->resource) == MT_NONE)
            mt_pool_claim(pool, grant, mt_named_counter_find(&host->resources, need->resource),
                          (int64_t)need->amount * member.units);
}

/* Claims the units' slots from `lead` first, then from its neighbours on the host. */
static void claim_units(struct mt_pool *pool, const struct mt_shape *shape, uint32_t lead,
                        uint32_t cell, uint32_t units, struct mt_grant *grant) {
    add_member(pool, shape, (struct mt_member){lead, units, units * shape->cpus}, grant);
    uint32_t lender = lead;
    for (int64_t missing = (int64_t)units * shape->cpus;;) {
        int64_t amount = MT_MIN(missing, mt_agent_slots(pool, lender)->free);
        mt_pool_claim(pool, grant, pool->agents.at[lender].slots_counter, amount);
        missing -= amount;
        if (missing == 0)
            return;
        lender = best_open_agent(pool, pool->agents.at[lead].host, cell, false)->id;
    }
}

static bool can_lead(const struct mt_pool *pool, const struct mt_shape *shape, uint32_t id) {
    const struct mt_agent *agent = &pool->agents.at[id];
    return agent->is_usable && mt_agent_slots(pool, id)->free > 0 &&
           mt_pool_fits_host(pool, shape, agent->host, MT_NOW) &&
           (!shape->is_call || available(pool, agent->call_counter, MT_NOW) > 0);
}

static bool place_single(struct mt_pool *pool, const struct mt_shape *shape, uint32_t lead,
                         struct mt_grant *grant) {
    bool needs_only_a_slot = shape->cpus == 1 && !shape->is_call && shape->memory_bytes == 0 &&
                             shape->gpu_milli == 0 && shape->need_count == 0;
    if (lead == MT_NONE && needs_only_a_slot && pool->needed_until_us == 0)
        return mt_pool_reserve(pool, 1, grant) == 1;
    if (lead == MT_NONE) {
        uint32_t host = best_host(pool, shape);
        if (host == MT_NONE)
            return false;
        lead = best_open_agent(pool, host, MT_NONE, shape->is_call)->id;
    } else if (!can_lead(pool, shape, lead)) {
        return false;
    }
    claim_units(pool, shape, lead, MT_NONE, 1, grant);
    return true;
}

static void claim_whole_agents(struct mt_pool *pool, const struct mt_shape *shape,
                               struct offer offer, struct mt_grant *grant) {
    bool whole_host = shape->layout == MT_LAYOUT_HOSTS;
    MT_EACH (agent, pool->cells.at[offer.cell].agents) {
        const struct mt_counter *slots = mt_agent_slots(pool, *agent);
        if (!pool->agents.at[*agent].is_usable || slots->free < slots->capacity ||
            (offer.units == 0 && !whole_host))
            continue;
        if (offer.units > 0) {
            add_member(pool, shape, (struct mt_member){*agent, 1, 0}, grant);
            offer.units--;
        }
        MT_LAST(grant->members).slots += (uint32_t)slots->capacity;
        mt_pool_claim(pool, grant, pool->agents.at[*agent].slots_counter, slots->capacity);
    }
}

/* The largest offer comes first. Among equals the cell freed last does, so that a backfill hold
 * prefers what is busy now, and leaves what is idle now to other tasks. */
static int compare_offers(const void *left, const void *right) {
    const struct offer *a = left, *b = right;
    if (a->units != b->units)
        return MT_COMPARE(b->units, a->units);
    return a->freed_at != b->freed_at ? MT_COMPARE(b->freed_at, a->freed_at)
                                      : MT_COMPARE(a->cell, b->cell);
}

/* Chooses the fewest cells that hold the shape, in a group where it fits. Under MT_SLOTS_BIAS, the
 * last cell is the smallest that holds the remaining units. */
static offer_list choose_cells(const struct mt_pool *pool, const struct mt_shape *shape,
                               uint32_t group) {
    offer_list offers = {0};
    struct stretch cells = usable_cells(pool, shape, group, MT_NOW);
    MT_EACH (cell, cells) {
        struct offer offer = {*cell, cell_units(pool, shape, *cell, MT_NOW),
                              pool->cells.at[*cell].freed_at, NULL};
        if (offer.units > 0)
            MT_PUSH(offers, offer);
    }
    MT_ASSERT(offers.count > 0);
    mt_sort(offers.at, offers.count, sizeof *offers.at, compare_offers);
    int64_t missing = shape->width;
    size_t last = 0;
    while (offers.at[last].units < missing)
        missing -= offers.at[last++].units;
    for (size_t i = last + 1;
         pool->policy == MT_SLOTS_BIAS && i < offers.count && offers.at[i].units >= missing; i++)
        if (offers.at[i].units < offers.at[last].units)
            offers.at[last] = offers.at[i];
    offers.at[last].units = missing;
    offers.count = last + 1;
    return offers;
}

static int compare_host_names(const void *left, const void *right) {
    return strverscmp(((const struct offer *)left)->host_name,
                      ((const struct offer *)right)->host_name);
}

/* A task's hosts are in the order that Slurm gives those of a job. Slurm numbers the nodes of a
 * task's own srun in that order, and its PMIx hangs at times if the task's list has another. */
static void order_by_host_name(const struct mt_pool *pool, offer_list *offers) {
    MT_EACH (offer, *offers)
        offer->host_name = pool->host_names.at[pool->cells.at[offer->cell].host];
    mt_sort(offers->at, offers->count, sizeof *offers->at, compare_host_names);
}

static bool place_in_group(struct mt_pool *pool, const struct mt_shape *shape,
                           struct mt_grant *grant) {
    offer_list best = {0};
    for (uint32_t group = 0; group < pool->groups.count && best.count != 1; group++) {
        if (!group_fits(pool, shape, group, MT_NOW))
            continue;
        offer_list offers = choose_cells(pool, shape, group);
        bool is_better = best.count == 0 || offers.count < best.count;
        free(is_better ? best.at : offers.at);
        if (is_better)
            best = offers;
    }
    order_by_host_name(pool, &best);
    MT_EACH (offer, best) {
        if (mt_shape_takes_whole_agents(shape)) {
            claim_whole_agents(pool, shape, *offer, grant);
        } else {
            uint32_t lead =
                best_open_agent(pool, pool->cells.at[offer->cell].host, offer->cell, false)->id;
            claim_units(pool, shape, lead, offer->cell, (uint32_t)offer->units, grant);
        }
    }
    MT_RELEASE(best);
    return grant->members.count > 0;
}

bool mt_pool_place(struct mt_pool *pool, const struct mt_shape *shape, uint32_t lead,
                   struct mt_grant *grant) {
    MT_ASSERT(grant->claims.count == 0);
    if (units_by_slots(shape, &pool->tally, MT_NOW) < shape->width ||
        !fits_shared(pool, shape, MT_NOW))
        return false;
    if (!(shape->layout == MT_LAYOUT_SINGLE ? place_single(pool, shape, lead, grant)
                                            : place_in_group(pool, shape, grant)))
        return false;
    for (const struct mt_need *need = shape->needs; need < shape->needs + shape->need_count;
         need++) {
        uint32_t counter = mt_named_counter_find(&pool->shared, need->resource);
        if (counter != MT_NONE)
            mt_pool_claim(pool, grant, counter, need->amount);
    }
    return true;
}
