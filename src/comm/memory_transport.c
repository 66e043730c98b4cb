#include "comm/memory_transport.h"

#include "base/map.h"

struct endpoint {
    struct mt_transport transport;
    struct mt_memory_network *network;
    mt_address address;
};

struct queue {
    struct mt_route route;
    mt_buf frames;
    size_t delivered_bytes;
    bool is_closed;
};

struct mt_memory_network {
    MT_VEC(struct endpoint *) endpoints;
    MT_VEC(struct queue *) queues;
    struct mt_map queue_by_route;
    mt_ids busy;
    struct queue *open_queue; /* has a frame that is still being written */
    size_t open_frame;
    uint32_t last_queue;
    mt_buf discarded, spare;
};

static void end_frame(struct mt_memory_network *network) {
    if (network->open_queue)
        mt_frame_end(&network->open_queue->frames, network->open_frame);
    network->open_queue = NULL;
}

static uint32_t queue_to(struct endpoint *from, mt_address to) {
    struct mt_memory_network *network = from->network;
    uint64_t key = (uint64_t)from->address << 32 | to;
    if (network->queues.count > 0) {
        struct mt_route last = network->queues.at[network->last_queue]->route;
        if (last.from == from->address && last.to == to)
            return network->last_queue;
    }
    if (mt_map_get(&network->queue_by_route, key) == MT_NONE) {
        mt_map_put(&network->queue_by_route, key, (uint32_t)network->queues.count);
        MT_PUSH(network->queues, mt_alloc(1, sizeof(struct queue)));
        MT_LAST(network->queues)->route = (struct mt_route){from->address, to};
    }
    return network->last_queue = mt_map_get(&network->queue_by_route, key);
}

static mt_buf *begin(struct mt_transport *transport, mt_address to, enum mt_message type) {
    struct mt_memory_network *network = ((struct endpoint *)transport)->network;
    end_frame(network);
    uint32_t id = queue_to((struct endpoint *)transport, to);
    struct queue *queue = network->queues.at[id];
    network->discarded.count = 0;
    if (queue->is_closed)
        return &network->discarded;
    if (queue->frames.count == 0)
        MT_PUSH(network->busy, id);
    network->open_queue = queue;
    network->open_frame = mt_frame_begin(&queue->frames, (uint8_t)type);
    return &queue->frames;
}

static void note_peer(struct mt_transport *transport, mt_address peer, enum mt_peer_news news) {
    struct endpoint *endpoint = (struct endpoint *)transport;
    uint32_t id = queue_to(endpoint, peer);
    endpoint->network->queues.at[id]->is_closed |= news == MT_PEER_IS_DEAD;
}

struct mt_memory_network *mt_memory_network_create(void) {
    return mt_alloc(1, sizeof(struct mt_memory_network));
}

void mt_memory_network_destroy(struct mt_memory_network *network) {
    MT_EACH (endpoint, network->endpoints)
        free(*endpoint);
    MT_EACH (queue, network->queues) {
        MT_RELEASE((*queue)->frames);
        free(*queue);
    }
    MT_RELEASE(network->endpoints);
    MT_RELEASE(network->queues);
    MT_RELEASE(network->busy);
    MT_RELEASE(network->discarded);
    MT_RELEASE(network->spare);
    mt_map_release(&network->queue_by_route);
    free(network);
}

struct mt_transport *mt_memory_network_attach(struct mt_memory_network *network) {
    static const struct mt_transport_table table = {begin, note_peer};
    struct endpoint *endpoint = mt_alloc(1, sizeof *endpoint);
    *endpoint = (struct endpoint){{.table = &table}, network, (mt_address)network->endpoints.count};
    MT_PUSH(network->endpoints, endpoint);
    return &endpoint->transport;
}

size_t mt_memory_network_busy_routes(const struct mt_memory_network *network) {
    return network->busy.count;
}

struct mt_route mt_memory_network_route(const struct mt_memory_network *network, size_t place) {
    return network->queues.at[network->busy.at[place]]->route;
}

void mt_memory_network_pass(struct mt_memory_network *network, size_t place, bool is_lost) {
    end_frame(network);
    struct queue *queue = network->queues.at[network->busy.at[place]];
    struct mt_reader rest = mt_reader_of(queue->frames.at + queue->delivered_bytes,
                                         queue->frames.count - queue->delivered_bytes),
                     body;
    uint8_t type;
    MT_ASSERT(mt_frame_next(&rest, &type, &body));
    /* The listener may write to the same route, which moves its buffer. */
    mt_buf copy = {0};
    mt_buf_add(&copy, body.at, body.left);
    queue->delivered_bytes = queue->frames.count - rest.left;
    if (rest.left == 0) {
        queue->frames.count = queue->delivered_bytes = 0;
        network->busy.at[place] = network->busy.at[--network->busy.count];
    }
    if (!is_lost)
        mt_transport_deliver(&network->endpoints.at[queue->route.to]->transport, queue->route.from,
                             (enum mt_message)type, mt_reader_of(copy.at, copy.count));
    MT_RELEASE(copy);
}

size_t mt_memory_network_pass_all(struct mt_memory_network *network, size_t place) {
    end_frame(network);
    struct queue *queue = network->queues.at[network->busy.at[place]];
    network->busy.at[place] = network->busy.at[--network->busy.count];
    mt_buf frames = queue->frames;
    size_t bytes = frames.count - queue->delivered_bytes;
    struct mt_reader rest = mt_reader_of(frames.at + queue->delivered_bytes, bytes), body;
    queue->frames = network->spare;
    queue->delivered_bytes = 0;
    for (uint8_t type; mt_frame_next(&rest, &type, &body);)
        mt_transport_deliver(&network->endpoints.at[queue->route.to]->transport, queue->route.from,
                             (enum mt_message)type, body);
    frames.count = 0;
    network->spare = frames;
    return bytes;
}
