/* Any bytes as a cluster file. One that is accepted must give a pool with the agents it lists. */
#include "fuzz.h"
#include "session.h"
#include "sim/simulator.h"

enum { MOST_AGENTS = 200 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf text = {0};
    struct mt_cluster cluster = {0};
    struct mt_error error;
    if (fuzz_decode(mt_reader_of(data, size), &text) &&
        mt_cluster_parse(&cluster, mt_buf_text(&text), &error)) {
        size_t agents = 0;
        MT_EACH (kind, cluster.kinds)
            agents += (size_t)kind->count * kind->agents;
        MT_ASSERT(agents > 0);
        if (agents <= MOST_AGENTS) {
            struct mt_pool *pool = mt_sim_pool(&cluster, MT_SLOTS_BIAS, size % 2);
            MT_ASSERT(pool->agents.count == agents);
            mt_pool_destroy(pool);
        }
    }
    mt_cluster_release(&cluster);
    MT_RELEASE(text);
    return 0;
}
