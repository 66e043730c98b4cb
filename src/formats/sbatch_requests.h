/* Works out what the options of an sbatch script ask for: its elements, and what each needs. */
#ifndef MT_FORMATS_SBATCH_REQUESTS_H
#define MT_FORMATS_SBATCH_REQUESTS_H

#include "formats/sbatch_options.h"

struct mt_sbatch_array {
    mt_buf ranges; /* as the key "array" takes them */
    int64_t count, least, most, step;
    int64_t max_parallel; /* 0: no limit */
};

/* Of one element, over all its nodes. Zero stands for what is not stated. */
struct mt_sbatch_request {
    int64_t nodes, tasks, cpus_per_task, gpus;
    int64_t memory_mb, memory_per_node_mb, memory_per_cpu_mb;
    int64_t minutes;
};

/* Zeros pad the first number to `width` digits. Release `ranges` either way. */
bool mt_sbatch_read_array(const struct mt_sbatch_value *option, int width,
                          struct mt_sbatch_array *array, struct mt_error *error);
bool mt_sbatch_read_request(const struct mt_sbatch_script *script,
                            struct mt_sbatch_request *request, struct mt_error *error);

#endif
