#include "formats/csv.h"

#include "base/units.h"

#include <string.h>
#include <strings.h>

struct mt_csv mt_csv_begin(char *text, const char *header) {
    while (header > text && header[-1] != '\n' && header[-1] != '\r')
        header--;
    char first = header[strcspn(header, ",;\t\r\n")];
    return (struct mt_csv){.rest = text,
                           .separator = (char)(first == ';' || first == '\t' ? first : ','),
                           .next_line = 1};
}

/* Most programs write tab-separated files without quoting, so there `"a" b` is plain text. */
static bool is_quoted(const struct mt_csv *csv, const char *field) {
    if (*field != '"' || csv->separator != '\t')
        return *field == '"';
    while ((field = strchr(field + 1, '"')) && field[1] == '"')
        field++;
    return !field || strchr("\t\r\n", field[1 + strspn(field + 1, " ")]);
}

/* Unquotes in place, with LF for CRLF, and returns where the field's text ends. */
static char *take_quoted(struct mt_csv *csv) {
    char *out = csv->rest++;
    while (*csv->rest && (csv->rest[0] != '"' || csv->rest[1] == '"')) {
        csv->rest += *csv->rest == '"' || (csv->rest[0] == '\r' && csv->rest[1] == '\n');
        csv->next_line += *csv->rest == '\n';
        *out++ = *csv->rest++;
    }
    return *csv->rest ? (csv->rest++, out) : NULL;
}

/* Leaves in `*ender` the character that ended the field. */
static bool take_field(struct mt_csv *csv, char *ender, struct mt_error *error) {
    const char stops[] = {csv->separator, '\r', '\n', '\0'};
    char *field = csv->rest += strspn(csv->rest, " "), *end;
    if (is_quoted(csv, field)) {
        if (!(end = take_quoted(csv)))
            return mt_fail(error, "%u: a quote is never closed", csv->line);
        csv->rest += strspn(csv->rest, " ");
        if (!strchr(stops, *csv->rest))
            return mt_fail(error, "%u: text follows a closing quote", csv->next_line);
    } else {
        for (end = csv->rest += strcspn(field, stops); end > field && end[-1] == ' ';)
            end--;
    }
    *ender = *csv->rest;
    csv->rest += (*ender != '\0') + (*ender == '\r' && csv->rest[1] == '\n');
    *end = '\0';
    MT_PUSH(csv->fields, field);
    return true;
}

bool mt_csv_next_row(struct mt_csv *csv, struct mt_error *error) {
    for (bool is_empty = true; is_empty; csv->next_line++) {
        csv->fields.count = 0;
        csv->line = csv->next_line;
        if (*csv->rest == '\0')
            return true;
        for (char ender = csv->separator; ender == csv->separator;
             is_empty &= *MT_LAST(csv->fields) == '\0')
            if (!take_field(csv, &ender, error))
                return false;
    }
    return true;
}

/* Whether the mark may separate thousands, as in "2,000" or "12.500" but not in "0.125". */
static bool may_group_thousands(const char *field, const char *mark) {
    return *mark && mark - field <= 3 && *field >= '1' && *field <= '9' &&
           strspn(mark + 1, "0123456789") == 3;
}

bool mt_csv_number(const struct mt_csv *csv, const char *field, double *value,
                   struct mt_error *error) {
    const char *mark = field + strcspn(field, ",.");
    if ((*mark == ',' && csv->separator == ',') ||
        ((*mark == ',' || csv->separator == ';') && may_group_thousands(field, mark)))
        return mt_fail(error,
                       "\"%.60s\" is unclear; write commas between fields, decimal points and no "
                       "thousands separators",
                       field);
    if (*mark != ',')
        return mt_parse_number(field, value, error);
    char *with_point = mt_strdup(field);
    with_point[mark - field] = '.';
    bool valid = mt_parse_number(with_point, value, error);
    free(with_point);
    return valid;
}

bool mt_csv_says_total(const char *field) {
    return strncasecmp(field, "total", 5) == 0 && field[5 + strspn(field + 5, "sS:")] == '\0';
}
