/* Reads a journal, keeping every intact record whatever surrounds it. */
#include "base/text.h"
#include "journal/history.h"
#include "journal/maps.h"
#include "journal/migration.h"
#include "journal/sweeps.h"
#include "journal/withdrawals.h"
#include "model/encoding.h"
#include "os/files.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct mt_past_def *last_def(struct mt_history *history, uint32_t def,
                                    enum mt_elements elements) {
    struct mt_past_def *last = history->defs.count > 0 ? &MT_LAST(history->defs) : NULL;
    return last && last->record.def == def && last->record.elements == elements ? last : NULL;
}

static void read_def(struct mt_history *history, struct mt_reader *in) {
    struct mt_def_record def = mt_get_def(in);
    const struct mt_def_record *last =
        history->defs.count > 0 ? &MT_LAST(history->defs).record : NULL;
    if (in->bad ||
        (last && (def.def <= last->def || def.first_task < last->first_task + last->task_count)))
        return;
    MT_PUSH(history->defs, (struct mt_past_def){.record = def});
    history->task_count = MT_MAX(history->task_count, def.first_task + def.task_count);
}

static void read_ranges(struct mt_history *history, struct mt_list_record list) {
    struct mt_past_def *def = last_def(history, list.def, MT_ELEMENTS_RANGES);
    if (def && !def->ranges)
        def->ranges = mt_alloc(1, sizeof *def->ranges);
    if (def && list.position == def->ranges->count)
        while (list.entries.left > 0 && !list.entries.bad)
            mt_get_range(&list.entries, def->ranges, def->record.task_count);
}

static void read_grown(struct mt_history *history, struct mt_grown_record grown) {
    const struct mt_past_def *found = mt_history_def(history, grown.def);
    struct mt_past_def *def = found ? &history->defs.at[found - history->defs.at] : NULL;
    if (!def || !def->ranges || def->ranges->ranges.count != 1 || def->series.count > 0 ||
        def->ranges->ranges.at[0].first != 1 || def->ranges->ranges.at[0].step != 1)
        return;
    uint32_t end = def == &MT_LAST(history->defs) ? MT_MAX_TASKS : def[1].record.first_task,
             count = MT_MIN(grown.task_count, end - def->record.first_task);
    if (count <= def->record.task_count)
        return;
    def->record.task_count = def->ranges->count = def->ranges->ranges.at[0].count = count;
    history->task_count = MT_MAX(history->task_count, def->record.first_task + count);
}

static void read_items(struct mt_history *history, struct mt_list_record list) {
    struct mt_past_def *def = last_def(history, list.def, MT_ELEMENTS_ITEMS);
    struct mt_reader *in = &list.entries;
    for (uint32_t position = list.position;
         def && in->left > 0 && position < def->record.task_count; position++) {
        struct mt_past_item item = {
            .position = position, .number = (uint32_t)mt_get_at_most(in, def->record.last_number)};
        item.key = mt_get_fixed(in, 8);
        item.text = mt_get_optional_text(in);
        if (!in->bad && (def->items.count == 0 || MT_LAST(def->items).position < position))
            MT_PUSH(def->items, item);
    }
}

static void read_series(struct mt_history *history, struct mt_list_record list) {
    struct mt_past_def *def = history->defs.count > 0 ? &MT_LAST(history->defs) : NULL;
    if (def && def->record.def == list.def && def->series.count == list.position)
        mt_buf_add(&def->series, list.entries.at, list.entries.left);
}

static void read_edges(struct mt_history *history, struct mt_list_record list) {
    struct mt_reader *in = &list.entries;
    while (in->left > 0 && (history->edges.count == 0 || MT_LAST(history->edges).to <= list.def)) {
        struct mt_past_edge edge = {.to = list.def,
                                    .kind = (enum mt_edge_kind)mt_get_at_most(in, MT_AFTER_EACH)};
        edge.from = mt_get_u32(in);
        edge.from_task = (uint32_t)mt_get_at_most(in, MT_MAX_TASKS) - 1;
        if (!in->bad)
            MT_PUSH(history->edges, edge);
    }
}

static struct mt_history_entry *entry_for(struct mt_history *history, uint32_t task) {
    size_t page = task / MT_HISTORY_PAGE_TASKS;
    while (history->pages.count <= page)
        MT_PUSH(history->pages, NULL);
    if (!history->pages.at[page])
        history->pages.at[page] = mt_alloc(MT_HISTORY_PAGE_TASKS, sizeof(struct mt_history_entry));
    return &history->pages.at[page][task % MT_HISTORY_PAGE_TASKS];
}

static void close_suspension(struct mt_history *history, const struct mt_attempt_record *attempt) {
    uint32_t index = mt_map_get(&history->open_suspensions, attempt->task);
    if (index == MT_NONE)
        return;
    mt_map_remove(&history->open_suspensions, attempt->task);
    mt_map_put(&history->ended_suspensions, (uint64_t)attempt->task << 32 | attempt->attempt,
               index);
}

static void add_to_session(struct mt_history *history, const struct mt_attempt_record *attempt,
                           int sign) {
    if (attempt->session != history->run.session || attempt->end_us == MT_NO_TIME)
        return;
    struct mt_usage usage = mt_history_attempt_usage(history, attempt);
    history->busy_us += sign * usage.slot_us;
    history->cpu_us += sign * usage.cpu_us;
}

static void read_attempt(struct mt_history *history, struct mt_reader *in, enum mt_record_type type,
                         size_t offset) {
    struct mt_reader again = *in;
    struct mt_attempt_record attempt = mt_get_attempt(in, type);
    struct mt_origin origin =
        type == MT_RECORD_RETIRED ? mt_get_origin(&again) : (struct mt_origin){0};
    if (in->bad || again.bad)
        return;
    history->has_attempt_after_stop |= history->stop.reason != MT_STOP_NONE;
    history->last_session = MT_MAX(history->last_session, attempt.session);
    history->last_time_us = MT_MAX(history->last_time_us, MT_MAX(attempt.start_us, attempt.end_us));
    if (type == MT_RECORD_RETIRED) {
        MT_PUSH(history->retired, (struct mt_retired){offset, origin});
        return;
    }
    if (type == MT_RECORD_EARLIER) {
        MT_PUSH(history->earlier, (struct mt_earlier){attempt.task, attempt.attempt, offset});
        return;
    }
    struct mt_history_entry *entry = entry_for(history, attempt.task);
    if (entry->offset > 0 && attempt.attempt > 1) {
        size_t previous_at = (size_t)entry->offset - 1;
        uint32_t previous = mt_history_attempt_at(history, previous_at).attempt;
        if (previous != attempt.attempt)
            MT_PUSH(history->earlier, (struct mt_earlier){attempt.task, previous, previous_at});
    }
    /* A failure that may be its host's fault is recorded again if it is confirmed. */
    if (entry->offset > 0 && entry->state == MT_WAITING && attempt.state == MT_FAILED) {
        struct mt_attempt_record doubted =
            mt_history_attempt_at(history, (size_t)entry->offset - 1);
        if (doubted.attempt == attempt.attempt && doubted.slots == 0)
            add_to_session(history, &doubted, -1);
    }
    if (entry->offset == 0 || entry->first_start_us == MT_NO_TIME)
        entry->first_start_us = attempt.first_start_us;
    entry->offset = (offset + 1) & ((UINT64_C(1) << 56) - 1);
    entry->state = (uint8_t)attempt.state;
    close_suspension(history, &attempt);
    history->task_count = MT_MAX(history->task_count, attempt.task + 1);
    add_to_session(history, &attempt, 1);
    if (attempt.session == history->run.session && attempt.end_us != MT_NO_TIME) {
        history->finished += attempt.state == MT_SUCCEEDED || attempt.state == MT_FAILED;
        history->preemptions += attempt.outcome == MT_OUTCOME_PREEMPTED;
    }
}

static void read_pause(struct mt_history *history, struct mt_reader *in) {
    struct mt_pause_record pause = mt_get_pause(in);
    history->preemptions += pause.is_paused;
    history->last_time_us = MT_MAX(history->last_time_us, pause.time_us);
    if (mt_map_get(&history->open_suspensions, pause.task) == MT_NONE) {
        mt_map_put(&history->open_suspensions, pause.task, (uint32_t)history->suspensions.count);
        MT_PUSH(history->suspensions, (struct mt_suspension){MT_NO_TIME, 0});
    }
    uint32_t index = mt_map_get(&history->open_suspensions, pause.task);
    MT_ASSERT(index < history->suspensions.count);
    struct mt_suspension *suspension = &history->suspensions.at[index];
    /* The sum is bounded, since a damaged journal can hold any times. */
    if (suspension->since_us != MT_NO_TIME)
        suspension->earlier_us =
            MT_MIN(suspension->earlier_us + MT_MAX(pause.time_us - suspension->since_us, 0),
                   MT_MAX(pause.time_us, 0));
    suspension->since_us = pause.is_paused ? pause.time_us : MT_NO_TIME;
}

static void read_drift(struct mt_history *history, struct mt_reader *in) {
    struct mt_drift_record record = mt_get_drift(in);
    if (record.count == 0)
        history->stale.count = 0;
    else if (record.is_stale)
        MT_PUSH(history->stale, record);
    else
        MT_PUSH(history->outdated, record);
}

static void read_job(struct mt_history *history, struct mt_reader *in) {
    struct mt_job_record job = mt_get_job(in);
    if (in->bad)
        return;
    history->last_time_us = MT_MAX(history->last_time_us, MT_MAX(job.came_us, job.left_us));
    size_t place = history->jobs.count;
    while (place > 0 && history->jobs.at[place - 1].number >= job.number)
        place--;
    if (place == history->jobs.count)
        MT_PUSH(history->jobs, job);
    else if (history->jobs.at[place].number == job.number)
        history->jobs.at[place] = job;
}

static void read_session_record(struct mt_history *history, struct mt_reader *in,
                                enum mt_record_type type) {
    if (type == MT_RECORD_RUN) {
        struct mt_run_record run = mt_get_run(in);
        if (in->bad)
            return;
        history->run = run;
        history->has_run = true;
        history->task_count = MT_MAX(history->task_count, run.task_count);
        history->last_session = MT_MAX(history->last_session, run.session);
        history->last_time_us = MT_MAX(history->last_time_us, run.began_us);
    } else if (type == MT_RECORD_AGENT) {
        MT_PUSH(history->agents, mt_get_agent(in));
        history->last_session = MT_MAX(history->last_session, MT_LAST(history->agents).session);
    } else if (type == MT_RECORD_JOB) {
        read_job(history, in);
    } else if (type == MT_RECORD_JOB_USE) {
        MT_PUSH(history->job_uses, *in);
    } else if (type == MT_RECORD_MARK) {
        MT_PUSH(history->marks, mt_get_mark(in));
        history->task_count = MT_MAX(history->task_count, MT_LAST(history->marks).first_task +
                                                              MT_LAST(history->marks).count);
    } else if (type == MT_RECORD_NOTE) {
        mt_get_uint(in);
        MT_PUSH(history->notes, mt_get_text(in));
    } else if (type == MT_RECORD_PREEMPTION) {
        history->overhead_us = mt_get_preemption(in).overhead_us;
    } else if (type == MT_RECORD_SUBMISSION) {
        MT_PUSH(history->submitted, *in);
        int64_t time_us = (int64_t)mt_get_at_most(in, INT64_MAX / 8);
        history->last_time_us = MT_MAX(history->last_time_us, time_us);
    } else if (type == MT_RECORD_CLOCK) {
        int64_t time_us = (int64_t)mt_get_at_most(in, INT64_MAX / 8);
        history->last_time_us = MT_MAX(history->last_time_us, time_us);
    } else if (type == MT_RECORD_USAGE) {
        MT_PUSH(history->usages, mt_get_usage(in));
    } else if (type == MT_RECORD_DELIVERED) {
        uint64_t fingerprint = mt_get_fixed(in, 8);
        mt_map_put(&history->delivered, fingerprint, (uint32_t)mt_get_at_most(in, INT32_MAX));
    } else if (type == MT_RECORD_STOP) {
        history->stop = mt_get_stop(in);
        history->has_attempt_after_stop = false;
        history->last_time_us = MT_MAX(history->last_time_us, history->stop.time_us);
    }
}

static void read_record(struct mt_history *history, struct mt_reader *in, enum mt_record_type type,
                        size_t offset) {
    if (type == MT_RECORD_START || type == MT_RECORD_END || type == MT_RECORD_RETIRED ||
        type == MT_RECORD_EARLIER)
        read_attempt(history, in, type, offset);
    else if (type == MT_RECORD_DEF)
        read_def(history, in);
    else if (type == MT_RECORD_RANGES)
        read_ranges(history, mt_get_list(in));
    else if (type == MT_RECORD_GROWN)
        read_grown(history, mt_get_grown(in));
    else if (type == MT_RECORD_ITEMS)
        read_items(history, mt_get_list(in));
    else if (type == MT_RECORD_SERIES)
        read_series(history, mt_get_list(in));
    else if (type == MT_RECORD_EDGES)
        read_edges(history, mt_get_list(in));
    else if (type == MT_RECORD_COLUMNS || type == MT_RECORD_JOIN)
        mt_history_read_piece(history, type, mt_get_list(in));
    else if (type == MT_RECORD_PAUSE)
        read_pause(history, in);
    else if (type == MT_RECORD_DRIFT)
        read_drift(history, in);
    else if (type == MT_RECORD_OWN_CHANGES)
        mt_get_map(in, &history->own_changes);
    else if (type == MT_RECORD_CALLS_OUTPUT)
        mt_get_map(in, &history->calls_output);
    else
        read_session_record(history, in, type);
}

/* A first line that is cut short or zeroed is damage like any other. */
static bool read_header(struct mt_reader file, size_t *size, struct mt_error *error) {
    char line[40] = {0};
    if (file.left > 0)
        memcpy(line, file.at, MT_MIN(file.left, sizeof line - 1));
    *size = 0;
    if (strncmp(line, MT_JOURNAL_MAGIC, MT_MIN(strlen(line), strlen(MT_JOURNAL_MAGIC))) != 0)
        return mt_fail(error, "is not an mtsched journal");
    char *end;
    long version = strtol(line + strlen(MT_JOURNAL_MAGIC), &end, 10);
    if (version > MT_JOURNAL_VERSION)
        return mt_fail(error,
                       "has format version %ld, from a newer mtsched; this one reads up to %d",
                       version, MT_JOURNAL_VERSION);
    *size =
        *end == '\n' && mt_text_starts_with(line, MT_JOURNAL_MAGIC) ? (size_t)(end + 1 - line) : 0;
    return true;
}

static int compare_marks(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_mark_record *)a)->first_task,
                      ((const struct mt_mark_record *)b)->first_task);
}

static int compare_earlier(const void *a, const void *b) {
    const struct mt_earlier *one = a, *other = b;
    return one->task != other->task ? MT_COMPARE(one->task, other->task)
                                    : MT_COMPARE(one->attempt, other->attempt);
}

struct mt_history *mt_history_empty(void) {
    struct mt_history *history = mt_alloc(1, sizeof *history);
    history->run.source = history->run.name = "";
    return history;
}

static int compare_usages(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_usage_record *)a)->task,
                      ((const struct mt_usage_record *)b)->task);
}

static int compare_drifts(const void *a, const void *b) {
    return MT_COMPARE(((const struct mt_drift_record *)a)->first_task,
                      ((const struct mt_drift_record *)b)->first_task);
}

/* No record of the translation hides tasks, so this happens only once. */
static struct mt_history *parse_revised(struct mt_reader journal, size_t header_size,
                                        struct mt_error *error) {
    mt_buf translated = {0};
    struct mt_hidden hidden = mt_hide_withdrawn(journal, header_size, &translated);
    struct mt_history *history =
        mt_history_parse(mt_reader_of(translated.at, translated.count), error);
    if (!history || history->migrated.at)
        MT_RELEASE(translated);
    else
        history->migrated = translated;
    if (!history)
        return NULL;
    history->has_cut_tail |= hidden.is_cut;
    history->has_hidden_attempts = hidden.has_attempts;
    /* Results that have moved are out of order. */
    mt_sort(history->usages.at, history->usages.count, sizeof *history->usages.at, compare_usages);
    mt_sort(history->stale.at, history->stale.count, sizeof *history->stale.at, compare_drifts);
    mt_sort(history->outdated.at, history->outdated.count, sizeof *history->outdated.at,
            compare_drifts);
    return history;
}

struct mt_history *mt_history_parse(struct mt_reader journal, struct mt_error *error) {
    size_t offset;
    if (!read_header(journal, &offset, error))
        return NULL;
    struct mt_history *history = mt_history_empty();
    if (mt_migrate(journal, offset, &history->migrated))
        journal = mt_reader_of(history->migrated.at, history->migrated.count);
    history->file = journal;
    size_t header_size = offset;
    while (offset < journal.left) {
        enum mt_record_type type;
        struct mt_reader body;
        size_t expected = offset, size = mt_record_find(journal, &offset, &type, &body);
        if (size == 0) {
            history->has_cut_tail = true;
            break;
        }
        if (mt_record_hides_tasks(type, body)) {
            struct mt_history *revised = parse_revised(journal, header_size, error);
            mt_history_destroy(history);
            return revised;
        }
        history->damaged_bytes += offset - expected;
        read_record(history, &body, type, offset);
        offset += size;
    }
    mt_history_decode_columns(history);
    /* An edge may name an element that is defined after it, so this cannot be checked earlier. */
    MT_EACH (edge, history->edges)
        edge->from_task = edge->from_task < history->task_count ? edge->from_task : MT_NONE;
    mt_sort(history->marks.at, history->marks.count, sizeof *history->marks.at, compare_marks);
    mt_sort(history->earlier.at, history->earlier.count, sizeof *history->earlier.at,
            compare_earlier);
    return history;
}

void mt_history_destroy(struct mt_history *history) {
    if (!history)
        return;
    MT_EACH (def, history->defs) {
        mt_array_destroy(def->ranges);
        mt_array_destroy(def->array);
        MT_RELEASE(def->items);
        MT_RELEASE(def->series);
        MT_RELEASE(def->encoded_columns);
    }
    MT_EACH (edge, history->edges)
        mt_past_join_destroy(edge->join);
    MT_EACH (page, history->pages)
        free(*page);
    MT_RELEASE(history->defs);
    MT_RELEASE(history->edges);
    MT_RELEASE(history->agents);
    MT_RELEASE(history->jobs);
    MT_RELEASE(history->job_uses);
    MT_RELEASE(history->marks);
    MT_RELEASE(history->notes);
    MT_RELEASE(history->stale);
    MT_RELEASE(history->outdated);
    MT_RELEASE(history->retired);
    MT_RELEASE(history->earlier);
    MT_RELEASE(history->usages);
    MT_RELEASE(history->migrated);
    MT_RELEASE(history->submitted);
    MT_RELEASE(history->pages);
    MT_RELEASE(history->suspensions);
    mt_map_release(&history->open_suspensions);
    mt_map_release(&history->ended_suspensions);
    mt_map_release(&history->delivered);
    mt_map_release(&history->own_changes);
    mt_map_release(&history->calls_output);
    if (history->is_mapped)
        mt_unmap_file(history->file);
    free(history);
}
