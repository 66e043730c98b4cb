#include "rank0/roster.h"

struct mt_peer *mt_roster_add(struct mt_roster *roster, uint32_t id) {
    struct mt_peer *peer = mt_alloc(1, sizeof *peer);
    *peer = (struct mt_peer){.id = id, .agent = MT_NONE};
    mt_map_put(&roster->by_id, id, (uint32_t)roster->all.count);
    MT_PUSH(roster->all, peer);
    return peer;
}

void mt_roster_release(struct mt_roster *roster) {
    MT_EACH (peer, roster->all) {
        MT_RELEASE((*peer)->introduction);
        free((*peer)->group);
        free((*peer)->refusal);
        free(*peer);
    }
    MT_RELEASE(roster->all);
    MT_RELEASE(roster->by_agent);
    mt_map_release(&roster->by_id);
}

struct mt_peer *mt_roster_with_id(const struct mt_roster *roster, uint32_t id) {
    uint32_t place = mt_map_get(&roster->by_id, id);
    return place == MT_NONE ? NULL : roster->all.at[place];
}

void mt_peer_take_hello(struct mt_peer *peer, struct mt_reader hello) {
    mt_buf_add(&peer->introduction, hello.at, hello.left);
    hello.at = peer->introduction.at;
    peer->hello = mt_get_hello(&hello);
}
