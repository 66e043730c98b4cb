#include "rank0/relay_agents.h"

#include "site/capacity.h"

static struct mt_hello hello_of(const struct mt_relay_agent *agent) {
    struct mt_reader in = mt_reader_of(agent->hello.at, agent->hello.count);
    return mt_get_hello(&in);
}

static void introduce_host(mt_relay_agents *agents, const mt_ids *places,
                           struct mt_reader own_survey, struct mt_batch_answer *answer) {
    struct mt_hello first = hello_of(&agents->at[places->at[0]]);
    mt_surveys surveys = {0};
    if (first.host_id == 0 && own_survey.left > 0)
        MT_PUSH(surveys, own_survey);
    MT_EACH (place, *places)
        MT_PUSH(surveys, hello_of(&agents->at[*place]).survey);
    struct mt_host_capacity capacity = mt_host_capacity_of(first.host, &surveys, answer);
    mt_buf encoded = {0};
    mt_put_host_capacity(&encoded, &capacity);
    MT_EACH (place, *places) {
        struct mt_hello hello = hello_of(&agents->at[*place]);
        hello.survey = mt_reader_of(encoded.at, place == places->at ? encoded.count : 0);
        mt_put_hello(&agents->at[*place].introduction, &hello);
    }
    MT_RELEASE(encoded);
    mt_host_capacity_release(&capacity);
    MT_RELEASE(surveys);
}

bool mt_relay_agents_introduce(mt_relay_agents *agents, struct mt_reader own_survey,
                               struct mt_error *error) {
    MT_EACH (agent, *agents)
        if (hello_of(agent).error)
            return mt_fail(error, "rank %u: %s", agent->rank, hello_of(agent).error);
    size_t ranks = MT_LAST(*agents).rank + 1;
    mt_ids *by_host = mt_alloc(ranks, sizeof *by_host);
    struct mt_batch_answer answer = {0};
    for (uint32_t place = 0; place < agents->count; place++) {
        mt_ids *host = &by_host[hello_of(&agents->at[place]).host_id];
        MT_PUSH(*host, place);
    }
    for (size_t host = 0; host < ranks; host++) {
        if (by_host[host].count > 0)
            introduce_host(agents, &by_host[host], own_survey, &answer);
        MT_RELEASE(by_host[host]);
    }
    mt_batch_answer_release(&answer);
    free(by_host);
    return true;
}

bool mt_relay_agent_ping(struct mt_relay_agent *agent, struct mt_pings *pings) {
    return mt_pings_add(pings, agent->rank, agent->was_welcomed ? hello_of(agent).host_id : MT_NONE,
                        &agent->missed_pings);
}

void mt_relay_agents_release(mt_relay_agents *agents) {
    MT_EACH (agent, *agents) {
        MT_RELEASE(agent->hello);
        MT_RELEASE(agent->introduction);
        MT_RELEASE(agent->leaving);
    }
    MT_RELEASE(*agents);
}
