/* Handles placeholders in a shell string. Each becomes a reference to a variable, so no value is
 * ever pasted into a script. Where bash would still evaluate the value, the values are checked
 * before anything runs. */
#include "base/text.h"
#include "model/shell_scan.h"

#include <ctype.h>
#include <string.h>

static bool is_program(const char *path, const char *const *names) {
    const char *slash = strrchr(path, '/');
    while (*names && strcmp(slash ? slash + 1 : path, *names) != 0)
        names++;
    return *names != NULL;
}

/* Other wrappers, such as ssh or a container, may parse the string again or drop the variables. */
bool mt_shell_is_posix(struct mt_words shell) {
    const char *program = mt_words_next(&shell);
    if (program && shell.size > 0 && is_program(program, (const char *[]){"env", "busybox", NULL}))
        program = mt_words_next(&shell);
    return !program || is_program(program, (const char *[]){"bash", "sh", "dash", "ash", "ksh",
                                                            "mksh", "zsh", NULL});
}

/* Whether the placeholder is only a part of a number, as in 10#{item} or {item}00. */
static bool is_part_of_number(const struct mt_shell_position *site) {
    const char *after = site->at + site->match.length;
    return isalnum((unsigned char)site->at[-1]) || strchr("#_}", site->at[-1]) ||
           isalnum((unsigned char)*after) || strchr("#{$", *after);
}

static bool is_in_brace_range(const char *script, const struct mt_shell_position *site) {
    const char *at = site->at, *after = at + site->match.length;
    if (at > script && at[-1] == '{' && mt_text_starts_with(after, ".."))
        return true;
    return at - script > 3 && mt_text_starts_with(at - 2, "..") && isalnum((unsigned char)at[-3]) &&
           (*after == '}' || mt_text_starts_with(after, ".."));
}

static void note_rules(struct mt_item_use *use, size_t value, unsigned rules) {
    while (use->rules.count <= value)
        MT_PUSH(use->rules, 0);
    use->rules.at[value] |= (uint8_t)rules;
}

static void add_reference(mt_buf *out, const struct mt_shell_position *site, unsigned rules,
                          struct mt_item_use *use) {
    struct mt_placeholder_match match = site->match;
    size_t place = mt_item_use_add(use, match);
    bool is_arithmetic = site->quoting == MT_IN_ARITHMETIC && match.which != MT_PLACEHOLDER_ATTEMPT;
    bool is_part = is_arithmetic && is_part_of_number(site);
    char name[48];
    if (match.column)
        snprintf(name, sizeof name, MT_COLUMN_VARIABLE "%zu", place + 1);
    else
        snprintf(name, sizeof name, "%s", mt_placeholder_variable(match.which));
    /* In $(( )), the filter empties a value that is no number, and "()" is then a syntax error. */
    const char *variable = name, *filter = is_arithmetic ? "%%*[!0-9-]*" : "";
    if (use->is_padded && match.which == MT_PLACEHOLDER_ITEM && (rules & MT_RULE_NUMBER) &&
        !is_part) {
        variable = MT_UNPADDED_ITEM;
        filter = "";
    } else {
        note_rules(use, match.column ? MT_PLACEHOLDER_COUNT + place : match.which,
                   !is_arithmetic           ? rules
                   : rules & MT_RULE_NUMBER ? MT_RULE_NOT_OCTAL
                                            : 0);
    }
    static const char *const around[][2] = {[MT_UNQUOTED] = {"\"", "\""},
                                            [MT_IN_SINGLE_QUOTES] = {"'\"", "\"'"},
                                            [MT_IN_ANSI_QUOTES] = {"'\"", "\"$'"},
                                            [MT_IN_DOUBLE_QUOTES] = {"", ""},
                                            [MT_IN_ARITHMETIC] = {"(", ")"}};
    enum mt_quoting quoting = site->quoting == MT_IN_ARITHMETIC && (is_part || !is_arithmetic)
                                  ? MT_IN_DOUBLE_QUOTES
                                  : site->quoting;
    mt_buf_printf(out, "%s${%s%s}%s", around[quoting][0], variable, filter, around[quoting][1]);
}

static bool replace_site(mt_buf *out, const char *script, const struct mt_shell_position *site,
                         const uint8_t *rules, struct mt_item_use *use, struct mt_error *error) {
    int length = (int)site->match.length;
    if (site->follows_backslash)
        MT_PUSH(*out, '\\'); /* or it would escape what comes next */
    if (site->match.is_escaped) {
        mt_buf_add(out, site->at + 1, site->match.length - 2);
        return true;
    }
    if (site->quoting == MT_IN_QUOTED_DOCUMENT)
        return mt_fail(error,
                       "%.*s cannot be filled in a here-document whose delimiter is quoted; "
                       "remove the quotes",
                       length, site->at);
    if (site->quoting == MT_UNQUOTED && is_in_brace_range(script, site))
        return mt_fail(error,
                       "%.*s cannot be filled in a range in braces, which bash expands "
                       "before variables; use seq, as in $(seq 1 %.*s)",
                       length, site->at, length, site->at);
    if (!rules)
        return mt_fail(error, "the command is nested too deeply to tell whether %.*s stays data",
                       length, site->at);
    add_reference(out, site, rules[site->outline_offset], use);
    return true;
}

bool mt_placeholders_to_variables(mt_buf *out, const char *script, struct mt_item_use *use,
                                  struct mt_error *error) {
    struct mt_shell_scan scan = mt_shell_scan(strchr(script, '{') ? script : "", use->has_columns);
    uint8_t *rules = scan.sites.count > 0 ? mt_outline_rules(mt_buf_text(&scan.outline)) : NULL;
    const char *rest = script;
    bool valid = true;
    MT_EACH (site, scan.sites) {
        mt_buf_add(out, rest, (size_t)(site->at - rest));
        valid = valid && replace_site(out, script, site, rules, use, error);
        rest = site->at + site->match.length;
    }
    mt_buf_add_text(out, rest);
    free(rules);
    mt_shell_scan_release(&scan);
    return valid;
}

void mt_placeholders_escape_script(mt_buf *out, const char *script) {
    struct mt_shell_scan scan =
        strchr(script, '{') ? mt_shell_scan_plain(script) : (struct mt_shell_scan){0};
    MT_EACH (site, scan.sites) {
        mt_buf_add(out, script, (size_t)(site->at - script));
        mt_buf_printf(out, "{%.*s}", (int)site->match.length, site->at);
        script = site->at + site->match.length;
    }
    mt_buf_add_text(out, script);
    mt_shell_scan_release(&scan);
}

const char *mt_value_breaks_rule(const char *value, unsigned rules) {
    const char *digits = value + (*value == '-' || *value == '+');
    bool is_number = *digits && digits[strspn(digits, "0123456789")] == '\0';
    if ((rules & MT_RULE_NUMBER) && !is_number)
        return "is not a whole number, and bash evaluates it there as arithmetic, which can run "
               "commands";
    const char *significant = digits + strspn(digits, "0");
    if ((rules & (MT_RULE_NUMBER | MT_RULE_NOT_OCTAL)) && is_number && significant > digits &&
        (strlen(significant) > 1 || *significant > '7'))
        return "starts with 0, so arithmetic would take it for octal; write 10# before the "
               "placeholder";
    if ((rules & MT_RULE_NO_CODE) &&
        (strpbrk(value, "$`") || strstr(value, "<(") || strstr(value, ">(")))
        return "could run as code, because bash evaluates it there, or a variable that gets it, as "
               "arithmetic or as a variable's name";
    if ((rules & MT_RULE_NO_PATTERN) && strpbrk(value, "*?[(\\&"))
        return "would be taken for a pattern in \"${...}\"; assign the ${...} to a variable, "
               "without quotes";
    if ((rules & MT_RULE_PLAIN_WORD) && strpbrk(value, "$`\\\"'*?[({~ \t\n"))
        return "would be expanded once more after >&; write &> instead";
    return NULL;
}
