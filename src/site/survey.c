#include "site/survey.h"

#include <string.h>

void mt_survey_rank(mt_buf *out, bool has_rank0_batch_job) {
    const unsigned long *bits = mt_origin_affinity()->bits;
    size_t words = MT_MAX_PROCESSORS / MT_MASK_WORD_BITS;
    while (words > 0 && bits[words - 1] == 0)
        words--;
    mt_put_bytes(out, bits, words * sizeof *bits);
    struct mt_gpu_lists lists = mt_gpu_lists_of_rank(has_rank0_batch_job || mt_batch_job_id());
    for (size_t i = 0; i < MT_GPU_LIST_COUNT; i++)
        mt_put_text(out, lists.of[i]);
    struct mt_batch_share share = mt_batch_share_of_rank();
    mt_put_uint(out, share.cpus);
    mt_put_uint(out, share.gpus);
    mt_put_int(out, share.memory_bytes);
    mt_put_text(out, share.cpus_source);
    mt_put_text(out, share.memory_source);
}

struct mt_rank_survey mt_get_rank_survey(struct mt_reader *in) {
    struct mt_rank_survey rank = {0};
    struct mt_reader bits = mt_get_bytes(in);
    if (bits.left > 0)
        memcpy(rank.affinity.bits, bits.at, MT_MIN(bits.left, sizeof rank.affinity.bits));
    for (size_t i = 0; i < MT_GPU_LIST_COUNT; i++)
        rank.gpu_lists.of[i] = mt_get_optional_text(in);
    rank.share.cpus = mt_get_u32(in);
    rank.share.gpus = mt_get_u32(in);
    rank.share.memory_bytes = mt_get_int(in);
    rank.share.cpus_source = mt_get_optional_text(in);
    rank.share.memory_source = mt_get_optional_text(in);
    return rank;
}

void mt_put_machine_survey(mt_buf *out, const struct mt_machine_survey *machine) {
    mt_put_uint(out, machine->is_real);
    mt_put_uint(out, machine->all_cores);
    mt_put_uint(out, machine->quota_cpus);
    mt_put_int(out, machine->memory_bytes);
    mt_put_int(out, machine->cgroup_memory_bytes);
    mt_put_bytes(out, machine->cores.at, machine->cores.left);
    mt_put_bytes(out, machine->gpus.at, machine->gpus.left);
}

struct mt_machine_survey mt_get_machine_survey(struct mt_reader *in) {
    struct mt_machine_survey machine;
    machine.is_real = mt_get_uint(in);
    machine.all_cores = mt_get_u32(in);
    machine.quota_cpus = mt_get_u32(in);
    machine.memory_bytes = mt_get_int(in);
    machine.cgroup_memory_bytes = mt_get_int(in);
    machine.cores = mt_get_bytes(in);
    machine.gpus = mt_get_bytes(in);
    return machine;
}
