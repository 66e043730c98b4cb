/* Keeps the agents and the sessions of a timeline. */
#include "base/hash.h"
#include "report/timeline.h"

struct mt_timeline_session *mt_timeline_session(struct mt_timeline *timeline, uint32_t number) {
    for (size_t i = timeline->sessions.count; i-- > 0;)
        if (timeline->sessions.at[i].number == number)
            return &timeline->sessions.at[i];
    MT_PUSH(timeline->sessions,
            (struct mt_timeline_session){.number = number, .start_us = MT_NEVER});
    return &MT_LAST(timeline->sessions);
}

void mt_timeline_widen_session(struct mt_timeline *timeline, uint32_t number, int64_t from_us,
                               int64_t until_us) {
    struct mt_timeline_session *session = mt_timeline_session(timeline, number);
    session->start_us = MT_MIN(session->start_us, from_us);
    session->end_us = MT_MAX(session->end_us, MT_MAX(from_us, until_us));
}

uint32_t mt_timeline_add_agent(struct mt_timeline *timeline, const struct mt_agent_record *record) {
    uint64_t name = mt_hash_pair(
        mt_hash_pair(mt_hash_text(record->host), mt_hash_text(record->group)), record->rank);
    uint32_t id = mt_map_get(&timeline->agent_by_name, name);
    if (id >= timeline->agents.count) {
        id = (uint32_t)timeline->agents.count;
        MT_PUSH(timeline->agents, (struct mt_timeline_agent){.host = record->host,
                                                             .group = record->group,
                                                             .rank = record->rank});
        mt_map_put(&timeline->agent_by_name, name, id);
    }
    MT_ASSERT(timeline->agents.at);
    struct mt_timeline_agent *agent = &timeline->agents.at[id];
    agent->lanes = agent->slots = MT_MAX(agent->slots, record->slots);
    mt_map_put(&timeline->agent_by_place, mt_hash_pair(record->session, record->rank), id);
    return id;
}

uint32_t mt_timeline_agent(struct mt_timeline *timeline, uint32_t session, uint32_t rank) {
    uint32_t id = mt_map_get(&timeline->agent_by_place, mt_hash_pair(session, rank));
    return id != MT_NONE
               ? id
               : mt_timeline_add_agent(timeline, &(struct mt_agent_record){.session = session,
                                                                           .rank = rank,
                                                                           .host = "(unknown)",
                                                                           .group = "(unknown)"});
}
