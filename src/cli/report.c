/* `mtsched report`: what became of a run's tasks, in one of several forms. */
#include "report/report.h"
#include "base/text.h"
#include "cli/commands.h"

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
        history = mt_open_run(arguments.operands.at[0], &error);
    bool written = history && write_report(history, &arguments, &error);
    mt_history_destroy(history);
    mt_arguments_release(&arguments);
    return written ? MT_EXIT_OK : mt_usage_error(error.text);
}
