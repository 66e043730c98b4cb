/* Prints the plain report: a row for each task, then the run's notes and its summary. */
#include "base/text.h"
#include "base/units.h"
#include "report/report.h"
#include "report/summary.h"

#include <string.h>

enum { WIDEST_ID = 48, MOST_RANKS_SHOWN = 3 };

static int id_width(const struct mt_history *history) {
    size_t width = strlen("TASK");
    mt_buf id = {0};
    MT_EACH (def, history->defs)
        if (def->record.task_count > 0)
            width = MT_MAX(width,
                           strlen(mt_history_task_id(
                               history, def->record.first_task + def->record.task_count - 1, &id)));
    MT_RELEASE(id);
    return (int)MT_MIN(width, WIDEST_ID);
}

/* Counts UTF-8 continuation bytes, since printf pads by bytes and not by characters. */
static int extra_bytes(const char *text) {
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) == 0x80;
    return count;
}

static struct mt_shown show_time(int64_t time_us) {
    return time_us < 0 ? (struct mt_shown){"-"} : mt_show_duration(time_us);
}

static void print_row(const char *id, int width, const struct mt_attempt_record *attempt) {
    mt_buf ranks = {0};
    struct mt_reader sites = attempt->sites;
    for (int shown = 0; sites.left > 0 && shown < MOST_RANKS_SHOWN; shown++)
        mt_buf_printf(&ranks, "%s%u", shown > 0 ? "," : "", mt_get_site(&sites).rank);
    mt_buf_add_text(&ranks, sites.left > 0 ? ",..." : ranks.count > 0 ? "" : "-");
    mt_print_line(stdout, "%-*s  %-9s %5u  %-9s %8s %8s %8s %9s%s%s", width + extra_bytes(id), id,
                  mt_state_name(attempt->state), attempt->attempt, mt_buf_text(&ranks),
                  show_time(attempt->start_us).text,
                  show_time(attempt->end_us < 0 ? -1 : attempt->end_us - attempt->start_us).text,
                  show_time(attempt->cpu_us).text,
                  attempt->max_rss_bytes < 0 ? "-" : mt_show_size(attempt->max_rss_bytes).text,
                  attempt->reason ? "  " : "", attempt->reason ? attempt->reason : "");
    MT_RELEASE(ranks);
}

void mt_report_table(const struct mt_history *history) {
    int width = id_width(history);
    mt_buf text = {0};
    printf("%-*s  %-9s %5s  %-9s %8s %8s %8s %9s  %s\n", width, "TASK", "STATE", "TRIES", "RANKS",
           "START", "TIME", "CPU", "MEMORY", "REASON");
    for (uint32_t task = 0; task < history->task_count; task++) {
        struct mt_attempt_record attempt = mt_history_task(history, task);
        print_row(mt_history_task_id(history, task, &text), width, &attempt);
    }
    putchar('\n');
    MT_EACH (note, history->notes)
        mt_print_line(stdout, "%s", *note);
    struct mt_summary summary = mt_summarize(history);
    const char *stop_reason = mt_stop_reason_name(history->stop.reason);
    text.count = 0;
    mt_summary_add_counts(&text, summary.counts);
    printf("%u task%s: %s\n", history->task_count, mt_plural(history->task_count),
           mt_buf_text(&text));
    printf("makespan %s, utilization %.0f%%, mean wait %s; %s%s\n",
           mt_show_duration((int64_t)(summary.makespan_s * 1e6)).text, summary.utilization * 100,
           mt_show_duration((int64_t)(summary.mean_wait_s * 1e6)).text,
           stop_reason ? "stop reason: " : "",
           stop_reason        ? stop_reason
           : history->is_live ? "still running"
                              : "the run was killed");
    MT_RELEASE(text);
}
