#include "comm/lone_transport.h"

/* The steps that act on these messages have run already, so they need another turn. */
static int64_t deliver_step(void *context, int64_t now_us) {
    struct mt_memory_network *network = context;
    if (mt_memory_network_busy_routes(network) == 0)
        return MT_NEVER;
    mt_memory_network_pass_all(network, 0);
    return now_us;
}

struct mt_transport *mt_lone_transport_create(struct mt_memory_network *network,
                                              struct mt_loop *loop) {
    mt_loop_add_last_step(loop, deliver_step, network);
    return mt_memory_network_attach(network);
}
