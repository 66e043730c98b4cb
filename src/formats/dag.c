/* Reads the DAG files of pegasus-mpi-cluster, whose TASK and EDGE records may come in any order. */
#include "base/text.h"
#include "base/units.h"
#include "formats/home.h"
#include "formats/readers.h"
#include "model/placeholders.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum option { CPUS, MEMORY, TRIES, PRIORITY, PIPE_FORWARD, FILE_FORWARD, OPTION_COUNT };

static const char *const option_names[OPTION_COUNT][2] = {
    {"-c", "--request-cpus"}, {"-m", "--request-memory"}, {"-t", "--tries"},
    {"-p", "--priority"},     {"-f", "--pipe-forward"},   {"-F", "--file-forward"}};

/* One TASK or EDGE line. Its words point into the file's text. */
struct record {
    struct mt_words words; /* after the keyword */
    uint32_t line;
    uint32_t first_edge, next_edge; /* a task's list of the edges that lead to it */
};

struct dag {
    struct mt_workload *workload;
    MT_VEC(struct record) tasks, edges;
    struct mt_names ids;
    struct mt_draft draft;
    mt_buf args, forwards[MT_FORWARD_KINDS], encoded;
};

/* Splits a line into words, in place. A backslash escapes the next character, also within quotes,
 * except that there it is kept before a letter or a digit, as in '\n'. */
static bool split_words(char *line, struct mt_words *words, struct mt_error *error) {
    char *out = line, quote = 0;
    bool is_in_word = false;
    for (const char *at = line;; at++) {
        char c = *at;
        if (c == '\0' || (!quote && isblank((unsigned char)c))) {
            if (is_in_word)
                *out++ = '\0';
            is_in_word = false;
            if (c == '\0')
                break;
            continue;
        }
        is_in_word = true;
        if (!quote && mt_text_starts_with(at, MT_NO_BREAK_SPACE))
            return mt_fail(error, "the line holds a no-break space; write a plain one, or put it "
                                  "in quotes");
        if (c == '\\' && at[1] == '\0')
            return mt_fail(error, "the line ends in a backslash, but a record has only one line");
        if (c == '\\' && !(quote && isalnum((unsigned char)at[1])))
            *out++ = *++at;
        else if (quote ? c == quote : c == '"' || c == '\'')
            quote = (char)(quote ? 0 : c);
        else
            *out++ = c;
    }
    *words = (struct mt_words){line, (size_t)(out - line)};
    return !quote || mt_fail(error, "a quote is not closed on its line");
}

static bool note_record(struct dag *dag, char *line, uint32_t number, struct mt_error *error) {
    struct record record = {.line = number, .first_edge = MT_NONE};
    if (!mt_text_is_utf8(line))
        return mt_fail(error, "not valid UTF-8; save the file as UTF-8");
    if (!split_words(line, &record.words, error))
        return false;
    const char *keyword = mt_words_next(&record.words);
    struct mt_words rest = record.words;
    const char *id = mt_words_next(&rest), *second = mt_words_next(&rest);
    if (strcasecmp(keyword, "EDGE") == 0) {
        MT_PUSH(dag->edges, record);
        return (second && rest.size == 0) ||
               mt_fail(error, "expected EDGE PARENT CHILD, and nothing more on the line");
    }
    if (strcasecmp(keyword, "TASK") != 0)
        return mt_fail(error, "expected TASK or EDGE, not \"%.60s\"%s", keyword,
                       strcasecmp(keyword, "JOB") == 0 ? "; DAGMan's files are not read" : "");
    if (!second)
        return mt_fail(error, "expected TASK ID [OPTIONS] PROGRAM [ARGUMENTS]");
    uint32_t task = mt_names_intern(&dag->ids, id);
    if (task < dag->tasks.count)
        return mt_fail(error, "duplicate id \"%.200s\", first used on line %u", id,
                       dag->tasks.at[task].line);
    MT_PUSH(dag->tasks, record);
    return true;
}

static bool find_task(const struct dag *dag, const char *id, uint32_t *task,
                      struct mt_error *error) {
    if ((*task = mt_names_find(&dag->ids, id)) != MT_NONE)
        return true;
    struct mt_suggestion near = {.typed = id};
    MT_EACH (known, dag->ids.names)
        mt_suggestion_consider(&near, *known);
    return mt_fail_unknown(error, "task", &near);
}

static bool attach_edges(struct dag *dag, struct mt_error *error) {
    struct mt_map seen = {0};
    mt_ids children = {0};
    bool valid = true;
    for (size_t i = 0; valid && i < dag->edges.count; i++) {
        struct mt_words ids = dag->edges.at[i].words;
        uint32_t parent = 0, child = 0;
        valid = (find_task(dag, mt_words_next(&ids), &parent, error) &&
                 find_task(dag, mt_words_next(&ids), &child, error)) ||
                mt_fail_in(error, "%u: EDGE: ", dag->edges.at[i].line);
        MT_PUSH(children, mt_map_tally(&seen, (uint64_t)parent << 32 | child) ? MT_NONE : child);
    }
    for (size_t i = children.count; valid && i-- > 0;) {
        if (children.at[i] == MT_NONE)
            continue;
        dag->edges.at[i].next_edge = dag->tasks.at[children.at[i]].first_edge;
        dag->tasks.at[children.at[i]].first_edge = (uint32_t)i;
    }
    mt_map_release(&seen);
    MT_RELEASE(children);
    return valid;
}

/* The format has no placeholders, so what looks like one must stay as it is. */
static void add_literal(mt_buf *words, const char *text) {
    mt_placeholders_escape(words, text);
    MT_PUSH(*words, 0);
}

static void add_path(struct dag *dag, mt_buf *words, const char *path) {
    mt_buf literal = {0};
    mt_placeholders_escape(&literal, path);
    mt_words_add(words, mt_expand_home(dag->workload, mt_buf_text(&literal), true));
    MT_RELEASE(literal);
}

static bool read_forward(struct dag *dag, enum mt_forward_kind kind, const char *value,
                         struct mt_error *error) {
    mt_buf *pairs = &dag->forwards[kind];
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || equals[1 + strspn(equals + 1, " \t")] == '\0')
        return mt_fail(error, "expected %s, not \"%.60s\"",
                       kind == MT_FORWARD_PIPE ? "VAR=FILE" : "SRC=DEST", value);
    size_t earlier_size = pairs->count, count = 0;
    char *source = mt_strndup(value, (size_t)(equals - value));
    if (kind == MT_FORWARD_PIPE)
        mt_words_add(pairs, source);
    else
        add_path(dag, pairs, source);
    add_path(dag, pairs, equals + 1);
    free(source);
    const char *added = (const char *)pairs->at + earlier_size;
    for (struct mt_words earlier = {(const char *)pairs->at, earlier_size}; earlier.size > 0;
         mt_words_next(&earlier), count++)
        if (strcmp(mt_words_next(&earlier), added) == 0)
            return mt_fail(error, "\"%.60s\" is forwarded twice", added);
    return count < MT_MOST_FORWARDS ||
           mt_fail(error, "is given more often than the limit of %d", MT_MOST_FORWARDS);
}

static bool read_rounded_up(const char *text, int64_t most, int64_t *value,
                            struct mt_error *error) {
    double number;
    if (!mt_parse_number(text, &number, error))
        return false;
    if (number < 0 || number > (double)most)
        return mt_fail(error, "must be from 0 to %lld, not %.60s", (long long)most, text);
    *value = (int64_t)ceil(number);
    return true;
}

static bool read_value(struct dag *dag, enum option option, const char *text,
                       struct mt_error *error) {
    static const uint8_t stated[OPTION_COUNT] = {[CPUS] = MT_STATED_CPUS,
                                                 [MEMORY] = MT_STATED_MEMORY,
                                                 [TRIES] = MT_STATED_RETRIES,
                                                 [PRIORITY] = MT_STATED_PRIORITY};
    struct mt_draft *draft = &dag->draft;
    draft->stated |= stated[option];
    int64_t value = 0;
    bool valid;
    if (option == CPUS) {
        valid = read_rounded_up(text, MT_MAX_WIDTH, &value, error);
        draft->shape.cpus = (uint32_t)MT_MAX(value, 1);
    } else if (option == MEMORY) {
        valid = read_rounded_up(text, INT32_MAX, &value, error);
        draft->shape.memory_bytes = value * MT_MIB;
    } else if (option == TRIES) {
        valid = mt_parse_integer(text, 0, MT_MOST_RETRIES, &value, error);
        draft->terms.retries = (uint32_t)MT_MAX(value - 1, 0);
    } else if (option == PRIORITY) {
        valid = mt_parse_integer(text, INT32_MIN, INT32_MAX, &value, error);
        draft->terms.priority = (int32_t)value;
    } else {
        enum mt_forward_kind kind = option == PIPE_FORWARD ? MT_FORWARD_PIPE : MT_FORWARD_FILE;
        valid = read_forward(dag, kind, text, error);
    }
    return valid;
}

/* The value is the next word, or follows at once: -c2, --tries=3. */
static bool read_option(struct dag *dag, const char *word, struct mt_words *rest,
                        struct mt_error *error) {
    bool is_long = word[1] == '-';
    struct mt_suggestion near = {.typed = word};
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        const char *name = option_names[option][is_long];
        mt_suggestion_consider(&near, option_names[option][1]);
        if (!mt_text_starts_with(word, name))
            continue;
        const char *value = word + strlen(name);
        if (is_long && *value && *value != '=')
            continue;
        if (!(value = *value ? value + is_long : mt_words_next(rest)))
            return mt_fail(error, "%s needs a value", name);
        return read_value(dag, option, value, error) || mt_fail_in(error, "%s: ", name);
    }
    if (near.best)
        return mt_fail_unknown(error, "option", &near);
    return mt_fail(error, "unknown option \"%.60s\"; there are -c, -m, -t, -p, -f and -F", word);
}

static bool add_task(struct dag *dag, const struct record *task, struct mt_workload *workload,
                     struct mt_error *error) {
    struct mt_words words = task->words;
    dag->draft = mt_draft_default();
    dag->draft.id = mt_words_next(&words);
    dag->draft.line = task->line;
    dag->args.count = dag->encoded.count = 0;
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        dag->forwards[kind].count = 0;
    const char *word;
    while ((word = mt_words_next(&words)) && word[0] == '-')
        if (!read_option(dag, word, &words, error))
            return false;
    if (!word || !*word)
        return mt_fail(error, "names no program");
    add_path(dag, &dag->args, word);
    while ((word = mt_words_next(&words)))
        add_literal(&dag->args, word);
    struct mt_command command = {
        .kind = MT_COMMAND_ARGV, .args = mt_words_of(&dag->args), .is_pmc = true};
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        command.forwards[kind] = mt_words_of(&dag->forwards[kind]);
    mt_command_encode(&dag->encoded, &command);
    if (dag->encoded.count > MT_LONGEST_COMMAND_BYTES)
        return mt_fail(error, "the command is longer than the limit of %d MiB",
                       MT_LONGEST_COMMAND_BYTES >> 20);
    dag->draft.command = mt_reader_of(dag->encoded.at, dag->encoded.count);
    for (uint32_t edge = task->first_edge; edge != MT_NONE; edge = dag->edges.at[edge].next_edge)
        mt_workload_add_edge(workload, MT_AFTER, dag->edges.at[edge].words.at, 0);
    return mt_workload_add(workload, &dag->draft, error);
}

static bool read_dag(struct dag *dag, struct mt_workload *workload, char *text,
                     struct mt_error *error) {
    uint32_t number = 1;
    for (char *line; (line = mt_text_next_line(&text)); number++)
        if (*mt_text_skip_comments(line) && !note_record(dag, line, number, error))
            return mt_fail_in(error, "%u: ", number);
    if (dag->tasks.count == 0)
        return mt_fail(error, "1: the file holds no TASK");
    if (!attach_edges(dag, error))
        return false;
    MT_EACH (task, dag->tasks)
        if (!add_task(dag, task, workload, error))
            return mt_fail_in(error, "%u: task \"%.60s\": ", task->line, task->words.at);
    return true;
}

bool mt_dag_read(struct mt_workload *workload, char *text, const struct mt_read_options *options,
                 struct mt_error *error) {
    (void)options;
    struct dag dag = {.workload = workload};
    bool valid = read_dag(&dag, workload, text, error);
    MT_RELEASE(dag.tasks);
    MT_RELEASE(dag.edges);
    mt_names_release(&dag.ids);
    MT_RELEASE(dag.args);
    for (int kind = 0; kind < MT_FORWARD_KINDS; kind++)
        MT_RELEASE(dag.forwards[kind]);
    MT_RELEASE(dag.encoded);
    return valid;
}
