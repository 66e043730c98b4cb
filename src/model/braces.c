#include "model/braces.h"

#include "model/placeholders.h"

#include <string.h>

enum { MOST_DIGITS = 9, MOST_BRACES = 32 };

struct expansion {
    mt_buf *words;
    bool has_columns;
    size_t count;
};

/* One pair of braces, and what stands before and after it. */
struct group {
    const char *word, *open, *close;
};

static const char *next(const struct expansion *expansion, const char *at) {
    return at + MT_MAX(mt_placeholder_at(at, expansion->has_columns).length, 1);
}

/* Returns the next comma or closing brace outside inner braces, or the word's end. */
static const char *end_of_part(const struct expansion *expansion, const char *at) {
    for (size_t depth = 0; *at && (depth > 0 || (*at != ',' && *at != '}'));) {
        const char *after = next(expansion, at);
        if (after == at + 1)
            depth += (size_t)((*at == '{') - (*at == '}'));
        at = after;
    }
    return at;
}

static void expand(struct expansion *expansion, const char *word);

static void choose(struct expansion *expansion, struct group group, const char *part, size_t size) {
    if (expansion->count > MT_MOST_ALTERNATIVES)
        return;
    char *word = mt_format("%.*s%.*s%s", (int)(group.open - group.word), group.word, (int)size,
                           part, group.close + 1);
    expand(expansion, word);
    free(word);
}

static bool expand_list(struct expansion *expansion, struct group group) {
    if (end_of_part(expansion, group.open + 1) == group.close)
        return false;
    for (const char *part = group.open + 1, *end; part <= group.close; part = end + 1) {
        end = end_of_part(expansion, part);
        choose(expansion, group, part, (size_t)(end - part));
    }
    return true;
}

static size_t count_digits(const char *text) {
    size_t count = strspn(text, "0123456789");
    return count <= MOST_DIGITS ? count : 0;
}

static bool expand_range(struct expansion *expansion, struct group group) {
    const char *from = group.open + 1;
    size_t from_size = count_digits(from);
    if (from_size == 0 || strncmp(from + from_size, "..", 2) != 0)
        return false;
    const char *to = from + from_size + 2;
    size_t to_size = count_digits(to);
    if (to_size == 0 || to + to_size != group.close)
        return false;
    bool is_padded = (*from == '0' && from_size > 1) || (*to == '0' && to_size > 1);
    long one = strtol(from, NULL, 10), other = strtol(to, NULL, 10);
    for (long number = MT_MIN(one, other);
         number <= MT_MAX(one, other) && expansion->count <= MT_MOST_ALTERNATIVES; number++) {
        char *part = mt_format("%0*ld", is_padded ? (int)MT_MAX(from_size, to_size) : 1, number);
        choose(expansion, group, part, strlen(part));
        free(part);
    }
    return true;
}

static void expand(struct expansion *expansion, const char *word) {
    for (const char *at = word; *at; at = next(expansion, at)) {
        if (*at != '{' || next(expansion, at) != at + 1)
            continue;
        struct group group = {word, at, at};
        do
            group.close = end_of_part(expansion, group.close + 1);
        while (*group.close == ',');
        if (*group.close && (expand_list(expansion, group) || expand_range(expansion, group)))
            return;
    }
    expansion->count++;
    mt_words_add(expansion->words, word);
}

void mt_braces_expand(mt_buf *words, const char *word, bool has_columns) {
    struct expansion expansion = {words, has_columns, 0};
    size_t size = words->count, braces = 0;
    for (const char *at = word; *at; at++)
        braces += *at == '{';
    if (braces <= MOST_BRACES)
        expand(&expansion, word);
    if (expansion.count > MT_MOST_ALTERNATIVES)
        words->count = size;
}
