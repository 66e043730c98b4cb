#include "rank0/gangs.h"

#include "base/units.h"
#include "model/task_files.h"
#include "rundir/output.h"

#include <signal.h>
#include <string.h>
#include <sys/random.h>

/* News of an exit can overtake news of MPI_Finalize, so exits are judged a little later. */
#define EARLY_EXIT_DOUBT_US MT_SECOND_US

/* What a process has done, as bits. */
enum { JOINED = 1, FINALIZED = 2, EXITED = 4 };

struct gang_member {
    const struct mt_peer *peer;
    uint32_t host, first_process;
    bool has_reported;
};

struct gang {
    struct mt_ticket ticket;
    MT_VEC(struct gang_member) members;
    MT_VEC(struct mt_site) sites; /* by member */
    uint32_t process_count, port_hint, port;
    size_t unready, unreported;
    bool root_decides;      /* "launch": "root" */
    bool root_writes_files; /* the root's host writes the task's stdout or stderr file itself */
    bool is_stopping, has_cause, any_joined;
    uint8_t *processes;
    int64_t check_exits_at_us;
    struct mt_result result;
    mt_buf stamps;
    char *reason;
    char *background_reason; /* the first, if a process failed only for what it left running */
};

struct mt_gangs {
    const struct mt_run_context *run;
    const struct mt_roster *roster;
    const mt_hosts *hosts;
    mt_gang_ended_fn *on_ended;
    void *context;
    MT_VEC(struct gang *) by_booking;
    mt_ids bookings; /* that have a gang */
    mt_ids free_port_hints;
    uint32_t next_serial, port_hint_count;
};

struct mt_gangs *mt_gangs_create(const struct mt_run_context *run, const struct mt_roster *roster,
                                 const mt_hosts *hosts, mt_gang_ended_fn *on_ended, void *context) {
    struct mt_gangs *gangs = mt_alloc(1, sizeof *gangs);
    *gangs = (struct mt_gangs){
        .run = run, .roster = roster, .hosts = hosts, .on_ended = on_ended, .context = context};
    return gangs;
}

static void destroy_gang(struct gang *gang) {
    MT_RELEASE(gang->members);
    MT_RELEASE(gang->sites);
    MT_RELEASE(gang->stamps);
    free(gang->processes);
    free(gang->reason);
    free(gang->background_reason);
    free(gang);
}

void mt_gangs_destroy(struct mt_gangs *gangs) {
    MT_EACH (booking, gangs->bookings)
        destroy_gang(gangs->by_booking.at[*booking]);
    MT_RELEASE(gangs->by_booking);
    MT_RELEASE(gangs->bookings);
    MT_RELEASE(gangs->free_port_hints);
    free(gangs);
}

bool mt_gangs_has_booking(const struct mt_gangs *gangs, uint32_t booking) {
    return booking < gangs->by_booking.count && gangs->by_booking.at[booking];
}

static struct gang *gang_of(const struct mt_gangs *gangs, struct mt_ticket ticket) {
    struct gang *gang =
        mt_gangs_has_booking(gangs, ticket.booking) ? gangs->by_booking.at[ticket.booking] : NULL;
    return gang && mt_ticket_equal(gang->ticket, ticket) ? gang : NULL;
}

static mt_buf *to_member(const struct mt_gangs *gangs, const struct gang *gang,
                         const struct gang_member *member, enum mt_message type) {
    mt_buf *out = mt_to_peer(gangs->roster, member->peer, type);
    mt_put_ticket(out, gang->ticket);
    return out;
}

/* The root picks a port by this number, which differs among this run's gangs and probably from
 * other runs'. A port cannot be bound for a minute after use, so the oldest hint is reused
 * first. */
static uint32_t take_port_hint(struct mt_gangs *gangs) {
    if (gangs->port_hint_count < MT_PORT_HINTS || gangs->free_port_hints.count == 0)
        return (uint32_t)(gangs->run->options->process_start_us % INT32_MAX) +
               gangs->port_hint_count++;
    uint32_t *hints = gangs->free_port_hints.at, oldest = hints[0];
    memmove(hints, hints + 1, --gangs->free_port_hints.count * sizeof *hints);
    return oldest;
}

static void add_members(const struct mt_gangs *gangs, struct gang *gang, mt_buf *described,
                        bool *is_crowded) {
    const struct mt_run_context *run = gangs->run;
    const struct mt_def *def = mt_sched_def_of(run->sched, gang->ticket.task);
    bool counts_processes = mt_def_shape(run->workload, def)->layout == MT_LAYOUT_PROCS ||
                            def->terms->procs_per_node > 1;
    MT_EACH (member, mt_grant_of(run, gang->ticket.booking)->members) {
        const struct mt_peer *peer = gangs->roster->by_agent.at[member->agent];
        uint32_t host = run->pool->agents.at[member->agent].host,
                 processes = mt_member_processes(run->workload, def, member);
        mt_put_gang_member(described,
                           &(struct mt_gang_member){peer->id, host, peer->hello.host, processes,
                                                    counts_processes ? processes : member->slots});
        MT_PUSH(gang->members, (struct gang_member){peer, host, gang->process_count, false});
        MT_PUSH(gang->sites, (struct mt_site){peer->id, 0, MT_OUTPUT_TO_END});
        gang->process_count += processes;
        *is_crowded |= processes > member->slots || gangs->hosts->at[host].is_crowded;
    }
    gang->unready = gang->unreported = gang->members.count;
    gang->processes = mt_alloc(gang->process_count, 1);
}

/* Returns how many of the task's units count towards this member's memory limit. Under "launch":
 * "root", everything on a host runs below one member's process, so all units there count. */
static int64_t watched_units(const struct mt_gangs *gangs, const struct gang *gang, size_t own) {
    const struct mt_grant *grant = mt_grant_of(gangs->run, gang->ticket.booking);
    if (!gang->root_decides)
        return grant->members.at[own].units;
    int64_t units = 0;
    for (size_t i = 0; i < gang->members.count; i++)
        if (gang->members.at[i].host == gang->members.at[own].host)
            units += grant->members.at[i].units;
    return units;
}

void mt_gangs_start(struct mt_gangs *gangs, struct mt_order order,
                    const struct mt_placements *placements) {
    uint32_t booking = order.ticket.booking;
    struct mt_command command = mt_command_decode(order.instance.command);
    struct gang *gang = mt_alloc(1, sizeof *gang);
    *gang = (struct gang){.ticket = order.ticket,
                          .port_hint = take_port_hint(gangs),
                          .check_exits_at_us = MT_NEVER,
                          .root_decides = command.launch == MT_LAUNCH_ROOT,
                          .result = mt_result_of(order.ticket, MT_OUTCOME_SUCCEEDED, NULL)};
    for (int stream = 0; stream < MT_STREAM_COUNT; stream++)
        gang->root_writes_files |=
            command.paths[MT_PATH_STDOUT + stream] && !order.captures_file[stream];
    while (gangs->by_booking.count <= booking)
        MT_PUSH(gangs->by_booking, NULL);
    gangs->by_booking.at[booking] = gang;
    MT_PUSH(gangs->bookings, booking);
    struct mt_gang_layout layout = {.serial = gangs->next_serial++, .port_hint = gang->port_hint};
    MT_ASSERT(getrandom(layout.secret, sizeof layout.secret, 0) == sizeof layout.secret);
    mt_buf described = {0};
    add_members(gangs, gang, &described, &layout.is_crowded);
    layout.members = mt_reader_of(described.at, described.count);
    int64_t memory_per_unit = order.memory_bytes;
    for (; placements && layout.own_index < gang->members.count; layout.own_index++) {
        const struct gang_member *member = &gang->members.at[layout.own_index];
        /* The root's host comes first, and is the only one that writes to the task's files. */
        if (member->host != gang->members.at[0].host)
            order.captures_file[MT_STDOUT] = order.captures_file[MT_STDERR] = true;
        order.memory_bytes = memory_per_unit * watched_units(gangs, gang, layout.own_index);
        mt_buf *out = mt_to_peer(gangs->roster, member->peer, MT_MSG_GANG_PREPARE);
        mt_put_order(out, &order);
        mt_put_gang_layout(out, &layout);
        for (size_t i = 0; i < mt_placements_count(placements, booking, layout.own_index); i++) {
            struct mt_placement placement =
                mt_placement_of(placements, booking, layout.own_index, i);
            mt_put_placement(out, &placement);
        }
    }
    MT_RELEASE(described);
}

static void stop_members(const struct mt_gangs *gangs, struct gang *gang,
                         const struct mt_stop *stop) {
    gang->is_stopping = true;
    MT_EACH (member, gang->members)
        if (!member->has_reported)
            mt_put_stop_request(mt_to_peer(gangs->roster, member->peer, MT_MSG_STOP), stop);
}

static const char *host_of_process(const struct gang *gang, uint32_t process) {
    const struct gang_member *member = &MT_LAST(gang->members);
    while (member->first_process > process)
        member--;
    return member->peer->hello.host;
}

static bool has_exceeded_limit(const struct mt_result *result) {
    return result->cause == MT_CAUSE_MEMORY_LIMIT || result->cause == MT_CAUSE_TIME_LIMIT;
}

/* Keeps the first cause, except that a lost agent or an exceeded limit replaces a failure, which it
 * probably caused. */
static void set_cause(struct gang *gang, const struct mt_result *cause) {
    bool explains_failure = cause->outcome == MT_OUTCOME_LOST ||
                            (has_exceeded_limit(cause) && !has_exceeded_limit(&gang->result));
    if (gang->has_cause && (!explains_failure || gang->result.outcome != MT_OUTCOME_FAILED))
        return;
    gang->has_cause = true;
    free(gang->reason);
    if (cause->process < gang->process_count && gang->process_count > 1 && !gang->root_decides &&
        cause->outcome == MT_OUTCOME_FAILED)
        gang->reason = mt_format("process %u on %s: %s", cause->process,
                                 host_of_process(gang, cause->process), cause->reason);
    else
        gang->reason = cause->reason ? mt_strdup(cause->reason) : NULL;
    gang->result.outcome = cause->outcome;
    gang->result.cause = cause->cause;
    gang->result.exit_code = cause->exit_code;
    gang->result.signal = cause->signal;
    gang->result.reason = gang->reason;
}

static void end_early(const struct mt_gangs *gangs, struct gang *gang,
                      const struct mt_result *cause) {
    set_cause(gang, cause);
    if (!gang->is_stopping)
        stop_members(gangs, gang,
                     &(struct mt_stop){gang->ticket, cause->outcome, SIGTERM,
                                       gangs->run->options->kill_grace_us,
                                       "stopped with the rest of its task"});
}

void mt_gangs_stop(struct mt_gangs *gangs, const struct mt_stop *stop) {
    struct gang *gang = gang_of(gangs, stop->ticket);
    struct mt_result cause = mt_result_of(stop->ticket, stop->outcome, stop->reason);
    set_cause(gang, &cause);
    stop_members(gangs, gang, stop);
}

/* Returns whether the root was asked to append what was written on other hosts. */
static bool dismiss_members(const struct mt_gangs *gangs, const struct gang *gang) {
    const struct gang_member *root = gang->members.at;
    bool was_asked = false;
    MT_EACH (member, gang->members) {
        mt_buf *out = to_member(gangs, gang, member, MT_MSG_GANG_END);
        mt_put_uint(out, gang->result.outcome == MT_OUTCOME_SUCCEEDED);
        if (member != root || !gang->root_writes_files || root->peer->is_lost)
            continue;
        for (size_t i = 0; i < gang->members.count; i++) {
            if (gang->sites.at[i].output_bytes > 0 && gang->members.at[i].host != root->host) {
                mt_put_site(out, gang->sites.at[i]);
                was_asked = true;
            }
        }
    }
    return was_asked;
}

static void finish_if_done(struct mt_gangs *gangs, struct gang *gang) {
    if (gang->unreported > 0)
        return;
    if (gang->result.outcome == MT_OUTCOME_SUCCEEDED)
        gang->result.exit_code = 0;
    if (gang->result.outcome == MT_OUTCOME_SUCCEEDED && gang->background_reason) {
        gang->result.outcome = MT_OUTCOME_FAILED;
        gang->result.reason = gang->background_reason;
        gang->result.left_background = true;
    }
    gang->result.is_unsaved = dismiss_members(gangs, gang);
    gangs->by_booking.at[gang->ticket.booking] = NULL;
    mt_ids_remove(&gangs->bookings, gang->ticket.booking);
    MT_PUSH(gangs->free_port_hints, gang->port_hint);
    gangs->on_ended(gangs->context, &gang->result, gang->sites.at);
    destroy_gang(gang);
}

static void add_report(struct gang *gang, struct gang_member *member,
                       const struct mt_result *result) {
    member->has_reported = true;
    gang->unreported--;
    gang->result.ended_us = MT_MAX(gang->result.ended_us, result->ended_us);
    mt_result_add_usage(&gang->result, result);
    mt_stamps_merge(&gang->stamps, result->stamps);
    gang->result.stamps = mt_reader_of(gang->stamps.at, gang->stamps.count);
}

void mt_gangs_result(struct mt_gangs *gangs, const struct mt_peer *from,
                     const struct mt_result *reported) {
    struct gang *gang = gang_of(gangs, reported->ticket);
    struct mt_result result = *reported;
    /* Leftover background processes do not stop the other members. They fail the task later. */
    if (result.left_background) {
        if (!gang->background_reason)
            gang->background_reason = mt_strdup(result.reason);
        result.outcome = MT_OUTCOME_SUCCEEDED;
        result.reason = NULL;
    }
    for (size_t i = 0; i < gang->members.count; i++) {
        if (gang->members.at[i].peer != from || gang->members.at[i].has_reported)
            continue;
        gang->sites.at[i] = (struct mt_site){from->id, result.output_offset, result.output_bytes};
        add_report(gang, &gang->members.at[i], &result);
        if (result.outcome != MT_OUTCOME_SUCCEEDED || (gang->root_decides && i == 0))
            end_early(gangs, gang, &result);
    }
    finish_if_done(gangs, gang);
}

void mt_gangs_lose_members(struct mt_gangs *gangs, const struct mt_result *loss) {
    struct gang *gang = gang_of(gangs, loss->ticket);
    size_t unreported = gang->unreported;
    MT_EACH (member, gang->members)
        if (member->peer->is_lost && !member->has_reported)
            add_report(gang, member, loss);
    /* Losing the root matters even after its report: it must still append remote output. */
    if (gang->unreported < unreported ||
        (gang->root_writes_files && gang->members.at[0].peer->is_lost))
        end_early(gangs, gang, loss);
    finish_if_done(gangs, gang);
}

static void on_ready(const struct mt_gangs *gangs, struct gang *gang, struct mt_reader body) {
    uint32_t port = mt_get_u32(&body);
    struct mt_result refusal =
        mt_result_of(gang->ticket, MT_OUTCOME_FAILED, mt_get_optional_text(&body));
    gang->port = MT_MAX(gang->port, port);
    if (refusal.reason)
        end_early(gangs, gang, &refusal);
    if (--gang->unready > 0 || gang->is_stopping)
        return;
    MT_EACH (member, gang->members)
        mt_put_uint(to_member(gangs, gang, member, MT_MSG_GANG_GO), gang->port);
}

/* Fails the task if a process exited without MPI_Finalize, since the others would wait for ever. */
static void check_early_exits(const struct mt_gangs *gangs, struct gang *gang) {
    gang->check_exits_at_us = MT_NEVER;
    for (uint32_t process = 0; process < gang->process_count; process++) {
        if ((gang->processes[process] & (EXITED | FINALIZED)) != EXITED)
            continue;
        struct mt_result cause =
            mt_result_of(gang->ticket, MT_OUTCOME_FAILED,
                         gang->processes[process] & JOINED
                             ? "exited without calling MPI_Finalize"
                             : "exited without calling MPI_Init, which other processes did call");
        cause.process = process;
        end_early(gangs, gang, &cause);
    }
}

static void on_news(const struct mt_gangs *gangs, struct mt_reader body) {
    static const uint8_t flags[] = {
        [MT_NEWS_JOINED] = JOINED, [MT_NEWS_FINALIZED] = FINALIZED, [MT_NEWS_EXITED] = EXITED};
    enum mt_gang_news news = (enum mt_gang_news)mt_get_uint(&body);
    struct mt_result about = mt_get_result(&body);
    struct gang *gang = gang_of(gangs, about.ticket);
    if (gang && news == MT_NEWS_FAILED) {
        /* A process that fails within MPI may only be reacting to another that has left. */
        if (about.process < gang->process_count && gang->processes[about.process] == JOINED)
            check_early_exits(gangs, gang);
        end_early(gangs, gang, &about);
    } else if (gang && about.process < gang->process_count) {
        gang->processes[about.process] |= flags[news];
        bool is_first_to_join = news == MT_NEWS_JOINED && !gang->any_joined;
        gang->any_joined |= is_first_to_join;
        if (is_first_to_join || (news == MT_NEWS_EXITED && gang->any_joined))
            gang->check_exits_at_us = mt_now_us() + EARLY_EXIT_DOUBT_US;
    }
}

void mt_gangs_message(struct mt_gangs *gangs, enum mt_message type, struct mt_reader body) {
    if (type == MT_MSG_GANG_NEWS) {
        on_news(gangs, body);
        return;
    }
    if (type == MT_MSG_FOR_MEMBER) {
        const struct mt_peer *to = mt_roster_with_id(gangs->roster, mt_get_u32(&body));
        mt_buf_add(mt_to_peer(gangs->roster, to, MT_MSG_GANG_WIRING), body.at, body.left);
        return;
    }
    struct gang *gang = gang_of(gangs, mt_get_ticket(&body));
    if (gang && type == MT_MSG_GANG_READY) {
        on_ready(gangs, gang, body);
    } else if (gang && !gang->is_stopping) {
        const struct gang_member *member =
            &gang->members.at[mt_get_at_most(&body, gang->members.count - 1)];
        mt_put_text(to_member(gangs, gang, member, MT_MSG_SHELL), mt_get_text(&body));
    }
}

int64_t mt_gangs_step(struct mt_gangs *gangs, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    MT_EACH (booking, gangs->bookings) {
        struct gang *gang = gangs->by_booking.at[*booking];
        if (now_us >= gang->check_exits_at_us)
            check_early_exits(gangs, gang);
        wake_us = MT_MIN(wake_us, gang->check_exits_at_us);
    }
    return wake_us;
}
