#include "model/join.h"
#include "resume/standing.h"

struct mt_revisions *mt_revisions_create(struct mt_session *session, struct mt_workload *workload) {
    struct mt_revisions *revisions = mt_alloc(1, sizeof *revisions);
    revisions->session = session;
    revisions->workload = workload;
    revisions->failures_seen = MT_NONE;
    return revisions;
}

void mt_revisions_destroy(struct mt_revisions *revisions) {
    MT_EACH (submitter, revisions->submitters) {
        MT_RELEASE(submitter->defs);
        mt_map_release(&submitter->earlier);
        mt_map_release(&submitter->earlier_counts);
        mt_map_release(&submitter->earlier_taken);
    }
    mt_ids *lists[] = {&revisions->awaited_submitters,
                       &revisions->unread,
                       &revisions->flawed,
                       &revisions->dying,
                       &revisions->behind_dying,
                       &revisions->void_tasks};
    for (size_t i = 0; i < MT_COUNT_OF(lists); i++)
        MT_RELEASE(*lists[i]);
    MT_RELEASE(revisions->standings);
    MT_RELEASE(revisions->submitters);
    MT_RELEASE(revisions->dormant);
    mt_map_release(&revisions->submitter_by_place);
    mt_map_release(&revisions->submitter_by_task);
    mt_map_release(&revisions->overridden);
    mt_map_release(&revisions->dormant_keys);
    mt_map_release(&revisions->stale_origins);
    mt_map_release(&revisions->outdated);
    MT_RELEASE(revisions->to_recheck);
    free(revisions);
}

void mt_revisions_attach(struct mt_revisions *revisions, mt_buf *journal,
                         struct mt_revision_listener listener) {
    revisions->journal = journal;
    revisions->listener = listener;
}

struct mt_standing *mt_standing_of(struct mt_revisions *revisions, uint32_t def) {
    while (revisions->standings.count <= def)
        MT_PUSH(revisions->standings, MT_NO_STANDING);
    return &revisions->standings.at[def];
}

bool mt_submitter_owns(struct mt_revisions *revisions, uint32_t submitter, uint32_t def) {
    return !revisions->workload->defs.at[def].is_withdrawn &&
           mt_standing_of(revisions, def)->submitter == submitter;
}

void mt_hold(struct mt_revisions *revisions, uint32_t def, enum mt_hold_reason reason) {
    mt_standing_of(revisions, def)->holds |= (uint8_t)reason;
    mt_sched_hold(revisions->sched, def);
    if (reason == MT_HELD_FOR_LIST)
        MT_PUSH(revisions->unread, def);
    else if (reason == MT_HELD_FOR_FLAW)
        MT_PUSH(revisions->flawed, def);
    else if (reason == MT_HELD_FOR_DYING)
        MT_PUSH(revisions->behind_dying, def);
}

void mt_let_go(struct mt_revisions *revisions, uint32_t def, enum mt_hold_reason reason) {
    struct mt_standing *standing = mt_standing_of(revisions, def);
    standing->holds &= (uint8_t)~reason;
    if (standing->holds == 0)
        mt_sched_let_go(revisions->sched, def);
}

enum mt_state mt_list_state(const struct mt_revisions *revisions, uint32_t id) {
    const struct mt_workload *workload = revisions->workload;
    const struct mt_def *def = &workload->defs.at[id];
    for (uint32_t index = def->first_edge; index < def->first_edge + def->edge_count; index++) {
        const struct mt_edge *edge = &workload->edges.at[index];
        if (!edge->is_for_list)
            continue;
        struct mt_partners makers = mt_edge_awaited(workload, edge, def->first_task);
        for (uint32_t i = makers.count; i-- > 0;) {
            enum mt_state state = mt_sched_task(revisions->sched, mt_partner_at(makers, i)).state;
            if (state != MT_SUCCEEDED)
                return mt_state_is_final(state) ? MT_FAILED : MT_WAITING;
        }
    }
    return MT_SUCCEEDED;
}

void mt_hold_if_unfit(struct mt_revisions *revisions, uint32_t id, bool has_fresh_list) {
    const struct mt_def *def = &revisions->workload->defs.at[id];
    if (!def->extras || !revisions->reads_lists)
        return;
    if (def->is_stand_in ||
        (def->has_made_list && (!has_fresh_list || mt_list_state(revisions, id) != MT_SUCCEEDED)))
        mt_hold(revisions, id, MT_HELD_FOR_LIST);
    if (mt_def_flaw(def))
        mt_hold(revisions, id, MT_HELD_FOR_FLAW);
}

static enum mt_state state_of(const struct mt_revisions *revisions, uint32_t task) {
    return mt_sched_task(revisions->sched, task).state;
}

void mt_give_up(struct mt_revisions *revisions, uint32_t id, const char *reason) {
    const struct mt_def *def = &revisions->workload->defs.at[id];
    uint32_t end = def->first_task + def->task_count;
    bool fails_any = def->task_count == 0;
    for (uint32_t first = def->first_task, next = first; first < end; first = ++next) {
        while (next < end && state_of(revisions, next) == MT_WAITING)
            next++;
        if (next > first)
            mt_put_mark(revisions->journal,
                        &(struct mt_mark_record){first, next - first, MT_FAILED, reason});
        fails_any |= next > first;
    }
    mt_sched_fail_held(revisions->sched, id);
    if (fails_any && revisions->listener.on_failed)
        revisions->listener.on_failed(revisions->listener.context, id, reason);
}

bool mt_revisions_await_cut(const struct mt_revisions *revisions) {
    const struct mt_revision_listener *listener = &revisions->listener;
    return revisions->void_tasks.count > 0 ||
           (listener->is_in_files && listener->is_in_files(listener->context));
}

bool mt_bury_withdrawn(struct mt_revisions *revisions) {
    while (revisions->dying.count > 0 &&
           mt_sched_unfinished(revisions->sched, MT_LAST(revisions->dying)) == 0)
        revisions->dying.count--;
    if (revisions->dying.count > 0)
        return false;
    MT_EACH (task, revisions->void_tasks)
        if (revisions->listener.on_void)
            revisions->listener.on_void(revisions->listener.context, *task);
    revisions->void_tasks.count = 0;
    if (revisions->behind_dying.count == 0 || mt_revisions_await_cut(revisions))
        return false;
    MT_EACH (def, revisions->behind_dying)
        mt_let_go(revisions, *def, MT_HELD_FOR_DYING);
    revisions->behind_dying.count = 0;
    return true;
}

void mt_await_submitter(struct mt_revisions *revisions, uint32_t submitter) {
    if (!revisions->submitters.at[submitter].is_awaited)
        MT_PUSH(revisions->awaited_submitters, submitter);
    revisions->submitters.at[submitter].is_awaited = true;
}

static void skip_unconfirmed(struct mt_revisions *revisions, uint32_t index) {
    const struct mt_submitter *submitter = &revisions->submitters.at[index];
    MT_EACH (def, submitter->defs) {
        if (!mt_submitter_owns(revisions, index, *def) ||
            !(mt_standing_of(revisions, *def)->holds & MT_HELD_FOR_SUBMITTER))
            continue;
        mt_standing_of(revisions, *def)->body_hash = 0;
        mt_sched_skip_held(revisions->sched, *def, submitter->task);
    }
}

static bool follow_submitters(struct mt_revisions *revisions) {
    const uint32_t *counts = mt_sched_counts(revisions->sched);
    uint32_t failures = counts[MT_FAILED] + counts[MT_SKIPPED] + counts[MT_CANCELLED];
    if (failures == revisions->failures_seen)
        return false;
    revisions->failures_seen = failures;
    mt_ids *awaited = &revisions->awaited_submitters;
    bool has_skipped = false;
    size_t kept = 0;
    MT_EACH (index, *awaited) {
        uint32_t task = revisions->submitters.at[*index].task;
        enum mt_state state = task == MT_NONE ? MT_SUCCEEDED : state_of(revisions, task);
        revisions->submitters.at[*index].is_awaited = !mt_state_is_final(state);
        if (!mt_state_is_final(state))
            awaited->at[kept++] = *index;
        if (state > MT_SUCCEEDED)
            skip_unconfirmed(revisions, *index);
        has_skipped |= state > MT_SUCCEEDED;
    }
    awaited->count = kept;
    return has_skipped;
}

/* A flaw may yet be mended by a new list, or by the submitter. */
static bool flaw_is_final(struct mt_revisions *revisions, uint32_t def) {
    struct mt_standing standing = *mt_standing_of(revisions, def);
    uint32_t sender =
        standing.submitter == MT_NONE ? MT_NONE : revisions->submitters.at[standing.submitter].task;
    return standing.holds == MT_HELD_FOR_FLAW && mt_sched_is_only_held(revisions->sched, def) &&
           (sender == MT_NONE || mt_state_is_final(state_of(revisions, sender)));
}

static bool follow_flawed(struct mt_revisions *revisions) {
    bool has_failed = false;
    size_t kept = 0;
    MT_EACH (id, revisions->flawed) {
        const struct mt_def *def = &revisions->workload->defs.at[*id];
        if (def->is_withdrawn)
            continue;
        if (flaw_is_final(revisions, *id)) {
            mt_give_up(revisions, *id, mt_def_flaw(def));
            has_failed = true;
        } else {
            revisions->flawed.at[kept++] = *id;
        }
    }
    revisions->flawed.count = kept;
    return has_failed;
}

bool mt_revisions_step(struct mt_revisions *revisions) {
    bool has_changed = mt_bury_withdrawn(revisions);
    has_changed |= follow_submitters(revisions);
    has_changed |= follow_flawed(revisions);
    return has_changed;
}

void mt_revisions_explain(const struct mt_revisions *revisions, uint32_t def, mt_buf *out) {
    struct mt_standing standing =
        def < revisions->standings.count ? revisions->standings.at[def] : MT_NO_STANDING;
    if (standing.holds & MT_HELD_FOR_SUBMITTER) {
        uint32_t task = revisions->submitters.at[standing.submitter].task;
        mt_def_add_task_id(out, mt_sched_def_of(revisions->sched, task), task);
        mt_buf_add_text(out,
                        " submitted it and runs again; it stays only if it is submitted again");
    } else if (standing.holds & MT_HELD_FOR_LIST) {
        mt_def_describe_list(out, revisions->workload, &revisions->workload->defs.at[def]);
    } else if (standing.holds & MT_HELD_FOR_DYING) {
        mt_buf_add_text(out,
                        "tasks that were replaced are still being ended, or their output removed");
    }
}
