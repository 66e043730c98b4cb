/* Gives the values of an element by name: the columns of a table's row, and the entries of a
 * product. It serves a definition's `array`, and a recorded definition's too. */
#ifndef MT_MODEL_COLUMNS_H
#define MT_MODEL_COLUMNS_H

#include "model/command.h"

#include <string.h>

/* What a change of a column's value means for a finished task. */
enum mt_column_role {
    MT_COLUMN_UNNAMED, /* its result is stale */
    MT_COLUMN_NAMED,   /* it runs again */
    MT_COLUMN_REQUEST, /* nothing: the column only says what the task asks for */
};

struct mt_table_column {
    const char *name; /* unique: a second "depth" is "depth (2)" */
    enum mt_column_role role;
    bool is_repeated; /* the header has its name more than once */
    bool is_shared;   /* another entry of the product has its name too */
};

/* The header of an array whose items are rows. A row is its fields with the separator between them.
 * Unless it is alone, a field that holds the separator or starts with a quote is in quotes. */
struct mt_table {
    MT_VEC(struct mt_table_column) columns;
    char separator;
    bool names_row; /* the task has {item}, which names every column */
};

/* Where a value is found. */
struct mt_column {
    uint32_t entry; /* of a product, or MT_NONE */
    uint32_t field; /* of a table, or MT_NONE for the whole item */
};

#define MT_WHOLE_ITEM ((struct mt_column){MT_NONE, MT_NONE})

/* "Sample ID", "#sampleId" and "SAMPLE-ID" are all alike to sample_id. */
bool mt_names_are_alike(const char *a, const char *b);

/* Finds what {item.NAME} means. The error says why there is no such column, or more than one. */
bool mt_array_find_column(const struct mt_array *array, const char *name, struct mt_column *column,
                          struct mt_error *error);
/* Appends the element's value. A number of an `array` range comes without its padding. */
void mt_array_add_value(mt_buf *out, const struct mt_array *array, uint32_t position,
                        struct mt_column column);
/* Does both: replaces the contents of `out` with the value, and returns it. Returns NULL if there
 * is no such column. `array` may be NULL. */
const char *mt_array_value(const struct mt_array *array, uint32_t position, const char *name,
                           mt_buf *out);
/* Appends the item as an agent gets it: see MT_COLUMN_SEPARATOR. */
void mt_array_add_item_text(mt_buf *out, const struct mt_array *array, uint32_t position);

/* These two append words in pairs, a unique name and its value, and nothing for an array without
 * columns or for NULL. A name that two entries of a product have becomes "ENTRY.NAME". */
void mt_array_add_columns(mt_buf *pairs, const struct mt_array *array, uint32_t position);
void mt_array_add_unnamed_columns(mt_buf *pairs, const struct mt_array *array, uint32_t position);

/* Says that a request such as `memory` takes its value from the column. */
void mt_array_note_request(struct mt_array *array, struct mt_column column);

/* Appends each of a row's fields as a word. */
void mt_table_split_row(mt_buf *fields, const struct mt_table *table, const char *item);
/* Appends the item that the row would be without one of its columns. */
void mt_table_add_row_without(mt_buf *out, const struct mt_table *table, const char *item,
                              uint32_t field);
/* The end of a row's item that holds the values of the named columns; empty if there are none. */
static inline const char *mt_row_named_values(const char *item) {
    return strchrnul(item, MT_COLUMN_SEPARATOR);
}

#endif
