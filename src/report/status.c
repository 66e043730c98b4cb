#include "report/status.h"

#include "base/text.h"
#include "base/units.h"
#include "report/report.h"
#include "report/status_tally.h"
#include "report/summary.h"
#include "report/time_left.h"

#include <math.h>
#include <string.h>

enum { BAR_COLUMNS = 30, MOST_NOTES = 3, MOST_JOBS = 8 };

static struct mt_shown show_seconds(int64_t time_us) {
    return mt_show_duration(time_us < MT_SECOND_US ? time_us
                                                   : time_us / MT_SECOND_US * MT_SECOND_US);
}

static void print_state(const char *run_dir, const struct mt_history *history, bool is_unfinished,
                        int64_t now_us) {
    const char *reason = mt_stop_reason_name(history->stop.reason),
               *advice = is_unfinished ? "; the command that started it continues it" : "";
    struct mt_shown lasted = show_seconds(now_us - history->run.began_us);
    if (history->run.is_simulated)
        mt_print_line(stdout, "%s: a simulation of %s", run_dir, lasted.text);
    else if (history->is_live)
        mt_print_line(stdout, "%s: live, %s %s", run_dir, reason ? "stopping after" : "running for",
                      lasted.text);
    else if (history->stop.reason == MT_STOP_DONE)
        mt_print_line(stdout, "%s: finished in %s", run_dir, lasted.text);
    else if (reason)
        mt_print_line(stdout, "%s: stopped (%s) after %s%s", run_dir, reason, lasted.text, advice);
    else
        mt_print_line(stdout,
                      "%s: dead: it was killed or its host failed, with the last record at %s%s",
                      run_dir, lasted.text, advice);
}

static void print_progress(const struct mt_history *history, const uint32_t *counts,
                           uint32_t left) {
    uint32_t total = history->task_count, ended = total - left;
    double share = total > 0 ? (double)ended / total : 1;
    mt_buf line = {0};
    for (int column = 0; column < BAR_COLUMNS; column++)
        MT_PUSH(line, column < (int)(share * BAR_COLUMNS) ? '#' : '.');
    mt_buf_printf(&line, "] %.0f%%  %u/%u done: ", floor(share * 100), ended, total);
    mt_summary_add_counts(&line, counts);
    mt_summary_add_stale(&line, mt_history_count_stale(history));
    printf("[%s\n", mt_buf_text(&line));
    MT_RELEASE(line);
}

static void print_stale_files(const struct mt_history *history) {
    enum { MOST_NAMED = 3 };
    struct mt_names shown = {0};
    MT_EACH (record, history->stale) {
        size_t before = shown.names.count;
        if (before == MOST_NAMED || mt_names_intern(&shown, record->drift.name) < before)
            continue;
        mt_buf why = {0};
        mt_drift_describe(&why, record->drift);
        mt_print_line(stdout, "stale: %s", mt_buf_text(&why));
        MT_RELEASE(why);
    }
    mt_names_release(&shown);
}

static void print_pace(const struct mt_history *history, const struct mt_status_tally *tally,
                       uint32_t left) {
    double per_second = tally->tasks_per_second;
    const char *unit = per_second >= 1 ? "second" : per_second >= 1.0 / 60 ? "minute" : "hour";
    double per_unit = per_second * (*unit == 's' ? 1 : *unit == 'm' ? 60 : 3600);
    if (per_second > 0)
        printf("rate: %.*f tasks per %s over the last %s", per_unit < 100, per_unit, unit,
               show_seconds(tally->window_us).text);
    else
        fputs("rate: no task has ended yet", stdout);
    int64_t left_us = history->is_live && left > 0 ? mt_history_time_left_us(history) : 0;
    if (left_us > 0)
        printf("; about %s left", show_seconds(left_us + MT_SECOND_US).text);
    puts(history->is_live && left == 0 ? "; idle" : "");
    printf("used: %s, over all attempts and starts\n",
           mt_show_core_time(mt_history_busy_us(history)).text);
}

static void print_use(const char *kind, const struct mt_use *use) {
    mt_print_line(stdout, "%-6s %7u %9.0f %8.0f%% %10u %7u  %s", kind, use->slots,
                  fmin(use->busy_slots, use->slots),
                  use->offered_us > 0 ? fmin(use->busy_us / use->offered_us, 1) * 100 : 0,
                  use->succeeded, use->failed, use->name);
}

static int compare_uses(const void *a, const void *b) {
    const struct mt_use *one = a, *other = b;
    return one->failed != other->failed ? MT_COMPARE(other->failed, one->failed)
                                        : strverscmp(one->name, other->name);
}

static void print_uses(struct mt_status_tally *tally, size_t most_rows) {
    printf("\n%-6s %7s %9s %9s %10s %7s  %s\n", "", "SLOTS", "BUSY NOW", "MEAN USE", "SUCCEEDED",
           "FAILED", "NAME");
    const char *const kinds[] = {"group", "host"};
    mt_uses *lists[] = {&tally->groups, &tally->hosts};
    size_t group_rows = MT_MIN(tally->groups.count, most_rows / 2);
    for (size_t kind = 0; kind < MT_COUNT_OF(kinds); kind++) {
        mt_uses *uses = lists[kind];
        size_t most = uses == &tally->groups ? group_rows : most_rows - group_rows;
        mt_sort(uses->at, uses->count, sizeof *uses->at, compare_uses);
        for (size_t i = 0; i < MT_MIN(uses->count, most); i++)
            print_use(kinds[kind], &uses->at[i]);
        if (uses->count > most)
            printf("and %zu more %s%s\n", uses->count - most, kinds[kind],
                   mt_plural(uses->count - most));
    }
}

static void print_troubles(const struct mt_history *history, const struct mt_status_tally *tally,
                           uint32_t failed) {
    struct mt_task_text text = {0};
    if (tally->failures.count > 0)
        printf("\n%sfailures:\n", failed > tally->failures.count ? "latest " : "");
    MT_EACH (task, tally->failures) {
        struct mt_attempt_record attempt = mt_history_task(history, *task);
        mt_task_text_read(&text, history, *task);
        mt_print_line(stdout, "  %s: %.200s", mt_task_text_label(&text),
                      attempt.reason ? attempt.reason : "no reason was recorded");
        mt_summary_print_command(mt_task_text_command(&text));
    }
    mt_task_text_release(&text);
    size_t notes = history->notes.count;
    if (notes > 0)
        putchar('\n');
    for (size_t i = notes - MT_MIN(notes, MOST_NOTES); i < notes; i++)
        mt_print_line(stdout, "%s", history->notes.at[i]);
}

void mt_report_status(const char *run_dir, const struct mt_history *history, size_t most_rows) {
    uint32_t counts[MT_STATE_COUNT];
    mt_history_count(history, counts);
    uint32_t left = counts[MT_WAITING] + counts[MT_RUNNING];
    int64_t now_us = history->last_time_us;
    struct mt_status_tally tally = mt_status_tally_of(history, now_us);
    print_state(run_dir, history, left > 0, now_us);
    print_progress(history, counts, left);
    print_stale_files(history);
    print_pace(history, &tally, left);
    print_uses(&tally, most_rows);
    mt_report_jobs(history, "\n", MT_MIN(most_rows, MOST_JOBS));
    print_troubles(history, &tally, counts[MT_FAILED]);
    mt_status_tally_release(&tally);
}
