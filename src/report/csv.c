/* Writes one CSV row for each task, such that no spreadsheet takes a cell for a formula. */
#include "base/hash.h"
#include "base/map.h"
#include "base/text.h"
#include "report/report.h"
#include "report/summary.h"

#include <inttypes.h>
#include <string.h>

static bool starts_formula(const char *text) {
    text += strspn(text, " \t\"");
    return *text != '\0' && strchr("=+-@", *text);
}

/* An apostrophe keeps a cell from being a formula. A spreadsheet that is set to split at
 * semicolons or tabs starts a cell after those, too. */
static void add_text(mt_buf *out, const char *text) {
    mt_buf shown = {0};
    mt_text_add_printable(&shown, text);
    const char *start = mt_buf_text(&shown), *quote = strpbrk(start, ",;\t\"") ? "\"" : "";
    mt_buf_add_text(out, quote);
    for (const char *at = start; *at; at++) {
        if ((at == start || at[-1] == ';' || at[-1] == '\t') && starts_formula(at))
            MT_PUSH(*out, '\'');
        if (*at == '"')
            MT_PUSH(*out, '"');
        MT_PUSH(*out, (uint8_t)*at);
    }
    mt_buf_add_text(out, quote);
    MT_RELEASE(shown);
}

/* In these two, a negative value leaves the cell empty. */
static void add_integer(mt_buf *out, int64_t value) {
    mt_buf_printf(out, value < 0 ? "," : ",%" PRId64, value);
}

static void add_seconds(mt_buf *out, int64_t time_us) {
    mt_buf_printf(out, time_us < 0 ? "," : ",%" PRId64 ".%06" PRId64, time_us / 1000000,
                  time_us % 1000000);
}

static void add_places(mt_buf *out, const struct mt_history *history, const struct mt_map *agents,
                       const struct mt_attempt_record *attempt) {
    mt_buf hosts = {0};
    struct mt_map seen = {0};
    MT_PUSH(*out, ',');
    for (struct mt_reader sites = attempt->sites; sites.left > 0;) {
        uint32_t rank = mt_get_site(&sites).rank;
        uint32_t agent = mt_map_get(agents, mt_hash_pair(attempt->session, rank));
        mt_buf_printf(out, "%u%s", rank, sites.left > 0 ? " " : "");
        if (agent != MT_NONE &&
            mt_map_tally(&seen, mt_hash_text(history->agents.at[agent].host)) == 0)
            mt_buf_printf(&hosts, "%s%s", hosts.count > 0 ? " " : "",
                          history->agents.at[agent].host);
    }
    MT_PUSH(*out, ',');
    add_text(out, mt_buf_text(&hosts));
    mt_map_release(&seen);
    MT_RELEASE(hosts);
}

static void add_figures(mt_buf *out, const struct mt_attempt_record *attempt,
                        const struct mt_past_def *def) {
    add_integer(out, attempt->start_us < 0 ? -1 : (int64_t)attempt->slots);
    add_seconds(out, attempt->start_us);
    add_seconds(out, attempt->end_us);
    add_seconds(out, attempt->start_us < 0 ? -1 : attempt->end_us - attempt->start_us);
    add_integer(out, attempt->exit_code);
    add_integer(out, attempt->signal > 0 ? attempt->signal : -1);
    add_seconds(out, attempt->cpu_us);
    add_integer(out, attempt->max_rss_bytes);
    struct mt_def_record own = def ? mt_past_def_for(def, attempt->task)
                                   : (struct mt_def_record){.estimate_us = MT_UNKNOWN_US};
    if (attempt->start_us >= 0 && attempt->shape.width > 0) {
        own.memory_bytes =
            (int64_t)MT_MIN((double)attempt->shape.memory_bytes * attempt->shape.width, 0x1p59);
        own.time_limit_us = attempt->shape.time_limit_us;
    }
    add_integer(out, own.memory_bytes > 0 ? own.memory_bytes : -1);
    add_seconds(out, own.estimate_us);
    add_seconds(out, own.time_limit_us > 0 ? own.time_limit_us : -1);
}

static void add_cell(mt_buf *out, const char *text) {
    MT_PUSH(*out, ',');
    add_text(out, text ? text : "");
}

void mt_report_csv(const struct mt_history *history, struct mt_sink *sink) {
    mt_buf *out = &sink->pending;
    struct mt_task_text text = {0};
    struct mt_map agents = {0};
    MT_EACH (agent, history->agents)
        mt_map_put(&agents, mt_hash_pair(agent->session, agent->rank),
                   (uint32_t)(agent - history->agents.at));
    mt_buf_add_text(out, "id,state,attempts,ranks,hosts,slots,start_s,end_s,elapsed_s,exit_code,"
                         "signal,cpu_s,max_rss_bytes,memory_bytes,estimate_s,time_limit_s,reason,"
                         "item,command,stale,slot_s,total_cpu_s\n");
    for (uint32_t task = 0; task < history->task_count; task++) {
        struct mt_attempt_record attempt = mt_history_task(history, task);
        struct mt_usage usage = mt_history_usage(history, task);
        mt_task_text_read(&text, history, task);
        add_text(out, mt_task_text_id(&text));
        mt_buf_printf(out, ",%s,%u", mt_state_name(attempt.state), attempt.attempt);
        add_places(out, history, &agents, &attempt);
        add_figures(out, &attempt, mt_history_def_of(history, task));
        add_cell(out, attempt.reason);
        add_cell(out, text.item);
        add_cell(out, mt_task_text_command(&text));
        mt_buf_add_text(out, mt_history_is_stale(history, task) ? ",true" : ",false");
        add_seconds(out, mt_usage_whole_us(usage.slot_us));
        add_seconds(out, mt_usage_whole_us(usage.cpu_us));
        MT_PUSH(*out, '\n');
        mt_sink_spill(sink);
    }
    mt_map_release(&agents);
    mt_task_text_release(&text);
}
