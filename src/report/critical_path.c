#include "report/critical_path.h"

struct ending {
    uint32_t task; /* or MT_NONE */
    int64_t start_us, end_us;
};

static const struct ending no_ending = {MT_NONE, MT_NO_TIME, MT_NO_TIME};

struct def_notes {
    struct ending last; /* of its tasks */
    size_t searched_in; /* the last step, plus one, whose search passed through this definition */
    bool is_on_path;
};

struct search {
    const struct mt_history *history;
    int64_t now_us;
    struct def_notes *defs; /* parallel to the history's `defs` */
};

static struct def_notes *notes_of(const struct search *search, const struct mt_past_def *def) {
    return &search->defs[def - search->history->defs.at];
}

static struct ending ending_of(const struct search *search, uint32_t task) {
    if (task >= search->history->task_count)
        return no_ending;
    struct mt_attempt_record attempt = mt_history_task(search->history, task);
    int64_t end_us = attempt.state == MT_RUNNING ? search->now_us : attempt.end_us;
    if (attempt.start_us == MT_NO_TIME || end_us == MT_NO_TIME)
        return no_ending;
    return (struct ending){
        task, attempt.first_start_us == MT_NO_TIME ? attempt.start_us : attempt.first_start_us,
        end_us};
}

/* Of two tasks that end together, one that took no time may have waited for the other. */
static struct ending later_of(struct ending a, struct ending b) {
    return b.end_us > a.end_us || (b.end_us == a.end_us && b.start_us == b.end_us) ? b : a;
}

static struct ending ending_behind(const struct search *search, const struct mt_past_edge *edge,
                                   const struct mt_past_def *from, const struct mt_past_def *def,
                                   uint32_t task) {
    if (edge->kind == MT_AFTER_EACH && edge->to == def->record.def) {
        struct mt_partners partners = mt_history_awaited(search->history, edge, task);
        struct ending last = no_ending;
        for (uint32_t i = 0; i < partners.count; i++)
            last = later_of(last, ending_of(search, mt_partner_at(partners, i)));
        return last;
    }
    return edge->from_task == MT_NONE ? notes_of(search, from)->last
                                      : ending_of(search, edge->from_task);
}

/* An empty array or a skipped task never ran, so what it waited for counts in its place. */
static struct ending last_dependency(const struct search *search, const struct mt_past_def *def,
                                     struct ending of, size_t step) {
    const struct mt_history *history = search->history;
    struct ending last = no_ending;
    MT_VEC(const struct mt_past_def *) open = {0};
    MT_PUSH(open, def);
    while (open.count > 0) {
        const struct mt_past_def *to = open.at[--open.count];
        for (size_t end, i = mt_history_edges_into(history, to->record.def, &end); i < end; i++) {
            const struct mt_past_def *from = mt_history_def(history, history->edges.at[i].from);
            if (!from || notes_of(search, from)->is_on_path)
                continue;
            struct ending ending = ending_behind(search, &history->edges.at[i], from, def, of.task);
            if (ending.task == MT_NONE && notes_of(search, from)->searched_in != step + 1) {
                notes_of(search, from)->searched_in = step + 1;
                MT_PUSH(open, from);
            } else if (ending.end_us <= of.end_us) { /* a resume may have run it again later */
                last = later_of(last, ending);
            }
        }
    }
    MT_RELEASE(open);
    return last;
}

/* Fills in the notes, and returns the run's last ending. */
static struct ending survey(const struct search *search) {
    const struct mt_history *history = search->history;
    MT_EACH (def, history->defs)
        notes_of(search, def)->last = no_ending;
    struct ending last = no_ending;
    for (uint32_t task = mt_history_next_recorded(history, 0); task != MT_NONE;
         task = mt_history_next_recorded(history, task + 1)) {
        const struct mt_past_def *def = mt_history_def_of(history, task);
        struct ending ending = ending_of(search, task);
        if (def)
            notes_of(search, def)->last = later_of(notes_of(search, def)->last, ending);
        last = later_of(last, ending);
    }
    return last;
}

/* An attempt can be recorded twice, so time that is counted already is passed over. */
static void add_up_run_times(mt_path *path, const struct mt_timeline *timeline) {
    struct mt_map steps = {0};
    int64_t *counted_until_us = mt_alloc(path->count, sizeof *counted_until_us);
    for (uint32_t i = 0; i < path->count; i++) {
        mt_map_put(&steps, path->at[i].task, i);
        counted_until_us[i] = path->at[i].ready_us;
    }
    MT_EACH (stretch, timeline->stretches) {
        uint32_t i = mt_map_get(&steps, stretch->task);
        if (i >= path->count || stretch->kind == MT_STRETCH_SUSPENDED)
            continue;
        int64_t from_us = MT_MAX(stretch->start_us, counted_until_us[i]),
                until_us = MT_MIN(stretch->end_us, path->at[i].end_us);
        path->at[i].run_us += MT_MAX(until_us - from_us, 0);
        counted_until_us[i] = MT_MAX(from_us, until_us);
    }
    free(counted_until_us);
    mt_map_release(&steps);
}

mt_path mt_critical_path(const struct mt_history *history, const struct mt_timeline *timeline) {
    struct search search = {history, timeline->end_us,
                            mt_alloc(history->defs.count, sizeof *search.defs)};
    mt_path path = {0};
    for (struct ending ending = survey(&search), before; ending.task != MT_NONE; ending = before) {
        const struct mt_past_def *def = mt_history_def_of(history, ending.task);
        int64_t submit_at_us = def ? def->record.submit_at_us : 0;
        if (def)
            notes_of(&search, def)->is_on_path = true;
        before = def ? last_dependency(&search, def, ending, path.count) : no_ending;
        if (before.end_us < submit_at_us)
            before = no_ending;
        int64_t ready_us = MT_MIN(MT_MAX(before.end_us, submit_at_us), ending.end_us);
        MT_PUSH(path, (struct mt_path_step){ending.task, ready_us, ending.end_us, 0});
    }
    for (size_t i = 0; i < path.count / 2; i++) {
        struct mt_path_step step = path.at[i];
        path.at[i] = path.at[path.count - 1 - i];
        path.at[path.count - 1 - i] = step;
    }
    free(search.defs);
    add_up_run_times(&path, timeline);
    return path;
}
