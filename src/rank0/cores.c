#include "rank0/cores.h"

struct stretch {
    size_t first, end;
    uint32_t open;
};

static bool is_better(struct stretch a, struct stretch b, uint32_t wanted) {
    if (a.open >= wanted && b.open >= wanted)
        return a.open < b.open;
    return a.open > b.open;
}

static struct stretch best_node(const struct mt_cores *cores, uint32_t users, uint32_t count,
                                const struct mt_core_wish *wish) {
    struct stretch best = {0}, last = {0};
    for (struct stretch node = {0}; node.first < cores->count; node.first = node.end) {
        for (node.open = 0;
             node.end < cores->count && cores->at[node.end].node == cores->at[node.first].node;
             node.end++)
            node.open += cores->at[node.end].users == users;
        if (node.open > 0 && cores->at[node.first].node == wish->gpu_node)
            return node;
        if (cores->at[node.first].node == wish->last_node)
            last = node;
        if (is_better(node, best, wish->cores))
            best = node;
    }
    return last.open >= count ? last : best;
}

void mt_cores_take(struct mt_cores *cores, uint32_t count, struct mt_core_wish *wish,
                   mt_ids *taken) {
    while (count > 0) {
        uint32_t fewest_users = UINT32_MAX;
        MT_EACH (core, *cores)
            fewest_users = MT_MIN(fewest_users, core->users);
        struct stretch node = best_node(cores, fewest_users, count, wish);
        wish->last_node = cores->at[node.first].node;
        for (size_t core = node.first; core < node.end && count > 0; core++) {
            if (cores->at[core].users == fewest_users) {
                cores->at[core].users++;
                MT_PUSH(*taken, (uint32_t)core);
                count--;
                wish->cores--;
            }
        }
    }
}
