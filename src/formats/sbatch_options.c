#include "formats/sbatch_options.h"

#include "base/text.h"

#include <string.h>

#define DIRECTIVE "#SBATCH"
#define BLANKS " \t\v\f"

enum { IGNORED = MT_SBATCH_KEPT_COUNT, REFUSED };
enum value_kind { NO_VALUE, VALUE, OPTIONAL_VALUE };

static const struct option {
    const char *name;
    char letter;
    enum value_kind takes;
    int use;
    const char *objection;
    const char *harmless; /* the one value of a refused option that is ignored */
} options[] = {
#define KEEP(name, letter, takes, option)                                                          \
    { name, letter, takes, MT_SBATCH_##option, NULL, NULL }
#define IGNORE(name, letter, takes)                                                                \
    { name, letter, takes, IGNORED, NULL, NULL }
#define REFUSE(name, letter, takes, objection)                                                     \
    { name, letter, takes, REFUSED, objection, NULL }
    KEEP("array", 'a', VALUE, ARRAY),
    KEEP("chdir", 'D', VALUE, CHDIR),
    KEEP("cpus-per-gpu", 0, VALUE, CPUS_PER_GPU),
    KEEP("cpus-per-task", 'c', VALUE, CPUS_PER_TASK),
    KEEP("error", 'e', VALUE, ERROR),
    KEEP("exclusive", 0, OPTIONAL_VALUE, EXCLUSIVE),
    KEEP("export", 0, VALUE, EXPORT),
    KEEP("gpus", 'G', VALUE, GPUS),
    KEEP("gpus-per-node", 0, VALUE, GPUS_PER_NODE),
    KEEP("gpus-per-task", 0, VALUE, GPUS_PER_TASK),
    KEEP("gres", 0, VALUE, GRES),
    KEEP("ignore-pbs", 0, NO_VALUE, IGNORE_PBS),
    KEEP("input", 'i', VALUE, INPUT),
    KEEP("job-name", 'J', VALUE, JOB_NAME),
    KEEP("mem", 0, VALUE, MEM),
    KEEP("mem-per-cpu", 0, VALUE, MEM_PER_CPU),
    KEEP("mem-per-gpu", 0, VALUE, MEM_PER_GPU),
    KEEP("mincpus", 0, VALUE, MINCPUS),
    KEEP("nodes", 'N', VALUE, NODES),
    KEEP("ntasks", 'n', VALUE, NTASKS),
    KEEP("ntasks-per-gpu", 0, VALUE, NTASKS_PER_GPU),
    KEEP("ntasks-per-node", 0, VALUE, NTASKS_PER_NODE),
    KEEP("tasks-per-node", 0, VALUE, NTASKS_PER_NODE),
    KEEP("output", 'o', VALUE, OUTPUT),
    KEEP("time", 't', VALUE, TIME),

    {"dependency", 'd', VALUE, REFUSED, "give it to the job that starts mtsched", "singleton"},
    {"open-mode", 0, VALUE, REFUSED,
     "each attempt replaces its output file; append with >> in the script", "truncate"},
    REFUSE("bb", 0, VALUE, "give it to the job that starts mtsched"),
    REFUSE("bbf", 0, VALUE, "give it to the job that starts mtsched"),
    REFUSE("container", 0, VALUE, "start the container in the script"),
    REFUSE("container-id", 0, VALUE, "start the container in the script"),
    REFUSE("export-file", 0, VALUE, "export the variables in the script"),
    REFUSE("get-user-env", 0, OPTIONAL_VALUE, "start the script with #!/bin/bash -l"),
    REFUSE("gid", 0, VALUE, "tasks have the group of whoever starts mtsched"),
    REFUSE("gpus-per-socket", 0, VALUE, "write --gpus"),
    REFUSE("licenses", 'L', VALUE,
           "give --set resources.NAME=1, and the number of licences as --shared-resource NAME=N"),
    REFUSE("signal", 0, VALUE,
           "with --set preempt=checkpoint, tasks get SIGUSR1 before the allocation ends"),
    REFUSE("test-only", 0, NO_VALUE, "give --dry-run"),
    REFUSE("tres-per-task", 0, VALUE, "write --cpus-per-task and --gpus-per-task"),
    REFUSE("uid", 0, VALUE, "tasks belong to whoever starts mtsched"),
    REFUSE("wrap", 0, VALUE, "write the command in the script"),

    IGNORE("account", 'A', VALUE),
    IGNORE("acctg-freq", 0, VALUE),
    IGNORE("batch", 0, VALUE),
    IGNORE("begin", 'b', VALUE),
    IGNORE("cluster", 0, VALUE),
    IGNORE("cluster-constraint", 0, VALUE),
    IGNORE("clusters", 'M', VALUE),
    IGNORE("comment", 0, VALUE),
    IGNORE("constraint", 'C', VALUE),
    IGNORE("contiguous", 0, NO_VALUE),
    IGNORE("core-spec", 'S', VALUE),
    IGNORE("cores-per-socket", 0, VALUE),
    IGNORE("cpu-freq", 0, VALUE),
    IGNORE("deadline", 0, VALUE),
    IGNORE("delay-boot", 0, VALUE),
    IGNORE("distribution", 'm', VALUE),
    IGNORE("exclude", 'x', VALUE),
    IGNORE("extra", 0, VALUE),
    IGNORE("extra-node-info", 'B', VALUE),
    IGNORE("gpu-bind", 0, VALUE),
    IGNORE("gpu-freq", 0, VALUE),
    IGNORE("gres-flags", 0, VALUE),
    IGNORE("hint", 0, VALUE),
    IGNORE("hold", 'H', NO_VALUE),
    IGNORE("kill-on-invalid-dep", 0, VALUE),
    IGNORE("mail-type", 0, VALUE),
    IGNORE("mail-user", 0, VALUE),
    IGNORE("mcs-label", 0, VALUE),
    IGNORE("mem-bind", 0, VALUE),
    IGNORE("network", 0, VALUE),
    IGNORE("nice", 0, OPTIONAL_VALUE),
    IGNORE("no-kill", 'k', OPTIONAL_VALUE),
    IGNORE("no-requeue", 0, NO_VALUE),
    IGNORE("nodefile", 'F', VALUE),
    IGNORE("nodelist", 'w', VALUE),
    IGNORE("ntasks-per-core", 0, VALUE),
    IGNORE("ntasks-per-socket", 0, VALUE),
    IGNORE("overcommit", 'O', NO_VALUE),
    IGNORE("oversubscribe", 's', NO_VALUE),
    IGNORE("parsable", 0, NO_VALUE),
    IGNORE("partition", 'p', VALUE),
    IGNORE("power", 0, VALUE),
    IGNORE("prefer", 0, VALUE),
    IGNORE("priority", 0, VALUE),
    IGNORE("profile", 0, VALUE),
    IGNORE("propagate", 0, OPTIONAL_VALUE),
    IGNORE("qos", 'q', VALUE),
    IGNORE("quiet", 'Q', NO_VALUE),
    IGNORE("reboot", 0, NO_VALUE),
    IGNORE("requeue", 0, NO_VALUE),
    IGNORE("reservation", 0, VALUE),
    IGNORE("sockets-per-node", 0, VALUE),
    IGNORE("spread-job", 0, NO_VALUE),
    IGNORE("switches", 0, VALUE),
    IGNORE("thread-spec", 0, VALUE),
    IGNORE("threads-per-core", 0, VALUE),
    IGNORE("time-min", 0, VALUE),
    IGNORE("tmp", 0, VALUE),
    IGNORE("use-min-nodes", 0, NO_VALUE),
    IGNORE("verbose", 'v', NO_VALUE),
    IGNORE("wait", 'W', NO_VALUE),
    IGNORE("wait-all-nodes", 0, VALUE),
    IGNORE("wckey", 0, VALUE),
};

bool mt_is_sbatch_script(const char *text) {
    for (const char *at = text; (at = strstr(at, DIRECTIVE)); at++) {
        if (at > text && !strchr("\r\n", at[-1]))
            continue;
        size_t length = strcspn(at, "\r\n");
        if (mt_text_starts_with(text + strspn(text, BLANKS "\r\n"), "#!") ||
            memmem(at, length, "--array", strlen("--array")) || memmem(at, length, " -a", 3))
            return true;
    }
    return false;
}

/* Quotes keep a word together, and a # outside them starts a comment, even within a word. */
static bool split_words(const char *at, mt_strings *words, struct mt_error *error) {
    mt_buf word = {0};
    char quote = 0;
    while (*(at += strspn(at, BLANKS)) && *at != '#') {
        word.count = 0;
        for (; *at && (quote || !strchr(BLANKS "#", *at)); at++) {
            if (*at == '\\' && at[1] && (quote || !strchr(BLANKS, at[1])))
                mt_buf_add(&word, ++at, 1);
            else if (quote ? *at == quote : *at == '"' || *at == '\'')
                quote = (char)(quote ? 0 : *at);
            else
                MT_PUSH(word, (uint8_t)*at);
        }
        MT_PUSH(*words, mt_strdup(mt_buf_text(&word)));
    }
    MT_RELEASE(word);
    return !quote || mt_fail(error, "a quote is not closed");
}

/* As for getopt_long, any start of a name will do that only one option has. */
static const struct option *find_long(const char *name, struct mt_error *error) {
    const struct option *found = NULL, *rival = NULL;
    struct mt_suggestion near = {.typed = name};
    for (const struct option *option = options; option < options + MT_COUNT_OF(options); option++) {
        if (strcmp(option->name, name) == 0)
            return option;
        if (mt_text_starts_with(option->name, name))
            *(found ? &rival : &found) = option;
        mt_suggestion_consider(&near, option->name);
    }
    if (rival)
        mt_error_set(error, "#SBATCH --%.60s is ambiguous: it could be --%s or --%s", name,
                     found->name, rival->name);
    else if (!found)
        mt_error_set(error, "#SBATCH --%.60s is not an option that mtsched knows%s%s%s", name,
                     near.best ? "; did you mean --" : "", near.best ? near.best : "",
                     near.best ? "?" : "");
    return rival ? NULL : found;
}

static const struct option *find_short(char letter, struct mt_error *error) {
    for (const struct option *option = options; option < options + MT_COUNT_OF(options); option++)
        if (option->letter == letter)
            return option;
    mt_error_set(error, "#SBATCH -%c is not an option that mtsched knows", letter);
    return NULL;
}

struct parser {
    struct mt_sbatch_script *script;
    uint32_t line;
    const struct option *awaiting; /* its value is the next word, even on the next line */
    struct mt_error *error;
};

static bool take(struct parser *parser, const struct option *option, const char *value) {
    parser->awaiting = !value && option->takes == VALUE ? option : NULL;
    if (parser->awaiting || option->use == IGNORED)
        return true;
    if (option->use == REFUSED)
        return (value && option->harmless && strcmp(value, option->harmless) == 0) ||
               mt_fail(parser->error, "#SBATCH --%s cannot be honoured; remove it: %s",
                       option->name, option->objection);
    struct mt_sbatch_value *kept = &parser->script->options[option->use];
    free(kept->text);
    *kept = (struct mt_sbatch_value){mt_strdup(value ? value : ""), option->name, parser->line};
    return true;
}

static bool take_word(struct parser *parser, char *word) {
    if (parser->awaiting)
        return take(parser, parser->awaiting, word);
    if (word[0] != '-' || word[strspn(word, "-")] == '\0')
        return mt_fail(parser->error, "#SBATCH has \"%.60s\" where an option should be", word);
    if (word[1] == '-') {
        const struct option *option = find_long(strsep(&word, "=") + 2, parser->error);
        if (option && word && option->takes == NO_VALUE)
            return mt_fail(parser->error, "#SBATCH --%s takes no value", option->name);
        return option && take(parser, option, word);
    }
    while (*++word) {
        const struct option *option = find_short(*word, parser->error);
        if (!option || option->takes != NO_VALUE)
            return option && take(parser, option, word[1] ? word + 1 : NULL);
        if (!take(parser, option, NULL))
            return false;
    }
    return true;
}

static bool read_directive(struct parser *parser, const char *rest) {
    mt_strings words = {0};
    bool valid = split_words(rest, &words, parser->error);
    MT_EACH (word, words)
        valid = valid && take_word(parser, *word);
    mt_strings_release(&words);
    return valid;
}

/* As for the kernel, all that follows the program is one argument. */
static bool read_first_line(struct parser *parser, const char *line) {
    const char *program = line + (mt_text_starts_with(line, "#!") ? 2 : strlen(line));
    program += strspn(program, BLANKS);
    size_t length = strcspn(program, BLANKS);
    if (length == 0)
        return mt_fail(parser->error, "as for sbatch, the first line must name the script's "
                                      "interpreter, as in #!/bin/bash");
    const char *argument = program + length + strspn(program + length, BLANKS);
    size_t size = strlen(argument);
    while (size > 0 && strchr(BLANKS, argument[size - 1]))
        size--;
    parser->script->interpreter = mt_strndup(program, length);
    parser->script->argument = mt_strndup(argument, size);
    return true;
}

static bool is_for_another_system(const char *line) {
    const char *rest = line + strcspn(line, BLANKS);
    return (mt_text_starts_with(line, "#PBS") || mt_text_starts_with(line, "#BSUB")) &&
           rest[strspn(rest, BLANKS)] == '-';
}

static bool read_lines(struct parser *parser, char *rest) {
    struct mt_sbatch_script *script = parser->script;
    uint32_t foreign_line = 0;
    bool is_in_head = true;
    for (const char *line; (line = mt_text_next_line(&rest));) {
        const char *start = line + strspn(line, BLANKS);
        parser->line++;
        is_in_head &= *start == '\0' || *start == '#';
        if (!mt_text_is_utf8(line))
            return mt_fail(parser->error, "the line is not UTF-8; save the script as UTF-8");
        if (!script->interpreter || (is_in_head && mt_text_starts_with(line, DIRECTIVE))) {
            script->lines_left_out++;
            if (script->interpreter ? !read_directive(parser, line + strlen(DIRECTIVE))
                                    : *start && !read_first_line(parser, start))
                return false;
            continue;
        }
        if (!foreign_line && is_in_head && is_for_another_system(line))
            foreign_line = parser->line;
        if (!script->first_unread_line && mt_text_starts_with(start, DIRECTIVE))
            script->first_unread_line = parser->line;
        mt_buf_printf(&script->body, "%s\n", line);
    }
    if (foreign_line && !script->options[MT_SBATCH_IGNORE_PBS].text) {
        parser->line = foreign_line;
        return mt_fail(parser->error, "sbatch would read this line too, but mtsched cannot; write "
                                      "it as #SBATCH, or add #SBATCH --ignore-pbs");
    }
    return !is_in_head || mt_fail(parser->error, "the script has no commands");
}

bool mt_sbatch_parse(struct mt_sbatch_script *script, const char *text, struct mt_error *error) {
    *script = (struct mt_sbatch_script){0};
    struct parser parser = {.script = script, .error = error};
    char *copy = mt_strdup(text);
    bool valid = read_lines(&parser, copy);
    free(copy);
    if (valid && parser.awaiting) {
        parser.line = script->lines_left_out;
        valid = mt_fail(error, "#SBATCH --%s needs a value", parser.awaiting->name);
    }
    return valid || mt_fail_in(error, "%u: ", MT_MAX(parser.line, 1));
}

void mt_sbatch_release(struct mt_sbatch_script *script) {
    for (int option = 0; option < MT_SBATCH_KEPT_COUNT; option++)
        free(script->options[option].text);
    free(script->interpreter);
    free(script->argument);
    MT_RELEASE(script->body);
}

bool mt_sbatch_blame(const struct mt_sbatch_value *option, struct mt_error *error) {
    return option->line == 0 ? mt_fail_in(error, " --set %s: ", option->name)
                             : mt_fail_in(error, "%u: #SBATCH --%s: ", option->line, option->name);
}
