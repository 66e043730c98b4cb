#include "model/placeholders.h"

#include "base/text.h"

#include <string.h>

static const struct {
    const char *written, *variable;
} placeholders[MT_PLACEHOLDER_COUNT] = {
    {"{item}", "MTSCHED_ITEM"}, {"{id}", "MTSCHED_TASK_ID"}, {"{attempt}", "MTSCHED_ATTEMPT"}};

static struct mt_placeholder_match unescaped_at(const char *text, bool has_columns) {
    static const char column_start[] = "{item.";
    for (enum mt_placeholder which = 0; which < MT_PLACEHOLDER_COUNT; which++)
        if (mt_text_starts_with(text, placeholders[which].written))
            return (struct mt_placeholder_match){.length = strlen(placeholders[which].written),
                                                 .which = which};
    if (!has_columns || !mt_text_starts_with(text, column_start))
        return (struct mt_placeholder_match){0};
    const char *name = text + strlen(column_start);
    size_t length = strcspn(name, "{}\n");
    if (length == 0 || name[length] != '}')
        return (struct mt_placeholder_match){0};
    return (struct mt_placeholder_match){.length = strlen(column_start) + length + 1,
                                         .which = MT_PLACEHOLDER_ITEM,
                                         .column = name,
                                         .column_length = length};
}

struct mt_placeholder_match mt_placeholder_at(const char *text, bool has_columns) {
    if (text[0] != '{')
        return (struct mt_placeholder_match){0};
    if (text[1] != '{')
        return unescaped_at(text, has_columns);
    size_t length = unescaped_at(text + 1, has_columns).length;
    if (length == 0 || text[length + 1] != '}')
        return (struct mt_placeholder_match){0};
    return (struct mt_placeholder_match){.length = length + 2, .is_escaped = true};
}

const char *mt_placeholder_variable(enum mt_placeholder which) {
    return placeholders[which].variable;
}

/* `*place` is the number of names if the column is not among them. */
static bool find_column(struct mt_words names, struct mt_placeholder_match match, size_t *place) {
    *place = 0;
    for (const char *name; (name = mt_words_next(&names)); ++*place)
        if (strncmp(name, match.column, match.column_length) == 0 && !name[match.column_length])
            return true;
    return false;
}

size_t mt_item_use_add(struct mt_item_use *use, struct mt_placeholder_match match) {
    size_t place = 0;
    use->uses_item |= match.which == MT_PLACEHOLDER_ITEM && !match.is_escaped;
    use->uses_row |= match.which == MT_PLACEHOLDER_ITEM && !match.is_escaped && !match.column;
    if (match.column && !find_column(mt_words_of(&use->columns), match, &place)) {
        mt_buf_add(&use->columns, match.column, match.column_length);
        MT_PUSH(use->columns, 0);
    }
    return place;
}

/* Moves `*text` to the next placeholder, or to its end; ${...} is not one. */
static struct mt_placeholder_match next_match(const char **text, bool has_columns) {
    const char *start = *text;
    for (; *(*text = strchrnul(*text, '{')); ++*text) {
        struct mt_placeholder_match match = mt_placeholder_at(*text, has_columns);
        if (match.length > 0 && (*text == start || (*text)[-1] != '$'))
            return match;
    }
    return (struct mt_placeholder_match){0};
}

static struct mt_placeholder_match copy_to_next_match(mt_buf *out, const char **text,
                                                      bool has_columns) {
    const char *start = *text;
    struct mt_placeholder_match match = next_match(text, has_columns);
    mt_buf_add(out, start, (size_t)(*text - start));
    return match;
}

void mt_placeholders_note(struct mt_item_use *use, const char *text) {
    for (struct mt_placeholder_match match; (match = next_match(&text, use->has_columns)).length;
         text += match.length)
        mt_item_use_add(use, match);
}

void mt_placeholders_fill(mt_buf *out, const char *text,
                          const struct mt_placeholder_values *values) {
    for (struct mt_placeholder_match match;
         (match = copy_to_next_match(out, &text, values->column_names.size > 0)).length;
         text += match.length) {
        size_t place;
        if (match.is_escaped)
            mt_buf_add(out, text + 1, match.length - 2);
        else if (!match.column)
            mt_buf_add_text(out, values->of[match.which]);
        else if (find_column(values->column_names, match, &place))
            mt_buf_add_text(out, values->columns[place]);
    }
}

bool mt_placeholders_forbid(mt_buf *out, const char *text, bool has_columns,
                            struct mt_error *error) {
    for (struct mt_placeholder_match match;
         (match = copy_to_next_match(out, &text, has_columns)).length; text += match.length) {
        int length = (int)match.length;
        if (match.column)
            return mt_fail(error,
                           "%.*s cannot be kept as data with this \"shell\"; put it under "
                           "\"env\" and read that variable, as $MTSCHED_ITEM has the whole row",
                           length, text);
        if (!match.is_escaped)
            return mt_fail(error,
                           "%.*s cannot be kept as data with this \"shell\"; read the "
                           "variable $%s instead, or write {%.*s} for the text itself",
                           length, text, mt_placeholder_variable(match.which), length, text);
        mt_buf_add(out, text + 1, match.length - 2);
    }
    return true;
}

void mt_placeholders_escape(mt_buf *out, const char *text) {
    for (struct mt_placeholder_match match; (match = copy_to_next_match(out, &text, false)).length;
         text += match.length)
        mt_buf_printf(out, "{%.*s}", (int)match.length, text);
}
