/* Multi-node tasks at rank 0: has the members prepare and start, stops them all at the first
 * failure, and makes one result of theirs. */
#include "base/units.h"
#include "journal/output.h"
#include "rank0/run_state.h"

#include <signal.h>
#include <string.h>
#include <sys/random.h>

/* News of one process can come by two routes, so a suspicious exit is judged a little later. */
#define DESERTION_DOUBT_US MT_SECOND_US

enum { JOINED = 1, FINALIZED = 2, EXITED = 4 };

struct live_member {
    uint32_t agent, first_process;
    bool has_reported;
    struct mt_site site;
};

struct mt_live_gang {
    struct mt_ticket ticket;
    MT_VEC(struct live_member) members;
    uint32_t process_count, port_hint, port;
    size_t unready, unreported;
    bool root_decides; /* "launch": "root" */
    bool is_stopping, has_cause, any_joined;
    bool root_writes_files;  /* of its stdout or stderr */
    char *background_reason; /* the first, if a process failed only for what it left running */
    uint8_t *processes;
    int64_t judge_at_us;
    struct mt_result result;
    char *reason;
};

void mt_live_gang_destroy(struct mt_live_gang *gang) {
    if (!gang)
        return;
    MT_RELEASE(gang->members);
    free(gang->processes);
    free(gang->reason);
    free(gang->background_reason);
    free(gang);
}

static struct mt_live_gang *gang_of(const struct mt_run *run, struct mt_ticket ticket) {
    struct mt_live_gang *gang =
        ticket.booking < run->seats.count ? run->seats.at[ticket.booking].gang : NULL;
    return gang && mt_ticket_equal(gang->ticket, ticket) ? gang : NULL;
}

static mt_buf *to_member(struct mt_run *run, const struct mt_live_gang *gang,
                         const struct live_member *member, enum mt_message type) {
    mt_buf *out = mt_to_agent(run, member->agent, type);
    mt_put_ticket(out, gang->ticket);
    return out;
}

/* Differs among the gangs of this run, and probably from those of other runs on the same host.
 * A port cannot be bound for a minute after its use, so each rests for as long as possible. */
static uint32_t take_port_hint(struct mt_run *run) {
    if (run->port_hint_count < MT_PORT_HINTS || run->free_port_hints.count == 0)
        return (uint32_t)(run->options->process_start_us % INT32_MAX) + run->port_hint_count++;
    uint32_t *hints = run->free_port_hints.at, oldest = hints[0];
    memmove(hints, hints + 1, --run->free_port_hints.count * sizeof *hints);
    return oldest;
}

static void describe_members(struct mt_run *run, struct mt_live_gang *gang, mt_buf *described,
                             bool *is_crowded) {
    const struct mt_def *def = mt_sched_def_of(run->sched, gang->ticket.task);
    bool counts_processes = mt_def_shape(run->workload, def)->layout == MT_LAYOUT_PROCS ||
                            def->terms->procs_per_node > 1;
    MT_EACH (member, mt_sched_booking(run->sched, gang->ticket.booking)->grant.members) {
        uint32_t rank = run->roster.ranks.at[member->agent],
                 processes = mt_member_processes(run, def, member);
        const struct mt_hello *hello = &run->roster.peers[rank].hello;
        mt_put_gang_member(described,
                           &(struct mt_gang_member){rank, hello->host_id, hello->host, processes,
                                                    counts_processes ? processes : member->slots});
        MT_PUSH(gang->members,
                (struct live_member){
                    member->agent, gang->process_count, false, {rank, 0, MT_OUTPUT_TO_END}});
        gang->process_count += processes;
        *is_crowded |= processes > member->slots ||
                       run->roster.hosts.at[run->pool->agents.at[member->agent].host].is_crowded;
    }
}

void mt_gangs_start(struct mt_run *run, struct mt_ticket ticket) {
    struct mt_seat *seat = &run->seats.at[ticket.booking];
    struct mt_order order = mt_order_for(run, ticket);
    struct mt_live_gang *gang = seat->gang = mt_alloc(1, sizeof *gang);
    *gang = (struct mt_live_gang){
        .ticket = ticket,
        .port_hint = take_port_hint(run),
        .judge_at_us = MT_NEVER,
        .root_decides = mt_command_decode(order.instance.command).launch == MT_LAUNCH_ROOT,
        .result = mt_result_of(ticket, MT_OUTCOME_SUCCEEDED, NULL)};
    MT_PUSH(run->gangs, ticket.booking);
    struct mt_gang_plan plan = {.serial = run->gang_serial++, .port_hint = gang->port_hint};
    MT_ASSERT(getrandom(plan.secret, sizeof plan.secret, 0) == sizeof plan.secret);
    mt_buf described = {0};
    describe_members(run, gang, &described, &plan.is_crowded);
    plan.members = mt_reader_of(described.at, described.count);
    gang->unready = gang->unreported = gang->members.count;
    gang->processes = mt_alloc(gang->process_count, 1);
    const struct mt_member *granted =
        mt_sched_booking(run->sched, ticket.booking)->grant.members.at;
    int64_t memory_per_unit = order.memory_bytes;
    struct mt_command command = mt_command_decode(order.instance.command);
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        gang->root_writes_files |=
            command.paths[MT_PATH_STDOUT + stream] && !order.captures_file[stream];
    struct mt_reader placements = mt_reader_of(seat->placements.at, seat->placements.count);
    for (; plan.own_index < gang->members.count; plan.own_index++) {
        uint32_t host = run->pool->agents.at[granted[plan.own_index].agent].host;
        /* The root's host comes first, and is the only one that writes to the task's files. */
        if (host != run->pool->agents.at[granted[0].agent].host)
            order.captures_file[MT_STDOUT] = order.captures_file[MT_STDERR] = true;
        order.memory_bytes = 0;
        for (size_t i = gang->root_decides ? 0 : plan.own_index;
             i < (gang->root_decides ? gang->members.count : plan.own_index + 1); i++)
            order.memory_bytes += run->pool->agents.at[granted[i].agent].host == host
                                      ? memory_per_unit * granted[i].units
                                      : 0;
        struct mt_reader own = mt_get_bytes(&placements);
        mt_buf *out = mt_to_agent(run, granted[plan.own_index].agent, MT_MSG_GANG_PREPARE);
        mt_put_order(out, &order);
        mt_put_gang_plan(out, &plan);
        mt_buf_add(out, own.at, own.left);
    }
    MT_RELEASE(described);
}

static void stop_members(struct mt_run *run, struct mt_live_gang *gang,
                         const struct mt_stop *stop) {
    gang->is_stopping = true;
    MT_EACH (member, gang->members)
        if (!member->has_reported)
            mt_put_stop_request(mt_to_agent(run, member->agent, MT_MSG_STOP), stop);
}

static const char *host_of_process(const struct mt_run *run, const struct mt_live_gang *gang,
                                   uint32_t process) {
    const struct live_member *member = &MT_LAST(gang->members);
    while (member->first_process > process)
        member--;
    return mt_agent_host_name(run->pool, member->agent);
}

/* The first cause stands, except that a lost agent explains the failures which it brought about. */
static void set_cause(struct mt_run *run, struct mt_live_gang *gang,
                      const struct mt_result *cause) {
    if (gang->has_cause &&
        (cause->outcome != MT_OUTCOME_LOST || gang->result.outcome != MT_OUTCOME_FAILED))
        return;
    gang->has_cause = true;
    free(gang->reason);
    if (cause->process < gang->process_count && gang->process_count > 1 && !gang->root_decides &&
        cause->outcome == MT_OUTCOME_FAILED)
        gang->reason = mt_format("process %u on %s: %s", cause->process,
                                 host_of_process(run, gang, cause->process), cause->reason);
    else
        gang->reason = cause->reason ? mt_strdup(cause->reason) : NULL;
    gang->result.outcome = cause->outcome;
    gang->result.cause = cause->cause;
    gang->result.exit_code = cause->exit_code;
    gang->result.signal = cause->signal;
    gang->result.reason = gang->reason;
}

static void end_early(struct mt_run *run, struct mt_live_gang *gang,
                      const struct mt_result *cause) {
    set_cause(run, gang, cause);
    if (!gang->is_stopping)
        stop_members(run, gang,
                     &(struct mt_stop){gang->ticket, cause->outcome, SIGTERM,
                                       run->options->kill_grace_us,
                                       "stopped with the rest of its task"});
}

void mt_gangs_stop(struct mt_run *run, const struct mt_stop *stop) {
    struct mt_live_gang *gang = gang_of(run, stop->ticket);
    struct mt_result cause = mt_result_of(stop->ticket, stop->outcome, stop->reason);
    set_cause(run, gang, &cause);
    stop_members(run, gang, stop);
}

/* Returns whether the root was asked to append what was written on other hosts. */
static bool dismiss_members(struct mt_run *run, const struct mt_live_gang *gang) {
    const struct live_member *root = gang->members.at;
    bool root_appends = gang->root_writes_files && !run->roster.peers[root->site.rank].is_lost;
    bool was_asked = false;
    MT_EACH (member, gang->members) {
        mt_buf *out = to_member(run, gang, member, MT_MSG_GANG_END);
        mt_put_uint(out, gang->result.outcome == MT_OUTCOME_SUCCEEDED);
        if (member != root || !root_appends)
            continue;
        MT_EACH (other, gang->members) {
            if (other->site.output_bytes > 0 &&
                run->pool->agents.at[other->agent].host != run->pool->agents.at[root->agent].host) {
                mt_put_site(out, other->site);
                was_asked = true;
            }
        }
    }
    return was_asked;
}

static void finish_if_done(struct mt_run *run, struct mt_live_gang *gang) {
    if (gang->unreported > 0)
        return;
    if (gang->result.outcome == MT_OUTCOME_SUCCEEDED)
        gang->result.exit_code = 0;
    if (gang->result.outcome == MT_OUTCOME_SUCCEEDED && gang->background_reason) {
        gang->result.outcome = MT_OUTCOME_FAILED;
        gang->result.reason = gang->background_reason;
        gang->result.left_background = true;
    }
    gang->result.is_unsaved = dismiss_members(run, gang);
    mt_buf sites = {0};
    MT_EACH (member, gang->members)
        mt_put_site(&sites, member->site);
    run->seats.at[gang->ticket.booking].gang = NULL;
    mt_ids_remove(&run->gangs, gang->ticket.booking);
    MT_PUSH(run->free_port_hints, gang->port_hint);
    mt_dispatch_conclude(run, &gang->result, mt_reader_of(sites.at, sites.count));
    MT_RELEASE(sites);
    mt_live_gang_destroy(gang);
}

static void add_report(struct mt_live_gang *gang, struct live_member *member,
                       const struct mt_result *result) {
    member->has_reported = true;
    gang->unreported--;
    gang->result.ended_us = MT_MAX(gang->result.ended_us, result->ended_us);
    mt_result_add_usage(&gang->result, result);
}

void mt_gangs_result(struct mt_run *run, uint32_t rank, const struct mt_result *reported) {
    struct mt_live_gang *gang = gang_of(run, reported->ticket);
    /* What a process left running is no reason to stop the others. It is judged at the end. */
    struct mt_result judged = *reported, *result = &judged;
    if (judged.left_background) {
        if (!gang->background_reason)
            gang->background_reason = mt_strdup(judged.reason);
        judged.outcome = MT_OUTCOME_SUCCEEDED;
        judged.reason = NULL;
    }
    MT_EACH (member, gang->members) {
        if (member->site.rank != rank || member->has_reported)
            continue;
        member->site = (struct mt_site){rank, result->output_offset, result->output_bytes};
        add_report(gang, member, result);
        if (result->outcome != MT_OUTCOME_SUCCEEDED ||
            (gang->root_decides && member == gang->members.at))
            end_early(run, gang, result);
    }
    finish_if_done(run, gang);
}

void mt_gangs_orphaned(struct mt_run *run, const struct mt_result *loss) {
    struct mt_live_gang *gang = gang_of(run, loss->ticket);
    size_t unreported = gang->unreported;
    MT_EACH (member, gang->members)
        if (run->roster.peers[member->site.rank].is_lost && !member->has_reported)
            add_report(gang, member, loss);
    if (gang->unreported < unreported)
        end_early(run, gang, loss);
    finish_if_done(run, gang);
}

static void on_ready(struct mt_run *run, struct mt_live_gang *gang, struct mt_reader body) {
    uint32_t port = mt_get_u32(&body);
    struct mt_result refusal =
        mt_result_of(gang->ticket, MT_OUTCOME_FAILED, mt_get_optional_text(&body));
    gang->port = MT_MAX(gang->port, port);
    if (refusal.reason)
        end_early(run, gang, &refusal);
    if (--gang->unready > 0 || gang->is_stopping)
        return;
    MT_EACH (member, gang->members)
        mt_put_uint(to_member(run, gang, member, MT_MSG_GANG_GO), gang->port);
}

/* A process that leaves an MPI world without a word would keep the others waiting for ever. */
static void judge_deserters(struct mt_run *run, struct mt_live_gang *gang) {
    gang->judge_at_us = MT_NEVER;
    for (uint32_t process = 0; process < gang->process_count; process++) {
        if ((gang->processes[process] & (EXITED | FINALIZED)) != EXITED)
            continue;
        struct mt_result cause =
            mt_result_of(gang->ticket, MT_OUTCOME_FAILED,
                         gang->processes[process] & JOINED
                             ? "exited without calling MPI_Finalize"
                             : "exited without calling MPI_Init, which other processes did call");
        cause.process = process;
        end_early(run, gang, &cause);
    }
}

static void on_news(struct mt_run *run, struct mt_reader body) {
    static const uint8_t flags[] = {
        [MT_NEWS_JOINED] = JOINED, [MT_NEWS_FINALIZED] = FINALIZED, [MT_NEWS_EXITED] = EXITED};
    enum mt_gang_news news = (enum mt_gang_news)mt_get_uint(&body);
    struct mt_result about = mt_get_result(&body);
    struct mt_live_gang *gang = gang_of(run, about.ticket);
    if (gang && news == MT_NEWS_FAILED) {
        /* A failure in the midst of MPI may be the echo of a process that has left. */
        if (about.process < gang->process_count && gang->processes[about.process] == JOINED)
            judge_deserters(run, gang);
        end_early(run, gang, &about);
    } else if (gang && about.process < gang->process_count) {
        gang->processes[about.process] |= flags[news];
        bool is_first_to_join = news == MT_NEWS_JOINED && !gang->any_joined;
        gang->any_joined |= is_first_to_join;
        if (is_first_to_join || (news == MT_NEWS_EXITED && gang->any_joined))
            gang->judge_at_us = mt_now_us() + DESERTION_DOUBT_US;
    }
}

void mt_gangs_message(struct mt_run *run, enum mt_message type, struct mt_reader body) {
    if (type == MT_MSG_GANG_NEWS) {
        on_news(run, body);
        return;
    }
    struct mt_live_gang *gang = gang_of(run, mt_get_ticket(&body));
    if (gang && type == MT_MSG_GANG_READY) {
        on_ready(run, gang, body);
    } else if (gang && !gang->is_stopping) {
        const struct live_member *member =
            &gang->members.at[mt_get_at_most(&body, gang->members.count - 1)];
        mt_put_text(to_member(run, gang, member, MT_MSG_SHELL), mt_get_text(&body));
    }
}

int64_t mt_gangs_step(struct mt_run *run, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    MT_EACH (booking, run->gangs) {
        struct mt_live_gang *gang = run->seats.at[*booking].gang;
        if (now_us >= gang->judge_at_us)
            judge_deserters(run, gang);
        wake_us = MT_MIN(wake_us, gang->judge_at_us);
    }
    return wake_us;
}
