/* Each of these things is one string of bytes that starts with its length. It is cut into pieces,
 * one for each record, and counts only if all of them are there. */
#include "journal/sweeps.h"

#include "model/array_encoding.h"

enum { PIECE_BYTES = 1 << 16 };

/* A join is decoded when it is first used, since most readers of a journal never do. */
struct mt_past_join {
    mt_buf encoded;
    bool is_decoded;
    struct mt_join join; /* without groups if it was damaged */
};

static void put_pieces(struct mt_new_journal *journal, enum mt_record_type type, uint32_t def,
                       uint32_t index, const mt_buf *content) {
    mt_buf whole = {0};
    mt_put_bytes(&whole, content->at, content->count);
    for (size_t offset = 0; offset < whole.count; offset += PIECE_BYTES) {
        struct mt_open_list list = mt_list_begin(&journal->pending, type, def, index);
        mt_put_uint(&journal->pending, offset);
        mt_buf_add(&journal->pending, whole.at + offset, MT_MIN(whole.count - offset, PIECE_BYTES));
        mt_list_end(&journal->pending, list);
        mt_new_journal_spill(journal);
    }
    MT_RELEASE(whole);
}

static void add_piece(mt_buf *whole, struct mt_reader piece) {
    if (mt_get_uint(&piece) == whole->count && !piece.bad)
        mt_buf_add(whole, piece.at, piece.left);
}

static struct mt_reader content_of(const mt_buf *whole) {
    struct mt_reader in = mt_reader_of(whole->at, whole->count), content = mt_get_bytes(&in);
    content.bad |= in.bad;
    return content;
}

/* Groups go as runs of (first + 1, step, count), since those of a product are regular. */
static void put_groups(mt_buf *out, const struct mt_join_side *side) {
    const uint32_t *groups = side->group_of;
    for (uint32_t first = 0, end; first < side->count; first = end) {
        uint32_t step = first + 1 < side->count ? groups[first + 1] - groups[first] : 0;
        for (end = first + 1; end < side->count && groups[end] - groups[end - 1] == step;)
            end++;
        mt_put_uint(out, (uint32_t)(groups[first] + 1));
        mt_put_int(out, (int32_t)step);
        mt_put_uint(out, end - first);
    }
}

static void get_groups(struct mt_reader *in, struct mt_join_side *side, uint32_t count,
                       uint32_t group_count) {
    mt_ids groups = {0};
    while (groups.count < count && !in->bad) {
        uint32_t group = mt_get_u32(in) - 1;
        uint32_t step = (uint32_t)mt_get_int(in);
        for (uint64_t left = mt_get_at_most(in, count - groups.count); left > 0 && !in->bad;
             left--, group += step) {
            in->bad |= group >= group_count && group != MT_NONE;
            MT_PUSH(groups, group);
        }
    }
    mt_join_side_fill(side, groups.at, in->bad ? 0 : count, group_count);
}

void mt_put_columns_and_joins(struct mt_new_journal *journal, const struct mt_workload *workload,
                              uint32_t id) {
    const struct mt_def *def = &workload->defs.at[id];
    mt_buf content = {0};
    if (def->array && def->array->table)
        mt_put_table(&content, def->array->table);
    else if (def->array && def->array->product)
        mt_put_product(&content, def->array->product);
    if (content.count > 0)
        put_pieces(journal, MT_RECORD_COLUMNS, id, 0, &content);
    for (uint32_t index = 0; index < def->edge_count; index++) {
        const struct mt_join *join = workload->edges.at[def->first_edge + index].join;
        if (!join)
            continue;
        content.count = 0;
        mt_put_uint(&content, join->group_count);
        put_groups(&content, &join->from);
        put_groups(&content, &join->to);
        put_pieces(journal, MT_RECORD_JOIN, id, index, &content);
    }
    MT_RELEASE(content);
}

void mt_history_read_piece(struct mt_history *history, enum mt_record_type type,
                           struct mt_list_record piece) {
    if (type == MT_RECORD_COLUMNS) {
        if (history->defs.count > 0 && MT_LAST(history->defs).record.def == piece.def)
            add_piece(&MT_LAST(history->defs).encoded_columns, piece.entries);
        return;
    }
    size_t end, index = mt_history_edges_into(history, piece.def, &end) + piece.position;
    if (index >= end || history->edges.at[index].kind != MT_AFTER_EACH)
        return;
    struct mt_past_edge *edge = &history->edges.at[index];
    if (!edge->join)
        edge->join = mt_alloc(1, sizeof *edge->join);
    add_piece(&edge->join->encoded, piece.entries);
}

static void decode_columns(struct mt_past_def *def) {
    struct mt_reader in = content_of(&def->encoded_columns);
    struct mt_array *array = mt_alloc(1, sizeof *array);
    if (def->record.elements == MT_ELEMENTS_PRODUCT)
        mt_get_product(&in, array);
    else
        mt_get_table(&in, array);
    MT_EACH (item, def->items)
        if (item->text)
            mt_array_add_item(array, item->text);
    if (!in.bad && array->count == def->record.task_count)
        def->array = array;
    else
        mt_array_destroy(array);
}

void mt_history_decode_columns(struct mt_history *history) {
    MT_EACH (def, history->defs)
        if (def->encoded_columns.count > 0)
            decode_columns(def);
}

static const struct mt_join *decoded(struct mt_past_join *past, uint32_t source_count,
                                     uint32_t count) {
    struct mt_join *join = &past->join;
    if (past->is_decoded)
        return join;
    past->is_decoded = true;
    struct mt_reader in = content_of(&past->encoded);
    join->group_count = (uint32_t)mt_get_at_most(&in, (uint64_t)source_count + count);
    get_groups(&in, &join->from, source_count, join->group_count);
    get_groups(&in, &join->to, count, join->group_count);
    if (in.bad)
        mt_join_release(join);
    return join;
}

struct mt_partners mt_history_awaited(const struct mt_history *history,
                                      const struct mt_past_edge *edge, uint32_t task) {
    const struct mt_past_def *source = mt_history_def(history, edge->from),
                             *def = mt_history_def(history, edge->to);
    if (!source || !def)
        return (struct mt_partners){0};
    if (edge->kind != MT_AFTER_EACH && edge->from_task == MT_NONE)
        return (struct mt_partners){source->record.first_task, source->record.task_count, NULL};
    if (edge->kind != MT_AFTER_EACH)
        return (struct mt_partners){edge->from_task, 1, NULL};
    uint32_t position = task - def->record.first_task;
    if (position >= def->record.task_count)
        return (struct mt_partners){0};
    if (!edge->join) {
        uint32_t partner = mt_past_def_partner(def, task, source);
        return (struct mt_partners){partner, partner != MT_NONE, NULL};
    }
    const struct mt_join *join =
        decoded(edge->join, source->record.task_count, def->record.task_count);
    return mt_join_members(&join->from,
                           position < join->to.count ? join->to.group_of[position] : MT_NONE,
                           source->record.first_task);
}

void mt_past_join_destroy(struct mt_past_join *join) {
    if (!join)
        return;
    MT_RELEASE(join->encoded);
    mt_join_release(&join->join);
    free(join);
}
