#include "rank0/warrants.h"

/* A claim's counter is named by an agent and one of these, or by a shared resource's name. */
enum { OF_SHARED, OF_SLOTS, OF_CALL, OF_HOST /* plus the place among its host's counters */ };

static uint32_t host_counters(const struct mt_host *host) {
    return 1 + host->gpu_count + (uint32_t)host->resources.count;
}

static void put_counter(mt_buf *out, const struct mt_run_context *run,
                        const struct mt_roster *roster, const struct mt_grant *grant, uint32_t id) {
    const struct mt_pool *pool = run->pool;
    if (pool->counters.at[id].kind == MT_COUNTER_SLOTS) {
        mt_put_uint(out, OF_SLOTS);
        mt_put_uint(out, roster->by_agent.at[pool->counters.at[id].owner]->id);
        return;
    }
    MT_EACH (member, grant->members) {
        const struct mt_agent *agent = &pool->agents.at[member->agent];
        uint32_t place = id - pool->hosts.at[agent->host].memory_counter;
        if (id != agent->call_counter && place >= host_counters(&pool->hosts.at[agent->host]))
            continue;
        mt_put_uint(out, id == agent->call_counter ? OF_CALL : OF_HOST + place);
        mt_put_uint(out, roster->by_agent.at[member->agent]->id);
        return;
    }
    mt_put_uint(out, OF_SHARED);
    MT_EACH (shared, pool->shared)
        if (shared->counter == id)
            mt_put_text(out, run->workload->resources.names.at[shared->resource]);
}

static void put_warrant(mt_buf *out, const struct mt_run_context *run,
                        const struct mt_roster *roster, const struct mt_placements *placements,
                        struct mt_ticket ticket) {
    const struct mt_identities *identities = run->session->identities;
    const struct mt_grant *grant = mt_grant_of(run, ticket.booking);
    uint32_t def = (uint32_t)(mt_sched_def_of(run->sched, ticket.task) - run->workload->defs.at);
    mt_put_fixed(out, mt_task_fingerprint(identities, def, ticket.task), sizeof(uint64_t));
    mt_put_uint(out, mt_task_dependency_stamp(identities, def, ticket.task));
    mt_put_uint(out, ticket.task);
    mt_put_uint(out, grant->slots);
    mt_put_uint(out, grant->members.count);
    MT_EACH (member, grant->members) {
        mt_put_uint(out, roster->by_agent.at[member->agent]->id);
        mt_put_uint(out, member->units);
        mt_put_uint(out, member->slots);
    }
    mt_put_uint(out, grant->claims.count);
    MT_EACH (claim, grant->claims) {
        put_counter(out, run, roster, grant, claim->counter);
        mt_put_int(out, claim->amount);
    }
    mt_placements_put_cores(placements, ticket.booking, out);
}

void mt_warrant_send(const struct mt_run_context *run, const struct mt_roster *roster,
                     const struct mt_placements *placements, struct mt_ticket ticket) {
    if (!run->hub->has_had_others)
        return;
    const struct mt_grant *grant = mt_grant_of(run, ticket.booking);
    const struct mt_job *first = roster->by_agent.at[grant->members.at[0].agent]->job;
    bool spans_jobs = false;
    MT_EACH (member, grant->members)
        spans_jobs |= roster->by_agent.at[member->agent]->job != first;
    MT_EACH (job, run->hub->jobs) {
        if (!(*job)->channel ||
            !(spans_jobs ? mt_job_takes_part(run, roster, *job, ticket.booking) : *job == first))
            continue;
        mt_buf *out = mt_to_job(run->hub, *job, MT_JOB_WARRANT);
        mt_put_ticket(out, ticket);
        mt_put_uint(out, spans_jobs);
        put_warrant(out, run, roster, placements, ticket);
    }
}

/* Sets `in->bad` for an agent that is not in the pool. */
static uint32_t get_agent(const struct mt_roster *roster, struct mt_reader *in) {
    const struct mt_peer *peer = mt_roster_with_id(roster, mt_get_u32(in));
    in->bad |= !peer || peer->agent == MT_NONE || peer->is_lost;
    return in->bad ? MT_NONE : peer->agent;
}

/* MT_NONE for a shared resource that this leader was not given. */
static uint32_t get_counter(const struct mt_run_context *run, const struct mt_roster *roster,
                            struct mt_reader *in) {
    uint32_t kind = mt_get_u32(in);
    if (kind == OF_SHARED)
        return mt_named_counter_find(&run->pool->shared,
                                     mt_names_find(&run->workload->resources, mt_get_text(in)));
    uint32_t id = get_agent(roster, in);
    if (id == MT_NONE)
        return MT_NONE;
    const struct mt_agent *agent = &run->pool->agents.at[id];
    return kind == OF_SLOTS  ? agent->slots_counter
           : kind == OF_CALL ? agent->call_counter
                             : run->pool->hosts.at[agent->host].memory_counter + kind - OF_HOST;
}

bool mt_warrant_read(const struct mt_run_context *run, const struct mt_roster *roster,
                     struct mt_reader in, struct mt_warrant *warrant) {
    *warrant = (struct mt_warrant){.fingerprint = mt_get_fixed(&in, sizeof(uint64_t))};
    warrant->dependency_stamp = mt_get_uint(&in);
    warrant->task = mt_get_u32(&in);
    warrant->grant.slots = mt_get_u32(&in);
    for (uint64_t left = mt_get_uint(&in); left > 0 && !in.bad; left--) {
        struct mt_member member = {.agent = get_agent(roster, &in)};
        member.units = mt_get_u32(&in);
        member.slots = mt_get_u32(&in);
        MT_PUSH(warrant->grant.members, member);
    }
    for (uint64_t left = mt_get_uint(&in); left > 0 && !in.bad; left--) {
        struct mt_claim claim = {.counter = get_counter(run, roster, &in)};
        claim.amount = mt_get_int(&in);
        if (claim.counter != MT_NONE)
            MT_PUSH(warrant->grant.claims, claim);
    }
    while (in.left > 0 && !in.bad)
        MT_PUSH(warrant->cores, mt_get_u32(&in));
    return !in.bad;
}

void mt_warrant_release(struct mt_warrant *warrant) {
    mt_grant_release(&warrant->grant);
    MT_RELEASE(warrant->cores);
}
