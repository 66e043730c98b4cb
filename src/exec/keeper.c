#include "exec/keeper.h"

#include "base/units.h"
#include "exec/children.h"
#include "exec/lease.h"
#include "exec/private_folder.h"
#include "exec/saver.h"
#include "exec/warm.h"
#include "os/channel.h"
#include "os/files.h"
#include "os/signals.h"
#include "rundir/invitations.h"
#include "rundir/run_dir.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

struct keeper {
    struct mt_channel *agent;
    struct mt_children children;
    struct mt_saver *saver;
    struct mt_lease lease;
    mt_strings folders;
    const char *own_folder; /* for plain tasks, or NULL */
    char *run_dir;
    uint32_t session, agent_id;
    bool agent_is_gone, agent_said_farewell, refuses_work;
    int64_t tick_at_us, starved_since_us; /* by the awake clock */
    int64_t send_at_us;
};

static void send_by(struct keeper *keeper, int64_t time_us) {
    keeper->send_at_us = MT_MIN(keeper->send_at_us, time_us);
}

static void give_back(struct keeper *keeper, struct mt_ticket ticket) {
    mt_put_ticket(mt_channel_begin(keeper->agent, MT_KEEPER_RETURNED), ticket);
    send_by(keeper, 0);
}

static void give_back_all(struct keeper *keeper, struct mt_backlog *backlog) {
    while (mt_backlog_count(backlog) > 0)
        give_back(keeper, mt_backlog_take_last(backlog));
}

static void send_result(struct keeper *keeper, const struct mt_result *result) {
    mt_put_result(mt_channel_begin(keeper->agent, MT_KEEPER_RESULT), result);
}

/* The result of an ordinary task has gone ahead, so that its slots need not wait for the disk. */
static void on_saved(void *context, const struct mt_save *save) {
    struct keeper *keeper = context;
    struct mt_result result = save->result;
    if (result.process == MT_NONE) {
        mt_buf *out = mt_channel_begin(keeper->agent, MT_KEEPER_SAVED);
        mt_put_ticket(out, result.ticket);
        mt_put_text(out, save->failure);
    } else {
        if (save->failure && (result.outcome == MT_OUTCOME_SUCCEEDED || result.left_background)) {
            result.outcome = MT_OUTCOME_FAILED;
            result.cause = MT_CAUSE_OUTPUT;
            result.reason = save->failure;
            result.left_background = false;
        }
        send_result(keeper, &result);
    }
    keeper->children.retry_at_us = 0;
    send_by(keeper, 0);
}

static void on_opened(void *context) {
    ((struct keeper *)context)->children.retry_at_us = 0;
}

static void on_capture_lost(void *context, const char *why) {
    mt_children_lose_output(&((struct keeper *)context)->children, why);
}

static void on_child_output(void *context, struct mt_output_note note, uint32_t stream,
                            struct mt_reader data) {
    struct keeper *keeper = context;
    mt_buf *out = mt_channel_begin(keeper->agent, MT_KEEPER_OUTPUT);
    mt_put_output_note(out, note);
    mt_put_uint(out, stream);
    mt_buf_add(out, data.at, data.left);
    send_by(keeper, 0);
}

static void on_child_ended(void *context, struct mt_child *child) {
    struct keeper *keeper = context;
    struct mt_result *result = &child->result;
    bool has_succeeded = result->outcome == MT_OUTCOME_SUCCEEDED,
         has_output = result->output_bytes > 0, is_whole_task = result->process == MT_NONE;
    result->is_unsaved = has_output && is_whole_task;
    if (has_output)
        mt_saver_add(keeper->saver, result, &child->process,
                     child->is_awaited || !has_succeeded || !is_whole_task);
    if (is_whole_task || !has_output)
        send_result(keeper, result);
    send_by(keeper, mt_result_due_us(result, child->hold_us, ++child->results_held,
                                     mt_backlog_count(&child->backlog)));
    if (mt_backlog_count(&child->backlog) == 0)
        return;
    struct mt_child *next =
        mt_children_start(&keeper->children, mt_backlog_take_first(&child->backlog), -1);
    next->backlog = child->backlog;
    next->results_held = child->results_held;
    child->backlog = (struct mt_backlog){0};
}

static struct mt_child *child_on(const struct keeper *keeper, uint32_t booking) {
    MT_EACH (child, keeper->children.list)
        if ((*child)->result.ticket.booking == booking && (*child)->result.process == MT_NONE)
            return *child;
    return NULL;
}

static void refuse(struct keeper *keeper, const struct mt_order *order) {
    struct mt_result result =
        mt_result_of(order->ticket, MT_OUTCOME_INTERRUPTED, "the run is stopping");
    result.process = order->process;
    result.ended_us = mt_now_us();
    if (order->process == MT_NONE)
        give_back(keeper, order->ticket);
    else
        send_result(keeper, &result);
    send_by(keeper, 0);
}

static void run(struct keeper *keeper, struct mt_reader encoded) {
    struct mt_reader in = encoded;
    struct mt_order order = mt_get_order(&in);
    int socket = order.has_socket ? mt_channel_take_fd(keeper->agent) : -1;
    struct mt_child *ahead =
        order.process == MT_NONE ? child_on(keeper, order.ticket.booking) : NULL;
    if (keeper->refuses_work) {
        refuse(keeper, &order);
        mt_close(&socket);
    } else if (ahead) {
        mt_backlog_push(&ahead->backlog, encoded);
        ahead->hold_us = ahead->is_awaited ? ahead->hold_us : order.hold_us;
    } else {
        mt_children_start(&keeper->children, encoded, socket);
    }
}

static void stop(struct keeper *keeper, const struct mt_stop *request) {
    if (request->ticket.booking == MT_NONE)
        MT_EACH (child, keeper->children.list)
            give_back_all(keeper, &(*child)->backlog);
    mt_children_stop(&keeper->children, request);
    send_by(keeper, 0);
}

static void interrupt_all(struct keeper *keeper, int64_t grace_us, const char *reason) {
    stop(keeper, &(struct mt_stop){
                     {.booking = MT_NONE}, MT_OUTCOME_INTERRUPTED, SIGTERM, grace_us, reason});
}

static void on_welcome(struct keeper *keeper, struct mt_reader in) {
    struct mt_welcome welcome = mt_get_welcome(&in);
    keeper->lease.length_us = welcome.lease_us;
    keeper->children.kill_grace_us = welcome.kill_grace_us;
    keeper->run_dir = mt_strdup(welcome.run_dir);
    keeper->session = welcome.session;
    keeper->agent_id = welcome.id;
    keeper->children.spawner = mt_spawner_create(
        welcome.env, welcome.start_dir, welcome.run_dir, keeper->own_folder, keeper->agent_id,
        mt_openers_create(keeper->children.loop, welcome.start_dir, on_opened, keeper));
    keeper->children.stamper = mt_stamper_create(welcome.start_dir, welcome.env, false);
    keeper->children.output.path =
        mt_run_dir_output(welcome.run_dir, welcome.session, keeper->agent_id);
    keeper->saver = mt_saver_create(keeper->children.loop, &keeper->children.output,
                                    (struct mt_saver_handlers){on_saved, on_capture_lost, keeper});
    /* Its agent has just done the same, and reported if it could not. */
    keeper->refuses_work |= chdir(welcome.start_dir) != 0;
}

static void drop_folder(struct keeper *keeper, const char *path) {
    mt_private_folder_remove(path);
    for (size_t i = keeper->folders.count; i-- > 0;) {
        if (strcmp(keeper->folders.at[i], path) == 0) {
            free(keeper->folders.at[i]);
            keeper->folders.at[i] = keeper->folders.at[--keeper->folders.count];
        }
    }
}

static void on_frame(void *context, uint8_t type, struct mt_reader body) {
    struct keeper *keeper = context;
    keeper->agent_is_gone |= type == MT_CHANNEL_CLOSED;
    keeper->agent_said_farewell |= type == MT_KEEPER_FAREWELL;
    mt_lease_renew(&keeper->lease, mt_loop_awake_us(keeper->children.loop));
    if (keeper->children.are_all_paused)
        keeper->tick_at_us = 0;
    if (type == MT_KEEPER_WELCOME) {
        on_welcome(keeper, body);
    } else if (type == MT_KEEPER_RUN) {
        run(keeper, body);
    } else if (type == MT_KEEPER_RECALL) {
        struct mt_child *child = child_on(keeper, mt_get_u32(&body));
        if (child)
            give_back_all(keeper, &child->backlog);
        send_by(keeper, 0);
    } else if (type == MT_KEEPER_STOP) {
        struct mt_stop request = mt_get_stop_request(&body);
        keeper->refuses_work |= request.ticket.booking == MT_NONE;
        stop(keeper, &request);
    } else if (type == MT_KEEPER_PAUSE) {
        struct mt_ticket ticket = mt_get_ticket(&body);
        mt_children_pause(&keeper->children, ticket, mt_get_uint(&body));
    } else if (type == MT_KEEPER_OUTPUT_TAKEN) {
        mt_children_note_output_taken(&keeper->children, mt_get_output_note(&body));
    } else if (type == MT_KEEPER_INPUT) {
        mt_children_take_input(&keeper->children, body);
    } else if (type == MT_KEEPER_END_WORKERS) {
        mt_warm_dismiss(&keeper->children, mt_get_uint(&body));
    } else if (type == MT_KEEPER_OWN_FOLDER) {
        MT_PUSH(keeper->folders, mt_strdup(mt_get_text(&body)));
    } else if (type == MT_KEEPER_DROP_FOLDER) {
        drop_folder(keeper, mt_get_text(&body));
    }
}

/* Signals come in the order of their numbers, so SIGTERM is seen before the exits it caused. */
static void on_signal(void *context, int fd) {
    struct keeper *keeper = context;
    int signal = mt_signals_next(fd);
    if (signal == SIGCHLD) {
        mt_children_reap(&keeper->children);
    } else if (signal == SIGUSR1) {
        keeper->children.warned_us = mt_now_us();
        mt_channel_begin(keeper->agent, MT_KEEPER_WARNED);
        send_by(keeper, 0);
    } else if (signal != 0 && !keeper->refuses_work) {
        keeper->refuses_work = true;
        mt_channel_begin(keeper->agent, MT_KEEPER_SIGNALLED);
        interrupt_all(keeper, keeper->children.kill_grace_us, "interrupted by a signal");
        send_by(keeper, 0);
    }
}

/* An agent that alone has frozen is about to be declared lost, and its tasks must be gone before
 * they run elsewhere. */
static void enforce_lease(struct keeper *keeper, int64_t awake_us) {
    bool is_in_doubt = mt_lease_is_in_doubt(&keeper->lease, awake_us);
    mt_children_pause_all(&keeper->children, is_in_doubt);
    if (is_in_doubt && mt_lease_is_over(&keeper->lease, keeper->run_dir, awake_us))
        stop(keeper, &(struct mt_stop){{.booking = MT_NONE},
                                       MT_OUTCOME_INTERRUPTED,
                                       SIGKILL,
                                       0,
                                       "interrupted: its agent stopped answering"});
}

/* A shortage that nothing here can relieve is waited out for one lease. Then the agent retires, so
 * that its tasks go elsewhere or the run ends. */
static void watch_shortage(struct keeper *keeper, int64_t awake_us) {
    if (!mt_saver_is_idle(keeper->saver) || !mt_children_are_starved(&keeper->children))
        keeper->starved_since_us = 0;
    else if (keeper->starved_since_us == 0)
        keeper->starved_since_us = awake_us;
    if (keeper->starved_since_us == 0 ||
        awake_us - keeper->starved_since_us < keeper->lease.length_us)
        return;
    keeper->refuses_work = true;
    mt_put_text(mt_channel_begin(keeper->agent, MT_KEEPER_STARVED), keeper->children.shortage.text);
    interrupt_all(keeper, 0, "interrupted: its agent could not start it");
}

/* Returns when to look again, by the awake clock. */
static int64_t attend_tasks(struct keeper *keeper, int64_t awake_us) {
    struct mt_children *children = &keeper->children;
    if (awake_us >= keeper->tick_at_us && (children->list.count > 0 || children->are_all_paused)) {
        keeper->tick_at_us =
            mt_next_multiple_us(awake_us, MT_MIN(MT_KEEPER_TICK_US, keeper->lease.length_us / 8));
        enforce_lease(keeper, awake_us);
        watch_shortage(keeper, awake_us);
    }
    int64_t children_us = mt_children_step(children);
    if (children->shortage.text[0])
        mt_saver_hurry(keeper->saver);
    int64_t saver_us = mt_saver_step(keeper->saver, mt_children_has_tasks(children));
    return MT_MIN(MT_MIN(children_us, saver_us),
                  children->list.count > 0 ? keeper->tick_at_us : MT_NEVER);
}

static int64_t step(void *context, int64_t now_us) {
    struct keeper *keeper = context;
    if (keeper->agent_is_gone)
        return now_us;
    int64_t awake_us = mt_loop_awake_us(keeper->children.loop);
    int64_t due_us = keeper->saver ? attend_tasks(keeper, awake_us) : MT_NEVER;
    if (now_us >= keeper->send_at_us) {
        mt_channel_flush(keeper->agent);
        keeper->send_at_us = MT_NEVER;
        MT_EACH (child, keeper->children.list)
            (*child)->results_held = 0;
    }
    return MT_MIN(due_us == MT_NEVER ? MT_NEVER : now_us + (due_us - awake_us), keeper->send_at_us);
}

void mt_keeper_serve(int socket, pid_t agent, char *folder) {
    pid_t self = getpid();
    mt_write_all(socket, &self, sizeof self);
    struct keeper keeper = {.lease.agent = agent, .own_folder = folder, .send_at_us = MT_NEVER};
    if (folder)
        MT_PUSH(keeper.folders, folder);
    struct mt_loop *loop = mt_loop_create();
    keeper.children = (struct mt_children){.loop = loop,
                                           .output.fd = -1,
                                           .on_ended = on_child_ended,
                                           .on_output = on_child_output,
                                           .context = &keeper};
    keeper.agent = mt_channel_create(loop, socket, on_frame, &keeper);
    mt_loop_watch(loop, mt_stop_signals_open(SIGCHLD), on_signal, &keeper);
    /* Tasks would inherit a signal's being ignored. Here all are blocked anyway. */
    for (int number = 1; number < NSIG; number++)
        if (signal(number, SIG_DFL) == SIG_ERR)
            continue;
    mt_loop_add_step(loop, step, &keeper);
    while (!keeper.agent_is_gone)
        mt_loop_turn(loop);
    mt_children_abandon(&keeper.children);
    MT_EACH (owned, keeper.folders)
        mt_private_folder_remove(*owned);
    /* Where other jobs go on, they wait for word even of an agent that was told to terminate. */
    if (keeper.run_dir && !keeper.agent_said_farewell &&
        (!keeper.refuses_work || mt_join_folder_exists(keeper.run_dir)))
        mt_run_dir_leave_death_notice(keeper.run_dir, keeper.session, keeper.agent_id);
    _Exit(EXIT_SUCCESS);
}
