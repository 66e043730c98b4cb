/* `mtsched report` shows what became of a run's tasks, in one form at a time. It reads only the run
 * directory, so the run may be live or over. */
#include "report/report.h"
#include "base/text.h"
#include "cli/commands.h"

static bool check_form(struct mt_settings *settings) {
    const struct mt_given_option *given = settings->given.at;
    if (settings->given.count > 1)
        return mt_fail(&settings->error,
                       "a report has one form at a time, but %s and %s were given",
                       given[0].option->name, given[1].option->name);
    if (settings->given.count == 1 && mt_text_starts_with(given->value, "--"))
        return mt_fail(&settings->error, "%s needs the name of a file to write, not %s",
                       given->option->name, given->value);
    return true;
}

static bool write_report(const struct mt_history *history, struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0];
    const char *file = settings->html_file ? settings->html_file : settings->trace_file;
    struct mt_sink sink = {.file = stdout};
    if (file && !mt_sink_open(&sink, file, run_dir, history->run.source, &settings->error))
        return false;
    if (settings->wants_json)
        mt_report_json(history, "");
    else if (settings->wants_csv)
        mt_report_csv(history, &sink);
    else if (settings->html_file)
        mt_report_html(history, run_dir, &sink);
    else if (settings->trace_file)
        mt_report_trace(history, &sink);
    else
        mt_report_table(history);
    return mt_sink_close(&sink, &settings->error);
}

int mt_command_report(struct mt_settings *settings) {
    struct mt_history *history =
        check_form(settings) ? mt_open_run(settings->operands.at[0], &settings->error) : NULL;
    bool written = history && write_report(history, settings);
    mt_history_destroy(history);
    return written ? MT_EXIT_OK : mt_usage_error(settings->error.text);
}
