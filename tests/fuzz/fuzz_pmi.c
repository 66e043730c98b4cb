/* Any bytes as what two processes say to their PMI server. Each "|" passes to the other process,
 * and each "~" ends a piece, so that requests also arrive in parts. */
#include "base/text.h"
#include "fuzz.h"
#include "pmi/pmi_server.h"

#include <string.h>

struct world {
    struct mt_pmi *server;
    bool is_rejected[2];
};

static void on_event(void *context, enum mt_client_event event, uint32_t rank, int status) {
    (void)event, (void)status;
    MT_ASSERT(rank < 2 && !((struct world *)context)->is_rejected[rank]);
}

static void on_rejected(void *context, uint32_t rank, const char *reason) {
    struct world *world = context;
    MT_ASSERT(rank < 2 && !world->is_rejected[rank]);
    MT_ASSERT(mt_text_is_utf8(reason) && !strpbrk(reason, "\n\r\033"));
    world->is_rejected[rank] = true;
}

static void on_barrier(void *context, struct mt_reader keys) {
    mt_pmi_release_barrier(((struct world *)context)->server, keys);
}

static void on_host_key(void *context, struct mt_reader key) {
    mt_pmi_add_host_key(((struct world *)context)->server, key);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t processes = 2, speaker = 0;
    struct world world = {0};
    world.server = mt_pmi_create(
        NULL, &(struct mt_pmi_setup){"world", 0, 2, 2, &(mt_ids){&processes, 1, 1}, on_event,
                                     on_rejected, on_barrier, on_host_key, &world});
    for (size_t start = 0, end = 0; end < size; end++) {
        bool is_mark = data[end] == '|' || data[end] == '~';
        if (!is_mark && end + 1 < size)
            continue;
        mt_pmi_receive(world.server, speaker, mt_reader_of(data + start, end + !is_mark - start));
        speaker ^= data[end] == '|';
        start = end + 1;
    }
    mt_pmi_destroy(world.server);
    return 0;
}
