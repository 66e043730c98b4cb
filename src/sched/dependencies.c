/* Works out which tasks become ready when one ends, and which are skipped. A definition is spoiled
 * once one of its tasks has ended without success. Ended tasks go through work lists rather than
 * recursion, so that a deep graph cannot overflow the stack. */
#include "sched/core.h"

enum mt_edge_status mt_edge_status(const struct mt_sched *sched, const struct mt_edge *edge,
                                   uint32_t task) {
    const struct mt_def *defs = sched->workload->defs.at;
    uint32_t awaited = edge->kind == MT_AFTER_EACH
                           ? mt_def_partner(&defs[edge->to], task, &defs[edge->from])
                           : edge->from_task;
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

static void skip_def(struct mt_sched *sched, uint32_t id, uint32_t cause) {
    const struct mt_def *def = &sched->workload->defs.at[id];
    if (def->task_count == 0)
        end_empty_array(sched, id, true);
    for (uint32_t i = 0; i < def->task_count && sched->defs.at[id].unfinished > 0; i++)
        skip_task(sched, def->first_task + i, cause);
}

static void meet_one(struct mt_sched *sched, uint32_t id) {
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
            skip_def(sched, edge->to, cause);
        else if (edge->kind != MT_AFTER_EACH && has_ended)
            meet_one(sched, edge->to);
    }
}

static void notify_partners(struct mt_sched *sched, uint32_t task, bool succeeded) {
    const struct mt_workload *workload = sched->workload;
    uint32_t def = sched->tasks.at[task].def;
    for (uint32_t id = sched->defs.at[def].first_each; id != MT_NONE;
         id = sched->next_each.at[id]) {
        uint32_t to = workload->edges.at[id].to;
        uint32_t waiting = mt_def_partner(&workload->defs.at[def], task, &workload->defs.at[to]);
        if (waiting == MT_NONE)
            continue;
        if (!succeeded)
            skip_task(sched, waiting, task);
        else if (--sched->tasks.at[waiting].unmet_each == 0 && sched->defs.at[to].unmet == 0)
            mt_ready_release(sched, waiting, 1);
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
        meet_one(sched, def);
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

static void admit_each_edge(struct mt_sched *sched, uint32_t id) {
    const struct mt_edge *edge = &sched->workload->edges.at[id];
    const struct mt_def *def = &sched->workload->defs.at[edge->to];
    while (sched->next_each.count <= id)
        MT_PUSH(sched->next_each, MT_NONE);
    sched->next_each.at[id] = sched->defs.at[edge->from].first_each;
    sched->defs.at[edge->from].first_each = id;
    for (uint32_t task = def->first_task; task < def->first_task + def->task_count; task++) {
        enum mt_edge_status status = mt_edge_status(sched, edge, task);
        sched->tasks.at[task].unmet_each += status != MT_EDGE_MET;
        if (status == MT_EDGE_BROKEN && sched->tasks.at[task].phase == MT_PHASE_BLOCKED)
            mark_skipped(sched, task,
                         mt_def_partner(def, task, &sched->workload->defs.at[edge->from]));
    }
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
