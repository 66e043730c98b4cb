#include "rank0/roster.h"

#include "os/loop.h"

static struct mt_peer *add(struct mt_roster *roster, uint32_t id, mt_address address) {
    struct mt_peer *peer = mt_alloc(1, sizeof *peer);
    *peer = (struct mt_peer){.id = id, .address = address, .agent = MT_NONE, .end_us = MT_NEVER};
    mt_map_put(&roster->by_address, address, (uint32_t)roster->all.count);
    MT_PUSH(roster->all, peer);
    return peer;
}

struct mt_roster mt_roster_create(struct mt_transport *transport, mt_address first,
                                  mt_address end) {
    struct mt_roster roster = {.transport = transport};
    for (mt_address address = first; address < end; address++)
        add(&roster, address, address);
    return roster;
}

void mt_roster_release(struct mt_roster *roster) {
    MT_EACH (peer, roster->all) {
        MT_RELEASE((*peer)->introduction);
        free(*peer);
    }
    MT_RELEASE(roster->all);
    MT_RELEASE(roster->by_agent);
    mt_map_release(&roster->by_address);
}

struct mt_peer *mt_roster_at_address(const struct mt_roster *roster, mt_address address) {
    uint32_t place = mt_map_get(&roster->by_address, address);
    return place == MT_NONE ? NULL : roster->all.at[place];
}

/* Ids have no gaps. */
struct mt_peer *mt_roster_with_id(const struct mt_roster *roster, uint32_t id) {
    uint32_t place = id - roster->all.at[0]->id;
    return place < roster->all.count ? roster->all.at[place] : NULL;
}

struct mt_peer *mt_roster_add_hello(struct mt_roster *roster, mt_address address,
                                    struct mt_reader hello) {
    struct mt_peer *peer = mt_roster_at_address(roster, address);
    if (!peer) {
        peer = add(roster, MT_LAST(roster->all)->id + 1, address);
        peer->has_joined_later = true;
    }
    mt_buf_add(&peer->introduction, hello.at, hello.left);
    hello.at = peer->introduction.at;
    peer->hello = mt_get_hello(&hello);
    peer->has_said_hello = true;
    if (peer->hello.time_left_us != MT_NEVER)
        peer->end_us = mt_now_us() + peer->hello.time_left_us;
    return peer;
}
