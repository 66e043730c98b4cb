#include "rank0/launch_report.h"

#include "os/printer.h"

#include <string.h>
#include <unistd.h>

void mt_launch_report_print(const char *token, const struct mt_launch_report *report) {
    char *line =
        mt_format(MT_LAUNCH_MARKER "%s %d %d %d %d %d %s\n", token, report->stage, report->pid,
                  report->status, report->may_go_on, report->all_ranks_live, report->host);
    mt_printer_write(STDOUT_FILENO, line, strlen(line));
    free(line);
}

struct mt_launch_report mt_launch_report_parse(char *text) {
    struct mt_launch_report report;
    report.stage = (enum mt_launch_stage)strtol(text, &text, 10);
    report.pid = (int)strtol(text, &text, 10);
    report.status = (int)strtol(text, &text, 10);
    report.may_go_on = strtol(text, &text, 10);
    report.all_ranks_live = strtol(text, &text, 10);
    report.host = text + (*text == ' ');
    return report;
}
