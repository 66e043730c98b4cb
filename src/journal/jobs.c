#include "journal/jobs.h"

void mt_put_job(mt_buf *out, const struct mt_job_record *job) {
    size_t begun_at = mt_record_begin(out, MT_RECORD_JOB);
    mt_put_uint(out, job->number);
    mt_put_uint(out, job->session);
    mt_put_uint(out, job->first_rank);
    mt_put_uint(out, job->ranks);
    mt_put_uint(out, job->term);
    mt_put_fixed(out, job->token, sizeof job->token);
    mt_put_uint(out, (uint64_t)job->lease_us);
    mt_put_uint(out, (uint64_t)job->came_us);
    mt_put_uint(out, (uint64_t)(job->left_us + 1));
    mt_put_uint(out, job->end);
    mt_put_text(out, job->batch_id);
    mt_put_text(out, job->host);
    mt_record_end(out, begun_at);
}

static int64_t get_time(struct mt_reader *in) {
    return (int64_t)mt_get_at_most(in, INT64_MAX / 8);
}

struct mt_job_record mt_get_job(struct mt_reader *in) {
    struct mt_job_record job;
    job.number = mt_get_counter(in);
    job.session = mt_get_counter(in);
    job.first_rank = mt_get_counter(in);
    job.ranks = mt_get_counter(in);
    job.term = mt_get_counter(in);
    job.token = mt_get_fixed(in, sizeof job.token);
    job.lease_us = get_time(in);
    job.came_us = get_time(in);
    job.left_us = get_time(in) - 1;
    uint64_t end = mt_get_uint(in);
    job.end = end < MT_DEPARTURE_COUNT ? (enum mt_departure)end : MT_LEFT_LOST;
    job.batch_id = mt_get_optional_text(in);
    job.host = mt_get_text(in);
    return job;
}

const char *mt_departure_name(enum mt_departure end) {
    static const char *const names[MT_DEPARTURE_COUNT] = {NULL,   "run_ended", "walltime", "signal",
                                                          "idle", "lost",      "refused"};
    return names[end];
}
