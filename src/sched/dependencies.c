/* Works out which tasks become ready when one ends, and which are skipped. A definition is spoiled
 * once one of its tasks has ended without success. Ended tasks go through work lists rather than
 * recursion, so that a deep graph cannot overflow the stack. */
#include "model/join.h"
#include "sched/core.h"

/* Counts the partners that have not succeeded. `*spoiler` gets one that never will, or MT_NONE. */
static uint32_t count_unmet(const struct mt_sched *sched, struct mt_partners partners,
                            uint32_t *spoiler) {
    uint32_t unmet = 0;
    *spoiler = MT_NONE;
    for (uint32_t i = partners.count; i-- > 0;) {
        uint32_t task = mt_partner_at(partners, i);
        unmet += sched->tasks.at[task].phase != MT_PHASE_SUCCEEDED;
        *spoiler = sched->tasks.at[task].phase > MT_PHASE_SUCCEEDED ? task : *spoiler;
    }
    return unmet;
}

enum mt_edge_status mt_edge_status(const struct mt_sched *sched, const struct mt_edge *edge,
                                   uint32_t task) {
    if (edge->kind == MT_AFTER_EACH) {
        uint32_t spoiler,
            unmet = count_unmet(sched, mt_edge_awaited(sched->workload, edge, task), &spoiler);
        return spoiler != MT_NONE ? MT_EDGE_BROKEN : unmet > 0 ? MT_EDGE_PENDING : MT_EDGE_MET;
    }
    uint32_t awaited = edge->from_task;
    bool has_ended = sched->defs.at[edge->from].unfinished == 0;
    bool is_spoiled = sched->defs.at[edge->from].is_spoiled;
    if (awaited != MT_NONE) {
        has_ended = sched->tasks.at[awaited].phase >= MT_PHASE_SUCCEEDED;
        is_spoiled = sched->tasks.at[awaited].phase > MT_PHASE_SUCCEEDED;
    }
    if (is_spoiled && edge->kind != MT_AFTER_ANY)
        return MT_EDGE_BROKEN;
    return has_ended ? MT_EDGE_MET : MT_EDGE_PENDING;
}

static void mark_skipped(struct mt_sched *sched, uint32_t task, uint32_t cause) {
    mt_set_phase(sched, task, MT_PHASE_SKIPPED);
    mt_emit_span(sched, MT_ACTION_SKIPPED, task, cause);
}

static void skip_task(struct mt_sched *sched, uint32_t task, uint32_t cause) {
    if (sched->tasks.at[task].phase != MT_PHASE_BLOCKED)
        return;
    mark_skipped(sched, task, cause);
    MT_PUSH(sched->ended_tasks, task);
}

static void end_empty_array(struct mt_sched *sched, uint32_t def, bool is_spoiled) {
    if (sched->defs.at[def].unfinished == 0)
        return;
    sched->defs.at[def].unfinished = 0;
    sched->defs.at[def].is_spoiled = is_spoiled;
    MT_PUSH(sched->ended_defs, def);
}

void mt_deps_skip_def(struct mt_sched *sched, uint32_t id, uint32_t cause) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    if (def->task_count == 0)
        end_empty_array(sched, id, true);
    for (uint32_t i = 0; i < def->task_count && sched->defs.at[id].unfinished > 0; i++)
        skip_task(sched, def->first_task + i, cause);
}

void mt_deps_meet_one(struct mt_sched *sched, uint32_t id) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    if (--sched->defs.at[id].unmet > 0)
        return;
    if (def->task_count == 0)
        end_empty_array(sched, id, false);
    else
        mt_ready_release(sched, def->first_task, def->task_count);
}

/* Tells the edges of one chain that their source has ended, or is spoiled, or both. */
static void notify(struct mt_sched *sched, uint32_t first_edge, bool has_ended, bool is_spoiled,
                   uint32_t cause) {
    for (uint32_t id = first_edge; id != MT_NONE; id = sched->workload->edges.at[id].next_out) {
        const struct mt_edge *edge = &sched->workload->edges.at[id];
        if (edge->kind == MT_AFTER && is_spoiled)
            mt_deps_skip_def(sched, edge->to, cause);
        else if (edge->kind != MT_AFTER_EACH && has_ended)
            mt_deps_meet_one(sched, edge->to);
    }
}

/* Returns the tasks for which the end of `task` settles the edge, for better or worse. */
static struct mt_partners settled_by(struct mt_sched *sched, uint32_t id, uint32_t task,
                                     bool succeeded) {
    const struct mt_edge *edge = &sched->workload->edges.at[id];
    const struct mt_def *source = &sched->workload->defs.at[edge->from],
                        *def = &sched->workload->defs.at[edge->to];
    if (!edge->join) {
        uint32_t waiting = mt_def_partner(source, task, def);
        return (struct mt_partners){waiting, waiting != MT_NONE, NULL};
    }
    uint32_t group = edge->join->from.group_of[task - source->first_task];
    uint32_t *unmet = group == MT_NONE ? NULL : &sched->each_edges.at[id].unmet[group];
    if (!unmet || *unmet == MT_NONE || (succeeded && --*unmet > 0))
        return (struct mt_partners){0};
    *unmet = succeeded ? 0 : MT_NONE;
    return mt_join_members(&edge->join->to, group, def->first_task);
}

/* Neighbours are released together, so that they take one entry of their queue. */
static void release_partners(struct mt_sched *sched, struct mt_partners waiting) {
    for (uint32_t first = 0, end = 1; first < waiting.count; first = end++) {
        while (end < waiting.count &&
               mt_partner_at(waiting, end) == mt_partner_at(waiting, end - 1) + 1)
            end++;
        mt_ready_release(sched, mt_partner_at(waiting, first), end - first);
    }
}

static void notify_partners(struct mt_sched *sched, uint32_t task, bool succeeded) {
    for (uint32_t id = sched->defs.at[sched->tasks.at[task].def].first_each; id != MT_NONE;
         id = sched->each_edges.at[id].next) {
        struct mt_partners waiting = settled_by(sched, id, task, succeeded);
        for (uint32_t i = 0; i < waiting.count; i++) {
            if (succeeded)
                sched->tasks.at[mt_partner_at(waiting, i)].unmet_each--;
            else
                skip_task(sched, mt_partner_at(waiting, i), task);
        }
        if (succeeded && sched->defs.at[sched->workload->edges.at[id].to].unmet == 0)
            release_partners(sched, waiting);
    }
}

static void announce_task(struct mt_sched *sched, uint32_t task) {
    uint32_t def = sched->tasks.at[task].def;
    struct mt_def_state *state = &sched->defs.at[def];
    bool succeeded = sched->tasks.at[task].phase == MT_PHASE_SUCCEEDED;
    bool spoils = !succeeded && !state->is_spoiled;
    state->is_spoiled |= spoils;
    state->unfinished--;
    notify_partners(sched, task, succeeded);
    notify(sched, mt_map_get(&sched->workload->first_out_by_task, task), true, !succeeded, task);
    if (spoils || state->unfinished == 0)
        notify(sched, sched->workload->defs.at[def].first_out, state->unfinished == 0,
               state->is_spoiled, task);
}

void mt_deps_update_dependents(struct mt_sched *sched) {
    while (sched->ended_tasks.count > 0 || sched->ended_defs.count > 0) {
        if (sched->ended_tasks.count > 0) {
            announce_task(sched, sched->ended_tasks.at[--sched->ended_tasks.count]);
        } else {
            uint32_t def = sched->ended_defs.at[--sched->ended_defs.count];
            notify(sched, sched->workload->defs.at[def].first_out, true,
                   sched->defs.at[def].is_spoiled, MT_NONE);
        }
    }
}

void mt_deps_end(struct mt_sched *sched, uint32_t task, enum mt_state state) {
    mt_set_phase(sched, task,
                 sched->tasks.at[task].is_cancelled ? MT_PHASE_CANCELLED : mt_final_phase(state));
    MT_PUSH(sched->ended_tasks, task);
}

void mt_deps_finish(struct mt_sched *sched, uint32_t task, enum mt_state state) {
    mt_deps_end(sched, task, state);
    mt_deps_update_dependents(sched);
}

void mt_deps_release_arrivals(struct mt_sched *sched) {
    while (sched->arrivals.count > 0) {
        uint32_t def = sched->arrivals.at[0].id;
        if (sched->arrivals.at[0].key.first > sched->now_us && sched->defs.at[def].unfinished > 0)
            break;
        mt_heap_pop(&sched->arrivals);
        mt_deps_meet_one(sched, def);
        mt_deps_update_dependents(sched);
    }
}

static uint32_t spoiler_of(const struct mt_sched *sched, const struct mt_edge *edge) {
    const struct mt_def *source = &sched->workload->defs.at[edge->from];
    for (uint32_t i = 0; edge->from_task == MT_NONE && i < source->task_count; i++)
        if (sched->tasks.at[source->first_task + i].phase > MT_PHASE_SUCCEEDED)
            return source->first_task + i;
    return edge->from_task;
}

/* Returns the group's `unmet`. */
static uint32_t admit_group(struct mt_sched *sched, struct mt_partners awaited,
                            struct mt_partners waiting) {
    uint32_t spoiler, unmet = count_unmet(sched, awaited, &spoiler);
    for (uint32_t i = 0; i < waiting.count; i++) {
        uint32_t task = mt_partner_at(waiting, i);
        sched->tasks.at[task].unmet_each += unmet > 0;
        if (spoiler != MT_NONE && sched->tasks.at[task].phase == MT_PHASE_BLOCKED)
            mark_skipped(sched, task, spoiler);
    }
    return spoiler == MT_NONE ? unmet : MT_NONE;
}

static void admit_each_edge(struct mt_sched *sched, uint32_t id) {
    const struct mt_edge *edge = &sched->workload->edges.at[id];
    const struct mt_def *source = &sched->workload->defs.at[edge->from],
                        *def = &sched->workload->defs.at[edge->to];
    while (sched->each_edges.count <= id)
        MT_PUSH(sched->each_edges, (struct mt_each_edge){MT_NONE, NULL});
    struct mt_each_edge *state = &sched->each_edges.at[id];
    state->next = sched->defs.at[edge->from].first_each;
    sched->defs.at[edge->from].first_each = id;
    const struct mt_join *join = edge->join;
    if (!join) {
        for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
            admit_group(sched, mt_edge_awaited(sched->workload, edge, task),
                        (struct mt_partners){task, 1, NULL});
        return;
    }
    state->unmet = mt_alloc(join->group_count, sizeof *state->unmet);
    for (uint32_t group = 0; group < join->group_count; group++)
        state->unmet[group] =
            admit_group(sched, mt_join_members(&join->from, group, source->first_task),
                        mt_join_members(&join->to, group, def->first_task));
}

static void admit_edge(struct mt_sched *sched, const struct mt_edge *edge) {
    const struct mt_def *def = &sched->workload->defs.at[edge->to];
    enum mt_edge_status status = mt_edge_status(sched, edge, MT_NONE);
    sched->defs.at[edge->to].unmet += status != MT_EDGE_MET;
    if (status != MT_EDGE_BROKEN)
        return;
    uint32_t cause = spoiler_of(sched, edge);
    sched->defs.at[edge->to].is_spoiled |= def->task_count == 0;
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++)
        if (sched->tasks.at[task].phase == MT_PHASE_BLOCKED)
            mark_skipped(sched, task, cause);
}

/* Definitions are admitted in dependency order. So this reads the state of those that `id` depends
 * on, and has no dependents to update yet. */
void mt_deps_admit(struct mt_sched *sched, uint32_t id) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    struct mt_def_state *state = &sched->defs.at[id];
    for (uint32_t edge = def->first_edge; edge < def->first_edge + def->edge_count; edge++) {
        if (sched->workload->edges.at[edge].kind == MT_AFTER_EACH)
            admit_each_edge(sched, edge);
        else
            admit_edge(sched, &sched->workload->edges.at[edge]);
    }
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        state->unfinished += sched->tasks.at[task].phase < MT_PHASE_SUCCEEDED;
        state->is_spoiled |= sched->tasks.at[task].phase > MT_PHASE_SUCCEEDED;
    }
    if (def->submit_at_us > sched->now_us) {
        state->unmet++;
        mt_heap_push(&sched->arrivals,
                     (struct mt_heap_entry){.key = {def->submit_at_us, 0, 0}, .id = id});
    }
    if (def->task_count == 0)
        state->unfinished = state->unmet > 0 && !state->is_spoiled;
    else if (state->unmet == 0)
        mt_ready_release(sched, def->first_task, def->task_count);
}
