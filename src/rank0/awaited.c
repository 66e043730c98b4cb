#include "rank0/awaited.h"

#include "journal/unstarted.h"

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

void mt_broods_list(const struct mt_broods *broods, const struct mt_run_context *run, uint32_t task,
                    uint32_t attempt, mt_buf *ids) {
    uint32_t place = mt_map_get(&broods->place_of_task, task);
    if (place == MT_NONE || broods->list.at[place].attempt != attempt)
        return;
    struct mt_words rest = mt_words_of(&broods->list.at[place].ids);
    for (const char *id; (id = mt_words_next(&rest));) {
        uint32_t def = mt_workload_def_named(run->workload, id);
        if (def != MT_NONE && !mt_span_needs_task(run, (struct mt_span){def, 0, 0}, task))
            mt_words_add(ids, id);
    }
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
