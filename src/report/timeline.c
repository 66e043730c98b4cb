/* Reads a journal's attempts and suspensions as stretches of time. */
#include "report/timeline.h"

struct pause {
    int64_t from_us, until_us; /* MT_NEVER while it lasts */
    uint32_t earlier;          /* in the same attempt, or MT_NONE */
};

struct reading {
    struct mt_timeline *timeline;
    MT_VEC(struct pause) pauses;
    struct mt_map last_pause;                 /* by task */
    MT_VEC(struct mt_attempt_record) cut_off; /* attempts whose session died before they ended */
};

const char *mt_stretch_kind_name(enum mt_stretch_kind kind) {
    static const char *const names[MT_STRETCH_KIND_COUNT] = {
        "succeeded",   "running", "failed",    "retried",  "preempted",
        "interrupted", "lost",    "cancelled", "suspended"};
    return names[kind];
}

static void read_pause(struct reading *reading, struct mt_pause_record record) {
    uint32_t last = mt_map_get(&reading->last_pause, record.task);
    bool is_open = last < reading->pauses.count && reading->pauses.at[last].until_us == MT_NEVER;
    if (record.is_paused && !is_open) {
        mt_map_put(&reading->last_pause, record.task, (uint32_t)reading->pauses.count);
        MT_PUSH(reading->pauses, (struct pause){record.time_us, MT_NEVER, last});
    } else if (!record.is_paused && is_open) {
        reading->pauses.at[last].until_us = record.time_us;
    }
}

static enum mt_stretch_kind kind_of(const struct mt_attempt_record *attempt) {
    static const enum mt_stretch_kind kinds[MT_OUTCOME_COUNT] = {
        [MT_OUTCOME_SUCCEEDED] = MT_STRETCH_SUCCEEDED,
        [MT_OUTCOME_FAILED] = MT_STRETCH_RETRIED,
        [MT_OUTCOME_INTERRUPTED] = MT_STRETCH_INTERRUPTED,
        [MT_OUTCOME_LOST] = MT_STRETCH_LOST,
        [MT_OUTCOME_PREEMPTED] = MT_STRETCH_PREEMPTED,
        [MT_OUTCOME_CANCELLED] = MT_STRETCH_CANCELLED};
    return attempt->state == MT_RUNNING  ? MT_STRETCH_RUNNING
           : attempt->state == MT_FAILED ? MT_STRETCH_FAILED
                                         : kinds[attempt->outcome];
}

static void add_part(struct mt_timeline *timeline, struct mt_stretch part, int64_t start_us,
                     int64_t end_us) {
    part.start_us = start_us;
    part.end_us = end_us;
    MT_PUSH(timeline->stretches, part);
}

/* Cuts the attempt at its suspensions, from the last to the first. */
static void add_attempt(struct reading *reading, const struct mt_attempt_record *attempt) {
    struct mt_stretch working = {.sites = attempt->sites,
                                 .reason = attempt->reason,
                                 .task = attempt->task,
                                 .attempt = attempt->attempt,
                                 .session = attempt->session,
                                 .slots = attempt->slots,
                                 .kind = kind_of(attempt)},
                      suspended = working;
    suspended.kind = MT_STRETCH_SUSPENDED;
    suspended.reason = NULL;
    int64_t end_us = MT_MAX(attempt->end_us, attempt->start_us);
    uint32_t last = mt_map_get(&reading->last_pause, attempt->task);
    for (uint32_t id = last; id < reading->pauses.count; id = reading->pauses.at[id].earlier) {
        const struct pause *pause = &reading->pauses.at[id];
        int64_t until_us = MT_MIN(pause->until_us, end_us),
                from_us = MT_MAX(pause->from_us, attempt->start_us);
        if (from_us >= until_us)
            continue;
        if (until_us < end_us)
            add_part(reading->timeline, working, until_us, end_us);
        add_part(reading->timeline, suspended, from_us, until_us);
        end_us = from_us;
    }
    add_part(reading->timeline, working, attempt->start_us, end_us);
    mt_map_remove(&reading->last_pause, attempt->task);
}

static void read_records(struct reading *reading, const struct mt_history *history) {
    enum mt_record_type type;
    struct mt_reader body;
    for (size_t offset = 0; mt_history_next_record(history, &offset, &type, &body);) {
        if (type == MT_RECORD_END || type == MT_RECORD_EARLIER) {
            struct mt_attempt_record attempt = mt_get_attempt(&body, type);
            if (body.bad || attempt.start_us == MT_NO_TIME)
                continue;
            if (type == MT_RECORD_EARLIER)
                attempt.state = MT_WAITING;
            mt_timeline_widen_session(reading->timeline, attempt.session, attempt.start_us,
                                      attempt.end_us);
            if (attempt.end_us != MT_NO_TIME)
                add_attempt(reading, &attempt);
            else
                MT_PUSH(reading->cut_off, attempt);
        } else if (type == MT_RECORD_PAUSE) {
            struct mt_pause_record pause = mt_get_pause(&body);
            if (!body.bad)
                read_pause(reading, pause);
        } else if (type == MT_RECORD_NOTE) {
            int64_t time_us = (int64_t)mt_get_at_most(&body, INT64_MAX) - 1; /* stored plus one */
            MT_PUSH(reading->timeline->notes,
                    (struct mt_timeline_note){time_us, mt_get_text(&body)});
        }
    }
}

/* Whether the attempt went on after a handover, so that a later record has all of it. */
static bool was_adopted(const struct mt_history *history, const struct mt_attempt_record *cut_off) {
    struct mt_attempt_record later;
    if (!mt_history_last_attempt(history, cut_off->task, &later))
        return false;
    size_t end;
    for (size_t i = mt_history_earlier_of(history, cut_off->task, &end); i < end; i++)
        if (history->earlier.at[i].attempt == cut_off->attempt)
            later = mt_history_attempt_at(history, history->earlier.at[i].offset);
    return later.attempt == cut_off->attempt &&
           (later.end_us != MT_NO_TIME || later.state == MT_RUNNING);
}

/* When the job of its first agent left, or MT_NEVER. */
static int64_t job_end_us(const struct mt_history *history,
                          const struct mt_attempt_record *attempt) {
    struct mt_reader sites = attempt->sites;
    uint32_t rank = mt_get_site(&sites).rank;
    MT_EACH (job, history->jobs)
        if (job->session == attempt->session && rank >= job->first_rank &&
            rank - job->first_rank < job->ranks && job->left_us != MT_NO_TIME)
            return job->left_us;
    return MT_NEVER;
}

/* An attempt with no recorded end is taken to last until the last known time of its job. */
static void add_open_attempts(struct reading *reading, const struct mt_history *history) {
    for (uint32_t task = mt_history_next_recorded(history, 0); task != MT_NONE;
         task = mt_history_next_recorded(history, task + 1)) {
        struct mt_attempt_record attempt = mt_history_task(history, task), recorded;
        if (!mt_history_last_attempt(history, task, &recorded) || recorded.state != MT_RUNNING ||
            attempt.start_us == MT_NO_TIME || attempt.end_us != MT_NO_TIME ||
            attempt.session != history->last_session)
            continue;
        attempt.end_us = reading->timeline->end_us;
        add_attempt(reading, &attempt);
    }
    MT_EACH (attempt, reading->cut_off) {
        if (was_adopted(history, attempt))
            continue;
        int64_t session_end_us = mt_timeline_session(reading->timeline, attempt->session)->end_us;
        attempt->end_us = MT_MIN(session_end_us, job_end_us(history, attempt));
        add_attempt(reading, attempt);
    }
}

static int compare_stretches(const void *first, const void *second) {
    const struct mt_stretch *a = first, *b = second;
    /* A stretch of no length goes first, so that its lanes are free for others that start then. */
    int order[] = {MT_COMPARE(a->start_us, b->start_us),
                   MT_COMPARE(a->end_us > a->start_us, b->end_us > b->start_us),
                   MT_COMPARE(a->task, b->task), MT_COMPARE(a->attempt, b->attempt)};
    for (size_t i = 0; i < MT_COUNT_OF(order); i++)
        if (order[i] != 0)
            return order[i];
    return 0;
}

struct mt_timeline mt_timeline_of(const struct mt_history *history) {
    struct mt_timeline timeline = {.end_us = history->last_time_us};
    const struct mt_run_record *run = &history->run;
    MT_EACH (agent, history->agents) {
        mt_timeline_add_agent(&timeline, agent);
        mt_timeline_session(&timeline, agent->session)->slots += agent->slots;
    }
    mt_timeline_widen_session(&timeline, history->last_session, run->began_us, timeline.end_us);
    struct reading reading = {.timeline = &timeline};
    read_records(&reading, history);
    MT_EACH (session, timeline.sessions)
        if (session->number + 1 == history->last_session)
            session->end_us = MT_MAX(session->end_us, run->began_us);
    add_open_attempts(&reading, history);
    MT_RELEASE(reading.pauses);
    MT_RELEASE(reading.cut_off);
    mt_map_release(&reading.last_pause);
    mt_sort(timeline.stretches.at, timeline.stretches.count, sizeof *timeline.stretches.at,
            compare_stretches);
    mt_timeline_lay_out(&timeline);
    return timeline;
}

void mt_timeline_release(struct mt_timeline *timeline) {
    MT_RELEASE(timeline->stretches);
    MT_RELEASE(timeline->blocks);
    MT_RELEASE(timeline->agents);
    MT_RELEASE(timeline->sessions);
    MT_RELEASE(timeline->notes);
    mt_map_release(&timeline->agent_by_place);
    mt_map_release(&timeline->agent_by_name);
}
