#include "resume/rows.h"

#include "model/columns.h"
#include "resume/matching.h"

#include <string.h>

struct recognition {
    const struct mt_array *rows;
    struct mt_past_rows past;
    uint64_t *keys; /* 0 until a row has one */
    struct mt_map taken;
    mt_ids common, past_common; /* the fields that both tables have, in the past one's order */
    mt_buf fields;
    MT_VEC(const char *) values;
};

static bool take_key(struct recognition *recognition, uint32_t row, uint64_t key) {
    if (mt_map_tally(&recognition->taken, key) > 0)
        return false;
    recognition->keys[row] = key;
    return true;
}

static void find_common_fields(struct recognition *recognition) {
    const struct mt_table *past = recognition->past.array->table, *now = recognition->rows->table;
    for (uint32_t field = 0; field < past->columns.count; field++) {
        struct mt_column column = {MT_NONE, field};
        struct mt_error unused;
        bool has_stayed = field < now->columns.count &&
                          strcmp(now->columns.at[field].name, past->columns.at[field].name) == 0;
        if (has_stayed || mt_array_find_column(recognition->rows, past->columns.at[field].name,
                                               &column, &unused)) {
            MT_PUSH(recognition->common, column.field);
            MT_PUSH(recognition->past_common, field);
        }
    }
    /* Without a named column, a table that has both lost and gained some may be another one. */
    const struct mt_array *rows = recognition->rows;
    if (!*mt_row_named_values(rows->items.at[0]) &&
        recognition->common.count < MT_MIN(past->columns.count, now->columns.count))
        recognition->common.count = 0;
}

/* Hashes a row's named values, and the first `count` of `fields`. */
static uint64_t likeness_of(struct recognition *recognition, const struct mt_array *array,
                            uint32_t row, const mt_ids *fields, size_t count) {
    uint64_t hash = mt_hash_text(mt_row_named_values(array->items.at[row]));
    recognition->fields.count = recognition->values.count = 0;
    mt_table_split_row(&recognition->fields, array->table, array->items.at[row]);
    for (struct mt_words words = mt_words_of(&recognition->fields); words.size > 0;)
        MT_PUSH(recognition->values, mt_words_next(&words));
    for (size_t i = 0; i < count; i++)
        hash = mt_hash_pair(hash, mt_hash_text(recognition->values.at[fields->at[i]]));
    return hash;
}

/* Pairs, in their order, the rows that are left and agree in the first `count` common fields. */
static void pair_rows(struct recognition *recognition, size_t count) {
    const struct mt_array *past = recognition->past.array;
    struct mt_map past_rows = {0}, seen = {0};
    for (uint32_t row = 0; row < past->count; row++) {
        if (mt_map_get(&recognition->taken, recognition->past.keys[row]) != MT_NONE)
            continue;
        uint64_t hash = likeness_of(recognition, past, row, &recognition->past_common, count);
        mt_map_put(&past_rows, mt_hash_pair(hash, mt_map_tally(&seen, hash)), row);
    }
    mt_map_release(&seen);
    for (uint32_t row = 0; past_rows.count > 0 && row < recognition->rows->count; row++) {
        if (recognition->keys[row] != 0)
            continue;
        uint64_t hash =
            likeness_of(recognition, recognition->rows, row, &recognition->common, count);
        uint32_t was = mt_map_get(&past_rows, mt_hash_pair(hash, mt_map_tally(&seen, hash)));
        if (was != MT_NONE)
            take_key(recognition, row, recognition->past.keys[was]);
    }
    mt_map_release(&seen);
    mt_map_release(&past_rows);
}

static bool is_known(const struct recognition *recognition, uint64_t key) {
    return mt_map_get(recognition->past.known, mt_place(recognition->past.owner, key)) != MT_NONE;
}

/* Finds rows by a key that is a hash of all their text, and frees `text_keys`. That serves for rows
 * that were away, and for journals that hold no texts. */
static void take_known_keys(struct recognition *recognition, uint64_t *text_keys) {
    for (uint32_t row = 0; row < recognition->rows->count; row++)
        if (recognition->keys[row] == 0 && is_known(recognition, text_keys[row]))
            take_key(recognition, row, text_keys[row]);
    free(text_keys);
}

static uint64_t *text_keys_without(const struct mt_array *rows, uint32_t field) {
    mt_buf texts = {0};
    MT_EACH (item, rows->items) {
        mt_table_add_row_without(&texts, rows->table, *item, field);
        MT_PUSH(texts, 0);
    }
    struct mt_array narrower = {0};
    for (struct mt_words rest = mt_words_of(&texts); rest.size > 0;)
        mt_array_add_item(&narrower, mt_words_next(&rest));
    uint64_t *keys = mt_array_text_keys(&narrower);
    MT_RELEASE(narrower.items);
    MT_RELEASE(texts);
    return keys;
}

/* Without the past texts, a column can be seen to be new only by leaving it out. */
static void find_rows_with_one_new_column(struct recognition *recognition) {
    enum { MOST_TRIED = 100 };
    const struct mt_array *rows = recognition->rows;
    uint32_t best = 0, most_known = 0;
    for (uint32_t left = (uint32_t)rows->table->columns.count, tried = 0;
         left > 0 && tried < MOST_TRIED && most_known < rows->count; left--, tried++) {
        uint64_t *keys = text_keys_without(rows, left - 1);
        uint32_t known = 0;
        for (uint32_t row = 0; row < rows->count; row++)
            known += is_known(recognition, keys[row]);
        free(keys);
        best = known > most_known ? left - 1 : best;
        most_known = MT_MAX(most_known, known);
    }
    if (most_known > 0)
        take_known_keys(recognition, text_keys_without(rows, best));
}

static void give_new_keys(struct recognition *recognition) {
    uint64_t *new_keys = mt_array_item_keys(recognition->rows);
    for (uint32_t row = 0; row < recognition->rows->count; row++)
        for (uint64_t key = new_keys[row]; recognition->keys[row] == 0; key = mt_hash_pair(key, 0))
            take_key(recognition, row, key);
    free(new_keys);
}

void mt_recognise_rows(const struct mt_array *rows, uint64_t *keys, struct mt_past_rows past) {
    if (!rows->table || rows->table->names_row || rows->count == 0)
        return;
    memset(keys, 0, rows->count * sizeof *keys);
    struct recognition recognition = {.rows = rows, .past = past, .keys = keys};
    bool has_past = past.array && past.array->table;
    if (has_past)
        find_common_fields(&recognition);
    if (recognition.common.count > 0)
        pair_rows(&recognition, recognition.common.count);
    if (recognition.taken.count < rows->count) {
        take_known_keys(&recognition, mt_array_text_keys(rows));
        if (past.lacks_texts && recognition.taken.count == 0)
            find_rows_with_one_new_column(&recognition);
        if (recognition.common.count > 1)
            pair_rows(&recognition, 1);
        if (has_past && *mt_row_named_values(rows->items.at[0]))
            pair_rows(&recognition, 0);
        give_new_keys(&recognition);
    }
    mt_map_release(&recognition.taken);
    MT_RELEASE(recognition.common);
    MT_RELEASE(recognition.past_common);
    MT_RELEASE(recognition.fields);
    MT_RELEASE(recognition.values);
}
