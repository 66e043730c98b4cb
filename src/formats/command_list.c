/* Reads a list with one shell command on each line, as GNU parallel and TACC Launcher do. Such a
 * list has no placeholders, and a file that is plainly a script is refused. */
#include "base/text.h"
#include "formats/other_launchers.h"
#include "formats/readers.h"
#include "formats/shell_line.h"
#include "model/placeholders.h"

#include <string.h>
#include <strings.h>

#define OVERRIDE "; if each line is a command by itself, give --format commands"

struct list {
    struct mt_workload *workload;
    const struct mt_read_options *options;
    bool is_guessed, is_script;
    char *rest;
    uint32_t line, next_line;    /* where the command and the rest begin */
    const char *prefix, *suffix; /* disBatch's, for each command */
    mt_buf joined, command, escaped, encoded;
    /* The first lines that are harmless alone, but show a script once certain others follow. */
    uint32_t preparing_line, opening_line, waiting_line;
};

static bool check_name(const char *path, struct mt_error *error) {
    static const char *const foreign[] = {"yaml", "yml", "toml", "ini", "md",  "rst", "html",
                                          "py",   "r",   "pl",   "c",   "cpp", "smk", "nf"};
    for (size_t i = 0; i < MT_COUNT_OF(foreign); i++)
        if (mt_text_has_extension(path, foreign[i]))
            return mt_fail(error, "1: a .%s file is not a format that mtsched reads" OVERRIDE,
                           foreign[i]);
    return true;
}

static bool refuse_line(struct list *list, uint32_t line, const char *objection,
                        struct mt_error *error) {
    list->line = line;
    return mt_fail(error, "not a list of commands: %s" OVERRIDE, objection);
}

static bool check_stands_alone(struct list *list, const char *command, struct mt_error *error) {
    if (list->is_script)
        return refuse_line(list, 1,
                           "this is a script (it starts with #!), and its lines would run "
                           "at once and in any order",
                           error);
    for (const char *c = command; *c; c++)
        if (((uint8_t)*c < ' ' && !strchr("\t\n\x1b", *c)) || *c == '\x7f')
            return mt_fail(error, "not a list of commands: the file is binary (byte 0x%02x)", *c);
    struct mt_shell_line found = mt_shell_line_examine(command);
    if (found.closes_block && list->opening_line)
        return refuse_line(list, list->opening_line,
                           "an if, a loop, a case or a { is not closed on its line", error);
    if (found.objection)
        return refuse_line(list, list->line, found.objection, error);
    if (!found.only_prepares && list->preparing_line)
        return refuse_line(list, list->preparing_line,
                           "the line only prepares for later ones, but "
                           "each line gets a shell of its own",
                           error);
    if (found.is_in_background && !mt_read_options_have_setting(list->options, "background"))
        return mt_fail(error,
                       "the line ends in &, which hides whether its command succeeds; remove "
                       "the &, since the lines run at once anyway, or give --set background=wait");
    if (found.only_prepares && !list->preparing_line)
        list->preparing_line = list->line;
    if (found.opens_block && !list->opening_line)
        list->opening_line = list->line;
    return true;
}

static bool check_command(struct list *list, const char *command, struct mt_error *error) {
    if (!mt_text_is_utf8(command))
        return mt_fail(error, "not a list of commands: the file is binary, or not saved as UTF-8");
    if (strlen(command) > MT_LONGEST_WORD_BYTES)
        return mt_fail(error, "the command is longer than the limit of %d KiB",
                       MT_LONGEST_WORD_BYTES >> 10);
    if (strcmp(command, "wait") == 0) {
        list->waiting_line = list->line;
    } else if (list->waiting_line) {
        list->line = list->waiting_line;
        return mt_fail(error,
                       "wait cannot hold back the lines after it, since each gets a shell of "
                       "its own; " MT_INSTEAD_OF_BARRIER);
    }
    /* Settings may give the variables, so with them this is checked once they are applied. */
    return (!list->is_guessed || check_stands_alone(list, command, error)) &&
           (list->options->settings.size > 0 ||
            mt_check_no_foreign_variable(command, (struct mt_words){0}, error));
}

/* Trims invisible spaces at the end, so that they do not make a command count as changed. */
static void trim_end(char *line) {
    char *end = line + strlen(line);
    while (end > line && strchr(" \t", end[-1]) && (end - line < 2 || end[-2] != '\\'))
        *--end = '\0';
}

/* The line, and those that backslashes join to it. */
static char *join_lines(struct list *list, char *line) {
    list->joined.count = 0;
    for (char quote = 0; line; list->next_line++) {
        bool goes_on = mt_shell_line_goes_on(line, &quote);
        mt_buf_add_text(&list->joined, line);
        if (!goes_on)
            break;
        if (quote == '\'')
            MT_PUSH(list->joined, '\n');
        else
            list->joined.count--;
        line = mt_text_next_line(&list->rest);
    }
    trim_end(mt_buf_text(&list->joined));
    return (char *)list->joined.at;
}

static bool take_affix(const char *line, const char *directive, const char **affix) {
    size_t length = strlen(directive);
    if (strncasecmp(line, directive, length) != 0 || !strchr(" ", line[length]))
        return false;
    *affix = line + length + (line[length] == ' ');
    return true;
}

static bool read_line(struct list *list, char *line, struct mt_error *error) {
    if (take_affix(line, "#DISBATCH PREFIX", &list->prefix) ||
        take_affix(line, "#DISBATCH SUFFIX", &list->suffix))
        return true;
    if (*line != '#')
        line = join_lines(list, line);
    if (!mt_check_no_directive(line, error))
        return false;
    if (*mt_text_skip_comments(line) == '\0')
        return true;
    list->command.count = list->escaped.count = list->encoded.count = 0;
    mt_buf_add_text(&list->command, list->prefix);
    mt_buf_add_text(&list->command, line);
    mt_words_add(&list->command, list->suffix);
    if (!check_command(list, (const char *)list->command.at, error))
        return false;
    mt_placeholders_escape_script(&list->escaped, (const char *)list->command.at);
    mt_command_encode(&list->encoded, &(struct mt_command){.kind = MT_COMMAND_SHELL,
                                                           .args = mt_words_of(&list->command),
                                                           .script = mt_buf_text(&list->escaped)});
    struct mt_draft draft = mt_draft_default();
    draft.line = list->line;
    draft.command = mt_reader_of(list->encoded.at, list->encoded.count);
    return mt_workload_add(list->workload, &draft, error);
}

bool mt_command_list_read(struct mt_workload *workload, char *text,
                          const struct mt_read_options *options, struct mt_error *error) {
    struct list list = {.workload = workload,
                        .options = options,
                        .is_guessed = options->format == MT_FORMAT_BY_CONTENT,
                        .is_script = mt_text_starts_with(text, "#!"),
                        .rest = text,
                        .next_line = 1,
                        .prefix = "",
                        .suffix = ""};
    bool valid = !list.is_guessed || check_name(workload->source, error);
    for (char *line; valid && (line = mt_text_next_line(&list.rest));) {
        list.line = list.next_line++;
        valid = read_line(&list, line + strspn(line, " \t"), error) ||
                mt_fail_in(error, "%u: ", list.line);
    }
    MT_RELEASE(list.joined);
    MT_RELEASE(list.command);
    MT_RELEASE(list.escaped);
    MT_RELEASE(list.encoded);
    return valid && (workload->defs.count > 0 ||
                     mt_fail(error, "1: the file is empty, or holds only comments"));
}
