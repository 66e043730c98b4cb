#include "site/batch_system.h"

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

const char *mt_batch_job_variable(void) {
    return current_system()->job_variable;
}

const char *const *mt_batch_version_command(void) {
    return current_system()->version_command[0] ? current_system()->version_command : NULL;
}

uint32_t mt_batch_host_count(void) {
    const struct mt_batch_system *system = current_system();
    return system->host_count ? system->host_count() : 0;
}

struct mt_batch_share mt_batch_share_of_rank(void) {
    const struct mt_batch_system *system = current_system();
    return system->share_of_rank ? system->share_of_rank() : (struct mt_batch_share){0};
}

struct mt_batch_share mt_batch_share_of_host(const char *host, struct mt_batch_answer *answer) {
    const struct mt_batch_system *system = current_system();
    return system->share_of_host ? system->share_of_host(mt_batch_job_id(), host, answer)
                                 : (struct mt_batch_share){0};
}

bool mt_batch_counts_threads(const char *host, uint32_t cores, struct mt_batch_answer *answer) {
    const struct mt_batch_system *system = current_system();
    return system->counts_threads && system->counts_threads(host, cores, answer);
}

bool mt_batch_find_hidden_gpus(const char *host, struct mt_batch_answer *answer, mt_ids *gpus) {
    const struct mt_batch_system *system = current_system();
    return system->find_hidden_gpus &&
           system->find_hidden_gpus(mt_batch_job_id(), host, answer, gpus);
}

void mt_batch_answer_release(struct mt_batch_answer *answer) {
    MT_RELEASE(answer->text);
    MT_RELEASE(answer->gpus_text);
}

bool mt_batch_lists_gpus(void) {
    return current_system()->lists_gpus;
}

struct mt_batch_end mt_batch_ask_end(void) {
    const struct mt_batch_system *system = current_system();
    return system->ask_end ? system->ask_end(mt_batch_job_id()) : (struct mt_batch_end){0};
}

struct mt_batch_end mt_batch_stated_end(void) {
    const struct mt_batch_system *system = current_system();
    return system->stated_end ? system->stated_end() : (struct mt_batch_end){0};
}
