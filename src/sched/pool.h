/* The capacity of a run, and reservations on it.
 *
 * Every limited thing is a counter: an agent's slots, a host's memory, one GPU, a licence pool.
 * A grant is a list of claims on counters. pool.c keeps the counters and their indexes;
 * place.c chooses what to claim; misfit.c says why it cannot. Ids are dense and in order of
 * joining; they are not ranks. */
#ifndef MT_SCHED_POOL_H
#define MT_SCHED_POOL_H

#include "base/buf.h"
#include "base/heap.h"
#include "base/map.h"
#include "model/shape.h"

#define MT_UNLIMITED (INT64_C(1) << 60)

enum mt_slot_policy { MT_SLOTS_BIAS, MT_SLOTS_ROUND_ROBIN };
enum mt_counter_kind { MT_COUNTER_SLOTS, MT_COUNTER_GPU, MT_COUNTER_MEMORY, MT_COUNTER_OTHER };

struct mt_counter {
    int64_t capacity, free;
    enum mt_counter_kind kind;
    uint32_t owner; /* SLOTS: the agent. GPU: the device's index on its host. MEMORY: the host. */
};

struct mt_claim {
    uint32_t counter;
    int64_t amount;
};

/* An agent that starts processes for a task. Others on its host may only lend slots. */
struct mt_member {
    uint32_t agent;
    uint32_t units;
    uint32_t slots; /* of all its units */
};

/* GPU claims stand in the order of the members and their units. */
struct mt_grant {
    MT_VEC(struct mt_claim) claims;
    MT_VEC(struct mt_member) members;
    uint32_t slots;
    struct {
        uint32_t agent, counter, cell, host;
    } last; /* where its last claim on slots lies, for mt_pool_prefetch */
};

struct mt_named_counter {
    uint32_t resource, counter;
};

typedef MT_VEC(struct mt_named_counter) mt_named_counters;

/* Sums over usable agents. */
struct mt_tally {
    int64_t slots, free_slots;
    int64_t agents, idle_agents;
};

struct mt_agent {
    uint32_t host, cell;
    uint32_t slots_counter, call_counter;
    uint32_t index_on_host;
    uint32_t turns; /* reservations in this pass, for round-robin */
    double speed;
    bool is_lost, is_usable;
};

struct mt_host {
    struct mt_tally tally;
    mt_ids agents, cells;
    struct mt_heap open_agents; /* usable, with a free slot, best first */
    uint32_t memory_counter, first_gpu_counter, gpu_count;
    mt_named_counters resources;
    uint32_t job;        /* a call stays within one; the hosts of a job are added together */
    int64_t deadline_us; /* of its job, if the run has several; else MT_NEVER */
    bool is_set_aside;
};

/* The agents of one group on one host. */
struct mt_cell {
    struct mt_tally tally;
    uint32_t host, group;
    mt_ids agents;
    uint64_t freed_at; /* the pool's `releases` when slots were last freed here */
};

struct mt_group {
    struct mt_tally tally;
    mt_ids cells;
};

struct mt_pool {
    enum mt_slot_policy policy;
    struct mt_tally tally;
    MT_VEC(struct mt_counter) counters;
    MT_VEC(struct mt_agent) agents;
    MT_VEC(struct mt_host) hosts;
    MT_VEC(struct mt_cell) cells;
    MT_VEC(struct mt_group) groups;
    mt_strings host_names; /* not unique: containers can give different hosts one name */
    struct mt_names group_names;
    mt_named_counters shared;
    struct mt_heap open_hosts;      /* by their best open agent */
    struct mt_heap hosts_by_memory; /* all, the one with the most free first */
    mt_ids agent_places, host_places, memory_places;
    mt_ids agents_in_pass;
    uint64_t releases;
    uint64_t version; /* changes with the capacity */
    double top_speed;
    bool has_deadlines;
    int64_t needed_until_us; /* while it is not 0, placing leaves out hosts that end earlier */
};

struct mt_host_spec {
    const char *name;
    int64_t memory_bytes;
    uint32_t gpus;
    const struct mt_need *resources;
    size_t resource_count;
    uint32_t job;
};

struct mt_agent_spec {
    uint32_t host;
    const char *group;
    uint32_t slots;
    double speed;
};

struct mt_pool *mt_pool_create(enum mt_slot_policy policy);
void mt_pool_destroy(struct mt_pool *pool);

void mt_pool_add_shared(struct mt_pool *pool, struct mt_need resource);
uint32_t mt_pool_add_host(struct mt_pool *pool, const struct mt_host_spec *spec);
uint32_t mt_pool_add_agent(struct mt_pool *pool, const struct mt_agent_spec *spec);
/* Also reserves up to `count` of the new agent's slots, before anyone else can. */
uint32_t mt_pool_add_agent_and_reserve(struct mt_pool *pool, const struct mt_agent_spec *spec,
                                       uint32_t count, struct mt_grant *grant);
/* Claims on a lost agent or a host set aside stay valid until they are cancelled. */
void mt_pool_lose_agent(struct mt_pool *pool, uint32_t agent);
void mt_pool_set_deadline(struct mt_pool *pool, uint32_t host, int64_t deadline_us);
void mt_pool_set_host_aside(struct mt_pool *pool, uint32_t host, bool aside);

/* Adds up to `count` single slots to `grant`, in the policy's order. Returns how many. */
uint32_t mt_pool_reserve(struct mt_pool *pool, uint32_t count, struct mt_grant *grant);
/* Gives everything back and empties the grant. */
void mt_pool_undo_reserve(struct mt_pool *pool, struct mt_grant *grant);
/* Ends a series of reservations: round-robin starts again from the emptiest agent. */
void mt_pool_end_pass(struct mt_pool *pool);

void mt_pool_claim(struct mt_pool *pool, struct mt_grant *grant, uint32_t counter, int64_t amount);
/* Gives a grant's claims back, or takes them again, leaving the grant as it is. */
void mt_pool_give(struct mt_pool *pool, const struct mt_grant *grant);
void mt_pool_take(struct mt_pool *pool, const struct mt_grant *grant);
/* Prefetches the memory that mt_pool_give will touch. In a large pool each piece is a cache miss,
 * and prefetching lets the misses overlap. */
void mt_pool_prefetch(const struct mt_pool *pool, const struct mt_grant *grant);
void mt_grant_release(struct mt_grant *grant);
/* Returns the resource's counter, or MT_NONE if the list has none. */
uint32_t mt_named_counter_find(const mt_named_counters *counters, uint32_t resource);

/* Fills an empty grant for `shape`, or fails and claims nothing. A single task can be bound to
 * a `lead` agent; MT_NONE leaves the choice to the slot policy. */
bool mt_pool_place(struct mt_pool *pool, const struct mt_shape *shape, uint32_t lead,
                   struct mt_grant *grant);

/* Capacity is counted as it is free now, or as if nothing ran. */
enum mt_when { MT_NOW, MT_WHEN_EMPTY };

bool mt_pool_fits(const struct mt_pool *pool, const struct mt_shape *shape, enum mt_when when);
bool mt_pool_fits_host(const struct mt_pool *pool, const struct mt_shape *shape, uint32_t host,
                       enum mt_when when);
/* How many of the shape's units the group can hold. */
int64_t mt_pool_group_units(const struct mt_pool *pool, const struct mt_shape *shape,
                            uint32_t group, enum mt_when when);
/* Appends why the shape does not fit, with the numbers. */
void mt_pool_explain_misfit(const struct mt_pool *pool, const struct mt_shape *shape,
                            const struct mt_names *resources, enum mt_when when, mt_buf *out);

static inline const struct mt_counter *mt_agent_slots(const struct mt_pool *pool, uint32_t agent) {
    return &pool->counters.at[pool->agents.at[agent].slots_counter];
}

static inline const char *mt_agent_host_name(const struct mt_pool *pool, uint32_t agent) {
    return pool->host_names.at[pool->agents.at[agent].host];
}

#endif
