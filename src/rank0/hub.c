#include "rank0/hub.h"

mt_buf *mt_to_job(struct mt_hub *hub, const struct mt_job *job, enum mt_job_frame type) {
    hub->discarded.count = 0;
    return job->channel ? mt_channel_begin(job->channel, (uint8_t)type) : &hub->discarded;
}

static const struct mt_job *relayed_job_of(const struct mt_hub *hub, mt_address address) {
    const struct mt_job *job = address < hub->by_id.count ? hub->by_id.at[address] : NULL;
    return job && job->is_relayed ? job : NULL;
}

static mt_buf *begin(struct mt_transport *transport, mt_address to, enum mt_message type) {
    struct mt_hub *hub = (struct mt_hub *)transport;
    const struct mt_job *job = relayed_job_of(hub, to);
    if (!job)
        return mt_message_begin(hub->direct, to, type);
    mt_buf *out = mt_to_job(hub, job, MT_JOB_MESSAGE);
    mt_put_uint(out, to - job->record.first_rank);
    mt_put_uint(out, type);
    return out;
}

static void note_peer(struct mt_transport *transport, mt_address peer, enum mt_peer_news news) {
    struct mt_hub *hub = (struct mt_hub *)transport;
    const struct mt_job *job = relayed_job_of(hub, peer);
    if (!job)
        mt_transport_note_peer(hub->direct, peer, news);
    else if (news == MT_PEER_IS_DEAD)
        mt_put_uint(mt_to_job(hub, job, MT_JOB_AGENT_LOST), peer - job->record.first_rank);
}

struct mt_hub *mt_hub_create(struct mt_transport *direct) {
    static const struct mt_transport_table table = {begin, note_peer};
    struct mt_hub *hub = mt_alloc(1, sizeof *hub);
    hub->transport.table = &table;
    hub->direct = direct;
    return hub;
}

void mt_hub_destroy(struct mt_hub *hub) {
    MT_EACH (job, hub->jobs) {
        free((char *)(*job)->record.batch_id);
        free((char *)(*job)->record.host);
        MT_RELEASE((*job)->peers);
        MT_RELEASE((*job)->recorded_agents);
        free(*job);
    }
    MT_RELEASE(hub->jobs);
    MT_RELEASE(hub->by_id);
    MT_RELEASE(hub->discarded);
    mt_map_release(&hub->adopted_keys);
    free(hub);
}

struct mt_job *mt_hub_add_job(struct mt_hub *hub, const struct mt_job_record *record, bool is_own) {
    struct mt_job *job = mt_alloc(1, sizeof *job);
    *job = (struct mt_job){.record = *record,
                           .stage = record->end == MT_NOT_LEFT ? MT_JOB_AWAITED : MT_JOB_GONE,
                           .is_own = is_own,
                           .is_relayed = !is_own || !hub->direct,
                           .news = {.terminate_us = MT_NEVER, .end_us = MT_NEVER},
                           .idle_timeout_us = MT_NEVER};
    job->record.batch_id = record->batch_id ? mt_strdup(record->batch_id) : NULL;
    job->record.host = mt_strdup(record->host);
    MT_PUSH(hub->jobs, job);
    for (size_t id = hub->by_id.count; id < (size_t)record->first_rank + record->ranks; id++)
        MT_PUSH(hub->by_id, id >= record->first_rank ? job : NULL);
    hub->own = is_own ? job : hub->own;
    hub->others += !is_own && job->stage != MT_JOB_GONE;
    hub->has_had_others |= !is_own;
    return job;
}

void mt_hub_note_end(const struct mt_run_context *run, struct mt_job *job, enum mt_departure end) {
    run->hub->others -= !job->is_own;
    job->stage = MT_JOB_GONE;
    job->owes_report = job->owes_all_clear = false;
    job->record.end = end;
    job->record.left_us = mt_run_time_us(run);
    mt_put_job(mt_journal_of(run), &job->record);
}

void mt_job_drain(const struct mt_run_context *run, struct mt_job *job) {
    job->is_draining = true;
    MT_EACH (peer, job->peers)
        if ((*peer)->agent != MT_NONE)
            mt_pool_lose_agent(run->pool, (*peer)->agent);
    mt_hub_set_deadlines(run);
}

bool mt_job_has_usable_agents(const struct mt_run_context *run, const struct mt_job *job) {
    MT_EACH (peer, job->peers)
        if ((*peer)->agent != MT_NONE && !run->pool->agents.at[(*peer)->agent].is_lost)
            return true;
    return false;
}

bool mt_job_takes_part(const struct mt_run_context *run, const struct mt_roster *roster,
                       const struct mt_job *job, uint32_t booking) {
    MT_EACH (member, mt_grant_of(run, booking)->members)
        if (roster->by_agent.at[member->agent]->job == job)
            return true;
    return false;
}

bool mt_job_has_bookings(const struct mt_run_context *run, const struct mt_roster *roster,
                         const struct mt_job *job) {
    MT_EACH (booking, *mt_sched_live_bookings(run->sched))
        if (mt_job_takes_part(run, roster, job, *booking))
            return true;
    return false;
}

void mt_hub_set_deadlines(const struct mt_run_context *run) {
    int64_t latest_us = INT64_MIN;
    MT_EACH (job, run->hub->jobs) {
        int64_t deadline_us = (*job)->news.terminate_us;
        deadline_us += deadline_us == MT_NEVER ? 0 : run->clock_offset_us;
        if ((*job)->stage != MT_JOB_WORKING || (*job)->is_draining)
            continue;
        latest_us = MT_MAX(latest_us, deadline_us);
        MT_EACH (peer, (*job)->peers)
            if (run->hub->has_had_others && (*peer)->agent != MT_NONE)
                mt_pool_set_deadline(run->pool, run->pool->agents.at[(*peer)->agent].host,
                                     deadline_us);
    }
    if (latest_us != INT64_MIN)
        mt_sched_set_deadline(run->sched, latest_us);
}

bool mt_hub_has_adopted(const struct mt_hub *hub, uint32_t task, uint32_t attempt) {
    return mt_map_get(&hub->adopted_keys, (uint64_t)task << 32 | attempt) != MT_NONE;
}

uint32_t mt_hub_output_key(const struct mt_hub *hub, uint32_t task, uint32_t attempt) {
    if (hub->ticket_offset == 0)
        return task;
    uint32_t key = mt_map_get(&hub->adopted_keys, (uint64_t)task << 32 | attempt);
    return key != MT_NONE ? key : task + hub->ticket_offset;
}
