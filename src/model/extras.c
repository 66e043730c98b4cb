#include "model/extras.h"

struct mt_extras *mt_def_extras(struct mt_workload *workload, struct mt_def *def) {
    if (!def->extras)
        def->extras = mt_arena_copy(&workload->arena, &(struct mt_extras){0}, sizeof *def->extras);
    return def->extras;
}

void mt_put_extras(mt_buf *out, const struct mt_extras *extras) {
    mt_put_words(out, extras->lists);
    mt_put_words(out, extras->recipe);
    mt_put_text(out, extras->unread);
    mt_put_bytes(out, extras->fields.at, extras->fields.left);
}

struct mt_extras *mt_get_extras(struct mt_workload *workload, struct mt_reader in) {
    in.at = (const uint8_t *)mt_arena_text(&workload->arena, (const char *)in.at, in.left);
    struct mt_extras extras = {.lists = mt_get_words(&in)};
    extras.recipe = mt_get_words(&in);
    extras.unread = mt_get_optional_text(&in);
    extras.fields = mt_get_bytes(&in);
    return in.bad ? NULL : mt_arena_copy(&workload->arena, &extras, sizeof extras);
}

void mt_def_describe_list(mt_buf *out, const struct mt_workload *workload,
                          const struct mt_def *def) {
    for (uint32_t i = 0; i < def->edge_count; i++) {
        const struct mt_edge *edge = &workload->edges.at[def->first_edge + i];
        const struct mt_def *maker = &workload->defs.at[edge->from];
        if (!edge->is_for_list)
            continue;
        mt_buf_printf(out, "its elements are read from \"%s\" when ", edge->name);
        if (edge->from_task == MT_NONE)
            mt_buf_add_text(out, maker->id);
        else
            mt_def_add_task_id(out, maker, edge->from_task);
        mt_buf_add_text(out, " has succeeded");
        return;
    }
}

void mt_workload_warn_of_lists(struct mt_workload *workload) {
    MT_EACH (def, workload->defs) {
        if (!def->is_stand_in && !mt_def_flaw(def))
            continue;
        mt_buf text = {0};
        mt_buf_printf(&text, "%s:%u: task \"%.200s\" ", workload->source, def->line, def->id);
        if (def->is_stand_in) {
            mt_buf_add_text(&text, "counts as one task here, since ");
            mt_def_describe_list(&text, workload, def);
            mt_buf_printf(&text, " (for now, %s)", def->extras->unread);
        } else {
            mt_buf_printf(&text, "will fail unless a new list mends this: %s", mt_def_flaw(def));
        }
        MT_PUSH(workload->warnings, mt_buf_text(&text));
    }
}
