#include "report/html_skips.h"

enum { MOST_LINKS = 500000 };

struct def_nodes {
    uint32_t first_row, end_row;
    uint32_t exit; /* the node that all of its troubled tasks lead to, or MT_NONE without any */
    bool knows_exit;
};

struct linking {
    const struct mt_history *history;
    const mt_ids *tasks;
    const struct mt_map *rows;
    struct def_nodes *defs; /* parallel to the history's `defs` */
    uint32_t next_junction;
    struct mt_skips skips;
};

static struct def_nodes *nodes_of(const struct linking *linking, const struct mt_past_def *def) {
    return &linking->defs[def - linking->history->defs.at];
}

static void add_link(struct linking *linking, uint32_t from, uint32_t to) {
    if (from == MT_NONE)
        return;
    if (linking->skips.links.count < MOST_LINKS)
        MT_PUSH(linking->skips.links, (struct mt_skip_link){from, to});
    else
        linking->skips.is_partial = true;
}

/* MT_NONE unless the task is listed, and makes those that need it be skipped. */
static uint32_t troubled_node(const struct linking *linking, uint32_t task) {
    enum mt_state state = mt_history_state(linking->history, task);
    bool is_troubled = state == MT_FAILED || state == MT_SKIPPED || state == MT_CANCELLED;
    return is_troubled ? mt_map_get(linking->rows, task) : MT_NONE;
}

static bool is_skipped(const struct linking *linking, uint32_t row) {
    return mt_history_state(linking->history, linking->tasks->at[row]) == MT_SKIPPED;
}

static uint32_t exit_of(struct linking *linking, const struct mt_past_def *def) {
    struct def_nodes *nodes = nodes_of(linking, def);
    if (def->record.task_count == 1)
        return troubled_node(linking, def->record.first_task);
    if (nodes->knows_exit)
        return nodes->exit;
    nodes->knows_exit = true;
    nodes->exit = def->record.task_count == 0 ? linking->next_junction++ : MT_NONE;
    for (uint32_t row = nodes->first_row; row < nodes->end_row; row++) {
        if (troubled_node(linking, linking->tasks->at[row]) == MT_NONE)
            continue;
        if (nodes->exit == MT_NONE)
            nodes->exit = linking->next_junction++;
        add_link(linking, row, nodes->exit);
    }
    return nodes->exit;
}

/* The node that leads to all of its skipped tasks. An empty array passes trouble on. */
static uint32_t add_entry(struct linking *linking, const struct mt_past_def *def) {
    if (def->record.task_count <= 1)
        return exit_of(linking, def);
    const struct def_nodes *nodes = nodes_of(linking, def);
    for (uint32_t row = nodes->first_row; row < nodes->end_row; row++)
        if (is_skipped(linking, row))
            add_link(linking, linking->next_junction, row);
    return linking->next_junction++;
}

static uint32_t add_junction(struct linking *linking, struct mt_partners partners) {
    for (uint32_t i = 0; i < partners.count; i++)
        add_link(linking, troubled_node(linking, mt_partner_at(partners, i)),
                 linking->next_junction);
    return linking->next_junction++;
}

/* Elements with the same first partner have all their partners in common, and share a junction. */
static void link_partners(struct linking *linking, const struct mt_past_edge *edge,
                          const struct def_nodes *nodes) {
    struct mt_map junctions = {0};
    for (uint32_t row = nodes->first_row; row < nodes->end_row; row++) {
        struct mt_partners partners =
            mt_history_awaited(linking->history, edge, linking->tasks->at[row]);
        if (partners.count == 0 || !is_skipped(linking, row))
            continue;
        uint32_t first = mt_partner_at(partners, 0);
        if (partners.count > 1 && mt_map_get(&junctions, first) == MT_NONE)
            mt_map_put(&junctions, first, add_junction(linking, partners));
        add_link(linking,
                 partners.count > 1 ? mt_map_get(&junctions, first) : troubled_node(linking, first),
                 row);
    }
    mt_map_release(&junctions);
}

static void link_def(struct linking *linking, const struct mt_past_def *def) {
    const struct mt_history *history = linking->history;
    const struct def_nodes *nodes = nodes_of(linking, def);
    bool has_skipped = def->record.task_count == 0;
    for (uint32_t row = nodes->first_row; row < nodes->end_row; row++)
        has_skipped |= is_skipped(linking, row);
    if (!has_skipped)
        return;
    uint32_t entry = MT_NONE;
    for (size_t end, i = mt_history_edges_into(history, def->record.def, &end); i < end; i++) {
        const struct mt_past_edge *edge = &history->edges.at[i];
        const struct mt_past_def *from = mt_history_def(history, edge->from);
        if (!from || edge->kind == MT_AFTER_ANY)
            continue;
        if (edge->kind == MT_AFTER_EACH && def->record.task_count > 0) {
            link_partners(linking, edge, nodes);
            continue;
        }
        uint32_t cause = edge->from_task == MT_NONE ? exit_of(linking, from)
                                                    : troubled_node(linking, edge->from_task);
        if (cause != MT_NONE && entry == MT_NONE)
            entry = add_entry(linking, def);
        add_link(linking, cause, entry);
    }
}

struct mt_skips mt_html_skips(const struct mt_history *history, const mt_ids *tasks,
                              const struct mt_map *rows) {
    struct linking linking = {.history = history,
                              .tasks = tasks,
                              .rows = rows,
                              .defs = mt_alloc(history->defs.count, sizeof *linking.defs),
                              .next_junction = (uint32_t)tasks->count};
    uint32_t counts[MT_STATE_COUNT], listed = 0;
    mt_history_count(history, counts);
    for (uint32_t row = 0; counts[MT_SKIPPED] > 0 && row < tasks->count; row++) {
        const struct mt_past_def *def = mt_history_def_of(history, tasks->at[row]);
        listed += is_skipped(&linking, row);
        if (!def)
            continue;
        struct def_nodes *nodes = nodes_of(&linking, def);
        nodes->first_row = nodes->end_row == 0 ? row : nodes->first_row;
        nodes->end_row = row + 1;
    }
    MT_EACH (def, history->defs)
        if (listed > 0)
            link_def(&linking, def);
    linking.skips.is_partial |= listed < counts[MT_SKIPPED];
    free(linking.defs);
    return linking.skips;
}
