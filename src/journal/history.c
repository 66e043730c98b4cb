/* Answers questions about a journal that history_read.c has read. */
#include "journal/history.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

/* How many of the ascending `items` have a 32-bit field, at `field_offset`, of at most `value`. */
static size_t count_up_to(const void *items, size_t count, size_t size, size_t field_offset,
                          uint32_t value) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        uint32_t field;
        memcpy(&field, (const char *)items + middle * size + field_offset, sizeof field);
        if (field <= value)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define COUNT_UP_TO(vec, field, value)                                                             \
    count_up_to((vec).at, (vec).count, sizeof *(vec).at, offsetof(__typeof__(*(vec).at), field),   \
                value)

bool mt_history_next_record(const struct mt_history *history, size_t *offset,
                            enum mt_record_type *type, struct mt_reader *body) {
    size_t size = mt_record_find(history->file, offset, type, body);
    *offset += size;
    return size > 0;
}

struct mt_attempt_record mt_history_attempt_at(const struct mt_history *history, size_t offset) {
    enum mt_record_type type;
    struct mt_reader body = mt_record_at(history->file.at + offset, &type);
    struct mt_attempt_record attempt = mt_get_attempt(&body, type);
    if (attempt.owes_output)
        attempt.owes_output =
            mt_map_get(&history->delivered, attempt.fingerprint) != attempt.attempt;
    return attempt;
}

static const struct mt_history_entry *entry_of(const struct mt_history *history, uint32_t task) {
    size_t page = task / MT_HISTORY_PAGE_TASKS;
    if (page >= history->pages.count || !history->pages.at[page])
        return NULL;
    const struct mt_history_entry *entry = &history->pages.at[page][task % MT_HISTORY_PAGE_TASKS];
    return entry->offset > 0 ? entry : NULL;
}

uint32_t mt_history_next_recorded(const struct mt_history *history, uint32_t task) {
    while (task / MT_HISTORY_PAGE_TASKS < history->pages.count) {
        if (entry_of(history, task))
            return task;
        task += history->pages.at[task / MT_HISTORY_PAGE_TASKS]
                    ? 1
                    : MT_HISTORY_PAGE_TASKS - task % MT_HISTORY_PAGE_TASKS;
    }
    return MT_NONE;
}

bool mt_history_last_attempt(const struct mt_history *history, uint32_t task,
                             struct mt_attempt_record *attempt) {
    const struct mt_history_entry *entry = entry_of(history, task);
    if (!entry)
        return false;
    *attempt = mt_history_attempt_at(history, (size_t)entry->offset - 1);
    attempt->first_start_us = entry->first_start_us;
    return true;
}

size_t mt_history_earlier_of(const struct mt_history *history, uint32_t task, size_t *end) {
    *end = COUNT_UP_TO(history->earlier, task, task);
    return task > 0 ? COUNT_UP_TO(history->earlier, task, task - 1) : 0;
}

const struct mt_mark_record *mt_history_mark(const struct mt_history *history, uint32_t task) {
    size_t before = COUNT_UP_TO(history->marks, first_task, task);
    const struct mt_mark_record *mark = before > 0 ? &history->marks.at[before - 1] : NULL;
    return mark && task - mark->first_task < mark->count ? mark : NULL;
}

static enum mt_state state_now(const struct mt_history *history, enum mt_state recorded) {
    return recorded == MT_RUNNING && !history->is_live ? MT_WAITING : recorded;
}

struct mt_attempt_record mt_history_task(const struct mt_history *history, uint32_t task) {
    struct mt_attempt_record attempt = {.task = task,
                                        .start_us = MT_NO_TIME,
                                        .first_start_us = MT_NO_TIME,
                                        .end_us = MT_NO_TIME,
                                        .exit_code = -1,
                                        .cpu_us = -1,
                                        .max_rss_bytes = -1};
    mt_history_last_attempt(history, task, &attempt);
    if (state_now(history, attempt.state) != attempt.state) {
        attempt.state = MT_WAITING;
        attempt.reason = "interrupted: the run ended while it ran";
    }
    const struct mt_mark_record *mark = mt_history_mark(history, task);
    if (mark) {
        attempt.state = mark->state;
        attempt.reason = mark->reason;
    }
    return attempt;
}

enum mt_state mt_history_state(const struct mt_history *history, uint32_t task) {
    const struct mt_mark_record *mark = mt_history_mark(history, task);
    const struct mt_history_entry *entry = entry_of(history, task);
    return mark ? mark->state : entry ? state_now(history, entry->state) : MT_WAITING;
}

bool mt_history_is_suspended(const struct mt_history *history, uint32_t task) {
    uint32_t index = mt_map_get(&history->open_suspensions, task);
    return index != MT_NONE && history->suspensions.at[index].since_us != MT_NO_TIME &&
           mt_history_state(history, task) == MT_RUNNING;
}

int64_t mt_history_working_us(const struct mt_history *history,
                              const struct mt_attempt_record *attempt, int64_t now_us) {
    bool has_ended = attempt->end_us != MT_NO_TIME;
    int64_t end_us = has_ended ? attempt->end_us : now_us;
    uint32_t index = has_ended ? mt_map_get(&history->ended_suspensions,
                                            (uint64_t)attempt->task << 32 | attempt->attempt)
                               : mt_map_get(&history->open_suspensions, attempt->task);
    struct mt_suspension suspension =
        index == MT_NONE ? (struct mt_suspension){MT_NO_TIME, 0} : history->suspensions.at[index];
    if (suspension.since_us != MT_NO_TIME)
        end_us = MT_MIN(end_us, suspension.since_us);
    return MT_MAX(end_us - attempt->start_us - suspension.earlier_us, 0);
}

struct mt_usage mt_history_attempt_usage(const struct mt_history *history,
                                         const struct mt_attempt_record *attempt) {
    /* A failure that may be its host's fault is recorded without slots. When it is carried to the
     * next session, a record of usage gets its time. */
    double slots = attempt->slots == 0 && attempt->session == history->run.session
                       ? (double)attempt->shape.width * attempt->shape.cpus
                       : attempt->slots;
    struct mt_usage usage = {.cpu_us = (double)MT_MAX(attempt->cpu_us, 0)};
    if (attempt->end_us != MT_NO_TIME || attempt->state == MT_RUNNING)
        usage.slot_us =
            (double)mt_history_working_us(history, attempt, history->last_time_us) * slots;
    return usage;
}

static void add_usage(struct mt_usage *sum, const struct mt_history *history, size_t offset) {
    struct mt_attempt_record attempt = mt_history_attempt_at(history, offset);
    struct mt_usage usage = mt_history_attempt_usage(history, &attempt);
    sum->slot_us += usage.slot_us;
    sum->cpu_us += usage.cpu_us;
}

struct mt_usage mt_history_usage(const struct mt_history *history, uint32_t task) {
    struct mt_usage sum = {0};
    size_t before = COUNT_UP_TO(history->usages, task, task);
    if (before > 0 && history->usages.at[before - 1].task == task)
        sum = history->usages.at[before - 1].usage;
    for (size_t end, i = mt_history_earlier_of(history, task, &end); i < end; i++)
        add_usage(&sum, history, history->earlier.at[i].offset);
    const struct mt_history_entry *entry = entry_of(history, task);
    if (entry)
        add_usage(&sum, history, (size_t)entry->offset - 1);
    return sum;
}

#define RECORD_AROUND(records, task)                                                               \
    record_around((records).at, COUNT_UP_TO(records, first_task, task), task)

static const struct mt_drift_record *record_around(const struct mt_drift_record *records,
                                                   size_t before, uint32_t task) {
    return before > 0 && task - records[before - 1].first_task < records[before - 1].count
               ? &records[before - 1]
               : NULL;
}

bool mt_history_is_stale(const struct mt_history *history, uint32_t task) {
    return RECORD_AROUND(history->stale, task) && mt_history_state(history, task) == MT_SUCCEEDED;
}

const struct mt_drift_record *mt_history_drift(const struct mt_history *history, uint32_t task) {
    return mt_history_is_stale(history, task) ? RECORD_AROUND(history->stale, task)
                                              : RECORD_AROUND(history->outdated, task);
}

uint32_t mt_history_count_stale(const struct mt_history *history) {
    uint32_t count = 0, task = 0;
    MT_EACH (record, history->stale)
        for (task = MT_MAX(task, record->first_task);
             (task = mt_history_next_recorded(history, task)) < record->first_task + record->count;
             task++)
            count += mt_history_state(history, task) == MT_SUCCEEDED;
    return count;
}

void mt_history_count(const struct mt_history *history, uint32_t counts[MT_STATE_COUNT]) {
    memset(counts, 0, MT_STATE_COUNT * sizeof *counts);
    uint32_t rest = history->task_count;
    for (uint32_t task = mt_history_next_recorded(history, 0); task != MT_NONE;
         task = mt_history_next_recorded(history, task + 1)) {
        if (!mt_history_mark(history, task)) {
            counts[state_now(history, entry_of(history, task)->state)]++;
            rest--;
        }
    }
    MT_EACH (mark, history->marks) {
        counts[mark->state] += MT_MIN(mark->count, rest);
        rest -= MT_MIN(mark->count, rest);
    }
    counts[MT_WAITING] += rest;
}

const struct mt_past_def *mt_history_def(const struct mt_history *history, uint32_t def) {
    size_t before = COUNT_UP_TO(history->defs, record.def, def);
    return before > 0 && history->defs.at[before - 1].record.def == def
               ? &history->defs.at[before - 1]
               : NULL;
}

const struct mt_past_def *mt_history_def_of(const struct mt_history *history, uint32_t task) {
    size_t before = COUNT_UP_TO(history->defs, record.first_task, task);
    const struct mt_past_def *def = before > 0 ? &history->defs.at[before - 1] : NULL;
    return def && task - def->record.first_task < def->record.task_count ? def : NULL;
}

int64_t mt_past_def_number(const struct mt_past_def *def, uint32_t task) {
    uint32_t position = task - def->record.first_task;
    if (def->array && def->array->product)
        return mt_array_number(def->array, position);
    if (def->ranges && position < def->ranges->count)
        return mt_array_number(def->ranges, position);
    size_t before = COUNT_UP_TO(def->items, position, position);
    return before > 0 && def->items.at[before - 1].position == position
               ? def->items.at[before - 1].number
               : position + 1;
}

struct mt_def_record mt_past_def_for(const struct mt_past_def *def, uint32_t task) {
    struct mt_def_record own = def->record;
    if (def->series.count == 0)
        return own;
    struct mt_reader all = mt_reader_of(def->series.at, def->series.count);
    uint32_t at = task - own.first_task;
    int64_t unit_bytes =
        mt_element_value(all, at, MT_KEY_MEMORY, 0, own.memory_bytes / MT_MAX(own.width, 1));
    own.cpus = (uint32_t)mt_element_value(all, at, MT_KEY_CPUS, 0, own.cpus);
    own.width = (uint32_t)mt_element_value(all, at, MT_KEY_PROCS, 0, own.width);
    own.processes = (uint32_t)mt_element_value(all, at, MT_KEY_PROCS, 0, own.processes);
    own.memory_bytes = (int64_t)MT_MIN((double)unit_bytes * own.width, 0x1p59);
    own.time_limit_us = mt_element_value(all, at, MT_KEY_TIME_LIMIT, 0, own.time_limit_us);
    own.estimate_us = mt_element_value(all, at, MT_KEY_ESTIMATE, 0, own.estimate_us);
    return own;
}

uint32_t mt_past_def_task(const struct mt_past_def *def, int64_t number) {
    const struct mt_array *numbered = def->array && def->array->product ? def->array : def->ranges;
    if (numbered) {
        uint32_t position = mt_array_position(numbered, number);
        return position == MT_NONE ? MT_NONE : def->record.first_task + position;
    }
    if (number >= 1 && (size_t)number <= def->items.count &&
        def->items.at[number - 1].number == number)
        return def->record.first_task + def->items.at[number - 1].position;
    MT_EACH (item, def->items)
        if (item->number == number)
            return def->record.first_task + item->position;
    return MT_NONE;
}

uint32_t mt_past_def_partner(const struct mt_past_def *def, uint32_t task,
                             const struct mt_past_def *other) {
    int64_t place = def->ranges ? mt_past_def_number(def, task) : task - def->record.first_task + 1;
    if (other->ranges)
        return mt_past_def_task(other, place);
    return place >= 1 && place <= other->record.task_count
               ? other->record.first_task + (uint32_t)place - 1
               : MT_NONE;
}

bool mt_history_lacks_definitions(const struct mt_history *history) {
    bool lacks_some = !history->has_run || history->defs.count < history->run.def_count;
    MT_EACH (def, history->defs)
        if (def->record.elements == MT_ELEMENTS_PRODUCT)
            lacks_some |= !def->array;
        else if (def->record.elements != MT_ELEMENTS_NONE)
            lacks_some |=
                (def->ranges ? def->ranges->count : def->items.count) < def->record.task_count;
    return lacks_some;
}

size_t mt_history_edges_into(const struct mt_history *history, uint32_t def, size_t *end) {
    *end = COUNT_UP_TO(history->edges, to, def);
    return def == 0 ? 0 : COUNT_UP_TO(history->edges, to, def - 1);
}

const char *mt_history_task_id(const struct mt_history *history, uint32_t task, mt_buf *out) {
    const struct mt_past_def *def = mt_history_def_of(history, task);
    out->count = 0;
    if (!def)
        mt_buf_printf(out, "(task %u, name lost)", task + 1);
    else if (def->record.elements == MT_ELEMENTS_NONE)
        mt_buf_add_text(out, def->record.id);
    else
        mt_buf_printf(out, "%s.%" PRId64, def->record.id, mt_past_def_number(def, task));
    return mt_buf_text(out);
}

bool mt_history_find(const struct mt_history *history, const char *id, struct mt_span *span,
                     struct mt_error *error) {
    int64_t number = 0;
    size_t array_length = mt_element_id_split(id, &number);
    MT_EACH (def, history->defs) {
        *span = (struct mt_span){def->record.def, def->record.first_task, def->record.task_count};
        if (strcmp(def->record.id, id) == 0)
            return true;
        if (array_length > 0 && strncmp(def->record.id, id, array_length) == 0 &&
            def->record.id[array_length] == '\0') {
            *span = (struct mt_span){def->record.def, mt_past_def_task(def, number), 1};
            if (span->first_task != MT_NONE)
                return true;
        }
    }
    struct mt_suggestion near = {.typed = id};
    MT_EACH (def, history->defs)
        mt_suggestion_consider(&near, def->record.id);
    if (near.best)
        return mt_fail(error, "the run has no task \"%.200s\"; did you mean \"%s\"?", id,
                       near.best);
    return mt_fail(error, "the run has no task \"%.200s\"", id);
}

void mt_history_set_live(struct mt_history *history, int64_t wall_clock_us) {
    int64_t by_clock_us = history->run.began_us + wall_clock_us - history->run.began_wall_clock_us;
    history->is_live = true;
    if (history->has_run)
        history->last_time_us = MT_MAX(by_clock_us, history->last_time_us);
}

double mt_history_busy_us(const struct mt_history *history) {
    double busy_us = (double)history->run.earlier_busy_ms * 1e3 + history->busy_us;
    struct mt_attempt_record attempt;
    for (uint32_t task = 0; (task = mt_history_next_recorded(history, task)) != MT_NONE; task++)
        if (entry_of(history, task)->state == MT_RUNNING &&
            mt_history_last_attempt(history, task, &attempt))
            busy_us += (double)mt_history_working_us(history, &attempt, history->last_time_us) *
                       attempt.slots;
    return busy_us;
}

int64_t mt_history_agent_span_us(const struct mt_history *history,
                                 const struct mt_agent_record *agent) {
    for (size_t i = history->jobs.count; i-- > 0;) {
        const struct mt_job_record *job = &history->jobs.at[i];
        if (job->number == agent->job && job->session == agent->session)
            return MT_MAX((job->left_us == MT_NO_TIME ? history->last_time_us : job->left_us) -
                              job->came_us,
                          0);
    }
    return history->last_time_us - history->run.began_us;
}

double mt_history_offered_us(const struct mt_history *history) {
    double offered_us = (double)history->run.earlier_offered_ms * 1e3;
    MT_EACH (agent, history->agents)
        if (agent->session == history->last_session)
            offered_us += agent->slots * (double)mt_history_agent_span_us(history, agent);
    return offered_us;
}

double mt_history_cpu_us(const struct mt_history *history) {
    return (double)history->run.earlier_cpu_ms * 1e3 + history->cpu_us;
}
