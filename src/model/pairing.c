/* Finds the partners of an after_each entry: by the values that `on` names, or by position. */
#include "base/hash.h"
#include "model/join.h"
#include "model/product.h"

#include <inttypes.h>
#include <string.h>

/* The values by which the elements of one array are compared. */
struct view {
    const struct mt_def *def;
    MT_VEC(struct mt_column) columns; /* none: whole items */
    uint32_t width;                   /* of the numbers of an `array` */
    mt_buf text;
};

static struct view view_of(const struct mt_def *def) {
    return (struct view){
        .def = def,
        .width = mt_command_decode(mt_reader_of(def->command, def->command_size)).item_width};
}

static void release_view(struct view *view) {
    MT_RELEASE(view->columns);
    MT_RELEASE(view->text);
}

static bool has_columns(const struct mt_array *array) {
    return array->table || array->product;
}

static void add_value(struct view *view, uint32_t position, struct mt_column column) {
    const struct mt_array *array = view->def->array;
    if (array->ranges.count > 0)
        mt_buf_printf(&view->text, "%0*" PRId64, (int)view->width,
                      mt_array_number(array, position));
    else
        mt_array_add_value(&view->text, array, position, column);
}

/* The order of columns means nothing, and a lone column equals a plain item. */
static uint64_t hash_of_all_columns(struct view *view, uint32_t position) {
    mt_array_add_columns(&view->text, view->def->array, position);
    uint64_t sum = 0, value_hash = 0;
    size_t count = 0;
    for (struct mt_words pairs = mt_words_of(&view->text); pairs.size > 0; count++) {
        uint64_t name_hash = mt_hash_text(mt_words_next(&pairs));
        value_hash = mt_hash_text(mt_words_next(&pairs));
        sum += mt_hash_pair(name_hash, value_hash);
    }
    return count == 1 ? value_hash : sum;
}

static uint64_t hash_at(struct view *view, uint32_t position) {
    view->text.count = 0;
    if (view->columns.count == 0 && has_columns(view->def->array))
        return hash_of_all_columns(view, position);
    for (size_t i = 0; i < MT_MAX(view->columns.count, 1); i++) {
        if (i > 0)
            MT_PUSH(view->text, 0);
        add_value(view, position, view->columns.count > 0 ? view->columns.at[i] : MT_WHOLE_ITEM);
    }
    return mt_hash_bytes(view->text.at, view->text.count);
}

/* Returns the element's values for a message, such as: the sample "C" and the region "chr1". */
static const char *describe(struct view *view, uint32_t position, struct mt_words names) {
    view->text.count = 0;
    for (size_t i = 0; i < MT_MAX(view->columns.count, 1); i++) {
        mt_buf_printf(&view->text, "%sthe %.60s \"", i > 0 ? " and " : "",
                      names.size > 0 ? mt_words_next(&names) : "item");
        add_value(view, position, view->columns.count > 0 ? view->columns.at[i] : MT_WHOLE_ITEM);
        MT_PUSH(view->text, '"');
    }
    return mt_buf_text(&view->text);
}

/* Pairing by values. */

/* A plain list has no names, so its items stand for the one column that the other array has. */
static bool choose_columns(struct view *view, struct mt_words on, const struct mt_array *other,
                           struct mt_error *error) {
    const struct mt_array *array = view->def->array;
    if (on.size > 0 && !has_columns(array))
        return (strlen(on.at) + 1 == on.size && has_columns(other)) ||
               mt_fail(error,
                       "on: \"%.200s\" has no columns, since it is no table or product; "
                       "\"on\": \"item\" compares whole items",
                       view->def->id);
    for (const char *name; (name = mt_words_next(&on));) {
        struct mt_column column;
        if (!mt_array_find_column(array, name, &column, error))
            return mt_fail_in(error, "on: in \"%.200s\": ", view->def->id);
        MT_PUSH(view->columns, column);
    }
    return true;
}

static bool fill_join(struct mt_join *join, struct view *waiting, struct view *source,
                      struct mt_error *error) {
    struct mt_map group_by_hash = {0};
    uint32_t source_count = source->def->task_count, count = waiting->def->task_count;
    uint32_t *source_groups = mt_alloc(source_count, sizeof *source_groups);
    for (uint32_t position = 0; position < source_count; position++) {
        uint64_t hash = hash_at(source, position);
        if ((source_groups[position] = mt_map_get(&group_by_hash, hash)) == MT_NONE)
            mt_map_put(&group_by_hash, hash, source_groups[position] = join->group_count++);
    }
    mt_join_side_fill(&join->from, source_groups, source_count, join->group_count);
    uint32_t *groups = mt_alloc(count, sizeof *groups), lonely = 0, first_lonely = 0;
    for (uint32_t position = 0; position < count; position++) {
        groups[position] = mt_map_get(&group_by_hash, hash_at(waiting, position));
        if (groups[position] == MT_NONE && lonely++ == 0)
            first_lonely = position;
    }
    mt_join_side_fill(&join->to, groups, count, join->group_count);
    mt_map_release(&group_by_hash);
    return lonely == 0 ||
           mt_fail(error, "\"%.200s\" has no element with %.400s; %u of the %u here %s no partner",
                   source->def->id, describe(waiting, first_lonely, join->on), lonely, count,
                   lonely == 1 ? "has" : "have");
}

static bool pair_by_values(struct mt_join *join, struct view *waiting, struct view *source,
                           struct mt_error *error) {
    mt_join_release(join);
    /* An empty list may not know its columns yet. */
    return (waiting->def->task_count == 0 ||
            (choose_columns(waiting, join->on, source->def->array, error) &&
             (source->def->task_count == 0 ||
              choose_columns(source, join->on, waiting->def->array, error)))) &&
           fill_join(join, waiting, source, error);
}

/* Pairing by position. */

/* Maps each value to its first position. Returns whether all are distinct. */
static bool index_values(struct view *view, struct mt_map *positions) {
    for (uint32_t position = view->def->task_count; position-- > 0;)
        mt_map_put(positions, hash_at(view, position), position);
    return positions->count == view->def->task_count;
}

/* The first position at which the two differ, or the length of the shorter. */
static uint32_t first_difference(struct view *waiting, struct view *source) {
    uint32_t position = 0, shared = MT_MIN(waiting->def->task_count, source->def->task_count);
    while (position < shared && hash_at(waiting, position) == hash_at(source, position))
        position++;
    return position;
}

/* Fails if an element differs from its partner in a value that the source has elsewhere. */
static bool check_agreement(struct view *waiting, struct view *source, const char *name,
                            struct mt_error *error) {
    uint32_t count = waiting->def->task_count, shared = MT_MIN(count, source->def->task_count);
    uint32_t position = first_difference(waiting, source);
    if (position == shared)
        return true;
    /* A column with repeated values may be a mere setting, but a product repeats all of its. */
    struct mt_map in_source = {0}, in_waiting = {0};
    bool counts = index_values(source, &in_source);
    counts = !name || waiting->def->array->product || source->def->array->product ||
             (counts && index_values(waiting, &in_waiting));
    uint32_t elsewhere = MT_NONE;
    for (; counts && elsewhere == MT_NONE && position < count; position++) {
        uint64_t hash = hash_at(waiting, position);
        if (position >= shared || hash != hash_at(source, position))
            elsewhere = mt_map_get(&in_source, hash);
    }
    mt_map_release(&in_source);
    mt_map_release(&in_waiting);
    return elsewhere == MT_NONE ||
           mt_fail(error,
                   "%.200s is at position %u here, but at position %u in \"%.200s\"; pair them by "
                   "value with {\"id\": \"%.200s\", \"on\": \"%.60s\"}, or keep the order with "
                   "\"on\": \"position\"",
                   describe(waiting, position - 1,
                            (struct mt_words){name, name ? strlen(name) + 1 : 0}),
                   position, elsewhere + 1, source->def->id, source->def->id, name ? name : "item");
}

/* Returns false if the array has columns, but not that one. */
static bool look_at_column(struct view *view, const char *name) {
    struct mt_column column = MT_WHOLE_ITEM;
    struct mt_error unused;
    bool is_there = !has_columns(view->def->array) ||
                    mt_array_find_column(view->def->array, name, &column, &unused);
    view->columns.count = 0;
    MT_PUSH(view->columns, column);
    return is_there;
}

static bool check_lists_agree(struct view *waiting, struct view *source, struct mt_error *error) {
    const struct mt_array *own = waiting->def->array, *other = source->def->array;
    if (own->ranges.count > 0 || other->ranges.count > 0 ||
        first_difference(waiting, source) == MT_MIN(own->count, other->count))
        return true;
    mt_buf pairs = {0};
    mt_array_add_columns(&pairs, has_columns(own) ? own : other, 0);
    bool agree = true;
    for (struct mt_words rest = mt_words_of(&pairs); agree && rest.size > 0; mt_words_next(&rest)) {
        const char *name = mt_words_next(&rest);
        if (look_at_column(waiting, name) && look_at_column(source, name))
            agree = check_agreement(waiting, source, name, error);
    }
    MT_RELEASE(pairs);
    waiting->columns.count = source->columns.count = 0;
    /* Whole items can show nothing that the columns of a product have not shown. */
    return agree &&
           (own->product || other->product || check_agreement(waiting, source, NULL, error));
}

static bool check_positions(const struct mt_def *def, const struct mt_def *source,
                            struct mt_error *error) {
    for (uint32_t i = 0; i < def->task_count; i++)
        if (mt_def_partner(def, def->first_task + i, source) == MT_NONE)
            return mt_fail(error, "\"%.200s\" has no element %" PRId64 "%s", source->id,
                           def->array->ranges.count > 0 ? mt_array_number(def->array, i) : i + 1,
                           has_columns(def->array) ? "; \"on\" pairs elements by a column" : "");
    return true;
}

bool mt_edge_pair_up(const struct mt_edge *edge, const struct mt_def *def,
                     const struct mt_def *source, struct mt_error *error) {
    if (!def->array)
        return mt_fail(error, "only an array can have it; use \"after\"");
    struct view waiting = view_of(def), awaited = view_of(source);
    bool valid = edge->join
                     ? pair_by_values(edge->join, &waiting, &awaited, error)
                     : (edge->is_by_position || check_lists_agree(&waiting, &awaited, error)) &&
                           check_positions(def, source, error);
    release_view(&waiting);
    release_view(&awaited);
    return valid;
}
