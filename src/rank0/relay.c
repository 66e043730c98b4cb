#include "rank0/relay.h"

#include "base/text.h"
#include "comm/search.h"
#include "formats/input.h"
#include "os/files.h"
#include "os/printer.h"
#include "os/worker.h"
#include "rank0/launch_report.h"
#include "rank0/relay_agents.h"
#include "rank0/relay_attempts.h"
#include "rank0/relay_course.h"
#include "rank0/setup.h"
#include "rundir/job_copy.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOOK_INTERVAL_US (50 * MT_MILLISECOND_US)
#define UNEASE_US MT_SECOND_US /* of the leader's silence, after which the lock is watched */
#define LAST_RESULTS_US (2 * MT_SECOND_US)

enum phase { GREETING, SURVEYING, RELAYING, STEPPED_ASIDE, TIDYING, OVER };

struct mt_relay {
    const struct mt_world *world;
    struct mt_loop *loop;
    struct mt_transport *transport;
    const struct mt_run_options *options;
    enum phase phase;
    struct mt_worker *worker;
    mt_relay_agents agents;
    size_t hellos_due;
    struct mt_relay_attempts *attempts;
    char *run_dir, *file, *source, *start_dir;
    struct mt_search search; /* the thread owns this while it works */
    struct mt_error error;   /* and this */
    bool has_other_text;     /* and this: whether its job file reads otherwise than the run's */

    struct mt_channel *leader; /* or NULL */
    uint64_t holder;           /* of the lock, when it was last seen */
    int64_t renewed_us;        /* likewise */
    bool is_member, is_admitted, has_hung_up;
    int64_t heard_us, looked_us, beat_at_us, ping_at_us;
    int64_t unheard_us; /* for how long a leader has been seen to run without this job */
    int64_t blind_us;   /* for how long the run directory has given no answer */
    int64_t stepped_us;

    struct mt_relay_course course;
    bool was_cut_off;
    int64_t give_up_at_us;

    struct mt_run *run; /* if this job leads */
    struct mt_run_options run_options;
    struct mt_dismissal exit;
    int64_t leave_by_us;
};

static struct mt_relay_agent *agent_at(const struct mt_relay *relay, uint32_t rank) {
    return &relay->agents.at[rank - relay->agents.at[0].rank];
}

static int64_t timeout_us(const struct mt_relay *relay) {
    return relay->world->settings.heartbeat_timeout_us;
}

static void report_to_launch(const struct mt_relay *relay) {
    bool has_lost_ranks = relay->was_cut_off || !relay->exit.all_ranks_live;
    bool may_go_on = relay->exit.status == MT_EXIT_UNFINISHED && !relay->course.was_warned &&
                     relay->course.news.cause != MT_LEFT_AT_DEADLINE &&
                     (has_lost_ranks || relay->course.was_terminated);
    enum mt_launch_stage stage = relay->phase >= TIDYING ? MT_LAUNCH_OVER
                                 : relay->is_member      ? MT_LAUNCH_JOINED
                                                         : MT_LAUNCH_STARTING;
    if (relay->options->launch_token)
        mt_launch_report_print(relay->options->launch_token,
                               &(struct mt_launch_report){stage, getpid(), relay->exit.status,
                                                          may_go_on, relay->exit.all_ranks_live,
                                                          relay->world->host_name});
}

static void stop_tasks(struct mt_relay *relay, uint32_t rank, int signal, int64_t grace_us,
                       const char *reason) {
    mt_put_stop_request(
        mt_message_begin(relay->transport, rank, MT_MSG_STOP),
        &(struct mt_stop){{.booking = MT_NONE}, MT_OUTCOME_INTERRUPTED, signal, grace_us, reason});
}

/* Its tasks end at once. The agents are dismissed when the run directory has been tidied. */
static void finish(struct mt_relay *relay, int status, const char *text) {
    if (relay->phase >= TIDYING)
        return;
    if (text)
        mt_say("%s", text);
    relay->exit = (struct mt_dismissal){!mt_relay_attempts_are_running(relay->attempts), status};
    MT_EACH (agent, relay->agents) {
        relay->exit.all_ranks_live &= !agent->is_lost && (!agent->is_retired || status == 0);
        stop_tasks(relay, agent->rank, SIGKILL, 0, "interrupted: its job has left the run");
    }
    relay->phase = TIDYING;
    relay->leave_by_us = mt_now_us() + LAST_RESULTS_US;
}

static void lose_agent(struct mt_relay *relay, struct mt_relay_agent *agent) {
    if (agent->is_lost)
        return;
    agent->is_lost = true;
    stop_tasks(relay, agent->rank, SIGKILL, 0, "its agent was declared lost");
    mt_relay_attempts_lose_agent(relay->attempts, agent->rank);
    mt_transport_note_peer(relay->transport, agent->rank, MT_PEER_IS_DEAD);
}

static void on_message(void *context, mt_address from, enum mt_message type,
                       struct mt_reader body) {
    struct mt_relay *relay = context;
    struct mt_relay_agent *agent = agent_at(relay, from);
    if (agent->is_lost || relay->phase >= TIDYING)
        return;
    agent->missed_pings = 0;
    if (type == MT_MSG_HELLO) {
        mt_buf_add(&agent->hello, body.at, body.left);
        relay->hellos_due--;
        return;
    }
    if (type == MT_MSG_ALIVE) {
        while (body.left > 0)
            agent_at(relay, mt_get_u32(&body))->missed_pings = 0;
        return;
    }
    if (type == MT_MSG_WARNED) {
        mt_relay_signal(relay, SIGUSR1);
        return;
    }
    if (type == MT_MSG_LEAVING) {
        mt_buf_add(&agent->leaving, body.at, body.left);
        struct mt_reader cause = body;
        agent->is_retired = mt_get_optional_text(&cause) != NULL;
    }
    agent->serves_old_clients &= type != MT_MSG_READY;
    if (type != MT_MSG_FROM_CLIENT || !agent->serves_old_clients)
        mt_relay_attempts_from_agent(relay->attempts, from, type, body);
}

static void pass_welcome(struct mt_relay *relay, struct mt_relay_agent *agent,
                         struct mt_reader body) {
    struct mt_welcome welcome = mt_get_welcome(&body);
    welcome.lease_us = mt_lease_us(timeout_us(relay));
    if (!relay->start_dir)
        relay->start_dir = mt_strdup(welcome.start_dir);
    agent->was_welcomed = true;
    mt_put_welcome(mt_message_begin(relay->transport, agent->rank, MT_MSG_WELCOME), &welcome);
}

static void on_admitted(struct mt_relay *relay, struct mt_reader body) {
    uint32_t number = mt_get_u32(&body);
    if (!relay->is_member)
        mt_print_line(stdout, "mtsched: joined the run in %s as job %u", relay->run_dir, number);
    relay->is_member = relay->is_admitted = true;
    mt_relay_attempts_follow(relay->attempts, relay->leader, mt_get_u32(&body));
    report_to_launch(relay);
    MT_EACH (agent, relay->agents) {
        agent->serves_old_clients = agent->was_welcomed;
        if (agent->leaving.count > 0)
            mt_relay_attempts_from_agent(relay->attempts, agent->rank, MT_MSG_LEAVING,
                                         mt_reader_of(agent->leaving.at, agent->leaving.count));
    }
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    struct mt_relay *relay = context;
    if (relay->phase != RELAYING)
        return;
    if (type == MT_JOB_MESSAGE) {
        struct mt_relay_agent *agent = agent_at(relay, mt_get_u32(&body));
        enum mt_message message = (enum mt_message)mt_get_uint(&body);
        if (message == MT_MSG_WELCOME)
            pass_welcome(relay, agent, body);
        else
            mt_relay_attempts_to_agent(relay->attempts, agent->rank, message, body);
        if (agent->is_lost)
            mt_relay_attempts_lose_agent(relay->attempts, agent->rank);
    } else if (type == MT_JOB_BEAT) {
        relay->heard_us = mt_now_us();
        relay->unheard_us = 0;
    } else if (type == MT_JOB_ADMITTED) {
        on_admitted(relay, body);
    } else if (type == MT_JOB_AGENT_LOST) {
        lose_agent(relay, agent_at(relay, mt_get_u32(&body)));
    } else if (type == MT_JOB_DISMISSED) {
        int status = (int)mt_get_int(&body);
        finish(relay, status, mt_get_text(&body));
    } else if (type == MT_CHANNEL_CLOSED) {
        relay->has_hung_up = true;
    } else {
        mt_relay_attempts_take(relay->attempts, (enum mt_job_frame)type, body);
    }
}

static void hang_up(struct mt_relay *relay) {
    mt_relay_attempts_lose_leader(relay->attempts);
    mt_channel_destroy(relay->leader);
    relay->leader = NULL;
    relay->is_admitted = false;
}

static void send_news(const struct mt_relay *relay) {
    if (relay->leader)
        mt_put_job_news(mt_channel_begin(relay->leader, MT_JOB_NEWS), &relay->course.news,
                        mt_now_us());
}

static void say_hello(struct mt_relay *relay, int socket) {
    const char *batch_id = relay->world->settings.batch_job;
    bool must_name_file = !relay->options->run_dir || relay->has_other_text;
    hang_up(relay);
    relay->leader = mt_channel_create(relay->loop, socket, on_frame, relay);
    relay->has_hung_up = false;
    relay->heard_us = mt_now_us();
    mt_buf *out = mt_channel_begin(relay->leader, MT_JOB_HELLO);
    mt_put_job_hello(out, &(struct mt_job_hello){
                              relay->search.token, relay->is_member, relay->world->size,
                              mt_job_lease_us(timeout_us(relay)), relay->options->idle_timeout_us,
                              *batch_id ? batch_id : NULL, relay->world->host_name,
                              must_name_file ? relay->source : NULL});
    MT_EACH (agent, relay->agents) {
        mt_put_uint(out, agent->rank);
        mt_put_bytes(out, agent->introduction.at, agent->introduction.count);
    }
    MT_EACH (agent, relay->agents)
        if (agent->is_lost)
            mt_put_uint(mt_channel_begin(relay->leader, MT_JOB_AGENT_LOST), agent->rank);
    send_news(relay);
}

static void step_aside(struct mt_relay *relay, struct mt_lead lead) {
    relay->phase = STEPPED_ASIDE;
    relay->run = mt_run_lead(relay->world, relay->loop, relay->transport, relay->options, lead);
    MT_EACH (agent, relay->agents) {
        mt_transport_deliver(relay->transport, agent->rank, MT_MSG_HELLO,
                             mt_reader_of(agent->hello.at, agent->hello.count));
        if (agent->leaving.count > 0)
            mt_transport_deliver(relay->transport, agent->rank, MT_MSG_LEAVING,
                                 mt_reader_of(agent->leaving.at, agent->leaving.count));
    }
}

/* What the options ask of a run's start has been done, or was not this job's to ask. */
static void take_over(struct mt_relay *relay, struct mt_lead lead) {
    struct mt_run_options *options = &relay->run_options;
    *options = *relay->options;
    options->file = relay->file;
    options->run_dir = relay->run_dir;
    options->is_fresh = options->reruns_changed = options->keeps_done = false;
    options->rerun = (mt_strings){0};
    options->launch_token = NULL;
    int sockets[2];
    mt_search_connect_self(sockets);
    lead.own_socket = sockets[0];
    lead.start_dir = relay->start_dir;
    relay->run = mt_run_lead(relay->world, relay->loop, NULL, options, lead);
    say_hello(relay, sockets[1]);
}

static void lead(struct mt_relay *relay) {
    struct mt_lead lead = {relay->search.lock, relay->search.token, -1, NULL};
    if (relay->is_member)
        take_over(relay, lead);
    else
        step_aside(relay, lead);
    if (relay->course.was_warned)
        mt_run_signal(relay->run, SIGUSR1);
    if (relay->course.was_terminated)
        mt_run_signal(relay->run, SIGTERM);
}

/* A pipe can be read only once, so it is taken on trust. */
static bool has_other_text(const struct mt_relay *relay) {
    struct stat status;
    mt_buf own = {0}, copy = {0};
    bool differs = relay->file && !mt_is_stdin(relay->file) && stat(relay->file, &status) == 0 &&
                   S_ISREG(status.st_mode) && mt_job_copy_read(relay->run_dir, &copy) &&
                   mt_read_input(relay->file, &own, &(struct mt_error){""}) &&
                   strcmp(mt_buf_text(&own), mt_buf_text(&copy)) != 0;
    MT_RELEASE(own);
    MT_RELEASE(copy);
    return differs;
}

static void look(void *context) {
    struct mt_relay *relay = context;
    mt_search_look(&relay->search);
    if (relay->search.socket >= 0 && !relay->search.is_member && relay->options->run_dir)
        relay->has_other_text = has_other_text(relay);
}

/* A step in the lock's time shows that the leader has run, for at most as long as one renewal lets
 * it, plus the time that this job did not look. */
static void count_unheard(struct mt_relay *relay, int64_t now_us) {
    const struct mt_lock_view *view = &relay->search.view;
    if (view->holder != relay->holder || view->is_starting || !view->is_live)
        relay->unheard_us = 0;
    else if (relay->renewed_us != 0 && now_us - relay->heard_us >= UNEASE_US)
        relay->unheard_us += MT_MIN(MT_MAX(view->renewed_us - relay->renewed_us, 0),
                                    MT_LOCK_HOLD_US + now_us - relay->looked_us);
    relay->holder = view->holder;
    relay->renewed_us = view->renewed_us;
    relay->looked_us = now_us;
}

static void on_looked(void *context) {
    struct mt_relay *relay = context;
    struct mt_search *search = &relay->search;
    if (relay->phase != RELAYING) {
        mt_close(&search->socket);
        mt_run_dir_unlock(&search->lock);
        return;
    }
    if (relay->leader && search->view.holder != relay->holder)
        hang_up(relay);
    count_unheard(relay, mt_now_us());
    if (search->error.text[0])
        finish(relay, relay->is_member ? MT_EXIT_UNFINISHED : MT_EXIT_USAGE, search->error.text);
    else if (search->lock >= 0)
        lead(relay);
    else if (search->socket >= 0)
        say_hello(relay, search->socket);
}

static int64_t watch_leader(struct mt_relay *relay, int64_t now_us) {
    int64_t lease_us = mt_job_lease_us(timeout_us(relay));
    if (relay->leader && relay->has_hung_up)
        hang_up(relay);
    if (relay->leader && now_us - relay->heard_us < UNEASE_US) {
        relay->renewed_us = relay->blind_us = 0;
        return relay->heard_us + UNEASE_US;
    }
    bool is_looking = !mt_worker_is_idle(relay->worker);
    relay->blind_us =
        is_looking ? relay->blind_us + MT_MIN(now_us - relay->stepped_us, UNEASE_US) : 0;
    if (relay->is_member && (relay->unheard_us >= lease_us - UNEASE_US / 2 ||
                             relay->blind_us >= lease_us + MT_SECOND_US)) {
        relay->was_cut_off = true;
        finish(relay, MT_EXIT_UNFINISHED,
               "this job is cut off from the run's leader; ending the tasks here");
    } else if (!relay->is_member && !relay->search.view.is_starting && !is_looking &&
               now_us - relay->heard_us >= MT_MAX(relay->options->idle_timeout_us, 8 * lease_us)) {
        finish(relay, MT_EXIT_UNFINISHED, "the run has not let this job in; it may be suspended");
    } else if (!is_looking && now_us >= relay->looked_us + LOOK_INTERVAL_US) {
        relay->search.is_member = relay->is_member;
        relay->search.may_lead = relay->course.news.course != MT_JOB_STOPS;
        relay->search.linked_to = relay->leader ? relay->holder : 0;
        relay->search.has_hung_up |= relay->has_hung_up;
        relay->has_hung_up = false;
        mt_worker_submit(relay->worker, look, on_looked, relay);
    }
    return now_us + LOOK_INTERVAL_US;
}

static int64_t follow_course(struct mt_relay *relay, int64_t now_us) {
    const struct mt_job_news *news = &relay->course.news;
    int64_t wake_us;
    if (mt_relay_course_step(&relay->course, now_us, &wake_us))
        send_news(relay);
    if (news->course == MT_JOB_STOPS && relay->give_up_at_us == MT_NEVER) {
        int64_t grace_us = mt_grace_before(relay->options, news->end_us, now_us);
        relay->give_up_at_us = now_us + grace_us + LAST_RESULTS_US;
        MT_EACH (agent, relay->agents)
            stop_tasks(relay, agent->rank, SIGTERM, grace_us,
                       relay->course.was_terminated ? "interrupted: its job was told to terminate"
                                                    : "interrupted: its job's allocation ends");
    }
    if (now_us >= relay->give_up_at_us || (news->course != MT_JOB_WORKS && !relay->leader &&
                                           mt_relay_attempts_are_recorded(relay->attempts)))
        finish(relay, MT_EXIT_UNFINISHED, "this job ends, and leaves the run");
    return MT_MIN(wake_us, relay->give_up_at_us);
}

static void survey(void *context) {
    struct mt_relay *relay = context;
    const char *file = relay->options->file;
    relay->source = mt_setup_source(
        &(struct mt_run_context){.options = &(struct mt_run_options){.file = relay->file}});
    if (file && !mt_is_stdin(file) && access(relay->file, R_OK) != 0)
        mt_error_set(&relay->error, "%s: %s", file, strerror(errno));
    else if (mt_relay_agents_introduce(&relay->agents, relay->options->own_survey, &relay->error))
        mt_allocation_find_end(relay->course.allocation);
}

static void on_surveyed(void *context) {
    struct mt_relay *relay = context;
    if (relay->error.text[0])
        finish(relay, MT_EXIT_USAGE, relay->error.text);
    else if (relay->phase == SURVEYING)
        relay->phase = RELAYING;
    relay->heard_us = mt_now_us();
}

static void ping_agents(struct mt_relay *relay, int64_t now_us) {
    struct mt_pings pings = {.transport = relay->transport};
    MT_EACH (agent, relay->agents) {
        if (agent->is_lost || mt_relay_agent_ping(agent, &pings))
            continue;
        lose_agent(relay, agent);
        if (relay->leader)
            mt_put_uint(mt_channel_begin(relay->leader, MT_JOB_AGENT_LOST), agent->rank);
        else if (!relay->is_member)
            finish(relay, MT_EXIT_UNFINISHED, "a rank died or fell silent while this job started");
    }
    mt_pings_finish(&pings);
    relay->ping_at_us = now_us + mt_ping_interval_us(timeout_us(relay));
    if (relay->phase < TIDYING)
        report_to_launch(relay);
}

static int64_t relay_step(struct mt_relay *relay, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    if (relay->run && mt_run_is_over(relay->run)) {
        finish(relay, (int)mt_run_status(relay->run), NULL);
    } else if (!relay->run) {
        int64_t allocation_us = follow_course(relay, now_us);
        int64_t leader_us = relay->phase == RELAYING ? watch_leader(relay, now_us) : now_us;
        wake_us = MT_MIN(allocation_us, leader_us);
    }
    if (!relay->leader)
        return wake_us;
    if (now_us >= relay->beat_at_us) {
        mt_channel_begin(relay->leader, MT_JOB_BEAT);
        relay->beat_at_us = now_us + MT_JOB_BEAT_US;
    }
    if (relay->is_admitted)
        mt_relay_attempts_report(relay->attempts);
    mt_channel_flush(relay->leader);
    return MT_MIN(wake_us, relay->beat_at_us);
}

static void tidy(void *relay) {
    mt_search_end(&((struct mt_relay *)relay)->search);
}

static void dismiss_agents(void *context) {
    struct mt_relay *relay = context;
    if (relay->phase == OVER)
        return;
    relay->phase = OVER;
    mt_channel_destroy(relay->leader);
    relay->leader = NULL;
    relay->exit.all_ranks_live &= !relay->run || mt_run_can_be_destroyed(relay->run);
    report_to_launch(relay);
    /* A launcher may kill rank 0 as soon as one of the agents exits. */
    mt_printer_await(mt_now_us() + MT_MIN(MT_SECOND_US, mt_ping_interval_us(timeout_us(relay))),
                     -1);
    MT_EACH (agent, relay->agents)
        mt_put_dismissal(mt_message_begin(relay->transport, agent->rank, MT_MSG_EXIT),
                         mt_relay_exit(relay));
}

static int64_t tidy_up(struct mt_relay *relay, int64_t now_us) {
    if (now_us >= relay->leave_by_us) {
        relay->exit.all_ranks_live = false;
        dismiss_agents(relay);
    } else if (mt_worker_is_idle(relay->worker)) {
        mt_worker_submit(relay->worker, tidy, dismiss_agents, relay);
    }
    return relay->leave_by_us;
}

static int64_t step(void *context, int64_t now_us) {
    struct mt_relay *relay = context;
    if (relay->phase == STEPPED_ASIDE || relay->phase == OVER)
        return relay->phase == OVER ? now_us : MT_NEVER;
    if (now_us >= relay->ping_at_us)
        ping_agents(relay, now_us);
    if (relay->phase == GREETING && relay->hellos_due == 0) {
        relay->phase = SURVEYING;
        mt_worker_submit(relay->worker, survey, on_surveyed, relay);
    }
    int64_t wake_us = relay->phase == RELAYING ? relay_step(relay, now_us) : MT_NEVER;
    if (relay->phase == TIDYING)
        wake_us = tidy_up(relay, now_us);
    relay->stepped_us = now_us;
    return MT_MIN(wake_us, relay->ping_at_us);
}

struct mt_relay *mt_relay_create(const struct mt_world *world, struct mt_loop *loop,
                                 struct mt_transport *transport,
                                 const struct mt_run_options *options) {
    struct mt_relay *relay = mt_alloc(1, sizeof *relay);
    char *folder = mt_current_folder();
    const char *file = options->file;
    *relay =
        (struct mt_relay){.world = world,
                          .loop = loop,
                          .transport = transport,
                          .options = options,
                          .worker = mt_worker_create(loop),
                          .course.allocation = mt_allocation_create(loop, options),
                          .attempts = mt_relay_attempts_create(transport, options->kill_grace_us),
                          .run_dir = mt_setup_run_dir(options, folder),
                          .file = !file               ? NULL
                                  : mt_is_stdin(file) ? mt_strdup(file)
                                                      : mt_path_from(folder, file),
                          .course.news = {.terminate_us = MT_NEVER, .end_us = MT_NEVER},
                          .exit.all_ranks_live = true,
                          .give_up_at_us = MT_NEVER};
    free(folder);
    relay->search = (struct mt_search){.run_dir = relay->run_dir,
                                       .token = mt_draw_token(),
                                       .heartbeat_timeout_us = timeout_us(relay)};
    for (uint32_t rank = !world->is_agent; rank < world->size; rank++)
        MT_PUSH(relay->agents, (struct mt_relay_agent){.rank = rank});
    relay->hellos_due = relay->agents.count;
    relay->ping_at_us = mt_now_us() + mt_ping_interval_us(timeout_us(relay));
    mt_transport_listen(transport, MT_ROLE_RANK0, on_message, relay);
    mt_loop_add_step(loop, step, relay);
    return relay;
}

void mt_relay_destroy(struct mt_relay *relay) {
    if (relay->run)
        mt_run_destroy(relay->run);
    mt_worker_destroy(relay->worker);
    mt_allocation_destroy(relay->course.allocation);
    mt_relay_attempts_destroy(relay->attempts);
    mt_relay_agents_release(&relay->agents);
    free(relay->run_dir);
    free(relay->file);
    free(relay->source);
    free(relay->start_dir);
    free(relay);
}

void mt_relay_signal(struct mt_relay *relay, int signal) {
    *(signal == SIGUSR1 ? &relay->course.was_warned : &relay->course.was_terminated) = true;
    if (relay->run)
        mt_run_signal(relay->run, signal);
}

bool mt_relay_is_over(const struct mt_relay *relay) {
    return relay->phase == STEPPED_ASIDE ? mt_run_is_over(relay->run) : relay->phase == OVER;
}

/* `launch` reads the status from the report, as in mt_run_status. */
struct mt_dismissal mt_relay_exit(const struct mt_relay *relay) {
    if (relay->phase == STEPPED_ASIDE)
        return (struct mt_dismissal){mt_run_all_ranks_live(relay->run),
                                     (int)mt_run_status(relay->run)};
    return (struct mt_dismissal){relay->exit.all_ranks_live,
                                 relay->options->launch_token ? MT_EXIT_OK : relay->exit.status};
}
