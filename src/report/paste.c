#include "report/paste.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

static const char *const reserved_words[] = {
    "case",     "coproc", "do", "done",   "elif", "else", "esac",  "fi",    "for",
    "function", "if",     "in", "select", "then", "time", "until", "while", NULL};
/* These would end or change the shell that they are pasted into. */
static const char *const shell_changers[] = {
    ".",     "cd",     "eval", "exec",   "exit",  "export", "kill", "pushd", "set",
    "shopt", "source", "trap", "ulimit", "umask", "unset",  "wait", NULL};

/* How many letters, digits, underscores and characters of `more` the text starts with. */
static size_t name_length(const char *text, const char *more) {
    const char *at = text;
    while (isalnum((unsigned char)*at) || *at == '_' || (*at && strchr(more, *at)))
        at++;
    return (size_t)(at - text);
}

static bool is_name(const char *text, const char *more) {
    return *text && text[name_length(text, more)] == '\0';
}

static bool is_among(const char *word, size_t length, const char *const *words) {
    while (*words && (**words != *word || strncmp(*words, word, length) != 0 || (*words)[length]))
        words++;
    return *words != NULL;
}

static bool is_printable(const char *text) {
    return !mt_text_has_control(text) && mt_text_is_utf8(text);
}

static void add_escaped(mt_buf *out, const char *word) {
    mt_buf_add_text(out, "$'");
    while (*word) {
        size_t length = mt_text_character_length(word);
        char character[5] = "";
        memcpy(character, word, length);
        bool is_plain = length > 0 && *word != '!' && !mt_text_has_control(character);
        if (*word == '\n' || *word == '\t')
            mt_buf_add_text(out, *word == '\n' ? "\\n" : "\\t");
        else if (*word == '\'' || *word == '\\')
            mt_buf_printf(out, "\\%c", *word);
        else if (is_plain)
            mt_buf_add_text(out, character);
        else
            mt_buf_printf(out, "\\%03o", (uint8_t)*word);
        word += is_plain ? length : 1;
    }
    MT_PUSH(*out, '\'');
}

static void add_quoted(mt_buf *out, const char *word) {
    if (!is_printable(word)) {
        add_escaped(out, word);
    } else if (strchr(word, '\'') && !strpbrk(word, "\"$`\\!")) {
        mt_buf_printf(out, "\"%s\"", word);
    } else {
        MT_PUSH(*out, '\'');
        for (; *word; word++)
            mt_buf_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
        MT_PUSH(*out, '\'');
    }
}

static void add_word(mt_buf *out, const char *word) {
    if (is_name(word, "-+./,:@%="))
        mt_buf_add_text(out, word);
    else
        add_quoted(out, word);
}

static void add_words(mt_buf *out, struct mt_words words) {
    const char *program = mt_words_next(&words);
    if (strpbrk(program, "=%") || is_among(program, strlen(program), reserved_words))
        add_quoted(out, program);
    else
        add_word(out, program);
    for (const char *word; (word = mt_words_next(&words));) {
        MT_PUSH(*out, ' ');
        add_word(out, word);
    }
}

/* Whether the word that `out` ends in could make something else of a value that follows it, as
 * $name and ~ do. */
static bool ends_in_open_word(const mt_buf *out) {
    size_t at = out->count;
    while (at > 0 && (isalnum(out->at[at - 1]) || out->at[at - 1] == '_'))
        at--;
    return at > 0 && strchr("$~[{,\\", out->at[at - 1]);
}

static void add_unquoted_value(mt_buf *out, const char *value, char next, bool has_regex) {
    if (is_name(value, has_regex ? "" : "-./") && !ends_in_open_word(out) &&
        !(next && strchr("<>=(", next)) && !is_among(value, strlen(value), reserved_words))
        mt_buf_add_text(out, value);
    else if (is_name(value, "-+")) /* arithmetic takes no single quotes */
        mt_buf_printf(out, "\"%s\"", value);
    else
        add_quoted(out, value);
}

/* Writes the value so that it means what its variable would. Returns false where it cannot. */
static bool add_value(mt_buf *out, const struct mt_shell_position *site, const char *value,
                      bool has_regex) {
    static const struct {
        const char *special, *close, *open;
    } quotes[] = {[MT_UNQUOTED] = {"", "", ""},
                  [MT_IN_SINGLE_QUOTES] = {"'", "'", "'"},
                  [MT_IN_ANSI_QUOTES] = {"'\\", "'", "$'"},
                  [MT_IN_DOUBLE_QUOTES] = {"\"$`\\!", "\"", "\""}};
    if (site->follows_backslash || (out->count > 0 && MT_LAST(*out) == '$'))
        return false;
    if (site->quoting == MT_UNQUOTED) {
        /* Digits alone before < or > would be a descriptor. */
        const char *after = site->at + site->match.length;
        add_unquoted_value(out, value, after[strspn(after, "0123456789")], has_regex);
    } else if (site->quoting >= MT_IN_ARITHMETIC) {
        mt_buf_add_text(out, value);
        return *value && value[strspn(value, "0123456789")] == '\0';
    } else if (is_printable(value) && !strpbrk(value, quotes[site->quoting].special) &&
               (site->quoting == MT_IN_SINGLE_QUOTES || !ends_in_open_word(out))) {
        mt_buf_add_text(out, value);
    } else {
        mt_buf_add_text(out, quotes[site->quoting].close);
        add_quoted(out, value);
        mt_buf_add_text(out, quotes[site->quoting].open);
    }
    return true;
}

/* Whether `at` may lie in backticks, in ${ } or in a here-document, where quotes work otherwise. */
static bool has_other_quoting(const char *script, const char *at) {
    int depth = 0;
    for (char previous = 0; script < at; previous = *script++) {
        if (*script == '`' || (*script == '<' && script[1] == '<' && strchr(script, '\n')))
            return true;
        if (*script == '{' && (depth > 0 || previous == '$'))
            depth++;
        else if (*script == '}' && depth > 0)
            depth--;
        else if (depth > 0 && strchr("'\"\\", *script))
            return true;
    }
    return depth > 0;
}

/* Puts the values in place of the script's placeholders, which is easier to read than variables.
 * Returns false where that might change its meaning. */
static bool fill_script(mt_buf *out, const struct mt_expansion *expansion,
                        struct mt_scanned_script *scanned) {
    const char *script = expansion->command.script, *rest = script;
    if (strcmp(script, expansion->command.args.at) == 0) {
        mt_buf_add_text(out, script);
        return true;
    }
    if (scanned->script != script) {
        mt_shell_scan_release(&scanned->scan);
        *scanned = (struct mt_scanned_script){
            script, mt_shell_scan(script, expansion->command.columns.size > 0)};
    }
    const struct mt_shell_scan *scan = &scanned->scan;
    bool is_filled = !strstr(expansion->command.args.at, MT_UNPADDED_ITEM);
    bool has_regex = strstr(script, "=~") != NULL;
    mt_buf value = {0};
    for (size_t i = 0; is_filled && i < scan->sites.count; i++) {
        const struct mt_shell_position *site = &scan->sites.at[i];
        char *written = mt_strndup(site->at, site->match.length);
        mt_expansion_text(expansion, written, &value);
        free(written);
        mt_buf_add(out, rest, (size_t)(site->at - rest));
        rest = site->at + site->match.length;
        is_filled = !site->match.is_escaped && !has_other_quoting(script, site->at) &&
                    add_value(out, site, mt_buf_text(&value), has_regex);
    }
    mt_buf_add_text(out, rest);
    MT_RELEASE(value);
    return is_filled;
}

static bool changes_its_shell(const char *script) {
    for (size_t length; *script; script += MT_MAX(length, 1))
        if ((length = name_length(script, "-./=")) > 0 &&
            (is_among(script, length, shell_changers) ||
             (isalpha((unsigned char)*script) && memchr(script, '=', length))))
            return true;
    return false;
}

/* Whether the script means the same at a prompt, where ! recalls commands and $$ is the user's. */
static bool suits_a_prompt(const char *script) {
    for (const char *at = script; (at = strchr(at, '!')); at++)
        if (at[1] != ' ' && at[1] != '=')
            return false;
    return *script && is_printable(script) && !strstr(script, "$$") && !strstr(script, "PPID") &&
           !strstr(script, "<<");
}

static bool mentions(struct mt_words words, const char *text) {
    return memmem(words.at, words.size, text, strlen(text)) != NULL;
}

static void add_variable(mt_buf *out, const char *name, const char *value) {
    mt_buf_printf(out, "%s=", name);
    add_word(out, value);
    MT_PUSH(*out, ' ');
}

static bool names_its_item(const struct mt_command *command) {
    return command->script ? strstr(command->script, "{item") != NULL
                           : mentions(command->args, "{item");
}

/* Sets those of mtsched's variables that the words read. An element whose command does not name its
 * item has only the variable to learn it from. */
static void add_variables(mt_buf *out, const struct mt_expansion *expansion, struct mt_words words,
                          uint32_t cpus) {
    bool is_element = *expansion->values.of[MT_PLACEHOLDER_ITEM] != '\0';
    for (enum mt_placeholder which = 0; which < MT_PLACEHOLDER_COUNT; which++)
        if (mentions(words, mt_placeholder_variable(which)) ||
            (which == MT_PLACEHOLDER_ITEM && is_element && !names_its_item(&expansion->command)))
            add_variable(out, mt_placeholder_variable(which), expansion->values.of[which]);
    for (size_t i = 0; i < expansion->columns.count; i++) {
        char name[48];
        snprintf(name, sizeof name, MT_COLUMN_VARIABLE "%zu", i + 1);
        if (mentions(words, name))
            add_variable(out, name, expansion->columns.at[i]);
    }
    if (mentions(words, "MTSCHED_CPUS"))
        mt_buf_printf(out, "MTSCHED_CPUS=%u ", cpus);
    if (mentions(words, "OMP_NUM_THREADS"))
        mt_buf_printf(out, "OMP_NUM_THREADS=%u ", cpus);
}

/* Hands a script for sbatch straight to its interpreter. The journal does not hold the ids, and
 * empty ones would be dangerous in a path. Returns false for any other command. */
static bool add_sbatch_script(mt_buf *out, const struct mt_expansion *expansion, uint32_t cpus) {
    static const char *const ids[] = {"MTSCHED_JOB_ID", "SLURM_ARRAY_JOB_ID"};
    const struct mt_command *command = &expansion->command;
    const char *last[3] = {"", "", ""},
               *number = strrchr(expansion->values.of[MT_PLACEHOLDER_ID], '.');
    struct mt_words shell = command->shell;
    for (const char *word; (word = mt_words_next(&shell)); last[2] = word)
        memmove((void *)last, (void *)(last + 1), 2 * sizeof *last);
    if (!number || !mt_command_is_sbatch_script(command))
        return false;
    add_variable(out, "SLURM_ARRAY_TASK_ID", number + 1);
    for (size_t i = 0; i < MT_COUNT_OF(ids); i++)
        if (mentions(command->args, ids[i]))
            mt_buf_printf(out, "%s=$$ ", ids[i]);
    if (mentions(command->args, "SLURM_SUBMIT_DIR"))
        mt_buf_printf(out, "SLURM_SUBMIT_DIR=\"$%s\" ",
                      command->paths[MT_PATH_CWD] ? "OLDPWD" : "PWD");
    if (mentions(command->args, "SLURM_CPUS_PER_TASK"))
        mt_buf_printf(out, "SLURM_CPUS_PER_TASK=%u ", cpus);
    for (int i = 1; i < 3 && *last[i]; i++) {
        add_word(out, last[i]);
        MT_PUSH(*out, ' ');
    }
    mt_buf_add_text(out, "<(printf %s ");
    add_quoted(out, command->args.at);
    MT_PUSH(*out, ')');
    return true;
}

/* Appends the command without its folder and files. If those enclose it, it must stay one command.
 */
static void add_work(mt_buf *out, const struct mt_expansion *expansion,
                     struct mt_paste_setting setting, struct mt_scanned_script *scanned,
                     bool is_enclosed) {
    const struct mt_command *command = &expansion->command;
    size_t start = out->count;
    mt_buf script = {0};
    bool is_script = command->kind == MT_COMMAND_SHELL;
    if (is_script && add_sbatch_script(out, expansion, setting.cpus))
        return;
    if (is_script && !fill_script(&script, expansion, scanned)) {
        script.count = 0;
        mt_buf_add_text(&script, command->args.at);
    }
    const char *text = mt_buf_text(&script);
    add_variables(out, expansion, mt_words_of(is_script ? &script : &expansion->args),
                  setting.cpus);
    if (setting.processes > 0 && command->launch == MT_LAUNCH_ALL)
        mt_buf_printf(out, "mpirun -n %u ", setting.processes);
    bool is_inline = out->count == start && command->shell.size == 0 && suits_a_prompt(text);
    bool needs_subshell = is_inline && changes_its_shell(text);
    /* A comment or a last backslash would swallow what follows it. */
    if (is_inline && (is_enclosed || needs_subshell))
        is_inline = !strchr(text, '#') && MT_LAST(script) != '\\';
    if (!is_script) {
        add_words(out, mt_words_of(&expansion->args));
    } else if (is_inline) {
        bool is_compound = strpbrk(text, ";&|<>(") != NULL;
        bool is_bracketed = needs_subshell || (is_enclosed && is_compound);
        mt_buf_printf(out, is_bracketed ? "( %s )" : "%s", text);
    } else {
        static const char bash[] = "bash\0-c";
        add_words(out,
                  command->shell.size > 0 ? command->shell : (struct mt_words){bash, sizeof bash});
        mt_buf_add_text(out,
                        command->shell.size == 0 && *text && strchr("-+", *text) ? " -- " : " ");
        add_quoted(out, text);
    }
    MT_RELEASE(script);
}

static void add_path(mt_buf *out, const char *before, const char *path, size_t length) {
    char *word = mt_format("%s%.*s", *path == '-' ? "./" : "", (int)length, path);
    mt_buf_add_text(out, before);
    add_word(out, word);
    free(word);
}

/* mtsched makes the folders that are named after the task, so they may not be there yet. */
static void add_making_of_folders(mt_buf *out, const struct mt_command *command,
                                  const char *const paths[MT_PATH_COUNT]) {
    size_t start = out->count, last_length = 0;
    const char *last = "";
    for (enum mt_path which = 0; which < MT_PATH_COUNT; which++) {
        const char *path = paths[which], *written = command->paths[which];
        if (!path || !written || which == MT_PATH_STDIN)
            continue;
        const char *end = which == MT_PATH_CWD ? strchr(path, '\0') : strrchr(path, '/');
        size_t length = end ? (size_t)(end - path) : 0;
        if (strncmp(path, written, length) == 0 ||
            (length == last_length && strncmp(path, last, length) == 0))
            continue;
        add_path(out, out->count == start ? "mkdir -p " : " ", path, length);
        last = path;
        last_length = length;
    }
    mt_buf_add_text(out, out->count == start ? "" : " && ");
}

void mt_paste_add_command(mt_buf *out, struct mt_expansion *expansion,
                          struct mt_paste_setting setting, struct mt_scanned_script *scanned) {
    const char *paths[MT_PATH_COUNT];
    bool has_paths = false;
    for (enum mt_path which = 0; which < MT_PATH_COUNT; which++)
        has_paths |= (paths[which] = mt_expansion_path(expansion, which)) != NULL;
    const char *cwd = paths[MT_PATH_CWD], *input = paths[MT_PATH_STDIN];
    const char *output = paths[MT_PATH_STDOUT], *errors = paths[MT_PATH_STDERR];
    add_making_of_folders(out, &expansion->command, paths);
    if (cwd) {
        add_path(out, "(cd ", cwd, strlen(cwd));
        mt_buf_add_text(out, " && ");
    }
    add_work(out, expansion, setting, scanned, has_paths);
    /* The files are outside the brackets, since their paths do not start from the cwd. */
    mt_buf_add_text(out, cwd ? ")" : "");
    if (input)
        add_path(out, " < ", input, strlen(input));
    if (output)
        add_path(out, setting.shares_stdout ? " >> " : " > ", output, strlen(output));
    if (errors && output && strcmp(errors, output) == 0)
        mt_buf_add_text(out, " 2>&1");
    else if (errors)
        add_path(out, setting.shares_stderr ? " 2>> " : " 2> ", errors, strlen(errors));
}
