/* Splits a table into rows and fields. Commas, semicolons or tabs separate the fields, and a field
 * may be quoted. */
#ifndef MT_FORMATS_CSV_H
#define MT_FORMATS_CSV_H

#include "base/error.h"

struct mt_csv {
    char *rest;
    char separator;
    uint32_t line, next_line; /* where the row and the rest begin */
    MT_VEC(char *) fields;    /* into the text; unquoted ones are trimmed */
};

/* Takes the separator from the line that `header` points into. */
struct mt_csv mt_csv_begin(char *text, const char *header);
/* Skips rows whose fields are all empty. At the end there are no fields. */
bool mt_csv_next_row(struct mt_csv *csv, struct mt_error *error);
/* Parses a number. A decimal comma is accepted where commas do not separate the fields. */
bool mt_csv_number(const struct mt_csv *csv, const char *field, double *value,
                   struct mt_error *error);
/* Whether a row that starts with this field is a spreadsheet's sums. */
bool mt_csv_says_total(const char *field);

#endif
