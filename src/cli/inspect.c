/* `mtsched report` and `mtsched output`: reading a run directory, during the run or after it. */
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "journal/output.h"
#include "journal/run_dir.h"
#include "report/report.h"

#include <string.h>
#include <unistd.h>

static struct mt_history *open_run(const char *run_dir, struct mt_error *error) {
    bool is_live = mt_run_dir_is_live(run_dir);
    struct mt_history *history = mt_history_open(run_dir, false, error);
    if (!history)
        return NULL;
    history->is_live = is_live;
    if (history->damaged_bytes > 0 || (history->has_cut_tail && !is_live))
        mt_say("warning: part of the journal is damaged or cut off; showing what is intact");
    return history;
}

enum form { JSON, CSV, HTML, TRACE, TABLE };

static const struct mt_option form_options[] = {
    [JSON] = {"json", NULL, "as JSON", false},
    [CSV] = {"csv", NULL, "as a table for a spreadsheet", false},
    [HTML] = {"html", "OUT", "as a page with charts", false},
    [TRACE] = {"trace", "OUT", "as trace events for Perfetto", false},
    [TABLE] = {0}};

static bool check_form(const struct mt_arguments *arguments, struct mt_error *error) {
    const struct mt_given_option *given = arguments->options.at;
    if (arguments->options.count > 1)
        return mt_fail(error, "a report has one form at a time, but --%s and --%s were given",
                       form_options[given[0].option].name, form_options[given[1].option].name);
    if (arguments->options.count == 1 && mt_text_starts_with(given->value, "--"))
        return mt_fail(error, "--%s needs the name of a file to write, not %s",
                       form_options[given->option].name, given->value);
    return true;
}

static bool write_report(const struct mt_history *history, const struct mt_arguments *arguments,
                         struct mt_error *error) {
    const struct mt_given_option *given = arguments->options.at;
    enum form form = arguments->options.count > 0 ? (enum form)given->option : TABLE;
    const char *run_dir = arguments->operands.at[0];
    struct mt_sink sink = {.file = stdout};
    if ((form == HTML || form == TRACE) &&
        !mt_sink_open(&sink, given->value, run_dir, history->run.source, error))
        return false;
    if (form == JSON)
        mt_report_json(history, "");
    else if (form == CSV)
        mt_report_csv(history, &sink);
    else if (form == HTML)
        mt_report_html(history, run_dir, &sink);
    else if (form == TRACE)
        mt_report_trace(history, &sink);
    else
        mt_report_table(history);
    return mt_sink_close(&sink, error);
}

int mt_command_report(int argc, char **argv) {
    struct mt_arguments arguments;
    struct mt_error error;
    struct mt_history *history = NULL;
    if (mt_arguments_parse(&arguments, argc, argv, form_options,
                           (const char *[]){"the RUN directory", NULL}, &error) &&
        check_form(&arguments, &error))
        history = open_run(arguments.operands.at[0], &error);
    bool written = history && write_report(history, &arguments, &error);
    mt_history_destroy(history);
    mt_arguments_release(&arguments);
    return written ? MT_EXIT_OK : mt_usage_error(error.text);
}

static void copy_to_stdout(void *context, struct mt_reader data) {
    (void)context;
    fwrite(data.at, 1, data.left, stdout);
}

/* Output cannot drive a terminal. `context` holds back a character that a chunk cuts in two. */
static void show_on_terminal(void *context, struct mt_reader data) {
    enum { LONGEST_CHARACTER = 4 };
    mt_buf *held = context, shown = {0};
    mt_buf_add(held, data.at, data.left);
    const char *start = mt_buf_text(held), *at = start, *end = start + held->count;
    while (at < end) {
        char character[LONGEST_CHARACTER + 1] = "";
        size_t length = mt_text_character_length(at);
        if (length == 0 && data.left > 0 && end - at < LONGEST_CHARACTER)
            break;
        memcpy(character, at, MT_MAX(length, 1));
        if (*at == '\0')
            mt_buf_add_text(&shown, "\\x00");
        else if (*at == '\n' || *at == '\r')
            mt_buf_add_text(&shown, character);
        else
            mt_text_add_printable(&shown, character);
        at += MT_MAX(length, 1);
    }
    mt_buf_drop_front(held, (size_t)(at - start));
    fputs(mt_buf_text(&shown), stdout);
    MT_RELEASE(shown);
}

static bool print_attempt(const char *run_dir, const struct mt_attempt_record *attempt,
                          enum mt_stream stream, struct mt_error *error) {
    if (!isatty(STDOUT_FILENO))
        return mt_output_read(run_dir, attempt, stream, copy_to_stdout, NULL, error);
    mt_buf held = {0};
    bool is_whole = mt_output_read(run_dir, attempt, stream, show_on_terminal, &held, error);
    show_on_terminal(&held, mt_reader_of("", 0));
    MT_RELEASE(held);
    return is_whole;
}

static bool print_output(const char *run_dir, const struct mt_history *history, const char *id,
                         enum mt_stream stream, struct mt_error *error) {
    struct mt_span span;
    if (!mt_history_find(history, id, &span, error))
        return false;
    bool any_started = false;
    for (uint32_t task = span.first_task; task < span.first_task + span.count; task++) {
        struct mt_attempt_record attempt;
        if (!mt_history_last_attempt(history, task, &attempt) || attempt.start_us == MT_NO_TIME)
            continue;
        any_started = true;
        if (!print_attempt(run_dir, &attempt, stream, error))
            return false;
    }
    if (!any_started)
        mt_say("%s has not started, so it has no output", id);
    return true;
}

int mt_command_output(int argc, char **argv) {
    enum { STDERR };
    static const struct mt_option options[] = {{"stderr", NULL, "instead of stdout", false}, {0}};
    struct mt_arguments arguments;
    struct mt_error error;
    struct mt_history *history = NULL;
    if (mt_arguments_parse(&arguments, argc, argv, options,
                           (const char *[]){"the RUN directory", "the TASK", NULL}, &error))
        history = open_run(arguments.operands.at[0], &error);
    bool printed =
        history &&
        print_output(arguments.operands.at[0], history, arguments.operands.at[1],
                     mt_arguments_value(&arguments, STDERR) ? MT_STDERR : MT_STDOUT, &error);
    mt_history_destroy(history);
    mt_arguments_release(&arguments);
    return printed ? MT_EXIT_OK : mt_usage_error(error.text);
}
