#include "rank0/roster.h"

#include "base/units.h"

#include <string.h>

struct mt_roster mt_roster_create(const struct mt_world *world) {
    struct mt_roster roster = {.size = world->size,
                               .peers = mt_alloc(world->size, sizeof(struct mt_peer)),
                               .first_agent_rank = !world->is_agent};
    if (!world->is_agent)
        mt_survey_rank(&roster.own_survey, world->settings.batch_job[0] != '\0');
    return roster;
}

void mt_roster_release(struct mt_roster *roster) {
    for (uint32_t rank = 0; rank < roster->size; rank++)
        MT_RELEASE(roster->peers[rank].introduction);
    MT_EACH (host, roster->hosts) {
        MT_RELEASE(host->cores);
        mt_host_grant_release(&host->grant);
    }
    MT_RELEASE(roster->hosts);
    MT_RELEASE(roster->ranks);
    MT_RELEASE(roster->own_survey);
    free(roster->peers);
}

void mt_roster_add_hello(struct mt_roster *roster, uint32_t rank, struct mt_reader hello) {
    struct mt_peer *peer = &roster->peers[rank];
    mt_buf_add(&peer->introduction, hello.at, hello.left);
    hello.at = peer->introduction.at;
    peer->hello = mt_get_hello(&hello);
}

/* A host's id is its lowest rank. */
uint32_t mt_roster_host_count(const struct mt_roster *roster) {
    uint32_t hosts = 1;
    for (uint32_t rank = 1; rank < roster->size; rank++)
        hosts += roster->peers[rank].hello.host_id == rank;
    return hosts;
}

/* What the ranks of one host say about it. */
struct host_draft {
    const char *name;
    mt_surveys surveys;
    int64_t memory_bytes;
    MT_VEC(struct mt_need) resources;
    uint32_t agents, agents_added;
    uint32_t host;
};

static bool merge_resource(struct host_draft *host, struct mt_need need, const char *name,
                           struct mt_error *error) {
    MT_EACH (known, host->resources)
        if (known->resource == need.resource)
            return known->amount == need.amount ||
                   mt_fail(error,
                           "the ranks on %s disagree about --resource %s: %u and %u; it is the "
                           "whole host's",
                           host->name, name, known->amount, need.amount);
    MT_PUSH(host->resources, need);
    return true;
}

static bool merge_hello(struct host_draft *host, struct mt_hello hello, struct mt_names *names,
                        struct mt_error *error) {
    if (host->agents++ == 0) {
        host->name = hello.host;
        host->memory_bytes = -1;
    }
    MT_PUSH(host->surveys, hello.survey);
    if (hello.memory_bytes >= 0 && host->memory_bytes >= 0 &&
        hello.memory_bytes != host->memory_bytes)
        return mt_fail(error,
                       "the ranks on %s disagree about --memory: %s and %s; it is the whole host's",
                       host->name, mt_show_size(host->memory_bytes).text,
                       mt_show_size(hello.memory_bytes).text);
    host->memory_bytes = MT_MAX(host->memory_bytes, hello.memory_bytes);
    for (const char *assignment; (assignment = mt_words_next(&hello.resources));) {
        struct mt_need need = mt_need_of(names, assignment);
        if (!merge_resource(host, need, names->names.at[need.resource], error))
            return false;
    }
    return true;
}

/* A stated count takes the first of the visible devices, or numbers devices that were not found. */
static bool apply_stated_gpus(struct mt_host_grant *grant, const struct host_draft *host,
                              uint32_t gpus_resource, struct mt_error *error) {
    size_t stated = SIZE_MAX;
    MT_EACH (need, host->resources)
        stated = need->resource == gpus_resource ? need->amount : stated;
    if (stated == SIZE_MAX)
        return true;
    if (grant->gpu_ids.count > 0 && grant->gpu_ids.count < stated)
        return mt_fail(error, "--resource gpus=%zu, but only %zu are visible on %s", stated,
                       grant->gpu_ids.count, host->name);
    while (grant->gpu_ids.count > stated)
        free(grant->gpu_ids.at[--grant->gpu_ids.count]);
    while (grant->gpu_ids.count < stated) {
        MT_PUSH(grant->gpu_ids, mt_format("%zu", grant->gpu_nodes.count));
        MT_PUSH(grant->gpu_nodes, 0);
    }
    grant->gpus_source = "--resource";
    grant->promised_gpus = 0;
    return true;
}

static bool add_host(struct mt_roster *roster, struct host_draft *host,
                     struct mt_batch_answer *answer, struct mt_names *names, struct mt_pool *pool,
                     struct mt_error *error) {
    MT_PUSH(roster->hosts, (struct mt_host_devices){0});
    struct mt_host_devices *devices = &MT_LAST(roster->hosts);
    struct mt_host_grant *grant = &devices->grant;
    *grant = mt_host_grant_of(host->name, &host->surveys, answer);
    for (struct mt_reader in = mt_reader_of(grant->cores.at, grant->cores.count); in.left > 0;) {
        struct mt_core core = {.node = mt_get_u32(&in)};
        core.processors = mt_get_bytes(&in);
        MT_PUSH(devices->cores, core);
    }
    if (host->memory_bytes >= 0) {
        grant->memory_bytes = host->memory_bytes;
        grant->memory_source = "--memory";
    }
    MT_EACH (need, host->resources)
        if (mt_named_counter_find(&pool->shared, need->resource) != MT_NONE)
            return mt_fail(error, "\"%s\" is given both as a --resource and as a --shared-resource",
                           names->names.at[need->resource]);
    if (!apply_stated_gpus(grant, host, mt_names_intern(names, "gpus"), error))
        return false;
    host->host =
        mt_pool_add_host(pool, &(struct mt_host_spec){host->name, grant->memory_bytes,
                                                      (uint32_t)grant->gpu_ids.count,
                                                      host->resources.at, host->resources.count});
    return true;
}

static void add_agent(struct mt_roster *roster, uint32_t rank, struct host_draft *host,
                      enum mt_pin pin, struct mt_pool *pool) {
    struct mt_peer *peer = &roster->peers[rank];
    struct mt_host_devices *devices = &roster->hosts.at[host->host];
    uint32_t cores = devices->grant.usable_cores;
    uint32_t share = cores / host->agents + (host->agents_added++ < cores % host->agents);
    peer->agent = mt_pool_add_agent(
        pool, &(struct mt_agent_spec){host->host, peer->hello.group,
                                      peer->hello.slots ? peer->hello.slots : MT_MAX(share, 1),
                                      peer->hello.speed});
    MT_PUSH(roster->ranks, rank);
    devices->is_crowded = pool->hosts.at[host->host].tally.slots > cores;
    /* A grant of some cores that does not say which leaves the others to other jobs. */
    devices->pins = pin == MT_PIN_ON ||
                    (pin == MT_PIN_AUTO && !devices->is_crowded && cores == devices->cores.count);
}

bool mt_roster_fill_pool(struct mt_roster *roster, const struct mt_run_options *options,
                         struct mt_names *resources, struct mt_pool *pool, struct mt_error *error) {
    MT_EACH (assignment, options->shared_resources)
        mt_pool_add_shared(pool, mt_need_of(resources, *assignment));
    struct host_draft *hosts = mt_alloc(roster->size, sizeof *hosts); /* by host id */
    struct mt_batch_answer answer = {0};
    if (roster->own_survey.count > 0)
        MT_PUSH(hosts[0].surveys, mt_reader_of(roster->own_survey.at, roster->own_survey.count));
    bool valid = true;
    for (uint32_t rank = roster->first_agent_rank; valid && rank < roster->size; rank++) {
        const struct mt_hello *hello = &roster->peers[rank].hello;
        valid = hello->error ? mt_fail(error, "rank %u: %s", rank, hello->error)
                             : merge_hello(&hosts[hello->host_id], *hello, resources, error);
    }
    for (uint32_t rank = roster->first_agent_rank; valid && rank < roster->size; rank++) {
        struct host_draft *host = &hosts[roster->peers[rank].hello.host_id];
        valid = host->agents_added > 0 || add_host(roster, host, &answer, resources, pool, error);
        if (valid)
            add_agent(roster, rank, host, options->pin, pool);
    }
    for (uint32_t id = 0; id < roster->size; id++) {
        MT_RELEASE(hosts[id].resources);
        MT_RELEASE(hosts[id].surveys);
    }
    mt_batch_answer_release(&answer);
    free(hosts);
    return valid;
}
