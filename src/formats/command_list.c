/* One shell command a line, as for GNU parallel or TACC Launcher. It has no placeholders. */
#include "base/text.h"
#include "formats/readers.h"
#include "formats/shell_line.h"
#include "model/placeholders.h"

#include <string.h>

#define OVERRIDE "; if each line is a command by itself, give --format commands"

static bool check_file(const char *path, const char *text, struct mt_error *error) {
    static const char *const foreign[] = {"yaml", "yml", "toml", "ini", "md",  "rst", "html",
                                          "py",   "r",   "pl",   "c",   "cpp", "smk", "nf"};
    for (size_t i = 0; i < MT_COUNT_OF(foreign); i++)
        if (mt_text_has_extension(path, foreign[i]))
            return mt_fail(error, "1: a .%s file is not a format that mtsched reads" OVERRIDE,
                           foreign[i]);
    return !mt_text_starts_with(text, "#!") ||
           mt_fail(error, "1: this is a script (it starts with #!), and its lines would run at "
                          "once and in any order" OVERRIDE);
}

static bool check_line(const char *line, const char *objection, bool is_guessed,
                       struct mt_error *error) {
    if (!mt_text_is_utf8(line))
        return mt_fail(error, "not a list of commands: the file is binary, or not saved as UTF-8");
    if (strlen(line) > MT_LONGEST_WORD_BYTES)
        return mt_fail(error, "the command is longer than the limit of %d KiB",
                       MT_LONGEST_WORD_BYTES >> 10);
    if (!is_guessed)
        return true;
    for (const char *c = line; *c; c++)
        if (((uint8_t)*c < ' ' && *c != '\t' && *c != '\x1b') || *c == '\x7f')
            return mt_fail(error, "not a list of commands: the file is binary (byte 0x%02x)", *c);
    return !objection || mt_fail(error, "not a list of commands: %s" OVERRIDE, objection);
}

/* So that spaces at the end, which nobody sees, do not make a command count as changed. */
static void trim_end(char *line) {
    char *end = line + strlen(line);
    while (end > line && strchr(" \t", end[-1]) && (end - line < 2 || end[-2] != '\\'))
        *--end = '\0';
}

/* Where they number output files, all tasks would write to the same one. */
static bool warn_of_variables(struct mt_workload *workload, const char *line, uint32_t number) {
    static const char *const unset[] = {"LAUNCHER_JID", "LAUNCHER_TSK_ID", "PARALLEL_SEQ",
                                        "PARALLEL_JOBSLOT"};
    for (size_t i = 0; i < MT_COUNT_OF(unset) && strchr(line, '$'); i++) {
        if (strstr(line, unset[i])) {
            MT_PUSH(workload->warnings,
                    mt_format("%s:%u: mtsched does not set %s; MTSCHED_TASK_ID numbers the tasks",
                              workload->source, number, unset[i]));
            return true;
        }
    }
    return false;
}

static void encode(mt_buf *out, const char *line, bool needs_bash) {
    struct mt_command command = {.kind = MT_COMMAND_SHELL, .args = {line, strlen(line) + 1}};
    mt_buf words = {0};
    if (needs_bash) {
        mt_words_add(&words, "bash");
        mt_words_add(&words, "-c");
        mt_placeholders_escape(&words, line);
        MT_PUSH(words, 0);
        command = (struct mt_command){.kind = MT_COMMAND_ARGV, .args = mt_words_of(&words)};
    }
    out->count = 0;
    mt_command_encode(out, &command);
    MT_RELEASE(words);
}

bool mt_command_list_read(struct mt_workload *workload, char *text,
                          const struct mt_read_options *options, struct mt_error *error) {
    bool is_guessed = options->format == MT_FORMAT_BY_CONTENT;
    if (*mt_text_skip_comments(text) == '\0')
        return mt_fail(error, "1: the file is empty, or holds only comments");
    bool valid = !is_guessed || check_file(workload->source, text, error);
    struct mt_draft draft = mt_draft_default();
    mt_buf encoded = {0};
    bool has_warned = false;
    for (char *line; valid && (line = mt_text_next_line(&text));) {
        draft.line++;
        line += strspn(line, " \t");
        if (*line == '\0' || *line == '#')
            continue;
        trim_end(line);
        struct mt_shell_line found = mt_shell_line_examine(line);
        has_warned = has_warned || warn_of_variables(workload, line, draft.line);
        encode(&encoded, line, found.needs_bash);
        draft.command = mt_reader_of(encoded.at, encoded.count);
        valid = (check_line(line, found.objection, is_guessed, error) &&
                 mt_workload_add(workload, &draft, error)) ||
                mt_fail_in(error, "%u: ", draft.line);
    }
    MT_RELEASE(encoded);
    return valid;
}
