/* Tells the format of a file. Any text could be a list of commands, so a file is taken for one only
 * if it is nothing else. A broken file of another format must still reach the reader that can say
 * what is wrong with it. */
#include "base/text.h"
#include "formats/readers.h"
#include "formats/sbatch_options.h"

#include <ctype.h>
#include <string.h>

static bool is_key(const char *at, const char *quoted) {
    if (!mt_text_starts_with(at, quoted))
        return false;
    at += strlen(quoted);
    return at[strspn(at, " \t\r\n")] == ':';
}

/* The last character of the JSON string or comment that starts at `at`; else `at`. */
static const char *end_of_token(const char *at) {
    if (mt_text_starts_with(at, "//") || *at == '#')
        return at + strcspn(at, "\r\n");
    if (mt_text_starts_with(at, "/*")) {
        const char *end = strstr(at + 2, "*/");
        return end ? end + 1 : at + strlen(at);
    }
    if (*at == '"')
        for (at++; *at && *at != '"'; at++)
            at += at[0] == '\\' && at[1];
    return at;
}

static const char *skip_json_comments(const char *at) {
    while (*(at = mt_text_skip_comments(at)) == '/' && (at[1] == '/' || at[1] == '*')) {
        at = end_of_token(at);
        at += *at != '\0';
    }
    return at;
}

/* Whether the bracket starts a shell command, such as `{ a; b; } > log` or `[ -e out ] || make`. */
static bool is_shell_bracket(const char *at) {
    size_t brackets = *at == '{' ? 1 : strspn(at, "[");
    if (brackets > 2 || !isblank((unsigned char)at[brackets]))
        return false;
    const char *word = at + brackets + strspn(at + brackets, " \t");
    if (*at == '[' && *word && strchr("-!$", *word))
        return true;
    for (; *at && !strchr("\r\n", *at); at += *at != '\0') {
        const char *next = strchr("];&", *at) ? at + 1 + strspn(at + 1, " \t") : "";
        if (*next && strchr(*at == ']' ? "&|;" : "}", *next))
            return true;
        at = *at == '"' ? end_of_token(at) : at;
    }
    return false;
}

/* The text may be malformed, so this only looks for keys at the top level's depth. */
static enum mt_format format_of_object(const char *path, const char *at) {
    bool names_command = false;
    int depth = 0;
    do {
        if (depth == 1 && (is_key(at, "\"tasks\"") || is_key(at, "\"workflow\"")))
            return at[1] == 'w' ? MT_FORMAT_WFFORMAT : MT_FORMAT_JSON;
        names_command |= depth == 1 && (is_key(at, "\"command\"") || is_key(at, "\"call\""));
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = end_of_token(at);
        at += *at != '\0';
    } while (*at && depth > 0);
    at = skip_json_comments(at);
    at = skip_json_comments(at + (*at == ','));
    bool is_sequence = *at == '{' || (*at == '"' && names_command);
    return is_sequence || (names_command && !mt_text_has_extension(path, "json")) ||
                   mt_text_has_extension(path, "jsonl")
               ? MT_FORMAT_JSON_LINES
               : MT_FORMAT_JSON;
}

/* What a backslash joins to a command may look like anything, so it is passed over. */
static const char *next_line(const char *line) {
    const char *end = line + strcspn(line, "\r\n");
    while (*end && end > line && end[-1] == '\\') {
        line = end + 1 + (end[0] == '\r' && end[1] == '\n');
        end = line + strcspn(line, "\r\n");
    }
    return mt_text_skip_comments(end);
}

/* Whether the first lines are JSON strings, and not commands such as `"my program" input`. */
static bool starts_with_json_strings(const char *line) {
    for (; *line == '"'; line = next_line(line)) {
        const char *end = end_of_token(line);
        if (*end != '"' || !strchr("\r\n", end[1 + strspn(end + 1, " \t,")]))
            return false;
    }
    return *line == '\0' || (*line == '{' && !is_shell_bracket(line));
}

static bool has_dag_record(const char *line) {
    for (; *line; line = next_line(line))
        if ((mt_text_starts_with(line, "TASK") || mt_text_starts_with(line, "EDGE")) &&
            isblank((unsigned char)line[4]))
            return true;
    return false;
}

static bool has_gpu_trace_header(const char *line) {
    for (; *line; line = next_line(line))
        if (mt_is_gpu_trace_header(line))
            return true;
    return false;
}

/* Whether the line starts XML. A command such as `<input sort` cannot end in >. */
static bool is_xml(const char *line) {
    const char *end = line + strcspn(line, "\r\n");
    while (end > line && isblank((unsigned char)end[-1]))
        end--;
    const char *name_end = line + strcspn(line, " \t\r\n>");
    return *line == '<' && (line[1] == '?' || line[1] == '!' || end[-1] == '>' ||
                            (name_end - line > 4 && mt_text_starts_with(name_end - 4, "adag")));
}

static bool is_row_of_numbers(const char *line) {
    size_t length = strcspn(line, "\r\n");
    return isdigit((unsigned char)*line) && strspn(line, "0123456789-. \t") == length &&
           strcspn(line, " \t") < length;
}

static enum mt_format format_by_name(const char *path) {
    static const struct {
        const char *extension;
        enum mt_format format;
    } table[] = {{"json", MT_FORMAT_JSON},
                 {"jsonl", MT_FORMAT_JSON_LINES},
                 {"ndjson", MT_FORMAT_JSON_LINES},
                 {"xml", MT_FORMAT_DAX},
                 {"dax", MT_FORMAT_DAX},
                 {"dag", MT_FORMAT_DAG},
                 {"csv", MT_FORMAT_GPU_TRACE},
                 {"tsv", MT_FORMAT_GPU_TRACE},
                 {"swf", MT_FORMAT_SWF}};
    for (size_t i = 0; i < MT_COUNT_OF(table); i++)
        if (mt_text_has_extension(path, table[i].extension))
            return table[i].format;
    return MT_FORMAT_COMMANDS;
}

enum mt_format mt_format_of(const char *path, const char *text) {
    const char *first = mt_text_skip_comments(text), *value = skip_json_comments(first);
    if (mt_is_sbatch_script(text))
        return MT_FORMAT_SBATCH;
    if (is_xml(first))
        return MT_FORMAT_DAX;
    if ((*value == '{' || *value == '[') && !is_shell_bracket(value))
        return *value == '{' ? format_of_object(path, value) : MT_FORMAT_JSON;
    if (*value == '"' && starts_with_json_strings(value))
        return MT_FORMAT_JSON_LINES;
    if (has_dag_record(first))
        return MT_FORMAT_DAG;
    if (has_gpu_trace_header(first))
        return MT_FORMAT_GPU_TRACE;
    if (*first == ';' || is_row_of_numbers(first) || is_row_of_numbers(next_line(first)))
        return MT_FORMAT_SWF;
    enum mt_format named = format_by_name(path);
    /* A command may start with //, but not with a word that ends there. */
    bool has_json_comment = value != first && (first[1] == '*' || !isalnum((uint8_t)first[2]));
    return named == MT_FORMAT_COMMANDS && has_json_comment ? MT_FORMAT_JSON : named;
}
