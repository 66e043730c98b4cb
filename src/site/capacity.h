/* Works out what a run may use of one host: the least of what the machine, its cgroup, its ranks'
 * CPU masks and GPU lists together, and the batch system allow. Each figure comes with its
 * source. */
#ifndef MT_SITE_CAPACITY_H
#define MT_SITE_CAPACITY_H

#include "site/survey.h"

struct mt_host_capacity {
    const char *host;
    mt_buf cores;          /* as in mt_machine_survey */
    uint32_t usable_cores; /* fewer than `cores` lists if a limit gives only a number */
    bool masks_differ;     /* the ranks have different CPU masks, so one may lack some cores */
    int64_t memory_bytes;
    enum mt_gpu_kind gpu_kind;
    mt_strings gpu_ids;
    mt_ids gpu_nodes;       /* NUMA node + 1, or 0 */
    uint32_t cards;         /* on the machine, granted or not */
    uint32_t promised_gpus; /* by the batch system, or 0 */
    const char *cores_source, *memory_source, *gpus_source;
};

typedef MT_VEC(struct mt_reader) mt_surveys;

/* `surveys` are those of all ranks on the host, and outlive the result. May ask the batch system.
 */
struct mt_host_capacity mt_host_capacity_of(const char *host, const mt_surveys *surveys,
                                            struct mt_batch_answer *answer);
/* For the leader of a run that this host's job has joined. Decoded texts point into the bytes. */
void mt_put_host_capacity(mt_buf *out, const struct mt_host_capacity *capacity);
struct mt_host_capacity mt_get_host_capacity(struct mt_reader *in);
void mt_host_capacity_release(struct mt_host_capacity *capacity);

#endif
