#include "rank0/hosts.h"

#include "base/units.h"
#include "rank0/hub.h"

/* What the ranks of one host say about it. */
struct host_draft {
    const char *name;
    const struct mt_job *job;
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

static bool merge_hello(struct host_draft *host, const struct mt_peer *peer, struct mt_names *names,
                        struct mt_error *error) {
    struct mt_hello hello = peer->hello;
    if (hello.error)
        return mt_fail(error, "rank %u: %s", peer->id, hello.error);
    host->agents++;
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

/* --resource gpus=N takes the first N visible devices, or numbers N devices if none was found. */
static bool apply_stated_gpus(struct mt_host_capacity *capacity, const struct host_draft *host,
                              uint32_t gpus_resource, struct mt_error *error) {
    size_t stated = SIZE_MAX;
    MT_EACH (need, host->resources)
        stated = need->resource == gpus_resource ? need->amount : stated;
    if (stated == SIZE_MAX)
        return true;
    if (capacity->gpu_ids.count > 0 && capacity->gpu_ids.count < stated)
        return mt_fail(error, "--resource gpus=%zu, but only %zu are visible on %s", stated,
                       capacity->gpu_ids.count, host->name);
    while (capacity->gpu_ids.count > stated)
        free(capacity->gpu_ids.at[--capacity->gpu_ids.count]);
    while (capacity->gpu_ids.count < stated) {
        MT_PUSH(capacity->gpu_ids, mt_format("%zu", capacity->gpu_nodes.count));
        MT_PUSH(capacity->gpu_nodes, 0);
    }
    capacity->gpus_source = "--resource";
    capacity->promised_gpus = 0;
    return true;
}

static bool add_host(mt_hosts *hosts, struct host_draft *host, struct mt_batch_answer *answer,
                     struct mt_names *names, struct mt_pool *pool, struct mt_error *error) {
    MT_EACH (need, host->resources)
        if (mt_named_counter_find(&pool->shared, need->resource) != MT_NONE)
            return mt_fail(error, "\"%s\" is given both as a --resource and as a --shared-resource",
                           names->names.at[need->resource]);
    struct mt_host_capacity found = host->job->is_relayed
                                        ? mt_get_host_capacity(&host->surveys.at[0])
                                        : mt_host_capacity_of(host->name, &host->surveys, answer);
    if (!apply_stated_gpus(&found, host, mt_names_intern(names, "gpus"), error)) {
        mt_host_capacity_release(&found);
        return false;
    }
    MT_PUSH(*hosts, (struct mt_host_devices){.capacity = found});
    struct mt_host_devices *devices = &MT_LAST(*hosts);
    struct mt_host_capacity *capacity = &devices->capacity;
    for (struct mt_reader in = mt_reader_of(capacity->cores.at, capacity->cores.count);
         in.left > 0;) {
        struct mt_core core = {.node = mt_get_u32(&in)};
        core.processors = mt_get_bytes(&in);
        MT_PUSH(devices->cores, core);
    }
    if (host->memory_bytes >= 0) {
        capacity->memory_bytes = host->memory_bytes;
        capacity->memory_source = "--memory";
    }
    host->host = mt_pool_add_host(
        pool, &(struct mt_host_spec){host->name, capacity->memory_bytes,
                                     (uint32_t)capacity->gpu_ids.count, host->resources.at,
                                     host->resources.count, host->job->record.first_rank});
    return true;
}

static void add_agent(mt_hosts *hosts, struct mt_peer *peer, struct host_draft *host,
                      const struct mt_run_context *run) {
    struct mt_host_devices *devices = &hosts->at[host->host];
    enum mt_pin pin = run->options->pin;
    uint32_t cores = devices->capacity.usable_cores;
    uint32_t share = cores / host->agents + (host->agents_added++ < cores % host->agents);
    peer->agent = mt_pool_add_agent(
        run->pool, &(struct mt_agent_spec){host->host, peer->hello.group,
                                           peer->hello.slots ? peer->hello.slots : MT_MAX(share, 1),
                                           peer->hello.speed});
    devices->is_crowded = run->pool->hosts.at[host->host].tally.slots > cores;
    /* If the job was given a number of cores but not which ones, pinning could hit other jobs. */
    devices->pins = pin == MT_PIN_ON ||
                    (pin == MT_PIN_AUTO && !devices->is_crowded && cores == devices->cores.count);
}

struct host_drafts {
    MT_VEC(struct host_draft) all;
    struct mt_map by_host;
};

static struct host_draft *draft_of(struct host_drafts *drafts, const struct mt_peer *peer,
                                   struct mt_reader own_survey) {
    uint64_t key = peer->hello.host_id;
    if (mt_map_get(&drafts->by_host, key) == MT_NONE) {
        mt_map_put(&drafts->by_host, key, (uint32_t)drafts->all.count);
        MT_PUSH(drafts->all, (struct host_draft){
                                 .name = peer->hello.host, .job = peer->job, .memory_bytes = -1});
        if (!peer->job->is_relayed && peer->hello.host_id == 0 && own_survey.left > 0)
            MT_PUSH(MT_LAST(drafts->all).surveys, own_survey);
    }
    return &drafts->all.at[mt_map_get(&drafts->by_host, key)];
}

bool mt_hosts_add(mt_hosts *hosts, const struct mt_run_context *run, const mt_peers *peers,
                  mt_peers *by_agent, struct mt_error *error) {
    struct mt_names *resources = &run->workload->resources;
    struct mt_reader own_survey = run->options->own_survey;
    struct host_drafts drafts = {0};
    struct mt_batch_answer answer = {0};
    bool valid = true;
    MT_EACH (peer, *peers)
        valid = valid && merge_hello(draft_of(&drafts, *peer, own_survey), *peer, resources, error);
    MT_EACH (peer, *peers) {
        if (!valid || ((*peer)->job->is_relayed && (*peer)->is_lost))
            continue;
        struct host_draft *host = draft_of(&drafts, *peer, own_survey);
        valid =
            host->agents_added > 0 || add_host(hosts, host, &answer, resources, run->pool, error);
        if (valid) {
            add_agent(hosts, *peer, host, run);
            MT_PUSH(*by_agent, *peer);
        }
    }
    MT_EACH (host, drafts.all) {
        MT_RELEASE(host->resources);
        MT_RELEASE(host->surveys);
    }
    MT_RELEASE(drafts.all);
    mt_map_release(&drafts.by_host);
    mt_batch_answer_release(&answer);
    return valid;
}

void mt_hosts_release(mt_hosts *hosts) {
    MT_EACH (host, *hosts) {
        MT_RELEASE(host->cores);
        mt_host_capacity_release(&host->capacity);
    }
    MT_RELEASE(*hosts);
}
