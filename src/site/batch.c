#include "site/batch_system.h"

int64_t mt_env_number(const char *name) {
    const char *text = getenv(name);
    int64_t value = text ? strtoll(text, NULL, 10) : 0;
    return value > 0 && value <= INT32_MAX ? value : 0;
}

static const struct mt_batch_system *current_system(void) {
    static const struct mt_batch_system none = {0};
    static const struct mt_batch_system *const systems[] = {&mt_slurm, &mt_pbs, &mt_lsf};
    for (size_t i = 0; i < MT_COUNT_OF(systems); i++) {
        const char *id = getenv(systems[i]->job_variable);
        if (id && *id)
            return systems[i];
    }
    return &none;
}

const char *mt_batch_job_id(void) {
    const char *variable = current_system()->job_variable;
    return variable ? getenv(variable) : NULL;
}

uint32_t mt_batch_cpus(const char *host) {
    return current_system()->cpus ? current_system()->cpus(host) : 0;
}

int64_t mt_batch_memory_bytes(const char *host) {
    return current_system()->memory_bytes ? current_system()->memory_bytes(host) : 0;
}

uint32_t mt_batch_host_count(void) {
    return current_system()->host_count ? current_system()->host_count() : 0;
}

int64_t mt_batch_left_us(void) {
    return current_system()->left_us ? current_system()->left_us(mt_batch_job_id()) : MT_NEVER;
}
