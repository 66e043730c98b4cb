/* Tables are lists of rows of integers. Times are microseconds, -1 stands for none, and a text is
 * its place in "texts". page/run.js names the columns. */
#include "report/html_data.h"

#include "base/hash.h"
#include "base/text.h"
#include "journal/job_uses.h"
#include "report/html_choice.h"
#include "report/html_labels.h"
#include "report/html_skips.h"
#include "report/html_tails.h"
#include "report/summary.h"
#include "report/timeline.h"

#include <inttypes.h>

/* Pauses shorter than this part of the run do not break a band. */
enum { BAND_GAPS_PER_RUN = 1000 };
/* To the page this is one more state. */
enum { STALE = MT_STATE_COUNT };

/* What an attempt was given, or else what its task asks for. */
struct request {
    int64_t estimate_us, time_limit_us, memory_bytes;
};

struct page {
    const struct mt_history *history;
    struct mt_sink *sink;
    struct mt_timeline timeline;
    mt_path path;
    mt_ids tasks;
    struct mt_map task_rows, def_rows, request_rows;
    MT_VEC(struct request) requests;
    struct mt_tails tails;
    struct mt_labels labels;
    struct mt_skips skips;
    struct mt_names texts;
    mt_buf shown;
    bool table_has_rows;
};

#define ADD_ROW(page, ...)                                                                         \
    add_row(page, (const int64_t[]){__VA_ARGS__}, MT_COUNT_OF(((const int64_t[]){__VA_ARGS__})))

static void begin_table(struct page *page, const char *name) {
    mt_buf_printf(&page->sink->pending, "],\n\"%s\":[", name);
    page->table_has_rows = false;
}

static mt_buf *begin_row(struct page *page) {
    mt_sink_spill(page->sink);
    mt_buf_add_text(&page->sink->pending, page->table_has_rows ? ",\n" : "");
    page->table_has_rows = true;
    return &page->sink->pending;
}

/* Values of -1 at the row's end are left out. */
static void add_row(struct page *page, const int64_t *values, size_t count) {
    mt_buf *out = begin_row(page);
    while (count > 1 && values[count - 1] == -1)
        count--;
    for (size_t i = 0; i < count; i++)
        mt_buf_printf(out, "%c%" PRId64, i == 0 ? '[' : ',', values[i]);
    MT_PUSH(*out, ']');
}

static int64_t or_none(uint32_t id) {
    return id == MT_NONE ? -1 : (int64_t)id;
}

static int64_t text_id(struct page *page, const char *text) {
    if (!text)
        return -1;
    page->shown.count = 0;
    mt_text_add_printable(&page->shown, text);
    return mt_names_intern(&page->texts, mt_buf_text(&page->shown));
}

/* Without any "<", no text can end the script element or open a comment in it. */
static void add_texts(struct page *page) {
    mt_buf json = {0};
    begin_table(page, "texts");
    MT_EACH (text, page->texts.names) {
        mt_buf *out = begin_row(page);
        json.count = 0;
        mt_text_add_json(&json, *text);
        MT_EACH (byte, json) {
            if (*byte == '<')
                mt_buf_add_text(out, "\\u003c");
            else
                MT_PUSH(*out, *byte);
        }
    }
    MT_RELEASE(json);
}

/* The last list is left open, since begin_table closes the table before it. */
static void add_summary(struct page *page) {
    const struct mt_history *history = page->history;
    struct mt_summary summary = mt_summarize(history);
    mt_buf *out = &page->sink->pending;
    int64_t path_wait_us = 0, path_run_us = 0;
    MT_EACH (step, page->path) {
        path_wait_us += step->end_us - step->ready_us - step->run_us;
        path_run_us += step->run_us;
    }
    mt_buf_printf(out,
                  "{\"name\":%" PRId64 ",\"source\":%" PRId64 ",\"stopReason\":%" PRId64
                  ",\"isLive\":%d,\"isSimulated\":%d,\"isDamaged\":%d,\"beganAt\":%" PRId64
                  ",\"end\":%" PRId64 ",\"taskCount\":%u,\"unreadTails\":%u,\"unlabelled\":%u,"
                  "\"skipsArePartial\":%d,\n",
                  text_id(page, history->run.name), text_id(page, history->run.source),
                  text_id(page, mt_stop_reason_name(history->stop.reason)), history->is_live,
                  history->run.is_simulated,
                  history->damaged_bytes > 0 || (history->has_cut_tail && !history->is_live),
                  history->run.began_wall_clock_us, page->timeline.end_us, history->task_count,
                  page->tails.unread, page->labels.left_out, page->skips.is_partial);
    mt_buf_printf(out,
                  "\"makespan\":%.0f,\"utilization\":%.6f,\"meanWait\":%.0f,\"preemptions\":%u,"
                  "\"pathLength\":%zu,\"pathWait\":%" PRId64 ",\"pathRun\":%" PRId64
                  ",\n\"states\":[",
                  summary.makespan_s * 1e6, summary.utilization, summary.mean_wait_s * 1e6,
                  history->preemptions, page->path.count, path_wait_us, path_run_us);
    uint32_t stale = MT_MIN(mt_history_count_stale(history), summary.counts[MT_SUCCEEDED]);
    summary.counts[MT_SUCCEEDED] -= stale;
    for (int state = 0; state < MT_STATE_COUNT; state++)
        ADD_ROW(page, text_id(page, mt_state_name((enum mt_state)state)), summary.counts[state]);
    ADD_ROW(page, text_id(page, "stale"), stale);
    begin_table(page, "kinds");
    for (int kind = 0; kind < MT_STRETCH_KIND_COUNT; kind++)
        ADD_ROW(page, text_id(page, mt_stretch_kind_name((enum mt_stretch_kind)kind)));
}

static void add_jobs(struct page *page) {
    mt_job_uses jobs = mt_job_uses_of(page->history);
    begin_table(page, "jobs");
    MT_EACH (job, jobs)
        ADD_ROW(page, job->number, job->hosts, job->slots, job->came_wall_clock_us, job->came_us,
                job->left_us, mt_usage_whole_us(job->busy_us), job->finished,
                text_id(page, job->end == MT_NOT_LEFT ? "running" : mt_departure_name(job->end)),
                text_id(page, job->batch_id));
    MT_RELEASE(jobs);
}

static void add_cluster(struct page *page) {
    begin_table(page, "agents");
    MT_EACH (agent, page->timeline.agents)
        ADD_ROW(page, text_id(page, agent->group), text_id(page, agent->host), agent->rank,
                agent->slots, agent->lanes);
    begin_table(page, "sessions");
    MT_EACH (session, page->timeline.sessions)
        if (session->start_us != MT_NEVER)
            ADD_ROW(page, session->number, (int64_t)session->slots, session->start_us,
                    session->end_us);
    begin_table(page, "notes");
    MT_EACH (note, page->timeline.notes)
        ADD_ROW(page, note->time_us, text_id(page, note->text));
}

static int64_t def_row(const struct page *page, const struct mt_past_def *def) {
    return def ? or_none(mt_map_get(&page->def_rows, def->record.def)) : -1;
}

static int64_t request_row(struct page *page, const struct mt_past_def *def,
                           const struct mt_attempt_record *last) {
    if (!def)
        return -1;
    struct mt_def_record own = mt_past_def_for(def, last->task);
    struct request request = {last->estimate_us > 0 ? last->estimate_us : own.estimate_us,
                              own.time_limit_us, own.memory_bytes};
    if (last->shape.width > 0 && last->state != MT_WAITING) {
        request.time_limit_us = last->shape.time_limit_us;
        request.memory_bytes =
            (int64_t)MT_MIN((double)last->shape.memory_bytes * last->shape.width, 0x1p59);
    }
    uint64_t hash = mt_hash_bytes(&request, sizeof request);
    if (mt_map_get(&page->request_rows, hash) == MT_NONE) {
        mt_map_put(&page->request_rows, hash, (uint32_t)page->requests.count);
        MT_PUSH(page->requests, request);
    }
    return mt_map_get(&page->request_rows, hash);
}

/* The page tells numbered steps from numbered samples by what a task comes after. */
static const char *first_dependency(const struct mt_history *history, uint32_t def) {
    size_t end, first = mt_history_edges_into(history, def, &end);
    const struct mt_past_def *from =
        first < end ? mt_history_def(history, history->edges.at[first].from) : NULL;
    return from ? from->record.id : NULL;
}

static int64_t reason_id(struct page *page, const struct mt_attempt_record *last) {
    if (!mt_history_is_stale(page->history, last->task))
        return text_id(page, last->reason);
    mt_buf why = {0};
    mt_drift_describe(&why, mt_history_drift(page->history, last->task)->drift);
    int64_t id = text_id(page, mt_buf_text(&why));
    MT_RELEASE(why);
    return id;
}

static void add_tasks(struct page *page) {
    begin_table(page, "defs");
    MT_EACH (task, page->tasks) {
        const struct mt_past_def *def = mt_history_def_of(page->history, *task);
        if (!def || def_row(page, def) >= 0)
            continue;
        const struct mt_def_record *record = &def->record;
        mt_map_put(&page->def_rows, record->def, (uint32_t)page->def_rows.count);
        ADD_ROW(page, text_id(page, record->id), record->elements != MT_ELEMENTS_NONE,
                text_id(page, record->category),
                text_id(page, first_dependency(page->history, record->def)));
    }
    begin_table(page, "tasks");
    MT_EACH (task, page->tasks) {
        const struct mt_past_def *def = mt_history_def_of(page->history, *task);
        struct mt_attempt_record last = mt_history_task(page->history, *task);
        ADD_ROW(page, def_row(page, def), def ? mt_past_def_number(def, *task) : *task + 1,
                mt_history_is_stale(page->history, *task) ? STALE : (int)last.state,
                request_row(page, def, &last), last.attempt, last.slots, last.start_us,
                last.end_us == MT_NO_TIME ? -1 : last.end_us - last.start_us, last.exit_code,
                last.cpu_us, last.max_rss_bytes, reason_id(page, &last),
                last.signal > 0 ? last.signal : -1);
    }
    begin_table(page, "requests");
    MT_EACH (request, page->requests)
        ADD_ROW(page, request->estimate_us,
                request->time_limit_us > 0 ? request->time_limit_us : -1,
                request->memory_bytes > 0 ? request->memory_bytes : -1);
    begin_table(page, "path");
    MT_EACH (step, page->path)
        if (mt_map_get(&page->task_rows, step->task) != MT_NONE)
            ADD_ROW(page, mt_map_get(&page->task_rows, step->task), step->ready_us, step->end_us,
                    step->run_us);
}

static void add_details(struct page *page) {
    begin_table(page, "labels");
    const int64_t *numbers = page->labels.rows.at;
    for (size_t at = 0; at < page->labels.rows.count; at += (size_t)numbers[at] + 1)
        add_row(page, numbers + at + 1, (size_t)numbers[at]);
    begin_table(page, "skips");
    MT_EACH (link, page->skips.links)
        ADD_ROW(page, link->from, link->to);
    begin_table(page, "tails");
    MT_EACH (tail, page->tails.kept)
        MT_EACH (line, tail->lines)
            ADD_ROW(page, tail->row, tail->attempt, tail->stream, text_id(page, *line));
}

static void add_blocks(struct page *page) {
    begin_table(page, "blocks");
    MT_EACH (block, page->timeline.blocks) {
        const struct mt_stretch *stretch = &page->timeline.stretches.at[block->stretch];
        uint32_t row = mt_map_get(&page->task_rows, stretch->task);
        if (row != MT_NONE)
            ADD_ROW(page, block->agent, block->first_lane, block->lanes, stretch->kind,
                    stretch->start_us, stretch->end_us - stretch->start_us, row, stretch->attempt,
                    text_id(page, stretch->reason));
    }
}

/* A band merges similar blocks of unlisted tasks that follow one another in the same lanes. */
struct band {
    struct mt_block block;
    enum mt_stretch_kind kind;
    int64_t def, start_us, end_us, busy_us, count;
};

static void add_band(struct page *page, const struct band *band) {
    ADD_ROW(page, band->block.agent, band->block.first_lane, band->block.lanes, band->kind,
            band->start_us, band->end_us - band->start_us, band->def, band->count, band->busy_us);
}

static void add_bands(struct page *page) {
    MT_VEC(struct band) open = {0};
    struct mt_map by_lane = {0};
    begin_table(page, "bands");
    MT_EACH (block, page->timeline.blocks) {
        const struct mt_stretch *stretch = &page->timeline.stretches.at[block->stretch];
        if (mt_map_get(&page->task_rows, stretch->task) != MT_NONE)
            continue;
        const struct mt_past_def *def = mt_history_def_of(page->history, stretch->task);
        bool is_element = def && def->record.elements != MT_ELEMENTS_NONE;
        struct band next = {.block = *block,
                            .kind = stretch->kind,
                            .def = is_element ? def_row(page, def) : -1,
                            .start_us = stretch->start_us,
                            .end_us = stretch->end_us,
                            .busy_us = stretch->end_us - stretch->start_us,
                            .count = 1};
        uint64_t lane = (uint64_t)block->agent << 32 | block->first_lane;
        uint32_t id = mt_map_get(&by_lane, lane);
        if (id >= open.count) {
            mt_map_put(&by_lane, lane, (uint32_t)open.count);
            MT_PUSH(open, next);
            continue;
        }
        struct band *band = &open.at[id];
        if (band->def == next.def && band->kind == next.kind && band->block.lanes == block->lanes &&
            next.start_us - band->end_us <= page->timeline.end_us / BAND_GAPS_PER_RUN) {
            next.start_us = band->start_us;
            next.busy_us += band->busy_us;
            next.count += band->count;
        } else {
            add_band(page, band);
        }
        *band = next;
    }
    MT_EACH (band, open)
        add_band(page, band);
    MT_RELEASE(open);
    mt_map_release(&by_lane);
}

void mt_html_write_data(const struct mt_history *history, const char *run_dir,
                        struct mt_sink *sink) {
    struct page page = {.history = history, .sink = sink, .timeline = mt_timeline_of(history)};
    page.path = mt_critical_path(history, &page.timeline);
    page.tasks = mt_html_choose_tasks(history, &page.path, page.timeline.blocks.count);
    for (uint32_t row = 0; row < page.tasks.count; row++)
        mt_map_put(&page.task_rows, page.tasks.at[row], row);
    page.tails = mt_html_read_tails(history, run_dir, &page.tasks);
    page.labels = mt_html_labels(history, &page.tasks, &page.texts);
    page.skips = mt_html_skips(history, &page.tasks, &page.task_rows);
    add_summary(&page);
    add_cluster(&page);
    add_jobs(&page);
    add_tasks(&page);
    add_blocks(&page);
    add_bands(&page);
    add_details(&page);
    add_texts(&page);
    mt_buf_add_text(&sink->pending, "]}");
    mt_tails_release(&page.tails);
    MT_RELEASE(page.labels.rows);
    MT_RELEASE(page.skips.links);
    MT_RELEASE(page.requests);
    MT_RELEASE(page.shown);
    mt_map_release(&page.request_rows);
    mt_names_release(&page.texts);
    mt_map_release(&page.task_rows);
    mt_map_release(&page.def_rows);
    MT_RELEASE(page.tasks);
    MT_RELEASE(page.path);
    mt_timeline_release(&page.timeline);
}
