#include "model/columns.h"

#include "base/text.h"
#include "model/product.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* A dash at the end is a sign, as in CD4-. */
static const char *skip_fillers(const char *text) {
    const char *start = text;
    while (mt_text_starts_with(text += strspn(text, " \t\n_-#"), MT_NO_BREAK_SPACE))
        text += strlen(MT_NO_BREAK_SPACE);
    return *text == '\0' && strchr(start, '-') ? strchr(start, '-') : text;
}

bool mt_names_are_alike(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_fillers(a);
        b = skip_fillers(b);
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (*a == '\0')
            return true;
    }
}

/* Finding a column by its name. */

/* The ways in which a name can fit, best first. */
enum fit { FITS_EXACTLY, FITS_WITH_ENTRY, FITS_LOOSELY, FITS_TABLE_ENTRY, FIT_COUNT };

struct search {
    const char *name;
    enum fit fit;
    uint32_t count;
    struct mt_column found;
};

static bool fits(const struct search *search, const char *wanted, const char *name) {
    return search->fit == FITS_LOOSELY ? mt_names_are_alike(name, wanted) : !strcmp(name, wanted);
}

static void search_table(struct search *search, const struct mt_table *table, uint32_t entry,
                         const char *wanted) {
    for (uint32_t field = 0; field < table->columns.count; field++) {
        if (fits(search, wanted, table->columns.at[field].name)) {
            search->count += 1U + table->columns.at[field].is_repeated;
            search->found = (struct mt_column){entry, field};
        }
    }
}

static void search_entry(struct search *search, const struct mt_entry *entry, uint32_t index) {
    const struct mt_table *table = entry->values->table;
    const char *column = mt_entry_column_in(entry, search->name);
    if (table && search->fit != FITS_TABLE_ENTRY) {
        if (search->fit != FITS_WITH_ENTRY)
            search_table(search, table, index, search->name);
        if (search->fit != FITS_EXACTLY && column)
            search_table(search, table, index, column);
    } else if (fits(search, search->name, entry->name)) {
        search->count++;
        search->found = (struct mt_column){index, MT_NONE};
    }
}

static bool fail_with_unknown(const struct mt_array *array, const char *name,
                              struct mt_error *error) {
    struct mt_suggestion near = {.typed = name};
    mt_buf names = {0}, listed = {0};
    size_t list_count = array->product ? array->product->entries.count : 1;
    for (size_t i = 0; i < list_count; i++) {
        const struct mt_entry *entry = array->product ? &array->product->entries.at[i] : NULL;
        const struct mt_table *table = entry ? entry->values->table : array->table;
        if (entry && !table)
            mt_words_add(&names, entry->name);
        for (size_t field = 0; table && field < table->columns.count; field++)
            mt_words_add(&names, table->columns.at[field].name);
    }
    for (struct mt_words rest = mt_words_of(&names); rest.size > 0;) {
        const char *known = mt_words_next(&rest);
        mt_suggestion_consider(&near, known);
        mt_buf_printf(&listed, "%s%s", listed.count > 0 ? ", " : "", known);
    }
    if (near.best)
        mt_error_set_unknown(error, "column", &near);
    else
        mt_error_set(error, "unknown column \"%.60s\"; there are: %.300s", name,
                     names.count > 0 ? mt_buf_text(&listed) : "none");
    MT_RELEASE(names);
    MT_RELEASE(listed);
    return false;
}

bool mt_array_find_column(const struct mt_array *array, const char *name, struct mt_column *column,
                          struct mt_error *error) {
    struct search search = {.name = name};
    for (; search.count == 0 && search.fit < FIT_COUNT; search.fit++) {
        if (array->table)
            search_table(&search, array->table, MT_NONE, name);
        for (uint32_t i = 0; array->product && i < array->product->entries.count; i++)
            search_entry(&search, &array->product->entries.at[i], i);
    }
    *column = search.found;
    if (search.count == 0)
        return fail_with_unknown(array, name, error);
    return search.count == 1 ||
           mt_fail(error, "more than one column is named \"%.60s\"%s", name,
                   array->product ? "; put its entry's name and a dot before it" : "");
}

/* Values. */

/* Steps over one field of a row, and appends it unless `out` is NULL. */
static void take_field(mt_buf *out, const struct mt_table *table, const char **row) {
    const char stops[] = {MT_COLUMN_SEPARATOR,
                          (char)(table->columns.count > 1 ? table->separator : '\0'), '\0'};
    const char *at = *row;
    if (*at == '"' && table->columns.count > 1) {
        for (at++; *at && (*at != '"' || *++at == '"'); at++)
            if (out)
                MT_PUSH(*out, (uint8_t)*at);
    } else {
        at += strcspn(at, stops);
        if (out)
            mt_buf_add(out, *row, (size_t)(at - *row));
    }
    *row = at + (*at != '\0' && *at == stops[1]);
}

void mt_table_split_row(mt_buf *fields, const struct mt_table *table, const char *item) {
    for (size_t field = 0; field < table->columns.count; field++) {
        take_field(fields, table, &item);
        MT_PUSH(*fields, 0);
    }
}

void mt_table_add_row_without(mt_buf *out, const struct mt_table *table, const char *item,
                              uint32_t field) {
    const char *rest = item;
    for (uint32_t i = 0; i < field; i++)
        take_field(NULL, table, &rest);
    bool is_last = field + 1 == table->columns.count && rest > item;
    mt_buf_add(out, item, (size_t)(rest - item) - is_last);
    take_field(NULL, table, &rest);
    mt_buf_add_text(out, rest);
}

static void add_from_list(mt_buf *out, const struct mt_array *list, uint32_t position,
                          uint32_t field, uint32_t width) {
    if (list->ranges.count > 0) {
        mt_buf_printf(out, "%0*" PRId64, (int)width, mt_array_number(list, position));
        return;
    }
    const char *item = list->items.at[position];
    if (!list->table)
        mt_buf_add_text(out, item);
    else if (field == MT_NONE)
        mt_buf_add(out, item, (size_t)(mt_row_named_values(item) - item));
    else
        for (uint32_t i = 0; i <= field; i++)
            take_field(i == field ? out : NULL, list->table, &item);
}

/* How names and values are strung together. */
struct listing {
    mt_buf *out;
    uint8_t after_name, after_value;
    bool only_unnamed;
};

static void list_row(const struct listing *listing, const struct mt_table *table, const char *item,
                     const char *entry_name) {
    if (listing->only_unnamed && table->names_row)
        return;
    MT_EACH (column, table->columns) {
        if (listing->only_unnamed && column->role != MT_COLUMN_UNNAMED) {
            take_field(NULL, table, &item);
            continue;
        }
        if (column->is_shared)
            mt_buf_printf(listing->out, "%s.", entry_name);
        mt_buf_add_text(listing->out, column->name);
        MT_PUSH(*listing->out, listing->after_name);
        take_field(listing->out, table, &item);
        MT_PUSH(*listing->out, listing->after_value);
    }
}

static void list_entry(const struct listing *listing, const struct mt_entry *entry,
                       uint32_t position) {
    uint32_t value = mt_entry_value_at(entry, position);
    if (entry->values->table) {
        list_row(listing, entry->values->table, entry->values->items.at[value], entry->name);
    } else if (!listing->only_unnamed) {
        mt_buf_add_text(listing->out, entry->name);
        MT_PUSH(*listing->out, listing->after_name);
        add_from_list(listing->out, entry->values, value, MT_NONE, entry->width);
        MT_PUSH(*listing->out, listing->after_value);
    }
}

static void list_columns(const struct listing *listing, const struct mt_array *array,
                         uint32_t position) {
    if (array && array->table)
        list_row(listing, array->table, array->items.at[position], "");
    if (array && array->product)
        MT_EACH (entry, array->product->entries)
            list_entry(listing, entry, position);
}

void mt_array_add_columns(mt_buf *pairs, const struct mt_array *array, uint32_t position) {
    list_columns(&(struct listing){.out = pairs}, array, position);
}

void mt_array_add_unnamed_columns(mt_buf *pairs, const struct mt_array *array, uint32_t position) {
    list_columns(&(struct listing){.out = pairs, .only_unnamed = true}, array, position);
}

void mt_array_add_value(mt_buf *out, const struct mt_array *array, uint32_t position,
                        struct mt_column column) {
    const struct mt_product *product = array->product;
    if (!product) {
        add_from_list(out, array, position, column.field, 0);
    } else if (column.entry != MT_NONE) {
        const struct mt_entry *entry = &product->entries.at[column.entry];
        add_from_list(out, entry->values, mt_entry_value_at(entry, position), column.field,
                      entry->width);
    } else {
        /* By name, so that moving an entry changes nothing that a task can see. */
        MT_EACH (index, product->by_name)
            list_entry(&(struct listing){out, '=', ',', false}, &product->entries.at[*index],
                       position);
        out->count--;
    }
}

const char *mt_array_value(const struct mt_array *array, uint32_t position, const char *name,
                           mt_buf *out) {
    struct mt_column column;
    struct mt_error unused;
    if (!array || !mt_array_find_column(array, name, &column, &unused))
        return NULL;
    out->count = 0;
    mt_array_add_value(out, array, position, column);
    return mt_buf_text(out);
}

void mt_array_add_item_text(mt_buf *out, const struct mt_array *array, uint32_t position) {
    mt_array_add_value(out, array, position, MT_WHOLE_ITEM);
    if (array->table)
        mt_buf_add_text(out, mt_row_named_values(array->items.at[position]));
    for (size_t i = 0; array->product && i < array->product->named.count; i++) {
        MT_PUSH(*out, MT_COLUMN_SEPARATOR);
        mt_array_add_value(out, array, position, array->product->named.at[i]);
    }
}

void mt_array_note_request(struct mt_array *array, struct mt_column column) {
    struct mt_table *table = column.entry == MT_NONE
                                 ? array->table
                                 : array->product->entries.at[column.entry].values->table;
    if (column.field != MT_NONE && table->columns.at[column.field].role == MT_COLUMN_UNNAMED)
        table->columns.at[column.field].role = MT_COLUMN_REQUEST;
}
