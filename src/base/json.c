#include "base/json.h"

#include "base/map.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

struct validator {
    char *at;
    const char *cause;
};

static bool reject(struct validator *scan, const char *cause) {
    scan->cause = *scan->at ? cause : "the file ends too early: a bracket or a quote is still open";
    return false;
}

static bool is_space(char c) {
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static void blank_until(struct validator *scan, const char *end) {
    for (; scan->at < end; scan->at++)
        if (!is_space(*scan->at))
            *scan->at = ' ';
}

static void skip_spaces_and_comments(struct validator *scan) {
    for (;;) {
        while (is_space(*scan->at))
            scan->at++;
        if (scan->at[0] != '/' && scan->at[0] != '#')
            return;
        const char *closing =
            mt_text_starts_with(scan->at, "/*") ? strstr(scan->at + 2, "*/") : NULL;
        if (closing)
            blank_until(scan, closing + 2);
        else if (scan->at[0] == '#' || scan->at[1] == '/')
            blank_until(scan, scan->at + strcspn(scan->at, "\r\n"));
        else
            return;
    }
}

/* The value of the \uXXXX at `text`, or -1. */
static long escaped_unit(const char *text) {
    if (text[0] != '\\' || text[1] != 'u')
        return -1;
    char digits[5] = {0};
    for (int i = 0; i < 4; i++) {
        digits[i] = text[2 + i];
        if (!isxdigit((unsigned char)digits[i]))
            return -1;
    }
    return strtol(digits, NULL, 16);
}

static bool check_escape(struct validator *scan) {
    if (scan->at[1] && strchr("\"\\/bfnrt", scan->at[1])) {
        scan->at += 2;
        return true;
    }
    long unit = escaped_unit(scan->at);
    if (unit < 0)
        return reject(scan, "not a valid escape; write a backslash as \\\\");
    if (unit == 0)
        return reject(scan, "\\u0000 cannot stand in a command, a path or a name");
    if (unit >= 0xd800 && unit < 0xe000) {
        long low = escaped_unit(scan->at + 6);
        if (unit >= 0xdc00 || low < 0xdc00 || low >= 0xe000)
            return reject(scan, "a \\u escape holds half of a surrogate pair");
        scan->at += 6;
    }
    scan->at += 6;
    return true;
}

static bool check_string(struct validator *scan) {
    scan->at++;
    while (*scan->at != '"') {
        uint8_t byte = (uint8_t)*scan->at;
        if (byte == '\n' || byte == '\r')
            return reject(scan, "the line ends inside a string: close the quote, or write \\n");
        if (byte < 0x20)
            return reject(scan, "a control character inside a string; write a tab as \\t");
        if (byte == '\\') {
            if (!check_escape(scan))
                return false;
            continue;
        }
        size_t length = byte < 0x80 ? 1 : mt_text_character_length(scan->at);
        if (length == 0)
            return reject(scan, "not valid UTF-8; save the file as UTF-8");
        scan->at += length;
    }
    scan->at++;
    return true;
}

static bool skip_digits(struct validator *scan) {
    const char *start = scan->at;
    while (isdigit((unsigned char)*scan->at))
        scan->at++;
    return scan->at > start || reject(scan, "expected a digit");
}

static bool check_number(struct validator *scan) {
    enum { LONGEST_FOR_CJSON = 63 };
    const char *start = scan->at;
    scan->at += *scan->at == '-';
    if (scan->at[0] == '0' && isdigit((unsigned char)scan->at[1]))
        return reject(scan, "a number cannot start with 0; put it in quotes to keep the zeros");
    if (!skip_digits(scan))
        return false;
    if (*scan->at == '.') {
        scan->at++;
        if (!skip_digits(scan))
            return false;
    }
    if (*scan->at == 'e' || *scan->at == 'E') {
        scan->at += 1 + (scan->at[1] == '+' || scan->at[1] == '-');
        if (!skip_digits(scan))
            return false;
    }
    return scan->at - start <= LONGEST_FOR_CJSON || reject(scan, "the number has too many digits");
}

static bool reject_unquoted(struct validator *scan, const char *otherwise) {
    if (*scan->at == '\'' || mt_text_starts_with(scan->at, "\xe2\x80"))
        return reject(scan, "JSON needs straight double quotes (\")");
    if (*scan->at == '/' && scan->at[1] == '*')
        return reject(scan, "the comment is never closed");
    return reject(scan, otherwise);
}

static bool check_key(struct validator *scan) {
    if (*scan->at != '"')
        return reject_unquoted(scan, "expected a key in double quotes");
    if (!check_string(scan))
        return false;
    skip_spaces_and_comments(scan);
    if (*scan->at != ':')
        return reject(scan, "expected ':' after the key");
    scan->at++;
    skip_spaces_and_comments(scan);
    return true;
}

static bool check_value(struct validator *scan, int depth);

static bool check_container(struct validator *scan, int depth) {
    if (depth == MT_JSON_MAX_DEPTH)
        return reject(scan, "nested more than 64 levels deep");
    char closer = *scan->at++ == '{' ? '}' : ']';
    skip_spaces_and_comments(scan);
    while (*scan->at != closer) {
        if ((closer == '}' && !check_key(scan)) || !check_value(scan, depth + 1))
            return false;
        skip_spaces_and_comments(scan);
        if (*scan->at == closer)
            break;
        if (*scan->at != ',')
            return reject(scan, closer == '}' ? "expected ',' or '}'" : "expected ',' or ']'");
        char *comma = scan->at++;
        skip_spaces_and_comments(scan);
        if (*scan->at == closer)
            *comma = ' ';
    }
    scan->at++;
    return true;
}

static bool check_value(struct validator *scan, int depth) {
    static const char *const literals[] = {"true", "false", "null"};
    if (*scan->at == '{' || *scan->at == '[')
        return check_container(scan, depth);
    if (*scan->at == '"')
        return check_string(scan);
    if (*scan->at == '-' || isdigit((unsigned char)*scan->at))
        return check_number(scan);
    for (size_t i = 0; i < MT_COUNT_OF(literals); i++) {
        if (mt_text_starts_with(scan->at, literals[i])) {
            scan->at += strlen(literals[i]);
            return true;
        }
    }
    return reject_unquoted(scan, "expected a value; text goes in double quotes");
}

static const char *fail_with_place(const char *text, struct validator scan,
                                   struct mt_error *error) {
    size_t line = 1, column = 1;
    for (const char *c = text; c < scan.at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);
    }
    mt_error_set(error, "%zu:%zu: bad JSON: %s", line, column, scan.cause);
    return NULL;
}

const char *mt_json_validate(char *text, struct mt_error *error) {
    struct validator scan = {.at = text, .cause = "the file is empty"};
    skip_spaces_and_comments(&scan);
    const char *top = scan.at;
    if (*top != '\0' && check_value(&scan, 0)) {
        skip_spaces_and_comments(&scan);
        if (*scan.at == '\0')
            return top;
        scan.cause = "more text follows the end of the JSON document";
    }
    return fail_with_place(text, scan, error);
}

const char *mt_json_validate_sequence(char *text, struct mt_error *error) {
    struct validator scan = {.at = text, .cause = "the file is empty"};
    skip_spaces_and_comments(&scan);
    for (const char *first = scan.at; *scan.at != '\0';) {
        if (!strchr("{[\"", *scan.at)) {
            reject_unquoted(&scan, "expected an object, or text in double quotes");
            break;
        }
        if (!check_value(&scan, 0))
            break;
        skip_spaces_and_comments(&scan);
        scan.at += *scan.at == ',';
        skip_spaces_and_comments(&scan);
        if (*scan.at == '\0')
            return first;
    }
    return fail_with_place(text, scan, error);
}

static const char *after_string(const char *at) {
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at + 1;
}

static const char *after_value(const char *at) {
    if (!strchr("\"{[", *at))
        return at + strcspn(at, ",]} \t\r\n");
    int depth = 0;
    do {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? after_string(at) : at + 1;
    } while (depth > 0);
    return at;
}

static const char *after_separators(const char *at) {
    while (is_space(*at) || *at == ',' || *at == ':')
        at++;
    return at;
}

struct mt_json_walk mt_json_enter(const char *container) {
    return (struct mt_json_walk){.next = container + 1, .is_object = *container == '{'};
}

struct mt_json_walk mt_json_enter_sequence(const char *first) {
    return (struct mt_json_walk){.next = first};
}

bool mt_json_step(struct mt_json_walk *walk) {
    const char *at = after_separators(walk->next);
    if (*at == '}' || *at == ']' || *at == '\0')
        return false;
    walk->key = walk->is_object ? at : NULL;
    walk->value = walk->is_object ? after_separators(after_string(at)) : at;
    walk->next = after_value(walk->value);
    return true;
}

static void *allocate_or_exit(size_t size) {
    return mt_realloc(NULL, size, 1);
}

/* cJSON keeps only a number's value. The numbers of a tree stand in the text in the same order. */
static const char *keep_digits(cJSON *node, const char *at) {
    for (; node; node = node->next) {
        if (!cJSON_IsNumber(node)) {
            at = keep_digits(node->child, at);
            continue;
        }
        while (*at != '-' && !isdigit((unsigned char)*at))
            at = *at == '"' ? after_string(at) : at + 1;
        const char *end = after_value(at);
        node->valuestring = mt_strndup(at, (size_t)(end - at));
        at = end;
    }
    return at;
}

cJSON *mt_json_parse(const char *value) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate_or_exit, free});
    cJSON *tree = cJSON_ParseWithLength(value, (size_t)(after_value(value) - value));
    MT_ASSERT(tree);
    keep_digits(tree, value);
    return tree;
}

struct mt_digits mt_json_digits(double number) {
    struct mt_digits digits;
    for (int count = number == floor(number) ? 17 : 15; count <= 17; count++) {
        snprintf(digits.text, sizeof digits.text, "%.*g", count, number);
        if (strtod(digits.text, NULL) == number)
            break;
    }
    return digits;
}

const char *mt_json_locate(const char *object, const char *key) {
    const char *place = object;
    if (*object != '{')
        return place;
    for (struct mt_json_walk walk = mt_json_enter(object); mt_json_step(&walk);) {
        cJSON *name = mt_json_parse(walk.key);
        if (strcmp(name->valuestring, key) == 0)
            place = walk.key;
        cJSON_Delete(name);
    }
    return place;
}

const char *mt_json_repeated_key(const cJSON *object) {
    struct mt_names seen = {0};
    const cJSON *member = object->child;
    for (uint32_t i = 0; member && mt_names_intern(&seen, member->string) == i; i++)
        member = member->next;
    mt_names_release(&seen);
    return member ? member->string : NULL;
}

const char *mt_json_kind(const cJSON *value) {
    if (cJSON_IsString(value))
        return "text";
    if (cJSON_IsNumber(value))
        return "a number";
    if (cJSON_IsArray(value))
        return "a list";
    if (cJSON_IsObject(value))
        return "an object";
    return cJSON_IsNull(value) ? "null" : "true or false";
}
