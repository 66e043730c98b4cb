#include "rank0/pings.h"

/* For fewer, passing pings on would cost the host more than it saves rank 0. */
enum { LEAST_AGENTS_TO_SHARE = 8 };

static mt_ids *agents_on(struct mt_pings *pings, uint32_t host) {
    if (pings->hosts.count == 0 || host != pings->last_host) {
        pings->last_host = host;
        pings->last_place = mt_map_get(&pings->place_of_host, host);
    }
    if (pings->last_place == MT_NONE) {
        pings->last_place = (uint32_t)pings->hosts.count;
        mt_map_put(&pings->place_of_host, host, pings->last_place);
        MT_PUSH(pings->hosts, (mt_ids){0});
    }
    MT_ASSERT(pings->hosts.at);
    return &pings->hosts.at[pings->last_place];
}

bool mt_pings_add(struct mt_pings *pings, mt_address agent, uint32_t host, uint32_t *missed) {
    if (*missed >= 2)
        mt_transport_note_peer(pings->transport, agent, MT_PEER_IS_LATE);
    if ((*missed)++ >= MT_PINGS_PER_TIMEOUT)
        return false;
    /* On its own host, rank 0 reaches each agent as cheaply as a neighbour would. */
    if (*missed > 1 || host == MT_NONE || host == 0) {
        mt_message_begin(pings->transport, agent, MT_MSG_PING);
    } else {
        mt_ids *agents = agents_on(pings, host);
        MT_PUSH(*agents, agent);
    }
    return true;
}

void mt_pings_finish(struct mt_pings *pings) {
    MT_EACH (host, pings->hosts) {
        mt_buf *shared = NULL;
        MT_EACH (agent, *host) {
            if (shared && host->count >= LEAST_AGENTS_TO_SHARE)
                mt_put_uint(shared, *agent);
            else
                shared = mt_message_begin(pings->transport, *agent, MT_MSG_PING);
        }
        MT_RELEASE(*host);
    }
    MT_RELEASE(pings->hosts);
    mt_map_release(&pings->place_of_host);
}
