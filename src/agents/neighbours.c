#include "agents/neighbours.h"

static void answer(struct mt_neighbours *neighbours, const struct mt_services *services) {
    mt_buf_add(mt_message_begin(services->transport, MT_RANK0_ADDRESS, MT_MSG_ALIVE),
               neighbours->alive.at, neighbours->alive.count);
    MT_RELEASE(neighbours->alive);
    neighbours->awaited = 0;
}

void mt_neighbours_take_ping(struct mt_neighbours *neighbours, const struct mt_services *services,
                             struct mt_reader others) {
    int64_t now_us = mt_now_us();
    int64_t interval_us = mt_ping_interval_us(services->world->settings.heartbeat_timeout_us);
    /* A ping that lay here while this agent was frozen must not renew the others' leases. */
    bool is_fresh = neighbours->pinged_us == 0 || now_us - neighbours->pinged_us < 2 * interval_us;
    neighbours->pinged_us = now_us;
    neighbours->answer_at_us = now_us + interval_us / 4;
    for (neighbours->awaited = 0; is_fresh && others.left > 0; neighbours->awaited++)
        mt_message_begin(services->transport, mt_get_u32(&others), MT_MSG_PING);
    if (neighbours->awaited == 0)
        answer(neighbours, services);
}

void mt_neighbours_take_answer(struct mt_neighbours *neighbours, const struct mt_services *services,
                               mt_address from) {
    if (neighbours->awaited == 0)
        return;
    mt_put_uint(&neighbours->alive, from);
    if (--neighbours->awaited == 0)
        answer(neighbours, services);
}

int64_t mt_neighbours_step(struct mt_neighbours *neighbours, const struct mt_services *services,
                           int64_t now_us) {
    if (neighbours->awaited > 0 && now_us >= neighbours->answer_at_us)
        answer(neighbours, services);
    return neighbours->awaited > 0 ? neighbours->answer_at_us : MT_NEVER;
}
