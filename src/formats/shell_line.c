#include "formats/shell_line.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define WORD_ENDS " \t;&|<>()`"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

enum { DEEPEST = 64, ANSI_QUOTE = '$' /* stands for the end of bash's $'...' */ };

struct scan {
    const char *at;
    char closers[DEEPEST + 1]; /* of the quotes and brackets that are open, from index 1 */
    int depth, open_blocks;
    bool expects_command, is_compound, has_here_document, ends_in_escaped_blank;
    enum { FINISHED, AWAITS_MORE, IN_BACKGROUND } ending; /* if the line stopped here */
    char last;                                            /* of those that are not quoted */
};

static bool is_one_of(const char *word, const char *list) {
    size_t length = strcspn(word, WORD_ENDS);
    for (const char *at = list; length > 0 && (at = strchr(at, *word)); at++)
        if ((at == list || at[-1] == ' ') && strncmp(word, at, length) == 0 &&
            (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

static void open_until(struct scan *scan, char closer) {
    if (scan->depth < DEEPEST)
        scan->closers[++scan->depth] = closer;
    scan->expects_command = closer == ')' || closer == '`';
}

static void note_command_word(struct scan *scan) {
    scan->open_blocks += is_one_of(scan->at, "if for select while until case {") -
                         is_one_of(scan->at, "fi done esac }");
    scan->expects_command =
        is_one_of(scan->at, "if then elif else while until do { ! fi done esac }");
    if (scan->expects_command)
        scan->at += strcspn(scan->at, WORD_ENDS) - 1;
}

static void step_unquoted(struct scan *scan) {
    char c = *scan->at;
    if (c == '$' && scan->at[1] == '\'') {
        scan->at++;
        open_until(scan, ANSI_QUOTE);
    } else if (c == '\'' || c == '"' || c == '(') {
        open_until(scan, (char)(c == '(' ? ')' : c));
    } else if (strchr(";&|)", c)) {
        scan->is_compound |= scan->depth == 0;
        scan->expects_command = true;
    } else if (c == '<' && mt_text_starts_with(scan->at, "<<<")) {
        scan->at += 2;
    } else if (c == '<' && scan->at[1] == '<') {
        scan->has_here_document |= scan->depth < 2; /* else a shift in $(( )) */
    } else if (scan->expects_command && !isblank((unsigned char)c)) {
        note_command_word(scan);
    }
    if (c == '|' || (c == '&' && (scan->last == '&' || scan->last == '|')))
        scan->ending = AWAITS_MORE;
    else if (!isblank((unsigned char)c))
        scan->ending = c == '&' ? IN_BACKGROUND : FINISHED;
    scan->last = c;
}

static const char *unfinished(struct scan *scan) {
    for (const char *line = scan->at; *scan->at; scan->at++) {
        char c = *scan->at, closer = scan->closers[scan->depth];
        if (!scan->expects_command && (isalnum((unsigned char)c) || c == ' ')) {
            scan->last = c;
        } else if (c == (closer == ANSI_QUOTE ? '\'' : closer)) {
            scan->depth--;
            scan->expects_command = c == ')' && scan->at[-1] == '('; /* name() { */
            scan->ending = FINISHED;
        } else if (closer == '\'' || (closer == ANSI_QUOTE && c != '\\')) {
            continue;
        } else if (c == '\\') {
            scan->ends_in_escaped_blank = scan->at > line && isblank((unsigned char)scan->at[-1]) &&
                                          isblank((unsigned char)scan->at[1]) && !scan->at[2];
            scan->at += scan->at[1] != '\0';
            scan->expects_command = false;
            scan->ending = FINISHED;
        } else if (c == '`' || (c == '$' && scan->at[1] && strchr("({[", scan->at[1]))) {
            scan->at += c == '$';
            open_until(scan, (char)(c == '`'           ? '`'
                                    : *scan->at == '(' ? ')'
                                    : *scan->at == '{' ? '}'
                                                       : ']'));
        } else if (closer == '}' || closer == ']') {
            if (c == '"' || (c == '\'' && scan->closers[scan->depth - 1] != '"'))
                open_until(scan, c);
        } else if (closer != '"' && c == '#' && scan->at > line && strchr(" \t;", scan->at[-1])) {
            break;
        } else if (closer != '"' && mt_text_starts_with(scan->at, MT_NO_BREAK_SPACE)) {
            return "the line holds a no-break space, as text from a web page does";
        } else if (closer != '"') {
            step_unquoted(scan);
        }
    }
    if (scan->depth > 0)
        return strchr(")}]", scan->closers[scan->depth]) ? "a bracket is not closed on its line"
                                                         : "a quote is not closed on its line";
    if (scan->has_here_document)
        return "a here-document takes several lines";
    if (scan->ends_in_escaped_blank)
        return "a space follows the backslash at the end of the line, so it does not join the next";
    return scan->ending == AWAITS_MORE ? "the line ends in |, && or ||" : NULL;
}

static bool is_lone_assignment(const char *line) {
    size_t name_length = strspn(line, NAME_CHARACTERS);
    if (name_length == 0 || line[name_length] != '=')
        return false;
    const char *value = line + name_length + 1, *end = NULL;
    if (*value == '"' || *value == '\'' || *value == '`')
        end = strchr(value + 1, *value);
    else if (mt_text_starts_with(value, "$("))
        end = strchr(value, ')');
    end = end ? end : value;
    return *mt_text_skip_comments(end + strcspn(end, " \t")) == '\0';
}

static const char *foreign(const char *line) {
    size_t length = strcspn(line, " \t");
    if (is_one_of(line, "- ---") || (length > 1 && line[length - 1] == ':' && line[0] != '"'))
        return "the line looks like YAML";
    if (line[0] == '[' && line[1] != '[' && length > 1)
        return "the line looks like JSON or a section of settings";
    const char *closing = line[0] == '"' ? strchr(line + 1, '"') : NULL;
    if ((line[0] == '{' && line[1] == '"') || (closing && closing[1] == ':'))
        return "the line looks like a piece of JSON";
    if (memchr(line, '\x1b', length))
        return "the line holds a terminal's colour codes";
    if (line[strcspn(line, WORD_ENDS "={$,")] == ',' && !memchr(line, '/', strcspn(line, ",")))
        return "the line looks like a row of a table, which a job file takes under \"items_from\"";
    return NULL;
}

static bool only_prepares(const char *line) {
    return is_one_of(line, "cd pushd export set unset source . umask ulimit") ||
           mt_text_starts_with(line, "module load ") ||
           mt_text_starts_with(line, "conda activate ") || is_lone_assignment(line);
}

struct mt_shell_line mt_shell_line_examine(const char *line) {
    struct scan scan = {.at = line, .expects_command = true};
    const char *open_end = unfinished(&scan), *objection = foreign(line);
    bool goes_on = is_one_of(line, "then elif else fi do done esac }") || *line == ')';
    if (goes_on)
        objection = "the line goes on with what an earlier one began";
    return (struct mt_shell_line){.objection = objection ? objection : open_end,
                                  .opens_block = scan.open_blocks > 0,
                                  .closes_block = goes_on || scan.open_blocks < 0,
                                  .only_prepares = !scan.is_compound && only_prepares(line),
                                  .is_in_background = scan.ending == IN_BACKGROUND};
}

bool mt_shell_line_goes_on(const char *line, char *quote) {
    for (const char *at = line; *at; at++) {
        if (*at == '\\' && !at[1])
            return true;
        if (*at == '\\' && *quote != '\'')
            at++;
        else if (*quote ? *at == *quote : *at == '\'' || *at == '"')
            *quote = (char)(*quote ? 0 : *at);
        else if (!*quote && *at == '#' && (at == line || strchr(" \t;", at[-1])))
            break;
    }
    return false;
}
