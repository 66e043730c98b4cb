/* Says, with the numbers, why a shape does not fit the pool: now, or ever. */
#include "base/units.h"
#include "sched/pool.h"

#include <inttypes.h>

struct question {
    const struct mt_pool *pool;
    const struct mt_shape *shape;
    bool is_about_now;
    mt_buf *out;
};

/* The most that one usable host has of each thing. */
struct largest {
    int64_t slots, memory_bytes, gpu_milli, of_resource;
};

static int64_t amount_of(const struct question *question, uint32_t counter) {
    const struct mt_counter *at = &question->pool->counters.at[counter];
    return question->is_about_now ? at->free : at->capacity;
}

/* A task takes either a fraction of one GPU or several GPUs that are entirely free. */
static int64_t gpu_milli_of(const struct question *question, const struct mt_host *host) {
    int64_t whole = 0, part = 0;
    for (uint32_t gpu = 0; gpu < host->gpu_count; gpu++) {
        int64_t milli = amount_of(question, host->first_gpu_counter + gpu);
        whole += milli == MT_GPU_MILLI ? milli : 0;
        part = MT_MAX(part, milli);
    }
    return MT_MAX(whole, part);
}

static struct largest largest_host(const struct question *question, uint32_t resource) {
    struct largest most = {0};
    MT_EACH (host, question->pool->hosts) {
        if (host->tally.agents == 0)
            continue;
        uint32_t counter = mt_named_counter_find(&host->resources, resource);
        most.slots =
            MT_MAX(most.slots, question->is_about_now ? host->tally.free_slots : host->tally.slots);
        most.memory_bytes = MT_MAX(most.memory_bytes, amount_of(question, host->memory_counter));
        most.gpu_milli = MT_MAX(most.gpu_milli, gpu_milli_of(question, host));
        if (counter != MT_NONE)
            most.of_resource = MT_MAX(most.of_resource, amount_of(question, counter));
    }
    return most;
}

/* Returns the words that introduce the largest amount in a message. */
static const char *lead_in(const struct question *question, const char *ever) {
    return question->is_about_now ? "the most free on any is" : ever;
}

static bool explain_need(const struct question *question, struct mt_need need, const char *name) {
    uint32_t shared = mt_named_counter_find(&question->pool->shared, need.resource);
    int64_t most = shared != MT_NONE ? amount_of(question, shared)
                                     : largest_host(question, need.resource).of_resource;
    mt_buf *out = question->out;
    if (most >= need.amount)
        return false;
    mt_buf_printf(out, "needs %u of \"%s\"", need.amount, name);
    if (shared != MT_NONE)
        mt_buf_printf(out, "; the shared pool has %" PRId64 "%s", most,
                      question->is_about_now ? " free" : "");
    else if (most > 0 || question->is_about_now)
        mt_buf_printf(out, " on one host; %s %" PRId64, lead_in(question, "the most on any is"),
                      most);
    else
        mt_buf_printf(out, "; there is none (see --resource and --shared-resource)");
    return true;
}

static bool explain_one_unit(const struct question *question) {
    const struct mt_shape *shape = question->shape;
    const struct mt_tally *tally = &question->pool->tally;
    struct largest most = largest_host(question, MT_NONE);
    mt_buf *out = question->out;
    size_t before = out->count;
    if (tally->slots == 0)
        mt_buf_printf(out, "no agent is left to run it");
    else if (most.slots == 0 && shape->layout == MT_LAYOUT_SINGLE)
        mt_buf_printf(out, "needs %u CPU%s; 0 of %" PRId64 " slots are free", shape->cpus,
                      mt_plural(shape->cpus), tally->slots);
    else if (shape->cpus > MT_MAX(most.slots, 1))
        mt_buf_printf(out, "needs %u CPUs on one host; %s %" PRId64, shape->cpus,
                      lead_in(question, "the largest has"), most.slots);
    else if (shape->memory_bytes > most.memory_bytes)
        mt_buf_printf(out, "needs %s of memory on one host; %s %s",
                      mt_show_size(shape->memory_bytes).text, lead_in(question, "the largest has"),
                      mt_show_size(most.memory_bytes).text);
    else if (shape->gpu_milli > most.gpu_milli)
        mt_buf_printf(
            out, "needs %g GPU%s on one host; %s %g", shape->gpu_milli / (double)MT_GPU_MILLI,
            shape->gpu_milli > MT_GPU_MILLI ? "s" : "", lead_in(question, "the most on any is"),
            (double)most.gpu_milli / MT_GPU_MILLI);
    return out->count > before;
}

static void explain_width(const struct question *question, enum mt_when when) {
    static const char *const unit_names[] = {
        [MT_LAYOUT_PROCS] = "processes", [MT_LAYOUT_NODES] = "nodes", [MT_LAYOUT_HOSTS] = "hosts"};
    const struct mt_pool *pool = question->pool;
    const struct mt_shape *shape = question->shape;
    uint32_t largest = 0;
    int64_t most = -1;
    for (uint32_t group = 0; group < pool->groups.count; group++) {
        int64_t units = mt_pool_group_units(pool, shape, group, when);
        largest = units > most ? group : largest;
        most = MT_MAX(most, units);
    }
    bool asks_for_more = shape->memory_bytes > 0 || shape->gpu_milli > 0 || shape->need_count > 0,
         counts_processes = shape->layout == MT_LAYOUT_PROCS;
    mt_buf_printf(question->out, "needs %u %s", shape->width, unit_names[shape->layout]);
    if (shape->cpus > 1)
        mt_buf_printf(question->out, " of %u CPUs", shape->cpus);
    mt_buf_printf(question->out, " in one group; the %s, %s, has %s%" PRId64 "%s%s",
                  question->is_about_now ? "emptiest" : "largest",
                  pool->group_names.names.at[largest], counts_processes ? "room for " : "", most,
                  question->is_about_now && !counts_processes ? " idle" : "",
                  asks_for_more ? " with the memory, GPUs and resources asked for" : "");
}

void mt_pool_explain_misfit(const struct mt_pool *pool, const struct mt_shape *shape,
                            const struct mt_names *resources, enum mt_when when, mt_buf *out) {
    struct question question = {pool, shape, when == MT_NOW, out};
    if (explain_one_unit(&question))
        return;
    for (uint32_t i = 0; i < shape->need_count; i++)
        if (explain_need(&question, shape->needs[i], resources->names.at[shape->needs[i].resource]))
            return;
    if (shape->layout == MT_LAYOUT_SINGLE)
        mt_buf_printf(
            out,
            "needs %u CPU%s and its memory, GPUs and resources on one host; no host has them all%s",
            shape->cpus, mt_plural(shape->cpus), when == MT_NOW ? " free" : "");
    else
        explain_width(&question, when);
}
