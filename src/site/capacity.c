#include "site/capacity.h"

#include <string.h>

/* The surveys of one host, taken together. */
struct findings {
    const char *host;
    struct mt_machine_survey machine;
    struct mt_affinity affinity;
    bool masks_differ;
    MT_VEC(struct mt_gpu_lists) gpu_lists;
    struct mt_batch_share share;
};

static void add_survey(struct findings *found, struct mt_reader survey) {
    struct mt_rank_survey rank = mt_get_rank_survey(&survey);
    if (survey.left > 0)
        found->machine = mt_get_machine_survey(&survey);
    found->masks_differ |= found->gpu_lists.count > 0 &&
                           memcmp(&found->affinity, &rank.affinity, sizeof rank.affinity) != 0;
    for (size_t i = 0; i < MT_COUNT_OF(rank.affinity.bits); i++)
        found->affinity.bits[i] |= rank.affinity.bits[i];
    MT_PUSH(found->gpu_lists, rank.gpu_lists);
    if (rank.share.cpus > found->share.cpus || rank.share.memory_bytes > found->share.memory_bytes)
        found->share = rank.share;
}

struct core_count {
    uint32_t cores, threads;
};

/* Lists the cores that have a thread in `mask`, with only those threads. NULL is no mask. */
static struct core_count list_cores(struct mt_reader cores, const struct mt_affinity *mask,
                                    mt_buf *out) {
    struct core_count count = {0};
    mt_buf kept = {0};
    for (out->count = 0; cores.left > 0; kept.count = 0) {
        uint32_t node = mt_get_u32(&cores);
        for (struct mt_reader threads = mt_get_bytes(&cores); threads.left > 0;) {
            uint64_t thread = mt_get_uint(&threads);
            if (mask && !mt_affinity_has(mask, thread))
                continue;
            mt_put_uint(&kept, thread);
            count.threads++;
        }
        if (kept.count == 0)
            continue;
        mt_put_uint(out, node);
        mt_put_bytes(out, kept.at, kept.count);
        count.cores++;
    }
    MT_RELEASE(kept);
    return count;
}

static void lower_cores(struct mt_host_capacity *capacity, uint32_t cores, const char *source) {
    if (cores > 0 && cores < capacity->usable_cores) {
        capacity->usable_cores = cores;
        capacity->cores_source = source;
    }
}

static void grant_cores(struct mt_host_capacity *capacity, const struct findings *found,
                        struct mt_batch_answer *answer) {
    const struct mt_machine_survey *machine = &found->machine;
    uint32_t cpus = found->share.cpus;
    struct core_count all = list_cores(machine->cores, NULL, &capacity->cores), own = all;
    /* If the job has the whole host, the masks of ranks that srun has bound are no limit. */
    if (machine->is_real && !(found->masks_differ && cpus >= all.threads))
        own = list_cores(machine->cores, &found->affinity, &capacity->cores);
    if (own.cores == 0)
        own = list_cores(machine->cores, NULL, &capacity->cores);
    capacity->masks_differ = machine->is_real && found->masks_differ;
    capacity->usable_cores = own.cores;
    capacity->cores_source = own.threads < all.threads        ? "the CPU mask"
                             : all.cores < machine->all_cores ? "the cgroup"
                                                              : "the machine";
    if (cpus > 0 && cpus < own.threads && own.cores < own.threads &&
        mt_batch_counts_threads(found->host, machine->all_cores, answer))
        cpus = MT_MAX(cpus * own.cores / own.threads, 1);
    lower_cores(capacity, cpus, found->share.cpus_source);
    lower_cores(capacity, machine->quota_cpus, "the cgroup's quota");
}

static void lower_memory(struct mt_host_capacity *capacity, int64_t bytes, const char *source) {
    if (bytes > 0 && bytes < capacity->memory_bytes) {
        capacity->memory_bytes = bytes;
        capacity->memory_source = source;
    }
}

/* The NUMA nodes of one vendor's cards. */
static mt_ids cards_of(const struct findings *found, enum mt_gpu_kind kind) {
    mt_ids nodes = {0};
    for (struct mt_reader cards = found->machine.gpus; cards.left > 0;) {
        bool is_of_kind = mt_get_uint(&cards) == kind;
        uint32_t node = mt_get_u32(&cards);
        if (is_of_kind)
            MT_PUSH(nodes, node);
    }
    return nodes;
}

/* The cards decide the vendor, because Slurm sets the variables of all vendors alike. The variables
 * decide only if there are cards of several vendors, or none. */
static enum mt_gpu_kind choose_vendor(const struct findings *found) {
    enum mt_gpu_kind listed = MT_GPU_NONE, present = MT_GPU_NONE;
    MT_EACH (lists, found->gpu_lists)
        listed = listed == MT_GPU_NONE ? mt_gpu_lists_kind(lists) : listed;
    for (struct mt_reader cards = found->machine.gpus; cards.left > 0; mt_get_uint(&cards)) {
        enum mt_gpu_kind kind = (enum mt_gpu_kind)mt_get_uint(&cards);
        if (kind == listed)
            return kind;
        present = kind < present ? kind : present;
    }
    return present != MT_GPU_NONE ? present : listed != MT_GPU_NONE ? listed : MT_GPU_NVIDIA;
}

/* A job that was given no list may take cards only if no other job can have one of them. */
static bool owns_all_cards(const struct mt_host_capacity *capacity, const struct findings *found) {
    if (!mt_batch_job_id())
        return true;
    if (mt_batch_lists_gpus())
        return false;
    return found->share.gpus > 0 ? found->share.gpus >= capacity->cards
                                 : found->share.cpus >= found->machine.all_cores;
}

/* Adds the job's GPUs that Slurm hid from the launcher, unless the user has narrowed the list or it
 * numbers the devices differently. */
static void add_hidden_gpus(struct mt_host_capacity *capacity, struct mt_batch_answer *answer) {
    if (capacity->gpu_ids.count == 0 || capacity->gpu_ids.count != capacity->promised_gpus)
        return;
    mt_ids all = {0};
    bool are_usable = mt_batch_find_hidden_gpus(capacity->host, answer, &all);
    mt_strings ids = {0};
    size_t known = 0;
    MT_EACH (gpu, all) {
        MT_PUSH(ids, mt_format("%u", *gpu));
        MT_EACH (id, capacity->gpu_ids)
            known += strcmp(*id, MT_LAST(ids)) == 0;
    }
    capacity->promised_gpus = MT_MAX(capacity->promised_gpus, (uint32_t)all.count);
    if (are_usable && known == capacity->gpu_ids.count && known < ids.count) {
        mt_strings shown = capacity->gpu_ids;
        capacity->gpu_ids = ids;
        ids = shown;
        capacity->gpus_source = "scontrol";
    }
    mt_strings_release(&ids);
    MT_RELEASE(all);
}

static void grant_gpus(struct mt_host_capacity *capacity, const struct findings *found,
                       struct mt_batch_answer *answer) {
    capacity->gpu_kind = choose_vendor(found);
    mt_ids nodes = cards_of(found, capacity->gpu_kind);
    capacity->cards = (uint32_t)nodes.count;
    capacity->promised_gpus = found->share.gpus;
    MT_EACH (lists, found->gpu_lists) {
        const char *source = mt_gpu_lists_read(lists, capacity->gpu_kind, &capacity->gpu_ids);
        capacity->gpus_source = source ? source : capacity->gpus_source;
    }
    add_hidden_gpus(capacity, answer);
    if (!capacity->gpus_source && owns_all_cards(capacity, found)) {
        capacity->gpus_source = "the machine";
        for (size_t card = 0; card < nodes.count; card++)
            MT_PUSH(capacity->gpu_ids, mt_format("%zu", card));
        if (capacity->gpu_kind == MT_GPU_INTEL)
            capacity->gpu_kind = MT_GPU_INTEL_CARDS;
    }
    if (!capacity->gpus_source)
        capacity->gpus_source = "the batch job";
    /* An id in Intel's own list may be a tile's, which does not tell its card. */
    MT_EACH (id, capacity->gpu_ids) {
        char *end;
        size_t card = strtoul(*id, &end, 10);
        bool is_card = *end == '\0' && card < nodes.count && capacity->gpu_kind != MT_GPU_INTEL;
        MT_PUSH(capacity->gpu_nodes, is_card ? nodes.at[card] : 0);
    }
    MT_RELEASE(nodes);
}

struct mt_host_capacity mt_host_capacity_of(const char *host, const mt_surveys *surveys,
                                            struct mt_batch_answer *answer) {
    struct findings found = {.host = host};
    MT_EACH (survey, *surveys)
        add_survey(&found, *survey);
    if (found.share.cpus == 0 && found.share.memory_bytes == 0)
        found.share = mt_batch_share_of_host(host, answer);
    struct mt_host_capacity capacity = {
        .host = host, .memory_bytes = found.machine.memory_bytes, .memory_source = "the machine"};
    grant_cores(&capacity, &found, answer);
    lower_memory(&capacity, found.machine.cgroup_memory_bytes, "the cgroup");
    lower_memory(&capacity, found.share.memory_bytes, found.share.memory_source);
    grant_gpus(&capacity, &found, answer);
    MT_RELEASE(found.gpu_lists);
    return capacity;
}

void mt_put_host_capacity(mt_buf *out, const struct mt_host_capacity *capacity) {
    mt_put_text(out, capacity->host);
    mt_put_bytes(out, capacity->cores.at, capacity->cores.count);
    mt_put_uint(out, capacity->usable_cores);
    mt_put_uint(out, capacity->masks_differ);
    mt_put_int(out, capacity->memory_bytes);
    mt_put_uint(out, capacity->gpu_kind);
    mt_put_uint(out, capacity->cards);
    mt_put_uint(out, capacity->promised_gpus);
    mt_put_text(out, capacity->cores_source);
    mt_put_text(out, capacity->memory_source);
    mt_put_text(out, capacity->gpus_source);
    for (size_t i = 0; i < capacity->gpu_ids.count; i++) {
        mt_put_text(out, capacity->gpu_ids.at[i]);
        mt_put_uint(out, capacity->gpu_nodes.at[i]);
    }
}

struct mt_host_capacity mt_get_host_capacity(struct mt_reader *in) {
    struct mt_host_capacity capacity = {.host = mt_get_text(in)};
    struct mt_reader cores = mt_get_bytes(in);
    mt_buf_add(&capacity.cores, cores.at, cores.left);
    capacity.usable_cores = mt_get_u32(in);
    capacity.masks_differ = mt_get_uint(in);
    capacity.memory_bytes = mt_get_int(in);
    capacity.gpu_kind = (enum mt_gpu_kind)mt_get_uint(in);
    capacity.cards = mt_get_u32(in);
    capacity.promised_gpus = mt_get_u32(in);
    capacity.cores_source = mt_get_text(in);
    capacity.memory_source = mt_get_text(in);
    capacity.gpus_source = mt_get_text(in);
    while (in->left > 0 && !in->bad) {
        MT_PUSH(capacity.gpu_ids, mt_strdup(mt_get_text(in)));
        MT_PUSH(capacity.gpu_nodes, mt_get_u32(in));
    }
    return capacity;
}

void mt_host_capacity_release(struct mt_host_capacity *capacity) {
    MT_RELEASE(capacity->cores);
    mt_strings_release(&capacity->gpu_ids);
    MT_RELEASE(capacity->gpu_nodes);
}
