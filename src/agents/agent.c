#include "agents/agent.h"

#include "agents/gang.h"
#include "agents/neighbours.h"
#include "agents/pmix_servers.h"
#include "api/listener.h"
#include "base/text.h"
#include "base/units.h"
#include "comm/caller.h"
#include "os/files.h"
#include "rundir/run_dir.h"
#include "site/batch.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define VISIBILITY_TIMEOUT_US (3 * MT_SECOND_US) /* network file systems show new files late */
#define TIDY_TIMEOUT_US (10 * MT_SECOND_US)

struct mt_node_agent {
    struct mt_services services;
    const struct mt_agent_options *options;
    char *start_dir;
    int64_t kill_grace_us;
    struct mt_error setup_error;
    MT_VEC(struct mt_gang *) gangs;
    struct mt_neighbours neighbours;
    mt_buf common_part, order; /* of the last MT_MSG_RUN; an order that is put together with it */
    bool is_call;              /* that last order */
    struct mt_listener *listener; /* if it relays for this host's clients */
    bool has_checked_folders, is_leaving, is_done;
    int64_t exit_by_us; /* 0 until rank 0 says so */
    struct mt_dismissal exit;
    int64_t silence_us, last_step_us;
    int64_t keeper_stopped_us; /* how long the keeper has been stopped, counted at each ping */
};

static mt_buf *to_rank0(struct mt_node_agent *agent, enum mt_message type) {
    return mt_message_begin(agent->services.transport, MT_RANK0_ADDRESS, type);
}

static void to_keeper(struct mt_node_agent *agent, enum mt_keeper_frame type,
                      struct mt_reader body) {
    mt_buf_add(mt_keeper_begin(agent->services.keeper, type, -1), body.at, body.left);
}

static struct mt_gang *gang_of(const struct mt_node_agent *agent, struct mt_ticket ticket) {
    MT_EACH (gang, agent->gangs)
        if (mt_ticket_equal(mt_gang_ticket(*gang), ticket))
            return *gang;
    return NULL;
}

static void on_result(void *context, struct mt_reader encoded) {
    struct mt_node_agent *agent = context;
    struct mt_reader in = encoded;
    struct mt_result result = mt_get_result(&in);
    if (result.process == MT_NONE) {
        mt_buf *out = to_rank0(agent, MT_MSG_RESULT);
        mt_put_int(out, mt_now_us());
        mt_buf_add(out, encoded.at, encoded.left);
    } else if (result.process == MT_HELPER_PROCESS) {
        mt_pmix_servers_note_end(&agent->services, &result);
    } else if (gang_of(agent, result.ticket)) {
        mt_gang_process_ended(gang_of(agent, result.ticket), &result);
    }
}

static void on_returned(void *context, struct mt_ticket ticket) {
    mt_put_ticket(to_rank0(context, MT_MSG_RETURNED), ticket);
}

/* Tells rank 0 to send no more work. `cause` is NULL if the agent was told to terminate. */
static void leave(struct mt_node_agent *agent, const char *cause) {
    if (agent->is_leaving)
        return;
    agent->is_leaving = true;
    mt_put_text(to_rank0(agent, MT_MSG_LEAVING), cause);
}

static void on_stuck(void *context, const char *why) {
    leave(context, why);
}

static void stop(struct mt_node_agent *agent, const struct mt_stop *request) {
    mt_put_stop_request(mt_keeper_begin(agent->services.keeper, MT_KEEPER_STOP, -1), request);
    mt_calls_stop(agent->services.calls, request);
    MT_EACH (gang, agent->gangs)
        if (request->ticket.booking == MT_NONE ||
            mt_ticket_equal(request->ticket, mt_gang_ticket(*gang)))
            mt_gang_stop(*gang, request);
}

void mt_agent_interrupt(struct mt_node_agent *agent) {
    leave(agent, NULL);
    stop(agent, &(struct mt_stop){{.booking = MT_NONE},
                                  MT_OUTCOME_INTERRUPTED,
                                  SIGTERM,
                                  agent->kill_grace_us,
                                  "interrupted by a signal"});
}

static bool keeper_lease_is_over(const struct mt_node_agent *agent) {
    return agent->keeper_stopped_us >=
           mt_lease_us(agent->services.world->settings.heartbeat_timeout_us);
}

static void on_keeper_frame(void *context, uint8_t type, struct mt_reader body) {
    struct mt_node_agent *agent = context;
    if (keeper_lease_is_over(agent) && type != MT_CHANNEL_CLOSED)
        return;
    if (type == MT_KEEPER_RESULT) {
        struct mt_reader in = body;
        agent->services.processes -= !mt_get_result(&in).is_unsaved;
        on_result(agent, body);
    } else if (type == MT_KEEPER_SAVED) {
        agent->services.processes--;
        mt_buf_add(to_rank0(agent, MT_MSG_SAVED), body.at, body.left);
    } else if (type == MT_KEEPER_OUTPUT) {
        mt_buf_add(to_rank0(agent, MT_MSG_OUTPUT), body.at, body.left);
    } else if (type == MT_KEEPER_STARVED) {
        leave(agent, mt_get_text(&body));
    } else if (type == MT_KEEPER_RETURNED) {
        agent->services.processes--;
        on_returned(agent, mt_get_ticket(&body));
    } else if (type == MT_KEEPER_SIGNALLED) {
        mt_agent_interrupt(agent);
    } else if (type == MT_KEEPER_WARNED) {
        to_rank0(agent, MT_MSG_WARNED);
    } else {
        /* The keeper has died. The agent cannot work without it, so it dies too. */
        if (agent->services.run_dir)
            mt_run_dir_leave_death_notice(agent->services.run_dir, agent->services.session,
                                          agent->services.id);
        kill(getpid(), SIGKILL);
    }
}

static void check_folders(void *context) {
    struct mt_node_agent *agent = context;
    const char *host = agent->services.world->host_name;
    char *journal = mt_run_dir_journal(agent->services.run_dir);
    for (int64_t until_us = mt_now_us() + VISIBILITY_TIMEOUT_US;
         !mt_exists_fresh(journal) && mt_now_us() < until_us;)
        usleep(100 * MT_MILLISECOND_US);
    mt_refresh_path(agent->start_dir);
    if (access(journal, F_OK) != 0)
        mt_error_set(&agent->setup_error,
                     "%s cannot see the run directory %s (%s); put it on a file system that all "
                     "hosts share, with --run-dir",
                     host, agent->services.run_dir, strerror(errno));
    else if (chdir(agent->start_dir) != 0)
        mt_error_set(&agent->setup_error, "%s cannot enter the working directory %s (%s)", host,
                     agent->start_dir, strerror(errno));
    free(journal);
}

static void on_folders_checked(void *context) {
    struct mt_node_agent *agent = context;
    agent->has_checked_folders = true;
    mt_put_text(to_rank0(agent, MT_MSG_READY),
                agent->setup_error.text[0] ? agent->setup_error.text : NULL);
}

/* An mpirun in a task must stay within the task: not bind from core 0, nor take the allocation. */
static void add_nested_mpirun_defaults(mt_buf *env) {
    mt_words_add(env, "OMPI_MCA_hwloc_base_binding_policy=none");
    mt_words_add(env, "PRTE_MCA_hwloc_default_binding_policy=none");
    if (!mt_batch_job_id())
        return;
    static const char *const in_batch_job[] = {"OMPI_MCA_ras=^slurm,tm,lsf",
                                               "OMPI_MCA_plm=^slurm,tm,lsf",
                                               "PRTE_MCA_ras=^slurm,pbs,lsf",
                                               "PRTE_MCA_plm=^slurm,tm,lsf",
                                               "HYDRA_RMK=user",
                                               "HYDRA_LAUNCHER=fork"};
    for (size_t i = 0; i < MT_COUNT_OF(in_batch_job); i++)
        mt_words_add(env, in_batch_job[i]);
}

static void relay(void *context, struct mt_link_event event) {
    mt_put_link_event(to_rank0(context, MT_MSG_FROM_CLIENT), event);
}

/* Its clients lose their connections, and find the new leader as they would after a restart. */
static void on_new_leader(struct mt_node_agent *agent, struct mt_welcome welcome) {
    mt_listener_destroy(agent->listener);
    agent->listener = mt_listener_create(agent->services.loop, welcome.socket_name, relay, agent);
    if (agent->has_checked_folders)
        on_folders_checked(agent);
}

static void on_welcome(struct mt_node_agent *agent, struct mt_welcome welcome) {
    struct mt_services *services = &agent->services;
    services->run_dir = mt_strdup(welcome.run_dir);
    services->session = welcome.session;
    services->id = welcome.id;
    agent->start_dir = mt_strdup(welcome.start_dir);
    agent->kill_grace_us = welcome.kill_grace_us;
    /* On each host, whoever comes first gets the name. On its own host that is rank 0. */
    agent->listener = mt_listener_create(services->loop, welcome.socket_name, relay, agent);
    mt_set_out_of_memory_status(MT_EXIT_UNFINISHED);
    mt_buf env = {0};
    mt_buf_add(&env, agent->options->job_env.at, agent->options->job_env.size);
    mt_buf_add(&env, agent->options->host_env.at, agent->options->host_env.size);
    add_nested_mpirun_defaults(&env);
    mt_buf_printf(&env, "MTSCHED_AGENT=%u%cMTSCHED_RUN=%s%c", welcome.id, 0, welcome.run_dir, 0);
    mt_buf_printf(&env, MT_START_DIR_VARIABLE "=%s%c", welcome.start_dir, 0);
    welcome.env = mt_words_of(&env);
    mt_put_welcome(mt_keeper_begin(services->keeper, MT_KEEPER_WELCOME, -1), &welcome);
    mt_calls_welcome(services->calls, &welcome);
    MT_RELEASE(env);
    mt_worker_submit(services->disk, check_folders, on_folders_checked, agent);
}

static void note_order(struct mt_node_agent *agent, struct mt_reader encoded) {
    struct mt_reader common = mt_order_common_part(encoded);
    agent->common_part.count = 0;
    mt_buf_add(&agent->common_part, common.at, common.left);
    agent->is_call =
        mt_command_decode(mt_get_order(&encoded).instance.command).kind == MT_COMMAND_CALL;
}

static void run(struct mt_node_agent *agent, enum mt_message type, struct mt_reader encoded) {
    if (type == MT_MSG_RUN) {
        note_order(agent, encoded);
    } else {
        agent->order.count = 0;
        mt_buf_add(&agent->order, encoded.at, encoded.left);
        mt_buf_add(&agent->order, agent->common_part.at, agent->common_part.count);
        encoded = mt_reader_of(agent->order.at, agent->order.count);
    }
    if (agent->is_call) {
        mt_calls_run(agent->services.calls, encoded, NULL);
    } else {
        agent->services.processes++;
        to_keeper(agent, MT_KEEPER_RUN, encoded);
    }
}

/* While its keeper is stopped, an agent answers no pings. Just before rank 0 would declare it lost,
 * it wakes the keeper to kill the tasks, which must be gone before they run elsewhere. */
static void answer_ping(struct mt_node_agent *agent, mt_address from, struct mt_reader others) {
    if (keeper_lease_is_over(agent))
        return;
    if (agent->services.processes > 0 && mt_keeper_is_stopped(agent->services.keeper)) {
        agent->keeper_stopped_us +=
            mt_ping_interval_us(agent->services.world->settings.heartbeat_timeout_us);
        if (keeper_lease_is_over(agent)) {
            stop(agent,
                 &(struct mt_stop){
                     {.booking = MT_NONE}, MT_OUTCOME_LOST, SIGKILL, 0, "its keeper was frozen"});
            mt_keeper_continue(agent->services.keeper);
        }
        return;
    }
    agent->keeper_stopped_us = 0;
    if (from == MT_RANK0_ADDRESS)
        mt_neighbours_take_ping(&agent->neighbours, &agent->services, others);
    else
        mt_message_begin(agent->services.transport, from, MT_MSG_PING_ANSWERED);
    if (agent->services.processes > 0)
        mt_keeper_begin(agent->services.keeper, MT_KEEPER_RENEW, -1);
}

static void pass_to_gang(struct mt_node_agent *agent, enum mt_message type, struct mt_reader body) {
    struct mt_gang *gang = gang_of(agent, mt_get_ticket(&body));
    if (gang && type == MT_MSG_GANG_GO)
        mt_gang_go(gang, mt_get_u32(&body));
    else if (gang && type == MT_MSG_GANG_END)
        mt_gang_end(gang, body);
    else if (gang && type == MT_MSG_GANG_WIRING)
        mt_gang_wire(gang, body);
    else if (gang && type == MT_MSG_SHELL)
        mt_gang_run_shell(gang, mt_get_text(&body));
}

static void on_message(void *context, mt_address from, enum mt_message type,
                       struct mt_reader body) {
    struct mt_node_agent *agent = context;
    if (from == MT_RANK0_ADDRESS || type == MT_MSG_PING)
        agent->silence_us = 0;
    if (type == MT_MSG_RUN || type == MT_MSG_RUN_ALIKE) {
        run(agent, type, body);
    } else if (type == MT_MSG_PING) {
        answer_ping(agent, from, body);
    } else if (type == MT_MSG_PING_ANSWERED) {
        mt_neighbours_take_answer(&agent->neighbours, &agent->services, from);
    } else if (type == MT_MSG_WELCOME) {
        (agent->start_dir ? on_new_leader : on_welcome)(agent, mt_get_welcome(&body));
    } else if (type == MT_MSG_RECALL) {
        to_keeper(agent, MT_KEEPER_RECALL, body);
        mt_calls_recall(agent->services.calls, mt_get_u32(&body));
    } else if (type == MT_MSG_TO_CLIENT) {
        if (agent->listener)
            mt_listener_take(agent->listener, mt_get_link_event(&body));
    } else if (type == MT_MSG_OUTPUT_TAKEN) {
        to_keeper(agent, MT_KEEPER_OUTPUT_TAKEN, body);
    } else if (type == MT_MSG_INPUT) {
        to_keeper(agent, MT_KEEPER_INPUT, body);
    } else if (type == MT_MSG_PAUSE) {
        to_keeper(agent, MT_KEEPER_PAUSE, body);
    } else if (type == MT_MSG_END_WORKERS) {
        to_keeper(agent, MT_KEEPER_END_WORKERS, body);
    } else if (type == MT_MSG_STOP) {
        struct mt_stop request = mt_get_stop_request(&body);
        stop(agent, &request);
    } else if (type == MT_MSG_GANG_PREPARE) {
        MT_PUSH(agent->gangs, mt_gang_prepare(&agent->services, body));
        if (agent->is_leaving)
            mt_gang_stop(MT_LAST(agent->gangs),
                         &(struct mt_stop){.outcome = MT_OUTCOME_INTERRUPTED,
                                           .reason = "interrupted: one of its agents is leaving"});
    } else if (type == MT_MSG_EXIT) {
        agent->exit = mt_get_dismissal(&body);
        agent->exit_by_us = mt_now_us() + TIDY_TIMEOUT_US;
    } else {
        pass_to_gang(agent, type, body);
    }
}

/* Time in which this process did not run, as when a whole job is suspended, is not held against
 * rank 0. Returns when to look again. */
static int64_t watch_rank0(struct mt_node_agent *agent, int64_t now_us) {
    const struct mt_world *world = agent->services.world;
    int64_t interval_us = mt_ping_interval_us(world->settings.heartbeat_timeout_us);
    if (agent->silence_us == 0)
        agent->last_step_us = now_us - 1;
    agent->silence_us += MT_MIN(now_us - agent->last_step_us, 2 * interval_us);
    agent->last_step_us = now_us;
    if (world->rank == 0 || agent->silence_us < mt_lease_us(world->settings.heartbeat_timeout_us))
        return now_us +
               MT_MIN(2 * interval_us,
                      MT_MAX(mt_lease_us(world->settings.heartbeat_timeout_us) - agent->silence_us,
                             interval_us / 8));
    if (world->surveys_host)
        mt_say("rank %u on %s has lost rank 0; ending the tasks here", world->rank,
               world->host_name);
    agent->exit = (struct mt_dismissal){false, MT_EXIT_UNFINISHED};
    agent->is_done = true;
    return now_us;
}

static int64_t step_gangs(struct mt_node_agent *agent, int64_t now_us) {
    int64_t wake_us = MT_NEVER;
    for (size_t i = agent->gangs.count; i-- > 0;) {
        struct mt_gang *gang = agent->gangs.at[i];
        int64_t wanted_us = mt_gang_step(gang, now_us);
        wake_us = MT_MIN(wake_us, wanted_us);
        if (mt_gang_is_stuck(gang)) {
            leave(agent, "a sub-communicator could not be formed");
            mt_gang_stop(gang,
                         &(struct mt_stop){
                             .outcome = MT_OUTCOME_INTERRUPTED,
                             .reason = "interrupted: its sub-communicator could not be formed"});
        } else if (mt_gang_is_over(gang, now_us)) {
            mt_gang_destroy(gang);
            agent->gangs.at[i] = agent->gangs.at[--agent->gangs.count];
        }
    }
    return wake_us;
}

static int64_t step(void *context, int64_t now_us) {
    struct mt_node_agent *agent = context;
    if (agent->is_done)
        return MT_NEVER;
    int64_t wake_us = mt_calls_step(agent->services.calls, now_us);
    int64_t gangs_us = step_gangs(agent, now_us);
    int64_t servers_us = mt_pmix_servers_step(&agent->services, now_us);
    wake_us = MT_MIN(wake_us, servers_us);
    mt_keeper_flush(agent->services.keeper);
    if (agent->exit_by_us > 0) {
        agent->is_done = mt_worker_is_idle(agent->services.disk) || now_us >= agent->exit_by_us;
        return agent->is_done ? now_us : agent->exit_by_us;
    }
    int64_t lease_us = watch_rank0(agent, now_us),
            answer_us = mt_neighbours_step(&agent->neighbours, &agent->services, now_us);
    return MT_MIN(MT_MIN(wake_us, gangs_us), MT_MIN(lease_us, answer_us));
}

struct mt_node_agent *mt_agent_create(struct mt_world *world, struct mt_loop *loop,
                                      struct mt_transport *transport, struct mt_keeper *keeper,
                                      const struct mt_agent_options *options) {
    struct mt_node_agent *agent = mt_alloc(1, sizeof *agent);
    agent->options = options;
    agent->services = (struct mt_services){
        .world = world,
        .loop = loop,
        .transport = transport,
        .keeper = keeper,
        .calls = mt_calls_create(
            loop, (struct mt_call_handlers){on_result, on_returned, on_stuck, agent}),
        .disk = mt_worker_create(loop),
        .teams = mt_worker_create(loop)};
    mt_keeper_connect(keeper, loop, on_keeper_frame, agent);
    mt_transport_listen(transport, MT_ROLE_AGENT, on_message, agent);
    mt_loop_add_step(loop, step, agent);
    mt_put_hello(to_rank0(agent, MT_MSG_HELLO), &options->hello);
    return agent;
}

bool mt_agent_is_done(const struct mt_node_agent *agent) {
    return agent->is_done;
}

struct mt_dismissal mt_agent_destroy(struct mt_node_agent *agent) {
    struct mt_services *services = &agent->services;
    struct mt_dismissal exit = agent->exit;
    mt_keeper_dismiss(services->keeper);
    mt_listener_destroy(agent->listener);
    bool threads_are_idle = mt_calls_destroy(services->calls) &&
                            mt_worker_is_idle(services->disk) && mt_worker_is_idle(services->teams);
    if (!threads_are_idle || !exit.all_ranks_live)
        return exit;
    MT_EACH (gang, agent->gangs)
        mt_gang_destroy(*gang);
    mt_pmix_servers_release(services);
    mt_worker_destroy(services->disk);
    mt_worker_destroy(services->teams);
    MT_RELEASE(agent->gangs);
    MT_RELEASE(agent->neighbours.alive);
    MT_RELEASE(agent->common_part);
    MT_RELEASE(agent->order);
    free(services->run_dir);
    free(agent->start_dir);
    free(agent);
    return exit;
}
