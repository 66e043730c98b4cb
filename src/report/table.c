/* Prints the plain report: a row for each task, then the run's notes and its summary. */
#include "base/text.h"
#include "base/units.h"
#include "report/report.h"
#include "report/summary.h"

#include <string.h>

enum { WIDEST_ID = 48, WIDEST_ITEM = 40, MOST_RANKS_SHOWN = 3 };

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

/* Returns 0 if no task has an item that its id does not say. */
static int item_width(const struct mt_history *history, struct mt_task_text *text) {
    size_t width = 0;
    MT_EACH (def, history->defs) {
        if (def->record.elements == MT_ELEMENTS_NONE || def->record.elements == MT_ELEMENTS_RANGES)
            continue;
        for (uint32_t i = 0; i < def->record.task_count && width < WIDEST_ITEM; i++) {
            mt_task_text_read(text, history, def->record.first_task + i);
            if (text->item)
                width = MT_MAX(MT_MAX(width, strlen("ITEM")),
                               strlen(text->item) - (size_t)extra_bytes(text->item));
        }
    }
    return (int)MT_MIN(width, WIDEST_ITEM);
}

/* The columns after MEMORY. They end without spaces. */
static const char *row_end(mt_buf *out, const char *item, int width, const char *reason) {
    out->count = 0;
    if (width > 0)
        mt_buf_printf(out, "  %-*.1000s", reason ? width + extra_bytes(item) : 0, item);
    if (reason)
        mt_buf_printf(out, "  %s", reason);
    return mt_buf_text(out);
}

static void print_row(const char *id, int width, const struct mt_attempt_record *attempt,
                      const char *end) {
    mt_buf ranks = {0};
    struct mt_reader sites = attempt->sites;
    for (int shown = 0; sites.left > 0 && shown < MOST_RANKS_SHOWN; shown++)
        mt_buf_printf(&ranks, "%s%u", shown > 0 ? "," : "", mt_get_site(&sites).rank);
    mt_buf_add_text(&ranks, sites.left > 0 ? ",..." : ranks.count > 0 ? "" : "-");
    mt_print_line(stdout, "%-*s  %-9s %5u  %-9s %8s %8s %8s %9s%s", width + extra_bytes(id), id,
                  mt_state_name(attempt->state), attempt->attempt, mt_buf_text(&ranks),
                  show_time(attempt->start_us).text,
                  show_time(attempt->end_us < 0 ? -1 : attempt->end_us - attempt->start_us).text,
                  show_time(attempt->cpu_us).text,
                  attempt->max_rss_bytes < 0 ? "-" : mt_show_size(attempt->max_rss_bytes).text,
                  end);
    MT_RELEASE(ranks);
}

static void print_rows(const struct mt_history *history, struct mt_task_text *text) {
    int width = id_width(history), items = item_width(history, text);
    mt_buf end = {0};
    printf("%-*s  %-9s %5s  %-9s %8s %8s %8s %9s%s\n", width, "TASK", "STATE", "TRIES", "RANKS",
           "START", "TIME", "CPU", "MEMORY", row_end(&end, "ITEM", items, "REASON"));
    for (uint32_t task = 0; task < history->task_count; task++) {
        struct mt_attempt_record attempt = mt_history_task(history, task);
        mt_task_text_read(text, history, task);
        print_row(mt_task_text_id(text), width, &attempt,
                  row_end(&end, text->item ? text->item : "-", items,
                          mt_history_is_stale(history, task) ? "stale" : attempt.reason));
    }
    MT_RELEASE(end);
    putchar('\n');
}

static void print_failed_commands(const struct mt_history *history, struct mt_task_text *text) {
    bool has_printed = false;
    for (uint32_t task = 0; (task = mt_history_next_recorded(history, task)) != MT_NONE; task++) {
        if (mt_history_state(history, task) != MT_FAILED)
            continue;
        mt_task_text_read(text, history, task);
        const char *command = mt_task_text_command(text);
        if (command) {
            mt_print_line(stdout, "failed: %s", mt_task_text_label(text));
            mt_summary_print_command(command);
            has_printed = true;
        }
    }
    if (has_printed)
        putchar('\n');
}

static void print_usage(const char *kind, const char *name, struct mt_usage usage) {
    mt_print_line(stdout, "%s%s used %s, with %s of CPU time", kind, name,
                  mt_show_core_time(usage.slot_us).text,
                  mt_show_duration(mt_usage_whole_us(usage.cpu_us)).text);
}

void mt_report_table(const struct mt_history *history) {
    struct mt_task_text task_text = {0};
    print_rows(history, &task_text);
    print_failed_commands(history, &task_text);
    mt_task_text_release(&task_text);
    if (mt_report_jobs(history, "", SIZE_MAX))
        putchar('\n');
    mt_buf text = {0};
    MT_EACH (note, history->notes)
        mt_print_line(stdout, "%s", *note);
    struct mt_summary summary = mt_summarize(history);
    const char *stop_reason = mt_stop_reason_name(history->stop.reason);
    MT_EACH (def, history->defs)
        if (def->record.elements != MT_ELEMENTS_NONE)
            print_usage("the array ", def->record.id, mt_usage_of_def(history, def));
    print_usage("the run", "", summary.usage);
    mt_summary_add_counts(&text, summary.counts);
    mt_summary_add_stale(&text, summary.stale);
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
