#include "site/suspension.h"

#include "base/text.h"
#include "os/capture.h"
#include "os/loop.h"
#include "site/batch_system.h"

#define ANSWER_LIFE_US (10 * MT_SECOND_US)

int64_t mt_suspendable_job(void) {
    return mt_env_number("SLURM_JOB_ID");
}

bool mt_job_is_suspended(int64_t job) {
    static _Thread_local int64_t last_job, asked_us;
    static _Thread_local bool is_suspended;
    if (job <= 0)
        return false;
    if (job == last_job && mt_now_us() < asked_us + ANSWER_LIFE_US)
        return is_suspended;
    char *number = mt_format("%lld", (long long)job);
    mt_buf state = {0};
    mt_capture((const char *[]){"squeue", "-h", "-j", number, "-o", "%T", NULL},
               MT_BATCH_QUERY_TIMEOUT_US, &state);
    is_suspended = mt_text_starts_with(mt_buf_text(&state), "SUSPENDED") ||
                   mt_text_starts_with(mt_buf_text(&state), "STOPPED");
    last_job = job;
    asked_us = mt_now_us();
    MT_RELEASE(state);
    free(number);
    return is_suspended;
}
