#include "report/status_tally.h"

#include "base/hash.h"
#include "base/units.h"

#include <string.h>

/* The rate is taken over the last minute, or over four, sixteen... until that holds enough ends. */
#define SHORTEST_WINDOW_US (60 * MT_SECOND_US)

enum { WINDOWS = 10, ENOUGH_ENDS = 20, MOST_FAILURES = 5 };

struct place {
    uint32_t group, host;
    uint32_t slots;
};

struct counter {
    const struct mt_history *history;
    struct mt_status_tally *tally;
    int64_t now_us;
    MT_VEC(struct place) places;
    struct mt_map place_by_rank;
    uint32_t ends[WINDOWS];
};

static uint32_t add_slots(mt_uses *uses, struct mt_map *by_name, const char *name, uint32_t slots) {
    if (mt_map_get(by_name, mt_hash_text(name)) == MT_NONE) {
        mt_map_put(by_name, mt_hash_text(name), (uint32_t)uses->count);
        MT_PUSH(*uses, (struct mt_use){.name = name});
    }
    uint32_t index = mt_map_get(by_name, mt_hash_text(name));
    MT_ASSERT(index < uses->count);
    uses->at[index].slots += slots;
    return index;
}

static void list_places(struct counter *counter) {
    struct mt_map groups = {0}, hosts = {0};
    MT_EACH (agent, counter->history->agents) {
        if (agent->session != counter->history->last_session)
            continue;
        struct place place = {
            add_slots(&counter->tally->groups, &groups, agent->group, agent->slots),
            add_slots(&counter->tally->hosts, &hosts, agent->host, agent->slots), agent->slots};
        double offered_us =
            agent->slots * (double)mt_history_agent_span_us(counter->history, agent);
        counter->tally->groups.at[place.group].offered_us += offered_us;
        counter->tally->hosts.at[place.host].offered_us += offered_us;
        mt_map_put(&counter->place_by_rank, agent->rank, (uint32_t)counter->places.count);
        MT_PUSH(counter->places, place);
    }
    mt_map_release(&groups);
    mt_map_release(&hosts);
}

static const struct place *next_place(const struct counter *counter, struct mt_reader *sites) {
    while (sites->left > 0 && !sites->bad) {
        uint32_t index = mt_map_get(&counter->place_by_rank, mt_get_site(sites).rank);
        if (index < counter->places.count)
            return &counter->places.at[index];
    }
    return NULL;
}

/* Adds an attempt to its groups and hosts. The journal does not say how many slots each agent gave,
 * so they are split by the agents' sizes. The result counts for the first agent. */
static void charge(struct counter *counter, const struct mt_attempt_record *attempt, bool is_busy) {
    int64_t working_us = mt_history_working_us(counter->history, attempt, counter->now_us);
    double capacity = 0;
    struct mt_reader sites = attempt->sites;
    for (const struct place *place; (place = next_place(counter, &sites));)
        capacity += place->slots;
    sites = attempt->sites;
    bool is_first = true;
    for (const struct place *place; capacity > 0 && (place = next_place(counter, &sites));
         is_first = false) {
        double slots = attempt->slots * (place->slots / capacity);
        struct mt_use *uses[] = {&counter->tally->groups.at[place->group],
                                 &counter->tally->hosts.at[place->host]};
        for (size_t i = 0; i < MT_COUNT_OF(uses); i++) {
            uses[i]->busy_slots += is_busy ? slots : 0;
            uses[i]->busy_us += slots * (double)working_us;
            uses[i]->succeeded += is_first && attempt->state == MT_SUCCEEDED;
            uses[i]->failed += is_first && attempt->state == MT_FAILED;
        }
    }
}

static void note_failure(mt_ids *failures, uint32_t task) {
    if (failures->count == MOST_FAILURES)
        memmove(failures->at, failures->at + 1, --failures->count * sizeof task);
    MT_PUSH(*failures, task);
}

static void count_end(struct counter *counter, const struct mt_attempt_record *attempt) {
    if (attempt->state == MT_FAILED &&
        mt_history_state(counter->history, attempt->task) == MT_FAILED)
        note_failure(&counter->tally->failures, attempt->task);
    if (attempt->session != counter->history->last_session || attempt->end_us == MT_NO_TIME)
        return;
    charge(counter, attempt, false);
    for (int window = 0; window < WINDOWS; window++)
        counter->ends[window] += mt_state_is_final(attempt->state) &&
                                 counter->now_us - attempt->end_us <= SHORTEST_WINDOW_US
                                                                          << (2 * window);
}

static void count_records(struct counter *counter) {
    enum mt_record_type type;
    struct mt_reader body;
    for (size_t offset = 0; mt_history_next_record(counter->history, &offset, &type, &body);) {
        if (type == MT_RECORD_END) {
            struct mt_attempt_record attempt = mt_get_attempt(&body, type);
            if (!body.bad)
                count_end(counter, &attempt);
        } else if (type == MT_RECORD_MARK) {
            struct mt_mark_record mark = mt_get_mark(&body);
            if (!body.bad && mark.state == MT_FAILED && mark.count > 0)
                note_failure(&counter->tally->failures, mark.first_task);
        }
    }
}

static void count_running(struct counter *counter) {
    const struct mt_history *history = counter->history;
    for (uint32_t task = 0;
         history->is_live && (task = mt_history_next_recorded(history, task)) != MT_NONE; task++) {
        if (mt_history_state(history, task) != MT_RUNNING)
            continue;
        struct mt_attempt_record attempt = mt_history_task(history, task);
        charge(counter, &attempt, !mt_history_is_suspended(history, task));
    }
}

struct mt_status_tally mt_status_tally_of(const struct mt_history *history, int64_t now_us) {
    struct mt_status_tally tally = {0};
    struct counter counter = {.history = history, .tally = &tally, .now_us = now_us};
    list_places(&counter);
    count_records(&counter);
    count_running(&counter);
    int window = 0;
    while (window + 1 < WINDOWS && counter.ends[window] < ENOUGH_ENDS)
        window++;
    tally.window_us =
        MT_MAX(MT_MIN(SHORTEST_WINDOW_US << (2 * window), now_us - history->run.began_us), 1);
    tally.tasks_per_second = counter.ends[window] * 1e6 / (double)tally.window_us;
    MT_RELEASE(counter.places);
    mt_map_release(&counter.place_by_rank);
    return tally;
}

void mt_status_tally_release(struct mt_status_tally *tally) {
    MT_RELEASE(tally->groups);
    MT_RELEASE(tally->hosts);
    MT_RELEASE(tally->failures);
}
