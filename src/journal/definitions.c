#include "journal/definitions.h"

#include "journal/records.h"
#include "journal/sweeps.h"
#include "model/encoding.h"

#include <string.h>

enum { FULL_LIST_BYTES = 1 << 16, LONGEST_ITEM_BYTES = 1 << 20 };

static void put_entry(mt_buf *out, const struct mt_identities *identities, uint32_t id,
                      enum mt_record_type type, uint32_t index) {
    const struct mt_def *def = &identities->workload->defs.at[id];
    if (type == MT_RECORD_RANGES) {
        mt_put_range(out, &def->array->ranges.at[index]);
    } else if (type == MT_RECORD_ITEMS) {
        const char *item = def->array->items.at[index];
        mt_put_uint(out, (uint64_t)mt_array_number(def->array, index));
        mt_put_fixed(out, mt_task_element(identities, id, def->first_task + index), 8);
        mt_put_text(out, strlen(item) <= LONGEST_ITEM_BYTES ? item : NULL);
    } else {
        const struct mt_edge *edge = &identities->workload->edges.at[def->first_edge + index];
        mt_put_uint(out, edge->kind);
        mt_put_uint(out, edge->from);
        mt_put_uint(out, (uint32_t)(edge->from_task + 1));
    }
}

/* Long lists are cut into several records, so that damage takes little with it. */
static void put_list(struct mt_new_journal *journal, const struct mt_identities *identities,
                     uint32_t id, enum mt_record_type type, size_t count) {
    const struct mt_array *array = identities->workload->defs.at[id].array;
    mt_buf *out = &journal->pending;
    for (uint32_t index = 0; index < count;) {
        struct mt_open_list list = mt_list_begin(
            out, type, id, type == MT_RECORD_RANGES ? array->ranges.at[index].position : index);
        do
            put_entry(out, identities, id, type, index++);
        while (index < count && index % MT_ENTRIES_PER_RECORD != 0 &&
               out->count - list.entries_at < FULL_LIST_BYTES);
        mt_list_end(out, list);
        mt_new_journal_spill(journal);
    }
}

static void put_series(struct mt_new_journal *journal, const struct mt_terms *terms, uint32_t id) {
    for (size_t at = 0; at < MT_MIN(terms->series_size, UINT32_MAX); at += FULL_LIST_BYTES) {
        struct mt_open_list list =
            mt_list_begin(&journal->pending, MT_RECORD_SERIES, id, (uint32_t)at);
        mt_buf_add(&journal->pending, terms->series + at,
                   MT_MIN(terms->series_size - at, FULL_LIST_BYTES));
        mt_list_end(&journal->pending, list);
        mt_new_journal_spill(journal);
    }
}

void mt_put_definitions(struct mt_new_journal *journal, const struct mt_identities *identities,
                        uint32_t first_def) {
    const struct mt_workload *workload = identities->workload;
    for (uint32_t id = first_def; id < identities->defs.count; id++) {
        const struct mt_def *def = &workload->defs.at[id];
        const struct mt_identity *identity = &identities->defs.at[id];
        struct mt_draft outline = mt_draft_of(workload, def);
        struct mt_def_record record = {
            .def = id,
            .first_task = def->first_task,
            .task_count = def->task_count,
            .last_number = identity->array ? identity->array->last_number : 0,
            .generation = identity->generation,
            .key = identity->key,
            .content = identity->content,
            .own_content = identity->has_inherited_content ? mt_def_content(workload, def) : 0,
            .elements = mt_array_kind(def->array),
            .is_submitted = def->is_submitted};
        mt_put_def(&journal->pending, &record, &outline);
        if (def->array) {
            put_series(journal, def->terms, id);
            put_list(journal, identities, id, MT_RECORD_RANGES, def->array->ranges.count);
            put_list(journal, identities, id, MT_RECORD_ITEMS, def->array->items.count);
        }
        put_list(journal, identities, id, MT_RECORD_EDGES, def->edge_count);
        mt_put_columns_and_joins(journal, workload, id);
        mt_new_journal_spill(journal);
    }
}
