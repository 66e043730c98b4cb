/* Says, with the numbers, why a shape can never fit the pool. */
#include "base/units.h"
#include "sched/pool.h"

#include <inttypes.h>

/* The most that one usable host has of each thing. */
struct largest {
    int64_t slots, memory_bytes, gpus, of_resource;
};

static struct largest largest_host(const struct mt_pool *pool, uint32_t resource) {
    struct largest most = {0};
    MT_EACH (host, pool->hosts) {
        if (host->tally.agents == 0)
            continue;
        uint32_t counter = mt_named_counter_find(&host->resources, resource);
        most.slots = MT_MAX(most.slots, host->tally.slots);
        most.memory_bytes =
            MT_MAX(most.memory_bytes, pool->counters.at[host->memory_counter].capacity);
        most.gpus = MT_MAX(most.gpus, host->gpu_count);
        if (counter != MT_NONE)
            most.of_resource = MT_MAX(most.of_resource, pool->counters.at[counter].capacity);
    }
    return most;
}

static bool explain_need(const struct mt_pool *pool, struct mt_need need, const char *name,
                         mt_buf *out) {
    uint32_t shared = mt_named_counter_find(&pool->shared, need.resource);
    int64_t most = shared != MT_NONE ? pool->counters.at[shared].capacity
                                     : largest_host(pool, need.resource).of_resource;
    if (most >= need.amount)
        return false;
    mt_buf_printf(out, "needs %u of \"%s\"", need.amount, name);
    if (shared != MT_NONE)
        mt_buf_printf(out, "; the shared pool has %" PRId64, most);
    else if (most > 0)
        mt_buf_printf(out, " on one host; the most on any is %" PRId64, most);
    else
        mt_buf_printf(out, "; there is none (see --resource and --shared-resource)");
    return true;
}

static bool explain_one_unit(const struct mt_pool *pool, const struct mt_shape *shape,
                             mt_buf *out) {
    struct largest most = largest_host(pool, MT_NONE);
    size_t before = out->count;
    if (most.slots == 0)
        mt_buf_printf(out, "no agent is left to run it");
    else if (shape->cpus > most.slots)
        mt_buf_printf(out, "needs %u CPUs on one host; the largest has %" PRId64, shape->cpus,
                      most.slots);
    else if (shape->memory_bytes > most.memory_bytes)
        mt_buf_printf(out, "needs %s of memory on one host; the largest has %s",
                      mt_show_size(shape->memory_bytes).text, mt_show_size(most.memory_bytes).text);
    else if (shape->gpu_milli > most.gpus * MT_GPU_MILLI)
        mt_buf_printf(out, "needs %g GPU%s on one host; the most on any is %" PRId64,
                      shape->gpu_milli / (double)MT_GPU_MILLI,
                      shape->gpu_milli > MT_GPU_MILLI ? "s" : "", most.gpus);
    return out->count > before;
}

static void explain_width(const struct mt_pool *pool, const struct mt_shape *shape, mt_buf *out) {
    static const char *const unit_names[] = {
        [MT_LAYOUT_PROCS] = "processes", [MT_LAYOUT_NODES] = "nodes", [MT_LAYOUT_HOSTS] = "hosts"};
    uint32_t largest = 0;
    int64_t most = -1;
    for (uint32_t group = 0; group < pool->groups.count; group++) {
        int64_t units = mt_pool_group_units(pool, shape, group, MT_WHEN_EMPTY);
        largest = units > most ? group : largest;
        most = MT_MAX(most, units);
    }
    bool asks_for_more = shape->memory_bytes > 0 || shape->gpu_milli > 0 || shape->need_count > 0;
    mt_buf_printf(out, "needs %u %s", shape->width, unit_names[shape->layout]);
    if (shape->cpus > 1)
        mt_buf_printf(out, " of %u CPUs", shape->cpus);
    mt_buf_printf(out, " in one group; the largest, %s, has %s%" PRId64 "%s",
                  pool->group_names.names.at[largest],
                  shape->layout == MT_LAYOUT_PROCS ? "room for " : "", most,
                  asks_for_more ? " with the memory, GPUs and resources asked for" : "");
}

void mt_pool_explain_misfit(const struct mt_pool *pool, const struct mt_shape *shape,
                            const struct mt_names *resources, mt_buf *out) {
    if (explain_one_unit(pool, shape, out))
        return;
    for (uint32_t i = 0; i < shape->need_count; i++)
        if (explain_need(pool, shape->needs[i], resources->names.at[shape->needs[i].resource], out))
            return;
    if (shape->layout == MT_LAYOUT_SINGLE)
        mt_buf_printf(
            out,
            "needs %u CPU%s and its memory, GPUs and resources on one host; no host has them all",
            shape->cpus, mt_plural(shape->cpus));
    else
        explain_width(pool, shape, out);
}
