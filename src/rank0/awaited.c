#include "rank0/awaited.h"

#include "journal/unstarted.h"
#include "rank0/hub.h"

void mt_broods_add(struct mt_broods *broods, uint32_t task, uint32_t attempt, struct mt_words ids) {
    if (mt_map_get(&broods->place_of_task, task) == MT_NONE) {
        mt_map_put(&broods->place_of_task, task, (uint32_t)broods->list.count);
        MT_PUSH(broods->list, (struct mt_brood){0});
    }
    struct mt_brood *brood = &broods->list.at[mt_map_get(&broods->place_of_task, task)];
    if (brood->attempt != attempt)
        brood->ids.count = 0;
    brood->attempt = attempt;
    mt_buf_add(&brood->ids, ids.at, ids.size);
}

/* What a task of `exec` submits counts as sent from outside, so any of that may be its own. */
static mt_ids recorded_brood(const struct mt_run_context *run, struct mt_submitting attempt) {
    struct mt_revisions *revisions = run->session->revisions;
    if (!mt_sched_def_of(run->sched, attempt.task)->is_attached)
        return mt_revisions_submitted_by(revisions, attempt);
    mt_ids defs = {0};
    uint32_t *submitters = mt_revisions_list_submitters(revisions);
    for (uint32_t id = 0; id < run->workload->defs.count; id++) {
        const struct mt_def *def = &run->workload->defs.at[id];
        if (def->is_submitted && !def->is_attached && !def->is_withdrawn &&
            (!submitters || submitters[id] == MT_NONE))
            MT_PUSH(defs, id);
    }
    free(submitters);
    return defs;
}

void mt_broods_list(const struct mt_broods *broods, const struct mt_run_context *run,
                    struct mt_submitting attempt, mt_buf *ids) {
    if (attempt.task == MT_NONE)
        return;
    /* The broods lack what it submitted under another leader, or before a checkpoint. */
    bool has_past =
        attempt.first_part != 0 || mt_hub_has_adopted(run->hub, attempt.task, attempt.attempt);
    mt_ids defs = has_past ? recorded_brood(run, attempt) : (mt_ids){0};
    uint32_t place = mt_map_get(&broods->place_of_task, attempt.task);
    if (place != MT_NONE && broods->list.at[place].attempt == attempt.attempt)
        for (struct mt_words rest = mt_words_of(&broods->list.at[place].ids); rest.size > 0;)
            MT_PUSH(defs, mt_workload_def_named(run->workload, mt_words_next(&rest)));
    struct mt_map seen = {0};
    MT_EACH (def, defs)
        if (*def != MT_NONE && mt_map_tally(&seen, *def) == 0 &&
            !mt_span_needs_task(run, (struct mt_span){*def, 0, 0}, attempt.task))
            mt_words_add(ids, run->workload->defs.at[*def].id);
    mt_map_release(&seen);
    MT_RELEASE(defs);
}

void mt_broods_release(struct mt_broods *broods) {
    MT_EACH (brood, broods->list)
        MT_RELEASE(brood->ids);
    MT_RELEASE(broods->list);
    mt_map_release(&broods->place_of_task);
}

bool mt_find_awaited(const struct mt_workload *workload, struct mt_words names,
                     struct mt_named *named, struct mt_error *error) {
    MT_VEC(const char *) list = {0};
    for (const char *name; (name = mt_words_next(&names));)
        MT_PUSH(list, name);
    bool are_found = mt_workload_find_named(workload, list.at, list.count, named, error);
    MT_RELEASE(list);
    return are_found;
}

/* It follows only the edges that hold for a whole definition, and only through unfinished ones. */
bool mt_span_needs_task(const struct mt_run_context *run, struct mt_span span, uint32_t task) {
    const struct mt_workload *workload = run->workload;
    uint32_t own = mt_workload_def_of(workload, task);
    bool needs = task >= span.first_task && task - span.first_task < span.count;
    mt_ids open = {0};
    struct mt_map seen = {0};
    if (workload->defs.at[span.def].edge_count > 0)
        MT_PUSH(open, span.def);
    while (!needs && open.count > 0) {
        const struct mt_def *def = &workload->defs.at[open.at[--open.count]];
        for (uint32_t i = 0; i < def->edge_count; i++) {
            const struct mt_edge *edge = &workload->edges.at[def->first_edge + i];
            if (edge->kind == MT_AFTER_EACH || edge->from == MT_NONE ||
                mt_sched_unfinished(run->sched, edge->from) == 0)
                continue;
            needs |= edge->from == own && (edge->from_task == MT_NONE || edge->from_task == task);
            if (mt_map_tally(&seen, edge->from) == 0)
                MT_PUSH(open, edge->from);
        }
    }
    MT_RELEASE(open);
    mt_map_release(&seen);
    return needs;
}

bool mt_spans_explain_misfit(const struct mt_run_context *run, const mt_spans *spans, mt_buf *out) {
    bool is_found = false;
    for (size_t i = 0; !is_found && i < spans->count; i++) {
        struct mt_misfit misfit = mt_first_misfit(run->workload, run->pool, run->sched,
                                                  &run->workload->defs.at[spans->at[i].def]);
        is_found = misfit.why != NULL;
        if (is_found)
            mt_buf_printf(out, "task \"%s\" cannot run here: %s", misfit.id, misfit.why);
        mt_misfit_release(&misfit);
    }
    return is_found;
}
