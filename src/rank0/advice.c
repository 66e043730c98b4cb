/* What the user should know about this workload on this pool: at the start what cannot run or may
 * not be meant, at the end why tasks were left waiting. */
#include "base/units.h"
#include "comm/launcher.h"
#include "rank0/run_state.h"

enum { MOST_NAMED = 10 };

static bool is_waiting(const struct mt_run *run, uint32_t task) {
    return mt_sched_task(run->sched, task).state == MT_WAITING;
}

static uint32_t count_waiting(const struct mt_run *run, const struct mt_def *def) {
    uint32_t count = 0;
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
        count += is_waiting(run, task);
    return count;
}

/* By shape: why it can never fit, or NULL. For free_misfits. */
static char **find_misfits(const struct mt_run *run) {
    char **misfits = (char **)mt_alloc(run->workload->shapes.count, sizeof *misfits);
    for (size_t shape = 0; shape < run->workload->shapes.count; shape++) {
        if (mt_pool_fits(run->pool, &run->workload->shapes.at[shape], MT_WHEN_EMPTY))
            continue;
        mt_buf why = {0};
        mt_pool_explain_misfit(run->pool, &run->workload->shapes.at[shape],
                               &run->workload->resources, &why);
        misfits[shape] = mt_buf_text(&why);
    }
    return misfits;
}

static void free_misfits(const struct mt_run *run, char **misfits) {
    for (size_t shape = 0; shape < run->workload->shapes.count; shape++)
        free(misfits[shape]);
    free((void *)misfits);
}

static void warn_of_misfits(struct mt_run *run) {
    char **misfits = find_misfits(run);
    uint32_t found = 0;
    MT_EACH (def, run->workload->defs)
        if (misfits[def->terms->shape] && count_waiting(run, def) > 0 && found++ < MOST_NAMED)
            mt_console_say(run, "warning: task \"%s\" cannot run here: %s", def->id,
                           misfits[def->terms->shape]);
    if (found > MOST_NAMED)
        mt_console_say(run, "warning: %u more tasks cannot run here", found - MOST_NAMED);
    free_misfits(run, misfits);
}

static void warn_of_layouts(struct mt_run *run) {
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
        mt_console_say(run,
                       "note: \"nodes\" counts agents, and here agents share a host, as the nodes "
                       "of \"%s\" will; "
                       "\"hosts\" asks for whole hosts, \"procs\" for processes",
                       sharing->id);
    if (crowded)
        mt_console_say(run,
                       "warning: the procs_per_node of \"%s\" (%u) outnumber a node's slots; such "
                       "processes run unpinned",
                       crowded->id, crowded->terms->procs_per_node);
}

static void warn_of_unused_hardware(struct mt_run *run) {
    bool has_gpus = false, wants_gpus = false;
    MT_EACH (host, run->pool->hosts)
        has_gpus |= host->gpu_count > 0;
    MT_EACH (shape, run->workload->shapes)
        wants_gpus |= shape->gpu_milli > 0;
    if (has_gpus && !wants_gpus)
        mt_console_say(run,
                       "note: there are GPUs, but no task asks for \"gpus\", so no task sees any");
    uint32_t allocated = mt_batch_host_count();
    if (allocated > run->pool->hosts.count)
        mt_console_say(run,
                       "warning: the allocation has %u hosts, but only %zu of them %s a rank; "
                       "start one on each, as with mpirun --map-by node or srun",
                       allocated, run->pool->hosts.count,
                       run->pool->hosts.count == 1 ? "has" : "have");
}

void mt_advice_at_start(struct mt_run *run) {
    MT_EACH (warning, run->workload->warnings)
        mt_console_say(run, "warning: %s", *warning);
    warn_of_misfits(run);
    warn_of_layouts(run);
    warn_of_unused_hardware(run);
}

static uint32_t mark_waiting(struct mt_run *run, const struct mt_def *def, bool only_too_late,
                             const char *reason) {
    uint32_t marked = 0, end = def->first_task + def->task_count;
    for (uint32_t first = def->first_task, next = first; first < end; first = ++next) {
        while (next < end &&
               (only_too_late ? mt_sched_is_too_late(run->sched, next) : is_waiting(run, next)))
            next++;
        if (next > first)
            mt_put_mark(mt_recorder_buffer(run->recorder),
                        &(struct mt_mark_record){first, next - first, MT_WAITING, reason});
        marked += next - first;
    }
    return marked;
}

void mt_advice_at_end(struct mt_run *run) {
    if (mt_sched_counts(run->sched)[MT_WAITING] == 0 || run->pool->tally.agents == 0 ||
        run->signalled_agents > 0)
        return;
    char **misfits = find_misfits(run);
    MT_EACH (def, run->workload->defs) {
        const char *misfit = misfits[def->terms->shape];
        if (!misfit && (def->estimate_us == MT_UNKNOWN_US || run->deadlines.end_us == MT_NEVER))
            continue;
        char *reason =
            misfit
                ? mt_strdup(misfit)
                : mt_format(
                      "its estimate of %s does not fit in the time left before the allocation ends",
                      mt_show_duration(def->estimate_us).text);
        uint32_t marked = mark_waiting(run, def, !misfit, reason);
        if (marked > 0 && run->console.left_waiting.count < MOST_NAMED)
            MT_PUSH(run->console.left_waiting,
                    def->array ? mt_format("%u of %s not started: %s", marked, def->id, reason)
                               : mt_format("%s not started: %s", def->id, reason));
        free(reason);
    }
    free_misfits(run, misfits);
}
