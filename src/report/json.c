/* Writes the JSON report as a stream, since a tree of a million tasks would need more memory than a
 * login node allows. */
#include "base/text.h"
#include "journal/job_uses.h"
#include "report/report.h"
#include "report/summary.h"

#include <inttypes.h>

enum { FLUSH_BYTES = 1 << 16 };

static void add_text(mt_buf *out, const char *key, const char *text) {
    mt_buf_printf(out, ", \"%s\": ", key);
    if (text)
        mt_text_add_json(out, text);
    else
        mt_buf_add_text(out, "null");
}

/* In these two, a negative value is null. */
static void add_integer(mt_buf *out, const char *key, int64_t value) {
    mt_buf_printf(out, value < 0 ? ", \"%s\": null" : ", \"%s\": %" PRId64, key, value);
}

static void add_seconds(mt_buf *out, const char *key, int64_t time_us) {
    mt_buf_printf(out, time_us < 0 ? ", \"%s\": null" : ", \"%s\": %" PRId64 ".%06" PRId64, key,
                  time_us / 1000000, time_us % 1000000);
}

static void add_usage(mt_buf *out, struct mt_usage usage) {
    add_seconds(out, "slot_s", mt_usage_whole_us(usage.slot_us));
    add_seconds(out, "total_cpu_s", mt_usage_whole_us(usage.cpu_us));
}

static void add_summary(mt_buf *out, const struct mt_history *history) {
    static const enum mt_state states[] = {MT_SUCCEEDED, MT_FAILED,  MT_SKIPPED,
                                           MT_CANCELLED, MT_WAITING, MT_RUNNING};
    struct mt_summary summary = mt_summarize(history);
    mt_buf_printf(out, "  \"summary\": {\"tasks\": %u", history->task_count);
    for (size_t i = 0; i < MT_COUNT_OF(states); i++)
        add_integer(out, mt_state_name(states[i]), summary.counts[states[i]]);
    mt_buf_printf(out,
                  ", \"makespan_s\": %.6f, \"utilization\": %.6f, \"mean_wait_s\": %.6f, "
                  "\"mean_completion_s\": %.6f, \"p99_completion_s\": %.6f",
                  summary.makespan_s, summary.utilization, summary.mean_wait_s,
                  summary.mean_completion_s, summary.p99_completion_s);
    add_integer(out, "preemptions", history->preemptions);
    add_seconds(out, "overhead_s", history->overhead_us);
    add_text(out, "stop_reason", mt_stop_reason_name(history->stop.reason));
    add_integer(out, "finished_this_run", history->finished);
    add_integer(out, "stale", summary.stale);
    add_usage(out, summary.usage);
}

static void add_arrays(mt_buf *out, const struct mt_history *history) {
    const char *separator = "";
    mt_buf_add_text(out, "  \"arrays\": [");
    MT_EACH (def, history->defs) {
        if (def->record.elements == MT_ELEMENTS_NONE)
            continue;
        mt_buf_printf(out, "%s\n    {\"id\": ", separator);
        mt_text_add_json(out, def->record.id);
        add_integer(out, "tasks", def->record.task_count);
        add_usage(out, mt_usage_of_def(history, def));
        mt_buf_add_text(out, "}");
        separator = ",";
    }
    mt_buf_add_text(out, *separator ? "\n  ],\n" : "],\n");
}

static void add_jobs(mt_buf *out, const struct mt_history *history) {
    mt_job_uses jobs = mt_job_uses_of(history);
    mt_buf_add_text(out, "  \"jobs\": [");
    MT_EACH (job, jobs) {
        mt_buf_printf(out, "%s\n    {\"job\": %u", job == jobs.at ? "" : ",", job->number);
        add_text(out, "batch_id", job->batch_id);
        add_integer(out, "hosts", job->hosts);
        add_integer(out, "slots", job->slots);
        add_seconds(out, "start_epoch_s",
                    job->came_wall_clock_us > 0 ? job->came_wall_clock_us : -1);
        add_seconds(out, "start_s", job->came_us);
        add_seconds(out, "end_s", job->end == MT_NOT_LEFT ? -1 : job->left_us);
        add_text(out, "end", mt_departure_name(job->end));
        add_seconds(out, "slot_s", mt_usage_whole_us(job->busy_us));
        add_integer(out, "finished", job->finished);
        mt_buf_printf(out, ", \"utilization\": %.6f}", mt_job_utilization(job));
    }
    mt_buf_add_text(out, jobs.count > 0 ? "\n  ],\n" : "],\n");
    MT_RELEASE(jobs);
}

static void add_agents_and_notes(mt_buf *out, const struct mt_history *history) {
    const char *separator = "";
    mt_buf_add_text(out, "  \"agents\": [");
    MT_EACH (agent, history->agents) {
        if (agent->session != history->last_session)
            continue;
        mt_buf_printf(out, "%s\n    {\"rank\": %u", separator, agent->rank);
        add_text(out, "host", agent->host);
        add_text(out, "group", agent->group);
        mt_buf_printf(out, ", \"slots\": %u, \"job\": %u}", agent->slots, agent->job);
        separator = ",";
    }
    mt_buf_add_text(out, "\n  ],\n  \"notes\": [");
    MT_EACH (note, history->notes) {
        mt_buf_add_text(out, note == history->notes.at ? "" : ", ");
        mt_text_add_json(out, *note);
    }
    mt_buf_add_text(out, "],\n");
}

static void add_attempt(mt_buf *out, const char *id, const struct mt_attempt_record *attempt) {
    mt_buf_add_text(out, "\n    {\"id\": ");
    mt_text_add_json(out, id);
    add_text(out, "state", mt_state_name(attempt->state));
    mt_buf_printf(out, ", \"attempts\": %u, \"ranks\": [", attempt->attempt);
    for (struct mt_reader sites = attempt->sites; sites.left > 0;) {
        mt_buf_printf(out, "%u", mt_get_site(&sites).rank);
        mt_buf_add_text(out, sites.left > 0 ? ", " : "");
    }
    mt_buf_add_text(out, "]");
    add_seconds(out, "start_s", attempt->start_us);
    add_seconds(out, "end_s", attempt->end_us);
    add_integer(out, "exit_code", attempt->exit_code);
    add_integer(out, "signal", attempt->signal > 0 ? attempt->signal : -1);
    add_text(out, "reason", attempt->reason);
    add_seconds(out, "cpu_s", attempt->cpu_us);
    add_integer(out, "max_rss_bytes", attempt->max_rss_bytes);
    add_text(out, "cause", mt_cause_name(attempt->cause));
}

static void add_item(mt_buf *out, const struct mt_task_text *text) {
    if (text->parts.columns.count == 0) {
        add_text(out, "item", text->item);
        return;
    }
    MT_EACH (pair, text->parts.columns) {
        mt_buf_add_text(out, pair == text->parts.columns.at ? ", \"item\": {" : ", ");
        mt_text_add_json(out, pair->name);
        mt_buf_add_text(out, ": ");
        mt_text_add_json(out, pair->value);
    }
    mt_buf_add_text(out, "}");
}

static void add_task(mt_buf *out, const struct mt_history *history, uint32_t task,
                     struct mt_task_text *text) {
    struct mt_attempt_record attempt = mt_history_task(history, task);
    mt_task_text_read(text, history, task);
    add_attempt(out, mt_task_text_id(text), &attempt);
    add_item(out, text);
    add_text(out, "command", mt_task_text_command(text));
    mt_buf_add_text(out, mt_history_is_stale(history, task) ? ", \"stale\": true"
                                                            : ", \"stale\": false");
    add_usage(out, mt_history_usage(history, task));
    mt_buf_add_text(out, "}");
}

void mt_report_json(const struct mt_history *history, const char *more_summary) {
    mt_buf out = {0};
    struct mt_task_text text = {0};
    mt_buf_add_text(&out, "{\n");
    add_summary(&out, history);
    mt_buf_printf(&out, "%s},\n", more_summary);
    add_agents_and_notes(&out, history);
    add_jobs(&out, history);
    add_arrays(&out, history);
    mt_buf_add_text(&out, "  \"tasks\": [");
    for (uint32_t task = 0; task < history->task_count; task++) {
        mt_buf_add_text(&out, task > 0 ? "," : "");
        add_task(&out, history, task, &text);
        if (out.count >= FLUSH_BYTES) {
            fwrite(out.at, 1, out.count, stdout);
            out.count = 0;
        }
    }
    mt_buf_add_text(&out, "\n  ]\n}\n");
    fwrite(out.at, 1, out.count, stdout);
    MT_RELEASE(out);
    mt_task_text_release(&text);
}

void mt_report_json_status(const struct mt_history *history, bool is_live, const mt_spans *spans) {
    mt_buf out = {0};
    struct mt_task_text text = {0};
    const char *separator = "";
    mt_buf_printf(&out, "{\n  \"live\": %s,\n", is_live ? "true" : "false");
    add_summary(&out, history);
    mt_buf_add_text(&out, "},\n");
    if (spans->count == 0)
        add_jobs(&out, history);
    mt_buf_add_text(&out, "  \"tasks\": [");
    MT_EACH (span, *spans) {
        for (uint32_t i = 0; i < span->count; i++, separator = ",") {
            mt_buf_add_text(&out, separator);
            add_task(&out, history, span->first_task + i, &text);
            fwrite(out.at, 1, out.count, stdout);
            out.count = 0;
        }
    }
    mt_buf_add_text(&out, *separator ? "\n  ]\n}\n" : "]\n}\n");
    fwrite(out.at, 1, out.count, stdout);
    MT_RELEASE(out);
    mt_task_text_release(&text);
}
