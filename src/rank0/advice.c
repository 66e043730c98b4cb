#include "rank0/advice.h"

#include "base/units.h"
#include "journal/unstarted.h"
#include "site/batch.h"

enum { MOST_NAMED = 10 };

mt_strings mt_advice_on_misfits(const struct mt_run_context *run, size_t first_def) {
    mt_strings misfits = mt_find_misfits(run->workload, run->pool), lines = {0};
    uint32_t found = 0;
    for (size_t id = first_def; id < run->workload->defs.count; id++) {
        const struct mt_def *def = &run->workload->defs.at[id];
        if (!misfits.at[def->terms->shape])
            continue;
        struct mt_misfit misfit = mt_first_misfit(run->workload, run->pool, run->sched, def);
        if (misfit.why && found++ < MOST_NAMED)
            MT_PUSH(lines,
                    mt_format("warning: task \"%s\" cannot run here: %s", misfit.id, misfit.why));
        mt_misfit_release(&misfit);
    }
    if (found > MOST_NAMED)
        MT_PUSH(lines, mt_format("warning: %u more tasks cannot run here", found - MOST_NAMED));
    mt_strings_release(&misfits);
    return lines;
}

static void warn_of_layouts(const struct mt_run_context *run, struct mt_console *console) {
    const struct mt_pool *pool = run->pool;
    int64_t smallest_agent = INT64_MAX, smallest_host = INT64_MAX;
    for (uint32_t agent = 0; agent < pool->agents.count; agent++)
        smallest_agent = MT_MIN(smallest_agent, mt_agent_slots(pool, agent)->capacity);
    MT_EACH (cell, pool->cells)
        smallest_host = MT_MIN(smallest_host, cell->tally.slots);
    const struct mt_def *sharing = NULL, *crowded = NULL;
    MT_EACH (def, run->workload->defs) {
        const struct mt_shape *shape = mt_def_shape(run->workload, def);
        if (!sharing && shape->layout == MT_LAYOUT_NODES && shape->width > 1 &&
            pool->agents.count > pool->cells.count)
            sharing = def;
        if (!crowded && def->terms->procs_per_node >
                            (shape->layout == MT_LAYOUT_NODES ? smallest_agent : smallest_host))
            crowded = def;
    }
    if (sharing)
        mt_console_say(console,
                       "note: \"nodes\" counts agents, and here agents share a host, as the nodes "
                       "of \"%s\" will; "
                       "\"hosts\" asks for whole hosts, \"procs\" for processes",
                       sharing->id);
    if (crowded)
        mt_console_say(console,
                       "warning: the procs_per_node of \"%s\" (%u) outnumber a node's slots; such "
                       "processes run unpinned",
                       crowded->id, crowded->terms->procs_per_node);
}

static void warn_of_unused_hardware(const struct mt_run_context *run, const mt_hosts *hosts,
                                    struct mt_console *console) {
    bool has_gpus = false, wants_gpus = false;
    MT_EACH (host, run->pool->hosts)
        has_gpus |= host->gpu_count > 0;
    MT_EACH (shape, run->workload->shapes)
        wants_gpus |= shape->gpu_milli > 0;
    if (has_gpus && !wants_gpus)
        mt_console_say(console,
                       "note: there are GPUs, but no task asks for \"gpus\", so no task sees any");
    for (size_t host = 0; host < hosts->count; host++) {
        const struct mt_host_capacity *capacity = &hosts->at[host].capacity;
        if (!wants_gpus ||
            capacity->gpu_ids.count >= MT_MAX(capacity->promised_gpus, capacity->cards > 0))
            continue;
        mt_console_say(console,
                       "warning: %s has GPUs that are not used; `mtsched doctor` in place of this "
                       "command says why",
                       capacity->host);
        break;
    }
    uint32_t allocated = mt_batch_host_count();
    if (allocated > run->pool->hosts.count)
        mt_console_say(console,
                       "warning: the allocation has %u hosts, but only %zu of them %s a rank; "
                       "start one on each, as with mpirun --map-by node or srun",
                       allocated, run->pool->hosts.count,
                       run->pool->hosts.count == 1 ? "has" : "have");
}

void mt_advice_at_start(const struct mt_run_context *run, const mt_hosts *hosts,
                        struct mt_console *console) {
    MT_EACH (warning, run->workload->warnings)
        mt_console_say(console, "warning: %s", *warning);
    if (run->options->sched.policy->plan && !mt_sched_can_plan(run->workload, run->pool))
        mt_console_say(console, "warning: " MT_TOO_LARGE_TO_PLAN);
    mt_strings misfits = mt_advice_on_misfits(run, 0);
    MT_EACH (line, misfits)
        mt_console_say(console, "%s", *line);
    mt_strings_release(&misfits);
    warn_of_layouts(run, console);
    warn_of_unused_hardware(run, hosts, console);
}
