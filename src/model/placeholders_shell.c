/* Follows a script's quoting just far enough to know how a variable must be written at each
 * placeholder. A wrong guess can split a word, but never pastes an item into the script. */
#include "base/text.h"
#include "model/placeholders.h"

#include <ctype.h>
#include <string.h>

#define WORD_ENDS " \t\n;&|<>()`"

enum context {
    BARE, /* the top level, ( ) and $( ) */
    BACKTICKS,
    CASE, /* up to esac: a ) ends a pattern here */
    SINGLE_QUOTES,
    DOUBLE_QUOTES,
    ARITHMETIC,
    COMMENT,
    HERE_DOCUMENT,
    QUOTED_HERE_DOCUMENT,
};

struct here_document {
    char *delimiter;
    bool is_quoted, strips_tabs;
};

struct rewriter {
    const char *script, *at;
    mt_buf *out;
    struct mt_item_use *use; /* NULL: placeholders are escaped, not replaced */
    MT_VEC(enum context) stack;
    MT_VEC(struct here_document) documents;
    size_t next_document;
};

static bool is_unquoted(enum context context) {
    return context == BARE || context == BACKTICKS || context == CASE;
}

static struct mt_placeholder_match match_at(const struct rewriter *shell, const char *text) {
    return mt_placeholder_at(text, shell->use && shell->use->has_columns);
}

static void copy(struct rewriter *shell, size_t length) {
    mt_buf_add(shell->out, shell->at, length);
    shell->at += length;
}

static void enter(struct rewriter *shell, enum context context, size_t length) {
    MT_PUSH(shell->stack, context);
    copy(shell, length);
}

static void leave(struct rewriter *shell, size_t length) {
    shell->stack.count -= shell->stack.count > 1;
    copy(shell, length);
}

static void announce_document(struct rewriter *shell) {
    struct here_document document = {.strips_tabs = shell->at[2] == '-'};
    copy(shell, 2U + document.strips_tabs);
    copy(shell, strspn(shell->at, " \t"));
    mt_buf delimiter = {0};
    size_t length = 0;
    for (char c, quote = 0; (c = shell->at[length]) && (quote || !strchr(WORD_ENDS, c)); length++) {
        document.is_quoted |= strchr("'\"\\", c) != NULL;
        if (c == quote)
            quote = 0;
        else if (!quote && (c == '\'' || c == '"'))
            quote = c;
        else if (!quote && c == '\\' && shell->at[length + 1])
            mt_buf_add(&delimiter, shell->at + ++length, 1);
        else
            mt_buf_add(&delimiter, &c, 1);
    }
    document.delimiter = mt_buf_text(&delimiter);
    MT_PUSH(shell->documents, document);
    copy(shell, length);
}

/* At a newline that is bare or in a here-document: a document's body may start or end here. */
static void cross_line(struct rewriter *shell, bool in_document) {
    if (in_document)
        shell->stack.count--;
    copy(shell, 1);
    while (shell->next_document < shell->documents.count) {
        const struct here_document *document = &shell->documents.at[shell->next_document];
        const char *line = shell->at + (document->strips_tabs ? strspn(shell->at, "\t") : 0);
        const char *end = strchrnul(line, '\n');
        if (line + strlen(document->delimiter) != end ||
            !mt_text_starts_with(line, document->delimiter)) {
            MT_PUSH(shell->stack, document->is_quoted ? QUOTED_HERE_DOCUMENT : HERE_DOCUMENT);
            return;
        }
        copy(shell, (size_t)(end - shell->at) + (*end != '\0'));
        shell->next_document++;
    }
}

/* Escapes and substitutions, which work alike bare, in double quotes and in a here-document. */
static void step_expanding(struct rewriter *shell, enum context context) {
    if (shell->at[0] == '\\' && !is_unquoted(context) &&
        match_at(shell, shell->at + 1).length > 0) {
        if (shell->use)
            MT_PUSH(*shell->out, '\\'); /* or it would escape the $ that comes next */
        copy(shell, 1);
    } else if ((shell->at[0] == '\\' && shell->at[1]) || mt_text_starts_with(shell->at, "$$")) {
        copy(shell, 2);
    } else if (mt_text_starts_with(shell->at, "$((")) {
        MT_PUSH(shell->stack, ARITHMETIC);
        enter(shell, ARITHMETIC, 3);
    } else if (mt_text_starts_with(shell->at, "$(")) {
        enter(shell, BARE, 2);
    } else if (shell->at[0] == '`' && context == BACKTICKS) {
        leave(shell, 1);
    } else if (shell->at[0] == '`') {
        enter(shell, BACKTICKS, 1);
    } else {
        copy(shell, mt_text_starts_with(shell->at, "${") ? 2 : 1);
    }
}

/* A reserved word counts only where a command can start. */
static bool at_reserved_word(const struct rewriter *shell, const char *word) {
    static const char *const leaders[] = {"do",    "then",  "else", "if", "elif",
                                          "while", "until", "{",    "!"};
    if (!mt_text_starts_with(shell->at, word) || !strchr(WORD_ENDS, shell->at[strlen(word)]))
        return false;
    const char *end = shell->at;
    while (end > shell->script && strchr(" \t", end[-1]))
        end--;
    const char *start = end;
    while (start > shell->script && !strchr(WORD_ENDS, start[-1]))
        start--;
    for (size_t i = 0; end < shell->at && i < MT_COUNT_OF(leaders); i++)
        if (start + strlen(leaders[i]) == end && mt_text_starts_with(start, leaders[i]))
            return true;
    return start == end;
}

static void step_bare(struct rewriter *shell, enum context context) {
    char c = *shell->at;
    bool starts_word = shell->at == shell->script || strchr(" \t\n;&|(", shell->at[-1]);
    if (c == '\'' || c == '"')
        enter(shell, c == '"' ? DOUBLE_QUOTES : SINGLE_QUOTES, 1);
    else if (c == '(')
        enter(shell, BARE, 1);
    else if (c == ')' && context == BARE)
        leave(shell, 1);
    else if (at_reserved_word(shell, "case"))
        enter(shell, CASE, 4);
    else if (context == CASE && at_reserved_word(shell, "esac"))
        leave(shell, 4);
    else if (c == '#' && starts_word)
        enter(shell, COMMENT, 1);
    else if (mt_text_starts_with(shell->at, "<<<"))
        copy(shell, 3);
    else if (mt_text_starts_with(shell->at, "<<"))
        announce_document(shell);
    else if (c == '\n')
        cross_line(shell, false);
    else
        step_expanding(shell, context);
}

static void step(struct rewriter *shell, enum context context) {
    char c = *shell->at;
    if (is_unquoted(context))
        step_bare(shell, context);
    else if (context == COMMENT &&
             (c == '\n' || (c == '`' && shell->stack.at[shell->stack.count - 2] == BACKTICKS)))
        leave(shell, 0);
    else if (c == '\n' && (context == HERE_DOCUMENT || context == QUOTED_HERE_DOCUMENT))
        cross_line(shell, true);
    else if ((c == '\'' && context == SINGLE_QUOTES) || (c == '"' && context == DOUBLE_QUOTES) ||
             (c == ')' && context == ARITHMETIC))
        leave(shell, 1);
    else if (c == '(' && context == ARITHMETIC)
        enter(shell, ARITHMETIC, 1);
    else if (context == SINGLE_QUOTES || context == COMMENT || context == QUOTED_HERE_DOCUMENT)
        copy(shell, mt_text_starts_with(shell->at, "${") ? 2 : 1);
    else
        step_expanding(shell, context);
}

/* In arithmetic, bash evaluates a variable's text and runs the commands in it. So anything but a
 * number gives nothing, which the brackets make an error. Part of a number (10#{item}) has none. */
static void add_number_reference(struct rewriter *shell, const char *variable) {
    const char *after = shell->at + match_at(shell, shell->at).length;
    bool is_part = isalnum((unsigned char)shell->at[-1]) || strchr("#_}", shell->at[-1]) ||
                   isalnum((unsigned char)*after) || strchr("#{$", *after);
    mt_buf_printf(shell->out, "%s${%s%%%%*[!0-9-]*}%s", is_part ? "" : "(", variable,
                  is_part ? "" : ")");
}

static void add_reference(struct rewriter *shell, enum context context,
                          struct mt_placeholder_match match) {
    size_t place = mt_item_use_add(shell->use, match);
    char column_variable[48];
    snprintf(column_variable, sizeof column_variable, MT_COLUMN_VARIABLE "%zu", place + 1);
    const char *variable = match.column ? column_variable : mt_placeholder_variable(match.which);
    if (context == SINGLE_QUOTES)
        mt_buf_printf(shell->out, "'\"${%s}\"'", variable);
    else if (is_unquoted(context))
        mt_buf_printf(shell->out, "\"${%s}\"", variable);
    else if (context == ARITHMETIC && match.which != MT_PLACEHOLDER_ATTEMPT)
        add_number_reference(shell, variable);
    else
        mt_buf_printf(shell->out, "${%s}", variable);
}

static bool rewrite(mt_buf *out, const char *script, struct mt_item_use *use,
                    struct mt_error *error) {
    if (!strchr(script, '{')) {
        mt_buf_add_text(out, script);
        return true;
    }
    struct rewriter shell = {.script = script, .at = script, .out = out, .use = use};
    MT_PUSH(shell.stack, BARE);
    bool valid = true;
    while (valid && *shell.at) {
        enum context context = MT_LAST(shell.stack);
        struct mt_placeholder_match match = match_at(&shell, shell.at);
        if (match.length == 0 || context == COMMENT) {
            step(&shell, context);
            continue;
        }
        if (!use) {
            mt_buf_printf(out, "{%.*s}", (int)match.length, shell.at);
        } else if (match.is_escaped) {
            mt_buf_add(out, shell.at + 1, match.length - 2);
        } else if (context == QUOTED_HERE_DOCUMENT) {
            valid = mt_fail(error,
                            "%.*s cannot be filled in a here-document whose delimiter is quoted; "
                            "remove the quotes",
                            (int)match.length, shell.at);
        } else {
            add_reference(&shell, context, match);
        }
        shell.at += match.length;
    }
    MT_EACH (document, shell.documents)
        free(document->delimiter);
    MT_RELEASE(shell.documents);
    MT_RELEASE(shell.stack);
    return valid;
}

bool mt_placeholders_to_variables(mt_buf *out, const char *script, struct mt_item_use *use,
                                  struct mt_error *error) {
    return rewrite(out, script, use, error);
}

void mt_placeholders_escape_script(mt_buf *out, const char *script) {
    struct mt_error unused;
    rewrite(out, script, NULL, &unused);
}
