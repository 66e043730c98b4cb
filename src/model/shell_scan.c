#include "model/shell_scan.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_LOOK_AHEAD = 4096 };

enum context {
    BARE,         /* the top level, and ( ) */
    SUBSTITUTION, /* $( ) */
    BACKTICKS,
    CASE,               /* up to esac: a ) ends a pattern here */
    ARITHMETIC_COMMAND, /* one for each bracket of (( )) */
    ARITHMETIC,         /* one for each bracket of $(( )) */
    SINGLE_QUOTES,
    ANSI_QUOTES,
    DOUBLE_QUOTES,
    PARAMETER,    /* ${ } in double quotes */
    INNER_QUOTES, /* double quotes in that */
    COMMENT,
    HERE_DOCUMENT,
    QUOTED_HERE_DOCUMENT,
};

static const struct {
    enum mt_quoting quoting;
    char closer, mark;
    bool is_code; /* its operators and blanks count */
} contexts[] = {
    [BARE] = {MT_UNQUOTED, ')', 0, true},
    [SUBSTITUTION] = {MT_UNQUOTED, ')', MT_MARK_COMMANDS, true},
    [BACKTICKS] = {MT_UNQUOTED, '`', MT_MARK_COMMANDS, true},
    [CASE] = {MT_UNQUOTED, 0, 0, true},
    [ARITHMETIC_COMMAND] = {MT_UNQUOTED, ')', MT_MARK_ARITHMETIC, true},
    [ARITHMETIC] = {MT_IN_ARITHMETIC, ')', MT_MARK_ARITHMETIC, false},
    [SINGLE_QUOTES] = {MT_IN_SINGLE_QUOTES, '\'', 0, false},
    [ANSI_QUOTES] = {MT_IN_ANSI_QUOTES, '\'', 0, false},
    [DOUBLE_QUOTES] = {MT_IN_DOUBLE_QUOTES, '"', 0, false},
    [PARAMETER] = {MT_IN_DOUBLE_QUOTES, '}', 0, false},
    [INNER_QUOTES] = {MT_UNQUOTED, '"', 0, false},
    [COMMENT] = {MT_UNQUOTED, 0, 0, false},
    [HERE_DOCUMENT] = {MT_IN_DOUBLE_QUOTES, 0, 0, false},
    [QUOTED_HERE_DOCUMENT] = {MT_IN_QUOTED_DOCUMENT, 0, 0, false},
};

struct here_document {
    char *delimiter;
    bool is_quoted, strips_tabs;
};

struct scanner {
    const char *script, *at;
    bool has_columns, follows_backslash;
    struct mt_shell_scan result;
    MT_VEC(enum context) stack;
    MT_VEC(struct here_document) documents;
    size_t next_document;
};

static void add_to_outline(struct scanner *shell, char c) {
    MT_PUSH(shell->result.outline, (uint8_t)c);
}

/* Moves past a character, which the outline keeps unless it is among `plain`. */
static void take(struct scanner *shell, const char *plain) {
    char c = *shell->at++;
    add_to_outline(shell,
                   (char)((uint8_t)c <= MT_MARK_QUOTED_DOLLAR || strchr(plain, c) ? '.' : c));
}

static void enter(struct scanner *shell, enum context context, size_t length) {
    MT_PUSH(shell->stack, context);
    if (contexts[context].mark)
        add_to_outline(shell, contexts[context].mark);
    shell->at += length;
}

static void leave(struct scanner *shell, size_t length) {
    enum context context = MT_LAST(shell->stack);
    if (contexts[context].mark)
        add_to_outline(shell, MT_MARK_END);
    else if (context == BARE || context == PARAMETER)
        add_to_outline(shell, contexts[context].closer);
    shell->stack.count -= shell->stack.count > 1;
    shell->at += length;
}

static void announce_document(struct scanner *shell) {
    struct here_document document = {.strips_tabs = shell->at[2] == '-'};
    shell->at += 2U + document.strips_tabs;
    shell->at += strspn(shell->at, " \t");
    mt_buf delimiter = {0};
    for (char c, quote = 0; (c = *shell->at) && (quote || !strchr(MT_WORD_ENDS, c)); shell->at++) {
        document.is_quoted |= strchr("'\"\\", c) != NULL;
        if (c == quote)
            quote = 0;
        else if (!quote && (c == '\'' || c == '"'))
            quote = c;
        else if (!quote && c == '\\' && shell->at[1])
            mt_buf_add(&delimiter, ++shell->at, 1);
        else
            mt_buf_add(&delimiter, &c, 1);
    }
    document.delimiter = mt_buf_text(&delimiter);
    MT_PUSH(shell->documents, document);
}

/* At a newline that is bare or in a here-document: a document's body may start or end here. In the
 * outline, a body is the one word after a <. */
static void cross_line(struct scanner *shell, bool in_document) {
    if (in_document)
        shell->stack.count--;
    shell->at++;
    while (shell->next_document < shell->documents.count) {
        const struct here_document *document = &shell->documents.at[shell->next_document];
        const char *line = shell->at + (document->strips_tabs ? strspn(shell->at, "\t") : 0);
        const char *end = strchrnul(line, '\n');
        if (line + strlen(document->delimiter) != end ||
            !mt_text_starts_with(line, document->delimiter)) {
            MT_PUSH(shell->stack, document->is_quoted ? QUOTED_HERE_DOCUMENT : HERE_DOCUMENT);
            mt_buf_add_text(&shell->result.outline, in_document ? "." : "<.");
            return;
        }
        shell->at = end + (*end != '\0');
        shell->next_document++;
    }
    add_to_outline(shell, '\n');
}

/* Whether the (( before `at` opens arithmetic. In `((cd a; b) | c)` it opens two subshells. */
static bool is_arithmetic(const char *at) {
    for (size_t i = 0, depth = 0; at[i] && i < LONGEST_LOOK_AHEAD; i++) {
        depth += at[i] == '(';
        if (at[i] == ')' && depth-- == 0)
            return at[i + 1] == ')';
    }
    return true;
}

static void step_backslash(struct scanner *shell, enum context context) {
    shell->at++;
    if (!contexts[context].is_code && mt_placeholder_at(shell->at, shell->has_columns).length > 0)
        shell->follows_backslash = true;
    else if (*shell->at == '\n')
        shell->at++;
    else if (*shell->at)
        take(shell, MT_WORD_ENDS "${}[]");
}

/* Escapes and substitutions, which work alike bare, in double quotes and in a here-document. */
static void step_expanding(struct scanner *shell, enum context context) {
    if (*shell->at == '\\') {
        step_backslash(shell, context);
    } else if (mt_text_starts_with(shell->at, "$$")) {
        shell->at++;
        take(shell, "$");
    } else if (mt_text_starts_with(shell->at, "$((") && is_arithmetic(shell->at + 3)) {
        enter(shell, ARITHMETIC, 2);
        enter(shell, ARITHMETIC, 1);
    } else if (mt_text_starts_with(shell->at, "$(")) {
        enter(shell, SUBSTITUTION, 2);
    } else if (*shell->at == '`') {
        enter(shell, BACKTICKS, 1);
    } else if (mt_text_starts_with(shell->at, "${")) {
        add_to_outline(shell, contexts[context].is_code ? '$' : MT_MARK_QUOTED_DOLLAR);
        add_to_outline(shell, '{');
        shell->at += 2;
        if (context == DOUBLE_QUOTES || context == PARAMETER || context == INNER_QUOTES)
            enter(shell, PARAMETER, 0);
    } else {
        take(shell, contexts[context].is_code ? "" : MT_WORD_ENDS);
    }
}

/* A reserved word counts only where a command can start. */
static bool at_reserved_word(const struct scanner *shell, const char *word) {
    static const char *const leaders[] = {"do",    "then",  "else", "if", "elif",
                                          "while", "until", "{",    "!"};
    if (!mt_text_starts_with(shell->at, word) || !strchr(MT_WORD_ENDS, shell->at[strlen(word)]))
        return false;
    const char *end = shell->at;
    while (end > shell->script && strchr(" \t", end[-1]))
        end--;
    const char *start = end;
    while (start > shell->script && !strchr(MT_WORD_ENDS, start[-1]))
        start--;
    for (size_t i = 0; end < shell->at && i < MT_COUNT_OF(leaders); i++)
        if (start + strlen(leaders[i]) == end && mt_text_starts_with(start, leaders[i]))
            return true;
    return start == end;
}

static void step_command(struct scanner *shell, enum context context) {
    char c = *shell->at;
    bool starts_word = shell->at == shell->script || strchr(" \t\n;&|(", shell->at[-1]);
    if (c == '(' && shell->at[1] == '(' && (starts_word || isalpha((uint8_t)shell->at[-1])) &&
        is_arithmetic(shell->at + 2)) {
        enter(shell, ARITHMETIC_COMMAND, 1);
    } else if (c == '(') {
        take(shell, "");
        enter(shell, BARE, 0);
    } else if (at_reserved_word(shell, "case")) {
        mt_buf_add_text(&shell->result.outline, "case");
        enter(shell, CASE, 4);
    } else if (context == CASE && at_reserved_word(shell, "esac")) {
        leave(shell, 4);
    } else if (c == '#' && starts_word) {
        enter(shell, COMMENT, 1);
    } else if (mt_text_starts_with(shell->at, "<<<")) {
        shell->at += 2;
        take(shell, "");
    } else if (mt_text_starts_with(shell->at, "<<")) {
        announce_document(shell);
    } else if (c == '\n') {
        cross_line(shell, false);
    } else {
        step_expanding(shell, context);
    }
}

static void step_code(struct scanner *shell, enum context context) {
    if (*shell->at == '\'' || *shell->at == '"')
        enter(shell, *shell->at == '"' ? DOUBLE_QUOTES : SINGLE_QUOTES, 1);
    else if (mt_text_starts_with(shell->at, "$'"))
        enter(shell, ANSI_QUOTES, 2);
    else if (context == ARITHMETIC_COMMAND)
        step_expanding(shell, context);
    else
        step_command(shell, context);
}

static void step_literal(struct scanner *shell, enum context context) {
    if (*shell->at == '\\' && context == ANSI_QUOTES) {
        step_backslash(shell, context);
        return;
    }
    shell->at += mt_text_starts_with(shell->at, "${"); /* ${item} is no placeholder */
    if (context == COMMENT)
        shell->at++;
    else
        take(shell, MT_WORD_ENDS "$");
}

static void step(struct scanner *shell, enum context context) {
    char c = *shell->at;
    if (c == contexts[context].closer)
        leave(shell, 1);
    else if (c == '(' && contexts[context].mark == MT_MARK_ARITHMETIC)
        enter(shell, context, 1);
    else if (contexts[context].is_code)
        step_code(shell, context);
    else if (context == COMMENT &&
             (c == '\n' || (c == '`' && shell->stack.at[shell->stack.count - 2] == BACKTICKS)))
        leave(shell, 0);
    else if (c == '\n' && (context == HERE_DOCUMENT || context == QUOTED_HERE_DOCUMENT))
        cross_line(shell, true);
    else if (c == '"' && context == PARAMETER)
        enter(shell, INNER_QUOTES, 1);
    else if (context == SINGLE_QUOTES || context == ANSI_QUOTES || context == COMMENT ||
             context == QUOTED_HERE_DOCUMENT)
        step_literal(shell, context);
    else
        step_expanding(shell, context);
}

static struct mt_shell_scan find_sites(const char *script, bool has_columns, bool has_escapes) {
    struct scanner shell = {.script = script, .at = script, .has_columns = has_columns};
    MT_PUSH(shell.stack, BARE);
    while (*shell.at) {
        enum context context = MT_LAST(shell.stack);
        struct mt_placeholder_match match = mt_placeholder_at(shell.at, has_columns);
        if (match.length == 0 || context == COMMENT || (match.is_escaped && !has_escapes)) {
            step(&shell, context);
            continue;
        }
        MT_PUSH(shell.result.sites,
                (struct mt_shell_position){shell.at, match, contexts[context].quoting,
                                           shell.follows_backslash, shell.result.outline.count});
        add_to_outline(&shell, MT_MARK_SITE);
        shell.follows_backslash = false;
        shell.at += match.length;
    }
    MT_EACH (document, shell.documents)
        free(document->delimiter);
    MT_RELEASE(shell.documents);
    MT_RELEASE(shell.stack);
    return shell.result;
}

struct mt_shell_scan mt_shell_scan(const char *script, bool has_columns) {
    return find_sites(script, has_columns, true);
}

struct mt_shell_scan mt_shell_scan_plain(const char *script) {
    return find_sites(script, false, false);
}

void mt_shell_scan_release(struct mt_shell_scan *scan) {
    MT_RELEASE(scan->sites);
    MT_RELEASE(scan->outline);
}
