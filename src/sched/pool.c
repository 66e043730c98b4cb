#include "sched/pool.h"

struct mt_pool *mt_pool_create(enum mt_slot_policy policy) {
    struct mt_pool *pool = mt_alloc(1, sizeof *pool);
    pool->policy = policy;
    pool->version = 1;
    return pool;
}

void mt_pool_destroy(struct mt_pool *pool) {
    if (!pool)
        return;
    MT_EACH (host, pool->hosts) {
        MT_RELEASE(host->agents);
        MT_RELEASE(host->cells);
        MT_RELEASE(host->open_agents);
        MT_RELEASE(host->resources);
    }
    MT_EACH (cell, pool->cells)
        MT_RELEASE(cell->agents);
    MT_EACH (group, pool->groups)
        MT_RELEASE(group->cells);
    MT_RELEASE(pool->counters);
    MT_RELEASE(pool->agents);
    MT_RELEASE(pool->hosts);
    MT_RELEASE(pool->cells);
    MT_RELEASE(pool->groups);
    MT_RELEASE(pool->shared);
    MT_RELEASE(pool->open_hosts);
    MT_RELEASE(pool->hosts_by_memory);
    MT_RELEASE(pool->memory_places);
    MT_RELEASE(pool->agent_places);
    MT_RELEASE(pool->host_places);
    MT_RELEASE(pool->agents_in_pass);
    mt_strings_release(&pool->host_names);
    mt_names_release(&pool->group_names);
    free(pool);
}

static struct mt_key agent_key(const struct mt_pool *pool, uint32_t id) {
    const struct mt_agent *agent = &pool->agents.at[id];
    const struct mt_counter *slots = mt_agent_slots(pool, id);
    if (pool->policy == MT_SLOTS_BIAS)
        return (struct mt_key){slots->free == slots->capacity, -slots->free, id};
    return (struct mt_key){agent->turns, -slots->free, (int64_t)agent->index_on_host << 32 | id};
}

static void reindex(struct mt_pool *pool, uint32_t id) {
    const struct mt_agent *agent = &pool->agents.at[id];
    struct mt_heap *open = &pool->hosts.at[agent->host].open_agents;
    if (agent->is_usable && mt_agent_slots(pool, id)->free > 0)
        mt_heap_set(open, &pool->agent_places,
                    (struct mt_heap_entry){.key = agent_key(pool, id), .id = id});
    else
        mt_heap_remove(open, &pool->agent_places, id);
    if (open->count > 0)
        mt_heap_set(&pool->open_hosts, &pool->host_places,
                    (struct mt_heap_entry){.key = open->at[0].key, .id = agent->host});
    else
        mt_heap_remove(&pool->open_hosts, &pool->host_places, agent->host);
}

/* Adds to the sums above the agent. */
static void add_to_tallies(struct mt_pool *pool, const struct mt_agent *agent,
                           struct mt_tally change) {
    if (!agent->is_usable)
        return;
    struct mt_cell *cell = &pool->cells.at[agent->cell];
    struct mt_tally *tallies[] = {&cell->tally, &pool->hosts.at[agent->host].tally,
                                  &pool->groups.at[cell->group].tally, &pool->tally};
    for (size_t i = 0; i < MT_COUNT_OF(tallies); i++) {
        tallies[i]->slots += change.slots;
        tallies[i]->free_slots += change.free_slots;
        tallies[i]->agents += change.agents;
        tallies[i]->idle_agents += change.idle_agents;
    }
}

/* Adds the agent to those sums (sign 1) or takes it out of them (sign -1). */
static void count_agent(struct mt_pool *pool, uint32_t id, int64_t sign) {
    const struct mt_counter *slots = mt_agent_slots(pool, id);
    add_to_tallies(pool, &pool->agents.at[id],
                   (struct mt_tally){sign * slots->capacity, sign * slots->free, sign,
                                     sign * (slots->free == slots->capacity)});
}

static void update_usability(struct mt_pool *pool, uint32_t id) {
    struct mt_agent *agent = &pool->agents.at[id];
    count_agent(pool, id, -1);
    agent->is_usable = !agent->is_lost && !pool->hosts.at[agent->host].is_set_aside;
    count_agent(pool, id, 1);
    reindex(pool, id);
    pool->version++;
}

static void adjust(struct mt_pool *pool, uint32_t id, int64_t change) {
    struct mt_counter *counter = &pool->counters.at[id];
    MT_ASSERT(counter->free + change >= 0 && counter->free + change <= counter->capacity);
    if (counter->kind != MT_COUNTER_SLOTS) {
        counter->free += change;
        if (counter->kind == MT_COUNTER_MEMORY)
            mt_heap_set(&pool->hosts_by_memory, &pool->memory_places,
                        (struct mt_heap_entry){.key.first = -counter->free, .id = counter->owner});
        return;
    }
    bool was_idle = counter->free == counter->capacity;
    counter->free += change;
    add_to_tallies(
        pool, &pool->agents.at[counter->owner],
        (struct mt_tally){.free_slots = change,
                          .idle_agents = (counter->free == counter->capacity) - was_idle});
    reindex(pool, counter->owner);
    if (change > 0)
        pool->cells.at[pool->agents.at[counter->owner].cell].freed_at = ++pool->releases;
}

static uint32_t add_counter(struct mt_pool *pool, int64_t capacity, enum mt_counter_kind kind,
                            uint32_t owner) {
    MT_PUSH(pool->counters, (struct mt_counter){capacity, capacity, kind, owner});
    return (uint32_t)pool->counters.count - 1;
}

static void add_named(struct mt_pool *pool, mt_named_counters *counters, struct mt_need need) {
    uint32_t counter = add_counter(pool, need.amount, MT_COUNTER_OTHER, 0);
    MT_PUSH(*counters, (struct mt_named_counter){need.resource, counter});
}

uint32_t mt_named_counter_find(const mt_named_counters *counters, uint32_t resource) {
    MT_EACH (named, *counters)
        if (named->resource == resource)
            return named->counter;
    return MT_NONE;
}

void mt_pool_add_shared(struct mt_pool *pool, struct mt_need resource) {
    add_named(pool, &pool->shared, resource);
    pool->version++;
}

uint32_t mt_pool_add_host(struct mt_pool *pool, const struct mt_host_spec *spec) {
    struct mt_host host = {
        .memory_counter =
            add_counter(pool, spec->memory_bytes, MT_COUNTER_MEMORY, (uint32_t)pool->hosts.count),
        .gpu_count = spec->gpus,
        .job = spec->job,
        .deadline_us = MT_NEVER};
    adjust(pool, host.memory_counter, 0);
    host.first_gpu_counter = (uint32_t)pool->counters.count;
    for (uint32_t device = 0; device < spec->gpus; device++)
        add_counter(pool, MT_GPU_MILLI, MT_COUNTER_GPU, device);
    for (size_t i = 0; i < spec->resource_count; i++)
        add_named(pool, &host.resources, spec->resources[i]);
    MT_PUSH(pool->hosts, host);
    MT_PUSH(pool->host_names, mt_strdup(spec->name));
    return (uint32_t)pool->hosts.count - 1;
}

static uint32_t cell_for(struct mt_pool *pool, uint32_t host, const char *group_name) {
    uint32_t group = mt_names_intern(&pool->group_names, group_name);
    if (group == pool->groups.count)
        MT_PUSH(pool->groups, (struct mt_group){0});
    MT_EACH (cell, pool->hosts.at[host].cells)
        if (pool->cells.at[*cell].group == group)
            return *cell;
    uint32_t cell = (uint32_t)pool->cells.count;
    MT_PUSH(pool->cells, (struct mt_cell){.host = host, .group = group});
    MT_PUSH(pool->hosts.at[host].cells, cell);
    MT_PUSH(pool->groups.at[group].cells, cell);
    return cell;
}

uint32_t mt_pool_add_agent(struct mt_pool *pool, const struct mt_agent_spec *spec) {
    uint32_t id = (uint32_t)pool->agents.count;
    struct mt_agent agent = {.host = spec->host,
                             .cell = cell_for(pool, spec->host, spec->group),
                             .index_on_host = (uint32_t)pool->hosts.at[spec->host].agents.count,
                             .speed = spec->speed};
    agent.slots_counter = add_counter(pool, spec->slots, MT_COUNTER_SLOTS, id);
    agent.call_counter = add_counter(pool, 1, MT_COUNTER_OTHER, 0);
    MT_PUSH(pool->agents, agent);
    MT_PUSH(pool->hosts.at[agent.host].agents, id);
    MT_PUSH(pool->cells.at[agent.cell].agents, id);
    pool->top_speed = MT_MAX(pool->top_speed, spec->speed);
    update_usability(pool, id);
    return id;
}

uint32_t mt_pool_add_agent_and_reserve(struct mt_pool *pool, const struct mt_agent_spec *spec,
                                       uint32_t count, struct mt_grant *grant) {
    uint32_t id = mt_pool_add_agent(pool, spec);
    if (count > 0 && pool->agents.at[id].is_usable)
        mt_pool_claim(pool, grant, pool->agents.at[id].slots_counter, MT_MIN(count, spec->slots));
    return id;
}

void mt_pool_lose_agent(struct mt_pool *pool, uint32_t agent) {
    pool->agents.at[agent].is_lost = true;
    update_usability(pool, agent);
}

void mt_pool_set_deadline(struct mt_pool *pool, uint32_t host, int64_t deadline_us) {
    pool->hosts.at[host].deadline_us = deadline_us;
    pool->has_deadlines |= deadline_us != MT_NEVER;
}

void mt_pool_set_host_aside(struct mt_pool *pool, uint32_t host, bool aside) {
    pool->hosts.at[host].is_set_aside = aside;
    MT_EACH (agent, pool->hosts.at[host].agents)
        update_usability(pool, *agent);
}

void mt_pool_claim(struct mt_pool *pool, struct mt_grant *grant, uint32_t counter, int64_t amount) {
    if (pool->counters.at[counter].kind == MT_COUNTER_SLOTS) {
        uint32_t agent = pool->counters.at[counter].owner;
        if (pool->policy == MT_SLOTS_ROUND_ROBIN && pool->agents.at[agent].turns++ == 0)
            MT_PUSH(pool->agents_in_pass, agent);
        grant->slots += (uint32_t)amount;
        grant->last.agent = agent;
        grant->last.counter = counter;
        grant->last.cell = pool->agents.at[agent].cell;
        grant->last.host = pool->agents.at[agent].host;
    }
    adjust(pool, counter, -amount);
    MT_PUSH(grant->claims, (struct mt_claim){counter, amount});
}

uint32_t mt_pool_reserve(struct mt_pool *pool, uint32_t count, struct mt_grant *grant) {
    uint32_t reserved = 0;
    for (; reserved < count && pool->open_hosts.count > 0; reserved++) {
        uint32_t agent = pool->hosts.at[pool->open_hosts.at[0].id].open_agents.at[0].id;
        mt_pool_claim(pool, grant, pool->agents.at[agent].slots_counter, 1);
        MT_PUSH(grant->members, (struct mt_member){agent, 1, 1});
    }
    return reserved;
}

void mt_pool_end_pass(struct mt_pool *pool) {
    MT_EACH (agent, pool->agents_in_pass) {
        pool->agents.at[*agent].turns = 0;
        reindex(pool, *agent);
    }
    pool->agents_in_pass.count = 0;
}

void mt_pool_prefetch(const struct mt_pool *pool, const struct mt_grant *grant) {
    const struct mt_host *host = &pool->hosts.at[grant->last.host];
    const struct mt_cell *cell = &pool->cells.at[grant->last.cell];
    const void *pieces[] = {grant->claims.at,
                            grant->members.at,
                            &pool->agents.at[grant->last.agent],
                            &pool->agent_places.at[grant->last.agent],
                            &pool->counters.at[grant->last.counter],
                            &pool->host_places.at[grant->last.host],
                            cell,
                            &cell->freed_at,
                            host};
    for (size_t i = 0; i < MT_COUNT_OF(pieces); i++)
        __builtin_prefetch(pieces[i]);
    __builtin_prefetch(host->open_agents.at);
}

void mt_pool_give(struct mt_pool *pool, const struct mt_grant *grant) {
    MT_EACH (claim, grant->claims)
        adjust(pool, claim->counter, claim->amount);
}

void mt_pool_take(struct mt_pool *pool, const struct mt_grant *grant) {
    MT_EACH (claim, grant->claims)
        adjust(pool, claim->counter, -claim->amount);
}

void mt_pool_undo_reserve(struct mt_pool *pool, struct mt_grant *grant) {
    mt_pool_give(pool, grant);
    grant->claims.count = grant->members.count = grant->slots = 0;
}

void mt_grant_release(struct mt_grant *grant) {
    MT_RELEASE(grant->claims);
    MT_RELEASE(grant->members);
    grant->slots = 0;
}
