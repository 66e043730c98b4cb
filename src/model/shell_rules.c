/* Finds the places in a script's outline where quoting does not keep a value plain text.
 *
 * bash evaluates a variable's text once more in arithmetic and where it expects a variable's name,
 * and runs the commands in any subscript that it finds there: a[$(command)]. It also expands the
 * word after >& twice, and takes a variable for a pattern in "${name#pattern}". */
#include "base/hash.h"
#include "base/map.h"
#include "model/shell_scan.h"

#include <ctype.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

enum { DEEPEST = 64 };

struct span {
    const char *start, *end;
};

struct assignment {
    uint64_t name;
    struct span value;
};

struct reader {
    const char *outline, *at;
    uint8_t *rules;
    int depth;
    bool is_too_deep;
    /* Sets of variables, by the hashes of their names. */
    struct mt_map evaluated, integers, associative;
    MT_VEC(struct assignment) assignments;
};

enum command_kind { NOT_BEGUN, ORDINARY, CONDITION, LET, DECLARE, EXPORT, NAMES, HAS_V, FOR };

/* A simple command, as far as it has been read. */
struct command {
    enum command_kind kind;
    struct span previous; /* word */
    uint64_t loop_variable;
    bool declares_integer, declares_associative, declares_evaluated;
};

static bool is_one_of(struct span word, const char *list) {
    size_t length = (size_t)(word.end - word.start);
    for (size_t own; *list; list += own + (list[own] == ' ')) {
        own = strcspn(list, " ");
        if (own == length && memcmp(list, word.start, length) == 0)
            return true;
    }
    return false;
}

static uint64_t name_at(const char *text) {
    return mt_hash_bytes(text, strspn(text, NAME_CHARACTERS));
}

static bool is_in(const struct mt_map *set, uint64_t name) {
    return mt_map_get(set, name) != MT_NONE;
}

static bool is_name_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static const char *end_of_commands(const char *at, const char *end) {
    for (int depth = 0; at + 1 < end; at++)
        if ((depth +=
             (*at == MT_MARK_COMMANDS || *at == MT_MARK_ARITHMETIC) - (*at == MT_MARK_END)) == 0)
            break;
    return at;
}

static void add_rule(uint8_t *rules, enum mt_value_rule rule) {
    *rules = (uint8_t)(*rules | rule);
}

/* Applies a rule to the placeholders of a span, except those inside a command substitution. */
static void require(struct reader *reader, struct span span, enum mt_value_rule rule) {
    int enclosed = 0; /* in ${ }, or in the key of an associative array */
    const char *openers = reader->associative.count > 0 ? "{[" : "{";
    const char *closers = reader->associative.count > 0 ? "}]" : "}";
    for (const char *at = span.start; at < span.end; at++) {
        char before = (char)(at > span.start ? at[-1] : ' ');
        bool is_part = is_name_character(before) || before == '#' || before == MT_MARK_SITE;
        enclosed += (strchr(openers, *at) != NULL) - (strchr(closers, *at) != NULL);
        if (*at == MT_MARK_COMMANDS)
            at = end_of_commands(at, span.end);
        else if (*at == MT_MARK_SITE)
            add_rule(&reader->rules[at - reader->outline],
                     rule == MT_RULE_NUMBER && (is_part || enclosed > 0) ? MT_RULE_NO_CODE : rule);
        else if (is_name_character(*at) && !is_part &&
                 (rule == MT_RULE_NUMBER || (rule == MT_RULE_NO_CODE && strchr("${", before))))
            mt_map_put(&reader->evaluated, name_at(at), 0);
    }
}

static struct span read_until(struct reader *reader, const char *stops);
static void read_commands(struct reader *reader);

static void pass(struct reader *reader, char closer) {
    reader->at += *reader->at == closer;
}

/* Reads a subscript, starting at its opening bracket. */
static void read_subscript(struct reader *reader, bool is_associative) {
    struct span span = {.start = ++reader->at};
    for (int depth = 1; depth > 0;) {
        span.end = read_until(reader, "[]").end;
        depth = *reader->at == '[' ? depth + 1 : *reader->at == ']' ? depth - 1 : 0;
        reader->at += *reader->at == '[' || *reader->at == ']';
    }
    require(reader, span, is_associative ? MT_RULE_NO_CODE : MT_RULE_NUMBER);
}

/* Reads a ${...}, starting at its $. */
static void read_parameter(struct reader *reader) {
    bool is_quoted = *reader->at == MT_MARK_QUOTED_DOLLAR;
    reader->at += 2;
    bool is_indirect = *reader->at == '!';
    reader->at += is_indirect || *reader->at == '#';
    uint64_t name = name_at(reader->at);
    if (is_indirect)
        mt_map_put(&reader->evaluated, name, 0);
    reader->at += strspn(reader->at, NAME_CHARACTERS "@*");
    if (*reader->at == '[')
        read_subscript(reader, is_in(&reader->associative, name));
    struct span rest = read_until(reader, "}");
    if (*rest.start == ':' && !strchr("-=?+", rest.start[1]))
        require(reader, rest, MT_RULE_NUMBER);
    else if (is_quoted && strchr("#%/^,", *rest.start))
        require(reader, rest, MT_RULE_NO_PATTERN);
    pass(reader, '}');
}

/* Reads text and what is nested in it, up to one of `stops` or the end of what it stands in. */
static struct span read_until(struct reader *reader, const char *stops) {
    const char *start = reader->at;
    if (++reader->depth > DEEPEST) {
        reader->is_too_deep = true;
        reader->at += strlen(reader->at);
    }
    for (char c; (c = *reader->at) && c != MT_MARK_END && !strchr(stops, c);) {
        if ((c == '$' || c == MT_MARK_QUOTED_DOLLAR) && reader->at[1] == '{') {
            read_parameter(reader);
            continue;
        }
        reader->at++;
        if (c == '$' && *reader->at == '[')
            read_subscript(reader, false);
        else if (c == MT_MARK_COMMANDS)
            read_commands(reader);
        else if (c == MT_MARK_ARITHMETIC)
            require(reader, read_until(reader, ""), MT_RULE_NUMBER);
        if (c == MT_MARK_COMMANDS || c == MT_MARK_ARITHMETIC)
            pass(reader, MT_MARK_END);
    }
    reader->depth--;
    return (struct span){start, reader->at};
}

/* Reads NAME=VALUE, NAME[KEY]=VALUE, or the [KEY]=VALUE of a list. If the word is none of them, the
 * reader is left within it. */
static bool read_assignment(struct reader *reader, struct assignment *found) {
    size_t length = strspn(reader->at, NAME_CHARACTERS);
    found->name = name_at(reader->at);
    reader->at += length;
    if (*reader->at == '[' && (length > 0 || !strchr("[ \t", reader->at[1])))
        read_subscript(reader, length > 0 ? is_in(&reader->associative, found->name)
                                          : reader->associative.count > 0);
    pass(reader, '+');
    if (*reader->at != '=')
        return false;
    reader->at++;
    found->value = read_until(reader, MT_WORD_ENDS);
    MT_PUSH(reader->assignments, *found);
    return true;
}

static enum command_kind kind_of(struct span word) {
    static const char *const names[] = {
        [NOT_BEGUN] = "if then elif else while until do { ! time command builtin",
        [ORDINARY] = "",
        [CONDITION] = "[[",
        [LET] = "let",
        [DECLARE] = "declare typeset local",
        [EXPORT] = "export readonly",
        [NAMES] = "read unset mapfile readarray",
        [HAS_V] = "printf test [",
        [FOR] = "for"};
    for (enum command_kind kind = 0; kind < MT_COUNT_OF(names); kind++)
        if (is_one_of(word, names[kind]))
            return kind;
    return ORDINARY;
}

static bool has_option(struct span word, const char *letters) {
    for (const char *at = word.start; at < word.end && *word.start == '-'; at++)
        if (strchr(letters, *at))
            return true;
    return false;
}

static void note_declared(struct reader *reader, const struct command *command, uint64_t name) {
    if (command->declares_integer)
        mt_map_put(&reader->integers, name, 0);
    if (command->declares_associative)
        mt_map_put(&reader->associative, name, 0);
    if (command->declares_evaluated)
        mt_map_put(&reader->evaluated, name, 0);
}

static void note_word(struct reader *reader, struct command *command, struct span word) {
    static const char comparisons[] = "-eq -ne -lt -le -gt -ge";
    enum command_kind kind = command->kind;
    if (kind == NOT_BEGUN) {
        command->kind = kind_of(word);
    } else if (kind == CONDITION && is_one_of(word, "]]")) {
        command->kind = NOT_BEGUN;
    } else if (kind == CONDITION && is_one_of(word, comparisons)) {
        require(reader, command->previous, MT_RULE_NUMBER);
    } else if (kind == LET || (kind == CONDITION && is_one_of(command->previous, comparisons))) {
        require(reader, word, MT_RULE_NUMBER);
    } else if (kind == DECLARE && *word.start == '-') {
        command->declares_integer |= has_option(word, "i");
        command->declares_associative |= has_option(word, "A");
        command->declares_evaluated |= has_option(word, "naA");
    } else if (kind == FOR && is_one_of(command->previous, "for")) {
        command->loop_variable = name_at(word.start);
    } else if (kind == FOR) {
        MT_PUSH(reader->assignments, (struct assignment){command->loop_variable, word});
    } else if (kind == DECLARE || (kind == NAMES && !has_option(command->previous, "pi")) ||
               ((kind == CONDITION || kind == HAS_V) && is_one_of(command->previous, "-v"))) {
        require(reader, word, MT_RULE_NO_CODE);
    }
    command->previous = word;
}

static void read_word(struct reader *reader, struct command *command) {
    const char *start = reader->at;
    bool may_assign =
        command->kind == NOT_BEGUN || command->kind == DECLARE || command->kind == EXPORT;
    struct assignment assignment;
    if (command->kind == DECLARE)
        note_declared(reader, command, name_at(start));
    if (may_assign && read_assignment(reader, &assignment))
        return;
    struct span word = {start, read_until(reader, MT_WORD_ENDS).end};
    if (*start != MT_MARK_ARITHMETIC || command->kind != NOT_BEGUN)
        note_word(reader, command, word);
}

static void read_redirection(struct reader *reader) {
    reader->at += strspn(reader->at, "<>&|");
    bool expands_twice = reader->at[-1] == '&';
    reader->at += strspn(reader->at, " \t");
    struct span target = read_until(reader, MT_WORD_ENDS);
    if (expands_twice)
        require(reader, target, MT_RULE_PLAIN_WORD);
}

static void read_commands(struct reader *reader) {
    const struct command none = {.previous = {reader->at, reader->at}};
    struct command command = none;
    for (char c; (c = *reader->at) && c != MT_MARK_END;) {
        if (c == '<' || c == '>' || (c == '&' && reader->at[1] == '>')) {
            read_redirection(reader);
        } else if (!strchr(MT_WORD_ENDS, c)) {
            read_word(reader, &command);
        } else {
            reader->at++;
            if (!isblank((unsigned char)c) && command.kind != CONDITION)
                command = none;
        }
    }
}

uint8_t *mt_outline_rules(const char *outline) {
    struct reader reader = {
        .outline = outline, .at = outline, .rules = mt_alloc(strlen(outline) + 1, 1)};
    for (; *reader.at; pass(&reader, MT_MARK_END))
        read_commands(&reader);
    /* Backwards, so that in `a={item}; b=$a; ((b))` the use of b reaches the item. */
    for (size_t i = reader.assignments.count; i-- > 0;) {
        const struct assignment *assignment = &reader.assignments.at[i];
        if (is_in(&reader.integers, assignment->name))
            require(&reader, assignment->value, MT_RULE_NUMBER);
        else if (is_in(&reader.evaluated, assignment->name))
            require(&reader, assignment->value, MT_RULE_NO_CODE);
    }
    mt_map_release(&reader.evaluated);
    mt_map_release(&reader.integers);
    mt_map_release(&reader.associative);
    MT_RELEASE(reader.assignments);
    if (!reader.is_too_deep)
        return reader.rules;
    free(reader.rules);
    return NULL;
}
