/* Writes a run as Chrome trace events. An agent is a process, and each of its lanes a thread, since
 * a viewer cannot show slices of one thread that overlap. */
#include "base/text.h"
#include "report/report.h"
#include "report/task_text.h"
#include "report/timeline.h"

#include <inttypes.h>

/* The caller adds fields and closes the event. A viewer would take `pid` 0 for the kernel. */
static void begin_event(mt_buf *out, char phase, const char *name, uint32_t pid) {
    mt_buf_printf(out, ",\n{\"ph\":\"%c\",\"pid\":%u,\"name\":", phase, pid);
    mt_text_add_json(out, name);
}

static uint32_t pid_of(size_t agent) {
    return (uint32_t)agent + 2; /* 1 is the run as a whole */
}

static void name_track(mt_buf *out, const char *what, uint32_t pid, uint32_t tid,
                       const char *name) {
    begin_event(out, 'M', what, pid);
    mt_buf_printf(out, ",\"tid\":%u,\"args\":{\"name\":", tid);
    mt_text_add_json(out, name);
    mt_buf_add_text(out, "}}");
}

static void add_agents(struct mt_sink *sink, const struct mt_timeline *timeline) {
    MT_EACH (agent, timeline->agents) {
        char *name = mt_format("%s / %s / rank %u", agent->group, agent->host, agent->rank);
        uint32_t pid = pid_of((size_t)(agent - timeline->agents.at));
        name_track(&sink->pending, "process_name", pid, 0, name);
        free(name);
        mt_sink_spill(sink);
    }
}

/* Thread ids are unique in the trace and apart from process ids, as on a real machine. */
static uint32_t tid_of(mt_buf *out, const struct mt_timeline *timeline, struct mt_map *tids,
                       const struct mt_block *block) {
    uint64_t key = (uint64_t)block->agent << 32 | block->first_lane;
    uint32_t tid = mt_map_get(tids, key);
    if (tid == MT_NONE) {
        char name[32];
        tid = pid_of(timeline->agents.count) + (uint32_t)tids->count;
        mt_map_put(tids, key, tid);
        snprintf(name, sizeof name, "lane %u", block->first_lane + 1);
        name_track(out, "thread_name", pid_of(block->agent), tid, name);
    }
    return tid;
}

static void add_argument(mt_buf *out, const char *name, const char *text) {
    if (text) {
        mt_buf_printf(out, ",\"%s\":", name);
        mt_text_add_json(out, text);
    }
}

static void add_slice(mt_buf *out, const struct mt_stretch *stretch, struct mt_task_text *text,
                      uint32_t pid, uint32_t tid) {
    const char *kind = mt_stretch_kind_name(stretch->kind);
    begin_event(out, 'X', mt_task_text_id(text), pid);
    mt_buf_printf(out,
                  ",\"tid\":%u,\"cat\":\"%s\",\"ts\":%" PRId64 ",\"dur\":%" PRId64
                  ",\"args\":{\"outcome\":\"%s\",\"attempt\":%u,\"slots\":%u",
                  tid, kind, stretch->start_us, stretch->end_us - stretch->start_us, kind,
                  stretch->attempt, stretch->slots);
    add_argument(out, "reason", stretch->reason);
    add_argument(out, "item", text->item);
    add_argument(out, "command", mt_task_text_command(text));
    mt_buf_add_text(out, "}}");
}

/* Suspensions hold no lane, so they are asynchronous events, which may overlap. */
static void add_suspension(mt_buf *out, const struct mt_stretch *stretch, const char *id,
                           uint32_t pid, size_t serial) {
    char *name = mt_format("%s suspended", id);
    for (int is_end = 0; is_end < 2; is_end++) {
        begin_event(out, is_end ? 'e' : 'b', name, pid);
        mt_buf_printf(out, ",\"tid\":%u,\"cat\":\"suspended\",\"id\":%zu,\"ts\":%" PRId64 "}", pid,
                      serial, is_end ? stretch->end_us : stretch->start_us);
    }
    free(name);
}

static void add_attempts(struct mt_sink *sink, const struct mt_history *history,
                         const struct mt_timeline *timeline) {
    mt_buf *out = &sink->pending;
    struct mt_task_text text = {0};
    struct mt_map tids = {0};
    for (size_t i = 0; i < timeline->blocks.count; i++) {
        const struct mt_block *block = &timeline->blocks.at[i];
        if (i > 0 && block[-1].stretch == block->stretch && block[-1].agent == block->agent)
            continue; /* one slice an agent is enough */
        const struct mt_stretch *stretch = &timeline->stretches.at[block->stretch];
        mt_task_text_read(&text, history, stretch->task);
        if (stretch->kind == MT_STRETCH_SUSPENDED)
            add_suspension(out, stretch, mt_task_text_id(&text), pid_of(block->agent), i + 1);
        else
            add_slice(out, stretch, &text, pid_of(block->agent),
                      tid_of(out, timeline, &tids, block));
        mt_sink_spill(sink);
    }
    mt_map_release(&tids);
    mt_task_text_release(&text);
}

struct change {
    int64_t time_us, slots;
};

static int compare_changes(const void *a, const void *b) {
    return MT_COMPARE(((const struct change *)a)->time_us, ((const struct change *)b)->time_us);
}

static void add_busy_slots(struct mt_sink *sink, const struct mt_timeline *timeline) {
    MT_VEC(struct change) changes = {0};
    MT_EACH (stretch, timeline->stretches) {
        if (stretch->kind != MT_STRETCH_SUSPENDED) {
            MT_PUSH(changes, (struct change){stretch->start_us, stretch->slots});
            MT_PUSH(changes, (struct change){stretch->end_us, -(int64_t)stretch->slots});
        }
    }
    mt_sort(changes.at, changes.count, sizeof *changes.at, compare_changes);
    int64_t busy = 0, shown = 0;
    MT_EACH (change, changes) {
        busy += change->slots;
        if (busy == shown || (change != &MT_LAST(changes) && change[1].time_us == change->time_us))
            continue;
        begin_event(&sink->pending, 'C', "slots", 1);
        mt_buf_printf(&sink->pending, ",\"ts\":%" PRId64 ",\"args\":{\"busy\":%" PRId64 "}}",
                      change->time_us, busy);
        shown = busy;
        mt_sink_spill(sink);
    }
    MT_RELEASE(changes);
}

void mt_report_trace(const struct mt_history *history, struct mt_sink *sink) {
    struct mt_timeline timeline = mt_timeline_of(history);
    mt_buf *out = &sink->pending;
    mt_buf_add_text(out, "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\","
                         "\"tid\":0,\"args\":{\"name\":\"mtsched\"}}");
    add_agents(sink, &timeline);
    add_attempts(sink, history, &timeline);
    add_busy_slots(sink, &timeline);
    MT_EACH (note, timeline.notes) {
        begin_event(out, 'i', note->text, 1);
        mt_buf_printf(out, ",\"tid\":1,\"s\":\"g\",\"ts\":%" PRId64 "}", note->time_us);
    }
    mt_buf_add_text(out, "\n],\"displayTimeUnit\":\"ms\"}\n");
    mt_timeline_release(&timeline);
}
