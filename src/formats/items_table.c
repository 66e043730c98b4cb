/* Reads items from a CSV or TSV file with a header. Each row is one item, and a row that cannot be
 * a task is refused or warned of, never left out in silence. */
#include "base/hash.h"
#include "base/text.h"
#include "formats/csv.h"
#include "formats/items.h"
#include "model/columns.h"

#include <math.h>
#include <string.h>

enum { MOST_TITLE_ROWS = 10, HEADER_SEARCH_BYTES = 1 << 20 };

struct table {
    const char *path;
    bool has_warned_of_gaps, has_warned_of_totals, has_warned_of_comments;
    struct mt_csv csv;
    struct mt_words columns;
    mt_buf expected; /* those and the requested ones */
    enum mt_column_demand demand;
    MT_VEC(char *) header;
    mt_ids places;       /* of each of `columns` */
    MT_VEC(double) sums; /* of each field, over the rows so far */
    mt_buf item;
};

bool mt_is_named_as_table(const char *path) {
    return mt_text_has_extension(path, "csv") || mt_text_has_extension(path, "tsv");
}

void mt_warn_of_assumed_header(struct mt_workload *workload, uint32_t line, const char *path) {
    MT_PUSH(workload->warnings,
            mt_format("%s:%u: the first row of %s is taken for its header; say so with "
                      "\"header\": true, or use false to make it a task too",
                      workload->source, line, path));
}

/* How many fields of the row have that name: exactly, or else loosely. */
static size_t count_named(const struct mt_csv *csv, const char *name, uint32_t *place) {
    size_t count = 0;
    for (int is_loose = 0; count == 0 && is_loose < 2; is_loose++) {
        for (uint32_t i = 0; i < csv->fields.count; i++) {
            if (is_loose ? mt_names_are_alike(csv->fields.at[i], name)
                         : !strcmp(csv->fields.at[i], name)) {
                *place = i;
                count++;
            }
        }
    }
    return count;
}

/* A row that names more of the columns makes a better header; among equals, a wider one. */
struct candidate {
    size_t named, width;
    uint32_t line;
    char separator;
    bool may_be_title; /* a spreadsheet pads one with empty fields */
};

static bool is_better(struct candidate found, struct candidate best, bool is_first) {
    if (found.named != best.named)
        return found.named > best.named;
    if (found.named > 0 && best.may_be_title && !found.may_be_title &&
        found.separator == best.separator)
        return true;
    return found.width > best.width && (found.line == best.line || (is_first && found.named == 0));
}

/* The fields up to the last that is not empty. */
static size_t filled_width(const struct mt_csv *csv) {
    size_t width = csv->fields.count;
    while (width > 0 && *csv->fields.at[width - 1] == '\0')
        width--;
    return width;
}

/* A row is the header only if those above it look like titles: comments, or at most half as wide.
 * Otherwise a misspelt column could make a header of any row that holds its name as a value. */
static void consider_rows(struct candidate *best, const char *text, char separator,
                          struct mt_words columns) {
    char *copy = mt_strndup(text, strnlen(text, HEADER_SEARCH_BYTES));
    struct mt_csv csv = {.rest = copy, .separator = separator, .next_line = 1};
    struct mt_error unused;
    bool is_first = true;
    size_t title_width = 0;
    for (int row = 0; row <= MOST_TITLE_ROWS && mt_csv_next_row(&csv, &unused) && csv.fields.count;
         row++) {
        if (is_first && mt_text_starts_with(csv.fields.at[0], "sep=")) /* for Excel */
            continue;
        struct candidate found = {0, csv.fields.count, csv.line, separator, csv.fields.count > 1};
        for (size_t i = 1; i < csv.fields.count; i++)
            found.may_be_title &= *csv.fields.at[i] == '\0';
        uint32_t place;
        for (struct mt_words rest = columns; rest.size > 0;)
            found.named += count_named(&csv, mt_words_next(&rest), &place) > 0;
        if (2 * title_width <= filled_width(&csv) && is_better(found, *best, is_first))
            *best = found;
        if (!mt_text_starts_with(csv.fields.at[0], "# "))
            title_width = MT_MAX(title_width, filled_width(&csv));
        is_first = false;
    }
    MT_RELEASE(csv.fields);
    free(copy);
}

static bool fail_with_unknown(const struct mt_csv *csv, const char *name, struct mt_error *error) {
    struct mt_suggestion near = {.typed = name};
    mt_buf names = {0};
    MT_EACH (field, csv->fields) {
        mt_suggestion_consider(&near, *field);
        mt_buf_printf(&names, "%s%s", names.count > 0 ? ", " : "", *field);
    }
    if (near.best)
        mt_error_set_unknown(error, "column", &near);
    else
        mt_error_set(error, "unknown column \"%.60s\"; the header has: %.300s", name,
                     mt_buf_text(&names));
    MT_RELEASE(names);
    return false;
}

static bool read_header(struct table *table, struct mt_error *error) {
    MT_EACH (field, table->csv.fields)
        MT_PUSH(table->header, *field);
    while (table->sums.count < table->header.count)
        MT_PUSH(table->sums, 0);
    for (struct mt_words rest = table->columns; rest.size > 0;) {
        const char *name = mt_words_next(&rest);
        uint32_t place = 0;
        size_t count = count_named(&table->csv, name, &place);
        if (count == 0 && table->demand == MT_COLUMNS_MAY_LACK)
            continue;
        if (count == 0)
            return fail_with_unknown(&table->csv, name, error);
        if (count > 1)
            return mt_fail(error, "the header has %zu columns \"%.60s\"", count, name);
        MT_PUSH(table->places, place);
    }
    return true;
}

static void keep_header(const struct table *table, struct mt_arena *arena, struct mt_array *array) {
    struct mt_table *kept = array->table = mt_alloc(1, sizeof *kept);
    struct mt_map repeats = {0};
    kept->separator = table->csv.separator;
    MT_EACH (field, table->header) {
        uint32_t before = mt_map_tally(&repeats, mt_hash_text(*field));
        char *name = before > 0 ? mt_format("%s (%u)", *field, before + 1) : mt_strdup(*field);
        MT_PUSH(kept->columns,
                (struct mt_table_column){.name = mt_arena_text(arena, name, strlen(name))});
        free(name);
    }
    MT_EACH (column, kept->columns)
        column->is_repeated = mt_map_get(&repeats, mt_hash_text(column->name)) + 1 > 1;
    MT_EACH (place, table->places)
        kept->columns.at[*place].role = MT_COLUMN_NAMED;
    mt_map_release(&repeats);
}

/* A field is quoted only if it must be, so that a row is the same item however it was saved. */
static void add_field(struct table *table, const char *field) {
    const char special[] = {table->csv.separator, '\r', '\n', '\0'};
    if (table->header.count == 1 || (*field != '"' && !strpbrk(field, special))) {
        mt_buf_add_text(&table->item, field);
        return;
    }
    MT_PUSH(table->item, '"');
    for (; *field; field++)
        mt_buf_add(&table->item, *field == '"' ? "\"\"" : field, 1U + (*field == '"'));
    MT_PUSH(table->item, '"');
}

static bool check_row(struct table *table, struct mt_error *error) {
    struct mt_csv *csv = &table->csv;
    while (csv->fields.count > table->header.count && *MT_LAST(csv->fields) == '\0')
        csv->fields.count--;
    bool fits = csv->fields.count <= table->header.count;
    MT_EACH (place, table->places)
        fits &= *place < csv->fields.count;
    if (!fits)
        return mt_fail(error, "the header has %zu fields, but this row has %zu%s",
                       table->header.count, csv->fields.count,
                       csv->fields.count > table->header.count
                           ? "; put quotes around a field that holds the separator"
                           : "");
    bool repeats_header = table->header.count > 1;
    for (size_t i = 0; i < table->header.count; i++) {
        const char *field = i < csv->fields.count ? csv->fields.at[i] : "";
        if (!mt_text_is_utf8(field) || strchr(field, MT_COLUMN_SEPARATOR))
            return mt_fail(error, "field %zu is not UTF-8 text; save the file as UTF-8", i + 1);
        repeats_header &= strcmp(field, table->header.at[i]) == 0;
    }
    return !repeats_header || mt_fail(error, "the row repeats the header; remove it");
}

/* A sample may be named "Total", but then its numbers are not the sums of those above it. */
static bool check_not_totals(struct table *table, uint32_t rows_above, struct mt_error *error) {
    const struct mt_csv *csv = &table->csv;
    bool holds_sum = false;
    for (size_t i = 1; i < csv->fields.count; i++) {
        double value = strtod(csv->fields.at[i], NULL);
        holds_sum |= value != 0 && fabs(value - table->sums.at[i]) < 1e-9 * fabs(value);
        table->sums.at[i] += value;
    }
    return !holds_sum || rows_above < 2 || !mt_csv_says_total(csv->fields.at[0]) ||
           mt_fail(error, "a row of totals is not a task; remove it");
}

/* Rows that only look like sums or comments may be data, so they run, with a warning. */
static void warn_of_odd_row(struct table *table, mt_strings *warnings) {
    const struct mt_csv *csv = &table->csv;
    if (!table->has_warned_of_totals && mt_csv_says_total(csv->fields.at[0])) {
        table->has_warned_of_totals = true;
        MT_PUSH(*warnings,
                mt_format("%s:%u: a row of totals becomes a task too", table->path, csv->line));
    }
    if (!table->has_warned_of_comments && *csv->fields.at[0] == '#') {
        table->has_warned_of_comments = true;
        MT_PUSH(*warnings, mt_format("%s:%u: a row that starts with # becomes a task too",
                                     table->path, csv->line));
    }
    MT_EACH (place, table->places) {
        if (!table->has_warned_of_gaps && *csv->fields.at[*place] == '\0') {
            table->has_warned_of_gaps = true;
            MT_PUSH(*warnings, mt_format("%s:%u: the column \"%.60s\" is empty in this row",
                                         table->path, csv->line, table->header.at[*place]));
        }
    }
}

static bool add_row(struct table *table, struct mt_workload *workload, struct mt_array *array,
                    struct mt_error *error) {
    const struct mt_csv *csv = &table->csv;
    if (!check_row(table, error) || !check_not_totals(table, array->count, error))
        return false;
    warn_of_odd_row(table, &workload->warnings);
    if (array->source)
        MT_PUSH(array->lines, csv->line);
    table->item.count = 0;
    for (size_t i = 0; i < table->header.count; i++) {
        mt_buf_add(&table->item, &csv->separator, i > 0);
        add_field(table, i < csv->fields.count ? csv->fields.at[i] : "");
    }
    MT_EACH (place, table->places) {
        MT_PUSH(table->item, MT_COLUMN_SEPARATOR);
        mt_buf_add_text(&table->item, csv->fields.at[*place]);
    }
    return mt_items_add(workload, array, mt_buf_text(&table->item), error) ||
           mt_fail_in(error, "the row ");
}

static bool read_rows(struct table *table, char *text, struct mt_workload *workload,
                      struct mt_array *array, struct mt_error *error) {
    /* A quoted field may hold Markdown, so only a fence around the whole table counts. */
    if (mt_text_starts_with(text, "```"))
        return mt_text_check_no_fence(text, error);
    /* Tabs come first, so that a lone column may hold commas. */
    struct candidate header = {.separator = '\t'};
    for (const char *separator = "\t,;"; *separator; separator++)
        consider_rows(&header, text, *separator, mt_words_of(&table->expected));
    struct mt_csv *csv = &table->csv;
    *csv = (struct mt_csv){.rest = text, .separator = header.separator, .next_line = 1};
    for (bool has_title = false; table->header.count == 0;) {
        if (!mt_csv_next_row(csv, error))
            return false;
        if (csv->fields.count == 0)
            return mt_fail(error, "1: the file is empty, but a table needs a header");
        if (csv->line < header.line) {
            has_title |= !mt_text_starts_with(csv->fields.at[0], "sep=");
            continue;
        }
        if (has_title)
            MT_PUSH(workload->warnings, mt_format("%s:%u: the rows above this header are left out",
                                                  table->path, csv->line));
        if (!read_header(table, error))
            return mt_fail_in(error, "%u: ", csv->line);
    }
    keep_header(table, &workload->arena, array);
    while (mt_csv_next_row(csv, error)) {
        if (csv->fields.count == 0)
            return true;
        if (!add_row(table, workload, array, error))
            return mt_fail_in(error, "%u: ", csv->line);
    }
    return false;
}

bool mt_items_read_table(struct mt_workload *workload, struct mt_array *array, const char *path,
                         struct mt_words columns, struct mt_words requested,
                         enum mt_column_demand demand, struct mt_error *error) {
    mt_buf content = {0};
    struct table table = {.path = path, .columns = columns, .demand = demand};
    mt_buf_add(&table.expected, columns.at, columns.size);
    mt_buf_add(&table.expected, requested.at, requested.size);
    bool valid = mt_items_load(workload, path, &content, error) &&
                 (read_rows(&table, mt_buf_text(&content), workload, array, error) ||
                  mt_fail_in(error, "%s:", path));
    MT_RELEASE(table.csv.fields);
    MT_RELEASE(table.header);
    MT_RELEASE(table.places);
    MT_RELEASE(table.sums);
    MT_RELEASE(table.item);
    MT_RELEASE(table.expected);
    MT_RELEASE(content);
    return valid;
}
