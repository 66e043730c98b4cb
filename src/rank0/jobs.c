#include "rank0/jobs.h"

#include "comm/door.h"
#include "rank0/adoption.h"
#include "rank0/handshake.h"

#include <string.h>

#define FAREWELL_US MT_SECOND_US

/* One connection, from before its job has said hello until after that job is gone. */
struct line {
    struct mt_jobs *jobs;
    struct mt_channel *channel;
    struct mt_job *job; /* or NULL */
    bool is_closed;
    int64_t close_at_us; /* MT_NEVER unless it has been dismissed */
};

struct mt_jobs {
    struct mt_jobs_setting parts;
    struct mt_hub *hub;
    struct mt_door *door;
    struct mt_adoption *adoption;
    const char *source; /* NULL until the run begins */
    MT_VEC(struct line *) lines;
    /* Counts only the time in which this leader is seen to run: it renews the lock. */
    int64_t clock_us, unsure_us, stepped_us;
    int64_t beat_at_us, review_at_us;
    int64_t overdue_at_us; /* by that clock: offers that still wait then are refused */
    bool is_closed;
};

static int64_t patience_us(const struct mt_job *job) {
    return job->record.lease_us + MT_JOB_LEASE_MARGIN_US;
}

static void dismiss_line(struct line *line, int status, const char *text) {
    mt_buf *out = mt_channel_begin(line->channel, MT_JOB_DISMISSED);
    mt_put_int(out, status);
    mt_put_text(out, text);
    if (line->job)
        line->job->channel = NULL;
    line->job = NULL;
    line->close_at_us = mt_now_us() + FAREWELL_US;
}

static void remove_job(struct mt_jobs *jobs, struct mt_job *job, enum mt_departure end,
                       const char *why) {
    const struct mt_run_context *run = jobs->parts.run;
    const char *verb = end == MT_LEFT_LOST      ? "was lost"
                       : end == MT_LEFT_REFUSED ? "cannot join"
                                                : "leaves the run";
    char *text = mt_format("job %u on %s %s: %s", job->record.number, job->record.host, verb, why);
    mt_console_note(jobs->parts.console, "%s", text);
    MT_EACH (line, jobs->lines)
        if ((*line)->job == job)
            dismiss_line(*line, end == MT_LEFT_REFUSED ? MT_EXIT_USAGE : MT_EXIT_UNFINISHED, text);
    free(text);
    mt_job_drain(run, job);
    MT_EACH (peer, job->peers)
        if (!(*peer)->is_lost)
            mt_heartbeats_lose(jobs->parts.heartbeats, *peer, NULL);
    mt_hub_note_end(run, job, end);
    mt_recorder_mark(run->recorder);
}

static struct mt_job *add_job(struct mt_jobs *jobs, const struct mt_job_hello *hello) {
    const struct mt_run_context *run = jobs->parts.run;
    struct mt_job_record record = {.number = jobs->hub->next_number++,
                                   .session = run->session->number,
                                   .first_rank = (uint32_t)jobs->hub->by_id.count,
                                   .ranks = hello->ranks,
                                   .token = hello->token,
                                   .lease_us = hello->lease_us,
                                   .came_us = mt_run_time_us(run),
                                   .left_us = MT_NO_TIME,
                                   .batch_id = hello->batch_id,
                                   .host = hello->host};
    struct mt_job *job = mt_hub_add_job(jobs->hub, &record, false);
    mt_recorder_guard_lock(run->recorder);
    mt_put_job(mt_journal_of(run), &record);
    job->mark = mt_recorder_mark(run->recorder);
    return job;
}

/* A group grows from several jobs only if the user has named it, or they share an allocation. */
static void name_group(struct mt_peer *peer) {
    const struct mt_job_record *job = &peer->job->record;
    if (!peer->hello.has_named_group &&
        !(job->batch_id && strcmp(job->batch_id, peer->hello.group) == 0))
        peer->hello.group = peer->group = mt_format("%s.%u", peer->hello.group, job->number);
}

static void on_hello(struct line *line, struct mt_reader body) {
    struct mt_jobs *jobs = line->jobs;
    struct mt_job_hello hello = mt_get_job_hello(&body);
    struct mt_job *job = NULL;
    MT_EACH (known, jobs->hub->jobs)
        if ((*known)->record.token == hello.token && (*known)->stage == MT_JOB_AWAITED)
            job = *known;
    if (!job && hello.is_member) {
        dismiss_line(line, MT_EXIT_UNFINISHED,
                     "this job was cut off, and the run has gone on without it");
        return;
    }
    if (!job && hello.source && strcmp(hello.source, jobs->source) != 0) {
        char *text = mt_format("%s holds the live run of another file, %s; name that file to "
                               "join it, or choose another --run-dir",
                               jobs->parts.run->run_dir, jobs->source);
        dismiss_line(line, MT_EXIT_USAGE, text);
        free(text);
        return;
    }
    line->job = job = job ? job : add_job(jobs, &hello);
    job->stage = MT_JOB_RECORDING;
    job->channel = line->channel;
    job->heard_us = jobs->clock_us;
    job->idle_timeout_us = hello.idle_timeout_us;
    while (body.left > 0) {
        uint32_t id = job->record.first_rank + mt_get_u32(&body);
        struct mt_peer *peer = mt_roster_add(jobs->parts.roster, id);
        peer->job = job;
        mt_peer_take_hello(peer, mt_get_bytes(&body));
        name_group(peer);
        MT_PUSH(job->peers, peer);
    }
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    struct line *line = context;
    struct mt_jobs *jobs = line->jobs;
    struct mt_job *job = line->job;
    line->is_closed |= type == MT_CHANNEL_CLOSED;
    if (type == MT_JOB_HELLO && !jobs->is_closed)
        on_hello(line, body);
    if (!job || line->is_closed || jobs->is_closed)
        return;
    job->heard_us = jobs->clock_us;
    if (type == MT_JOB_MESSAGE) {
        mt_address from = job->record.first_rank + mt_get_u32(&body);
        enum mt_message message = (enum mt_message)mt_get_uint(&body);
        mt_transport_deliver(&jobs->hub->transport, from, message, body);
    } else if (type == MT_JOB_AGENT_LOST) {
        struct mt_peer *peer =
            mt_roster_with_id(jobs->parts.roster, job->record.first_rank + mt_get_u32(&body));
        if (peer && !peer->is_lost)
            mt_heartbeats_lose(jobs->parts.heartbeats, peer,
                               "it has been silent for the heartbeat time-out");
    } else if (type == MT_JOB_NEWS && !job->is_own) {
        job->news = mt_get_job_news(&body, mt_now_us());
        mt_hub_set_deadlines(jobs->parts.run);
    } else if (type == MT_JOB_OFFER) {
        mt_adoption_offer(jobs->adoption, job, body);
    } else if (type == MT_JOB_REPORTED) {
        job->owes_report = false;
    } else if (type == MT_JOB_ALL_CLEAR) {
        job->owes_all_clear = false;
    }
}

static void on_entered(void *context, int socket) {
    struct mt_jobs *jobs = context;
    struct line *line = mt_alloc(1, sizeof *line);
    *line = (struct line){.jobs = jobs, .close_at_us = MT_NEVER};
    line->channel = mt_channel_create(jobs->parts.run->loop, socket, on_frame, line);
    MT_PUSH(jobs->lines, line);
}

struct mt_jobs *mt_jobs_create(struct mt_jobs_setting setting) {
    struct mt_jobs *jobs = mt_alloc(1, sizeof *jobs);
    *jobs = (struct mt_jobs){.parts = setting,
                             .hub = setting.run->hub,
                             .door = mt_door_create(setting.run->loop, on_entered, jobs),
                             .adoption =
                                 mt_adoption_create(setting.run, setting.roster, setting.dispatch)};
    return jobs;
}

void mt_jobs_destroy(struct mt_jobs *jobs) {
    MT_EACH (line, jobs->lines) {
        mt_channel_destroy((*line)->channel);
        free(*line);
    }
    MT_RELEASE(jobs->lines);
    mt_adoption_destroy(jobs->adoption);
    mt_door_destroy(jobs->door);
    free(jobs);
}

void mt_jobs_begin(struct mt_jobs *jobs, int own_socket, const char *source) {
    jobs->source = source;
    jobs->hub->own->busy_at_us = jobs->stepped_us = mt_now_us();
    MT_EACH (job, jobs->hub->jobs) {
        (*job)->owes_report = (*job)->owes_all_clear = (*job)->stage == MT_JOB_AWAITED;
        jobs->overdue_at_us = MT_MAX(jobs->overdue_at_us, 2 * patience_us(*job));
    }
    if (own_socket < 0)
        return;
    mt_recorder_guard_lock(jobs->parts.run->recorder);
    on_entered(jobs, own_socket);
}

static void welcome(struct mt_jobs *jobs, struct mt_job *job) {
    job->stage = MT_JOB_WELCOMING;
    mt_buf *out = mt_to_job(jobs->hub, job, MT_JOB_ADMITTED);
    mt_put_uint(out, job->record.number);
    mt_put_uint(out, jobs->hub->ticket_offset);
    MT_EACH (peer, job->peers)
        if (!(*peer)->is_lost)
            mt_peer_welcome(jobs->parts.run, jobs->parts.roster, *peer);
}

static bool has_answered(const struct mt_job *job) {
    MT_EACH (peer, job->peers)
        if (!(*peer)->is_ready && !(*peer)->is_lost)
            return false;
    return true;
}

static void add_to_pool(struct mt_jobs *jobs, struct mt_job *job) {
    const struct mt_run_context *run = jobs->parts.run;
    struct mt_error error = {""};
    MT_EACH (peer, job->peers)
        if ((*peer)->refusal)
            mt_error_set(&error, "%s", (*peer)->refusal);
    if (error.text[0] ||
        !mt_hosts_add(jobs->parts.hosts, run, &job->peers, &jobs->parts.roster->by_agent, &error)) {
        if (!job->is_own) {
            remove_job(jobs, job, MT_LEFT_REFUSED, error.text);
            return;
        }
        mt_console_note(jobs->parts.console, "this job cannot go on: %s", error.text);
        mt_shutdown_wish(jobs->parts.shutdown, MT_WISH_TERMINATE);
    }
    job->stage = MT_JOB_WORKING;
    job->busy_at_us = mt_now_us();
    uint32_t agents = 0, slots = 0;
    MT_EACH (peer, job->peers) {
        if ((*peer)->agent == MT_NONE)
            continue;
        struct mt_agent_record record = mt_peer_record(run, *peer);
        if (job->recorded_agents.count == 0)
            mt_put_agent(mt_journal_of(run), &record);
        if ((*peer)->is_leaving)
            mt_pool_lose_agent(run->pool, (*peer)->agent);
        agents++;
        slots += record.slots;
    }
    if (job->recorded_agents.count == 0)
        mt_console_note(jobs->parts.console, "job %u on %s joins with %u agent%s and %u slot%s",
                        job->record.number, job->record.host, agents, mt_plural(agents), slots,
                        mt_plural(slots));
    mt_hub_set_deadlines(run);
}

void mt_jobs_admit(struct mt_jobs *jobs, bool expects_definitions) {
    const struct mt_run_context *run = jobs->parts.run;
    if (!jobs->hub->has_had_others)
        return;
    bool expects_offers = false;
    MT_EACH (each, jobs->hub->jobs) {
        struct mt_job *job = *each;
        if (job->stage == MT_JOB_RECORDING && mt_recorder_has_synced(run->recorder, job->mark))
            welcome(jobs, job);
        if (job->stage == MT_JOB_WELCOMING && has_answered(job))
            add_to_pool(jobs, job);
        if (job->stage == MT_JOB_WORKING && job->news.course != MT_JOB_WORKS && !job->is_own &&
            !job->is_draining && !job->owes_all_clear)
            mt_shutdown_drain_job(jobs->parts.shutdown, job);
        expects_offers |= job->owes_report || (job->owes_all_clear && job->stage != MT_JOB_WORKING);
    }
    mt_adoption_step(jobs->adoption, expects_offers || expects_definitions,
                     jobs->clock_us >= jobs->overdue_at_us);
}

void mt_jobs_note_death(struct mt_jobs *jobs, uint32_t id) {
    struct mt_job *job = id < jobs->hub->by_id.count ? jobs->hub->by_id.at[id] : NULL;
    if (!job || job->stage != MT_JOB_AWAITED || job->is_own || jobs->is_closed)
        return;
    MT_EACH (recorded, job->recorded_agents) {
        if (*recorded != id)
            continue;
        if (job->recorded_agents.count == 1)
            remove_job(jobs, job, MT_LEFT_LOST, "it died");
        else
            mt_ids_remove(&job->recorded_agents, id);
        return;
    }
}

static bool is_idle(const struct mt_jobs *jobs, struct mt_job *job, int64_t now_us) {
    const struct mt_run_context *run = jobs->parts.run;
    uint64_t releases = 0;
    MT_EACH (peer, job->peers)
        if ((*peer)->agent != MT_NONE)
            releases += run->pool->cells.at[run->pool->agents.at[(*peer)->agent].cell].freed_at;
    if (releases != job->releases || mt_jobs_are_awaited(jobs) ||
        mt_job_has_bookings(run, jobs->parts.roster, job))
        job->busy_at_us = now_us;
    job->releases = releases;
    return job->busy_at_us < now_us && now_us - job->busy_at_us >= job->idle_timeout_us;
}

static bool another_stays(const struct mt_jobs *jobs, const struct mt_job *leaving) {
    MT_EACH (job, jobs->hub->jobs)
        if (*job != leaving && (*job)->stage == MT_JOB_WORKING && !(*job)->is_draining &&
            (*job)->news.course == MT_JOB_WORKS && ((*job)->is_own || (*job)->channel) &&
            jobs->clock_us - (*job)->heard_us < MT_SECOND_US &&
            mt_job_has_usable_agents(jobs->parts.run, *job))
            return true;
    return false;
}

static void leave(struct mt_jobs *jobs, struct mt_job *job) {
    static const char *const causes[MT_DEPARTURE_COUNT] = {
        [MT_NOT_LEFT] = "none of its agents is left",
        [MT_LEFT_AT_DEADLINE] = "its allocation ends",
        [MT_LEFT_ON_SIGNAL] = "it was told to",
        [MT_LEFT_IDLE] = "it has had nothing to run for its --idle-timeout"};
    enum mt_departure cause = job->news.cause;
    remove_job(jobs, job, cause == MT_NOT_LEFT ? MT_LEFT_LOST : cause, causes[cause]);
}

static void review_other(struct mt_jobs *jobs, struct mt_job *job, int64_t now_us) {
    const struct mt_run_context *run = jobs->parts.run;
    if (jobs->clock_us - job->heard_us >= patience_us(job)) {
        remove_job(jobs, job, MT_LEFT_LOST, "it has been silent for the heartbeat time-out");
        return;
    }
    if (job->stage != MT_JOB_WORKING || (job->owes_all_clear && job->channel))
        return;
    if (is_idle(jobs, job, now_us) && !job->is_draining && another_stays(jobs, job)) {
        job->news.cause = MT_LEFT_IDLE;
        mt_job_drain(run, job);
    }
    bool may_hide_tasks = false; /* that were offered, and not adopted */
    MT_EACH (peer, job->peers)
        may_hide_tasks |= job->owes_all_clear && !(*peer)->is_lost;
    if (!may_hide_tasks && !mt_job_has_usable_agents(run, job) &&
        mt_shutdown_job_is_at_rest(jobs->parts.shutdown, job))
        leave(jobs, job);
}

int64_t mt_jobs_review(struct mt_jobs *jobs, int64_t now_us) {
    struct mt_job *own = jobs->hub->own;
    if (now_us < jobs->review_at_us)
        return jobs->review_at_us;
    if (jobs->hub->others == 0 && own->idle_timeout_us == MT_NEVER)
        return MT_NEVER;
    own->heard_us = jobs->clock_us;
    /* Of two idle jobs the leader stays, which spares the run a handover. */
    for (size_t i = jobs->hub->jobs.count; i-- > 0;)
        if (jobs->hub->jobs.at[i] != own && jobs->hub->jobs.at[i]->stage != MT_JOB_GONE)
            review_other(jobs, jobs->hub->jobs.at[i], now_us);
    if (own->stage == MT_JOB_WORKING && another_stays(jobs, own) &&
        !mt_job_has_usable_agents(jobs->parts.run, own))
        mt_shutdown_leave(jobs->parts.shutdown, MT_LEFT_LOST);
    else if (own->stage == MT_JOB_WORKING && is_idle(jobs, own, now_us) && another_stays(jobs, own))
        mt_shutdown_leave(jobs->parts.shutdown, MT_LEFT_IDLE);
    jobs->review_at_us = now_us + MT_JOB_BEAT_US / 2;
    return now_us; /* what has left may have had tasks */
}

static void tend_lines(struct mt_jobs *jobs, bool beats, int64_t now_us) {
    for (size_t i = jobs->lines.count; i-- > 0;) {
        struct line *line = jobs->lines.at[i];
        if (beats && line->job)
            mt_channel_begin(line->channel, MT_JOB_BEAT);
        mt_channel_flush(line->channel);
        if (!line->is_closed && now_us < line->close_at_us)
            continue;
        if (line->job)
            line->job->channel = NULL;
        /* Its tasks may still run, but none that is sent there will. */
        if (line->job && line->job->stage == MT_JOB_WORKING && !jobs->is_closed)
            mt_job_drain(jobs->parts.run, line->job);
        mt_channel_destroy(line->channel);
        free(line);
        jobs->lines.at[i] = jobs->lines.at[--jobs->lines.count];
    }
}

int64_t mt_jobs_step(struct mt_jobs *jobs, int64_t now_us) {
    const struct mt_run_context *run = jobs->parts.run;
    if (!jobs->source)
        return MT_NEVER;
    bool is_sure = mt_recorder_holds_lock(run->recorder, now_us);
    int64_t passed_us = MT_MIN(now_us - jobs->stepped_us, 2 * MT_JOB_BEAT_US);
    jobs->stepped_us = now_us;
    jobs->clock_us += is_sure ? passed_us : 0;
    jobs->unsure_us = is_sure || jobs->hub->others == 0 ? 0 : jobs->unsure_us + passed_us;
    bool is_due = now_us >= jobs->beat_at_us;
    if (is_due)
        jobs->beat_at_us = now_us + MT_JOB_BEAT_US;
    tend_lines(jobs, is_due && is_sure, now_us);
    int64_t door_us =
        jobs->is_closed || !is_sure || run->options->author
            ? MT_NEVER
            : mt_door_step(jobs->door, run->run_dir, mt_jobs_are_awaited(jobs), now_us);
    bool keeps_time = jobs->lines.count > 0 || jobs->hub->has_had_others;
    return MT_MIN(door_us, keeps_time ? jobs->beat_at_us : MT_NEVER);
}

bool mt_jobs_are_reporting(const struct mt_jobs *jobs) {
    MT_EACH (job, jobs->hub->jobs)
        if ((*job)->channel && (*job)->owes_all_clear)
            return true;
    return false;
}

bool mt_jobs_are_awaited(const struct mt_jobs *jobs) {
    MT_EACH (job, jobs->hub->jobs)
        if ((*job)->owes_all_clear || ((*job)->owes_report && (*job)->stage != MT_JOB_GONE) ||
            ((*job)->recorded_agents.count > 0 && (*job)->stage < MT_JOB_WORKING))
            return true;
    return false;
}

bool mt_jobs_are_entering(const struct mt_jobs *jobs) {
    MT_EACH (job, jobs->hub->jobs)
        if ((*job)->stage < MT_JOB_WORKING)
            return true;
    return false;
}

/* A successor would first watch the lock for longer than a lease, and then wait another. */
bool mt_jobs_have_lost_lead(const struct mt_jobs *jobs) {
    return jobs->source && (mt_recorder_has_lost_lock(jobs->parts.run->recorder) ||
                            jobs->unsure_us >= jobs->hub->own->record.lease_us);
}

void mt_jobs_record_end(struct mt_jobs *jobs, enum mt_departure own_end, bool hands_over) {
    mt_jobs_close(jobs);
    /* Tasks that this job has given up on may still run, so the next leader must wait for them. */
    const struct mt_job *own = jobs->hub->own;
    if (hands_over &&
        (own->owes_all_clear || mt_job_has_bookings(jobs->parts.run, jobs->parts.roster, own)))
        return;
    MT_EACH (job, jobs->hub->jobs)
        if ((*job)->stage != MT_JOB_GONE && ((*job)->is_own || !hands_over))
            mt_hub_note_end(jobs->parts.run, *job, (*job)->is_own ? own_end : MT_LEFT_WITH_RUN);
}

bool mt_jobs_close(struct mt_jobs *jobs) {
    jobs->is_closed = true;
    return mt_door_close(jobs->door);
}

void mt_jobs_dismiss(struct mt_jobs *jobs, int status) {
    mt_jobs_close(jobs);
    char *text = mt_format("the run has ended with exit status %d; see mtsched report %s", status,
                           jobs->parts.run->run_dir ? jobs->parts.run->run_dir : "");
    MT_EACH (line, jobs->lines) {
        if ((*line)->close_at_us != MT_NEVER)
            continue;
        if (status < 0 || ((*line)->job && (*line)->job->is_own))
            (*line)->close_at_us = 0;
        else
            dismiss_line(*line, status, text);
    }
    free(text);
}

bool mt_jobs_are_dismissed(const struct mt_jobs *jobs) {
    return jobs->lines.count == 0;
}
