#include "journal/job_uses.h"

#include "base/hash.h"

#define LARGEST_TIME_US (INT64_MAX / 8)

struct tally {
    const struct mt_history *history;
    mt_job_uses uses;
    struct mt_map by_number;
    struct mt_map agent_by_rank; /* of the last session, in the history's list */
    /* The totals that were carried cover the records before this offset, and the time until then.
     */
    size_t counted_offset;
    int64_t counted_us;
};

static struct mt_job_use *use_of(const struct tally *tally, uint32_t number) {
    uint32_t index = mt_map_get(&tally->by_number, number);
    return index < tally->uses.count ? &tally->uses.at[index] : NULL;
}

static void add_job(struct tally *tally, const struct mt_job_record *job) {
    const struct mt_history *history = tally->history;
    const struct mt_run_record *run = &history->run;
    bool is_current = job->session == history->last_session && !run->is_simulated;
    int64_t left_us = job->left_us == MT_NO_TIME ? history->last_time_us : job->left_us;
    enum mt_departure end = job->end != MT_NOT_LEFT || history->is_live ? job->end
                            : history->stop.reason == MT_STOP_NONE      ? MT_LEFT_LOST
                                                                        : MT_LEFT_WITH_RUN;
    mt_map_put(&tally->by_number, job->number, (uint32_t)tally->uses.count);
    MT_PUSH(tally->uses,
            (struct mt_job_use){.number = job->number,
                                .came_us = job->came_us,
                                .left_us = MT_MAX(left_us, job->came_us),
                                .came_wall_clock_us = is_current ? run->began_wall_clock_us +
                                                                       job->came_us - run->began_us
                                                                 : 0,
                                .end = end,
                                .batch_id = job->batch_id});
}

static void add_agents(struct tally *tally) {
    const struct mt_history *history = tally->history;
    struct mt_map hosts = {0};
    MT_EACH (agent, history->agents) {
        struct mt_job_use *use = use_of(tally, agent->job);
        if (!use || agent->session != history->last_session ||
            mt_map_get(&tally->agent_by_rank, agent->rank) != MT_NONE)
            continue;
        uint64_t host = mt_hash_pair(mt_hash_text(agent->host), agent->job);
        use->slots += agent->slots;
        use->hosts += mt_map_get(&hosts, host) == MT_NONE;
        mt_map_put(&hosts, host, 0);
        mt_map_put(&tally->agent_by_rank, agent->rank, (uint32_t)(agent - history->agents.at));
    }
    mt_map_release(&hosts);
}

static void add_carried(struct tally *tally, struct mt_reader in) {
    struct mt_job_use *use = use_of(tally, mt_get_u32(&in)), carried;
    carried.hosts = mt_get_u32(&in);
    carried.slots = mt_get_u32(&in);
    carried.finished = mt_get_u32(&in);
    carried.busy_us = (double)mt_get_uint(&in);
    carried.came_wall_clock_us = (int64_t)mt_get_at_most(&in, LARGEST_TIME_US);
    int64_t counted_us = (int64_t)mt_get_at_most(&in, LARGEST_TIME_US);
    if (!use || in.bad)
        return;
    use->hosts = MT_MAX(use->hosts, carried.hosts);
    use->slots = MT_MAX(use->slots, carried.slots);
    use->finished = carried.finished;
    use->busy_us = carried.busy_us;
    use->came_wall_clock_us = carried.came_wall_clock_us;
    tally->counted_offset = (size_t)(in.at - tally->history->file.at);
    tally->counted_us = counted_us;
}

static const struct mt_agent_record *next_agent(const struct tally *tally,
                                                struct mt_reader *sites) {
    while (sites->left > 0 && !sites->bad) {
        uint32_t index = mt_map_get(&tally->agent_by_rank, mt_get_site(sites).rank);
        if (index != MT_NONE)
            return &tally->history->agents.at[index];
    }
    return NULL;
}

/* An attempt that spans jobs is split by its agents' sizes. Its result counts for the first. */
static void charge(struct tally *tally, const struct mt_attempt_record *attempt) {
    const struct mt_history *history = tally->history;
    int64_t end_us = attempt->end_us == MT_NO_TIME ? history->last_time_us : attempt->end_us;
    int64_t working_us = MT_MIN(mt_history_working_us(history, attempt, end_us),
                                MT_MAX(end_us - tally->counted_us, 0));
    bool has_finished = attempt->state == MT_SUCCEEDED || attempt->state == MT_FAILED;
    double capacity = 0;
    struct mt_reader sites = attempt->sites;
    for (const struct mt_agent_record *agent; (agent = next_agent(tally, &sites));)
        capacity += agent->slots;
    sites = attempt->sites;
    for (const struct mt_agent_record *agent; capacity > 0 && (agent = next_agent(tally, &sites));
         has_finished = false) {
        struct mt_job_use *use = use_of(tally, agent->job);
        MT_ASSERT(use);
        use->busy_us += (double)working_us * attempt->slots * (agent->slots / capacity);
        use->finished += has_finished;
    }
}

static void charge_attempts(struct tally *tally) {
    const struct mt_history *history = tally->history;
    enum mt_record_type type;
    struct mt_reader body;
    struct mt_attempt_record attempt;
    for (size_t offset = tally->counted_offset;
         mt_history_next_record(history, &offset, &type, &body);) {
        if (type != MT_RECORD_END)
            continue;
        attempt = mt_get_attempt(&body, type);
        if (!body.bad && attempt.session == history->last_session && attempt.end_us != MT_NO_TIME)
            charge(tally, &attempt);
    }
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        if (attempt.state == MT_RUNNING && attempt.session == history->last_session)
            charge(tally, &attempt);
}

mt_job_uses mt_job_uses_of(const struct mt_history *history) {
    struct tally tally = {.history = history};
    size_t current = 0;
    MT_EACH (job, history->jobs) {
        add_job(&tally, job);
        current += job->session == history->last_session;
    }
    add_agents(&tally);
    MT_EACH (body, history->job_uses)
        add_carried(&tally, *body);
    /* A session of one job needs no second pass over the journal. */
    if (current == 1) {
        MT_LAST(tally.uses).busy_us =
            mt_history_busy_us(history) - (double)history->run.earlier_busy_ms * 1e3;
        MT_LAST(tally.uses).finished = history->finished;
    } else if (current > 1) {
        charge_attempts(&tally);
    }
    mt_map_release(&tally.by_number);
    mt_map_release(&tally.agent_by_rank);
    return tally.uses;
}

void mt_carry_job_uses(mt_buf *out, const struct mt_history *history) {
    mt_job_uses uses = mt_job_uses_of(history);
    MT_EACH (use, uses) {
        size_t begun_at = mt_record_begin(out, MT_RECORD_JOB_USE);
        mt_put_uint(out, use->number);
        mt_put_uint(out, use->hosts);
        mt_put_uint(out, use->slots);
        mt_put_uint(out, use->finished);
        mt_put_uint(out, (uint64_t)MT_MIN(MT_MAX(use->busy_us, 0), 0x1p62));
        mt_put_uint(out, (uint64_t)MT_MAX(use->came_wall_clock_us, 0));
        mt_put_uint(out, (uint64_t)history->last_time_us);
        mt_record_end(out, begun_at);
    }
    MT_RELEASE(uses);
}

double mt_job_utilization(const struct mt_job_use *use) {
    double offered_us = (double)use->slots * (double)(use->left_us - use->came_us);
    return offered_us > 0 ? MT_MIN(MT_MAX(use->busy_us, 0) / offered_us, 1) : 0;
}
