/* Stands in for the keeper and for the thread of calls. It speaks their protocol, and its tasks are
 * only entries in a list, which end when their time has come. */
#include "exec/calls.h"
#include "rundir/run_dir.h"
#include "simulation.h"

#include <string.h>
#include <unistd.h>

struct task_process {
    struct mt_result result;
    enum { QUEUED, RUNNING, PAUSED, SAVING } state;
    bool is_stopped, is_call;
    int64_t due_us;
};

/* Frames in one direction. */
struct pipe {
    mt_buf frames;
    size_t open_frame, taken_bytes;
    bool has_open_frame;
};

struct mt_calls {
    struct mt_keeper *keeper;
    struct mt_call_handlers handlers;
};

struct mt_keeper {
    struct mt_loop *process;
    struct mt_calls calls;
    mt_frame_fn *handler;
    void *context;
    struct pipe from_agent, to_agent;
    MT_VEC(struct task_process) tasks; /* in the order of their arrival */
    uint32_t session, agent_id;
    bool refuses_work;
};

/* What the agent hears from its thread of calls travels in the same pipe, under these types. */
enum { CALL_RUN = 100, CALL_RESULT, CALL_RETURNED };

static void end_frame(struct pipe *pipe) {
    if (pipe->has_open_frame)
        mt_frame_end(&pipe->frames, pipe->open_frame);
    pipe->has_open_frame = false;
}

static mt_buf *begin_frame(struct pipe *pipe, int type) {
    end_frame(pipe);
    pipe->open_frame = mt_frame_begin(&pipe->frames, (uint8_t)type);
    pipe->has_open_frame = true;
    return &pipe->frames;
}

static bool has_frames(const struct pipe *pipe) {
    return pipe->taken_bytes < pipe->frames.count;
}

static uint8_t take_frame(struct pipe *pipe, struct mt_reader *body) {
    end_frame(pipe);
    struct mt_reader rest =
        mt_reader_of(pipe->frames.at + pipe->taken_bytes, pipe->frames.count - pipe->taken_bytes);
    uint8_t type;
    expect(mt_frame_next(&rest, &type, body), "a frame is broken");
    pipe->taken_bytes = pipe->frames.count - rest.left;
    return type;
}

struct mt_keeper *keeper_create(struct mt_loop *process) {
    struct mt_keeper *keeper = mt_alloc(1, sizeof *keeper);
    keeper->process = process;
    keeper->calls.keeper = keeper;
    return keeper;
}

static void forget(struct mt_keeper *keeper, struct task_process *task) {
    memmove(task, task + 1, (size_t)(&MT_LAST(keeper->tasks) - task) * sizeof *task);
    keeper->tasks.count--;
}

static bool has_started(const struct task_process *task) {
    return task->state == RUNNING || task->state == PAUSED;
}

static void start(struct mt_keeper *keeper, struct task_process *task) {
    static const uint32_t longest_us[] = {300, 300, 300, 5000, 5000, 100000, 100000, 3000000};
    bool has_limit = truth_request(task->result.ticket).shape.memory_bytes > 0;
    task->state = RUNNING;
    task->due_us = mt_now_us() + below(PICK(longest_us));
    /* A submitter mostly lasts until it has its answer, and often has to run again. */
    bool submits = scenario.has_submitters && task->result.ticket.task < SUBMITTERS;
    task->due_us += submits ? below(2 * MT_SECOND_US) : 0;
    task->result.run_us = task->due_us - mt_now_us();
    if (keeper->process->fails_everything ||
        (!scenario.is_calm && (submits ? below(6) > 0 : below(24) == 0))) {
        task->result.outcome = MT_OUTCOME_FAILED;
        task->result.reason = "it failed";
    } else if (!scenario.is_calm && has_limit && below(4) == 0) {
        task->result.outcome = MT_OUTCOME_FAILED;
        task->result.cause = below(2) ? MT_CAUSE_MEMORY_LIMIT : MT_CAUSE_TIME_LIMIT;
        task->result.reason = "it exceeded a limit";
    }
    tally->attempts_on_agents_that_joined += keeper->process->job->has_joined;
    truth_process_starts(task->result.ticket);
}

static void send_result(struct mt_keeper *keeper, struct task_process *task) {
    task->result.ended_us = mt_now_us();
    mt_put_result(begin_frame(&keeper->to_agent, task->is_call ? CALL_RESULT : MT_KEEPER_RESULT),
                  &task->result);
}

static void give_back(struct mt_keeper *keeper, const struct task_process *task) {
    mt_put_ticket(
        begin_frame(&keeper->to_agent, task->is_call ? CALL_RETURNED : MT_KEEPER_RETURNED),
        task->result.ticket);
}

static void recall(struct mt_keeper *keeper, uint32_t booking) {
    for (size_t i = keeper->tasks.count; i-- > 0;) {
        struct task_process *task = &keeper->tasks.at[i];
        if (task->state == QUEUED &&
            (booking == MT_NONE || task->result.ticket.booking == booking)) {
            give_back(keeper, task);
            forget(keeper, task);
        }
    }
}

static void run(struct mt_keeper *keeper, struct mt_order order, bool is_call) {
    struct task_process task = {mt_result_of(order.ticket, MT_OUTCOME_SUCCEEDED, NULL), QUEUED,
                                false, is_call, MT_NEVER};
    task.result.process = order.process;
    struct mt_task_request request = truth_request(order.ticket);
    expect(order.process != MT_NONE || (order.memory_bytes == request.shape.memory_bytes &&
                                        order.time_limit_us == request.time_limit_us),
           "task %u is sent with limits that are not its own", order.ticket.task);
    tally->orders_in_bulk += order.hold_us > 0;
    bool must_wait = false;
    MT_EACH (other, keeper->tasks)
        must_wait |= order.process == MT_NONE && has_started(other) &&
                     other->result.ticket.booking == order.ticket.booking;
    if (!keeper->refuses_work) {
        MT_PUSH(keeper->tasks, task);
        if (!must_wait)
            start(keeper, &MT_LAST(keeper->tasks));
    } else if (order.process == MT_NONE) {
        give_back(keeper, &task);
    } else {
        task.result.outcome = MT_OUTCOME_INTERRUPTED;
        task.result.reason = "the run is stopping";
        send_result(keeper, &task);
    }
}

static void stop(struct mt_keeper *keeper, struct mt_stop request) {
    bool stops_all = request.ticket.booking == MT_NONE;
    keeper->refuses_work |= stops_all;
    if (stops_all)
        recall(keeper, MT_NONE);
    MT_EACH (task, keeper->tasks) {
        if (!has_started(task) ||
            !(stops_all || mt_ticket_equal(request.ticket, task->result.ticket)))
            continue;
        int64_t end_us = mt_now_us() + (below(4) ? 0 : request.grace_us);
        task->due_us = task->is_stopped ? MT_MIN(task->due_us, end_us) : end_us;
        if (!task->is_stopped)
            task->result.outcome = request.outcome;
        tally->preemptions += request.outcome == MT_OUTCOME_PREEMPTED;
        task->result.reason = "it was stopped";
        task->is_stopped = true;
        task->state = RUNNING;
    }
}

static void set_paused(struct mt_keeper *keeper, struct mt_ticket ticket, bool is_paused) {
    MT_EACH (task, keeper->tasks)
        if (has_started(task) && !task->is_stopped && mt_ticket_equal(ticket, task->result.ticket))
            task->state = is_paused ? PAUSED : RUNNING;
}

static void hear_agent(struct mt_keeper *keeper) {
    struct mt_reader body;
    uint8_t type = take_frame(&keeper->from_agent, &body);
    if (type == MT_KEEPER_WELCOME) {
        struct mt_welcome welcome = mt_get_welcome(&body);
        keeper->session = welcome.session;
        keeper->agent_id = welcome.id;
    } else if (type == MT_KEEPER_RUN || type == CALL_RUN) {
        run(keeper, mt_get_order(&body), type == CALL_RUN);
    } else if (type == MT_KEEPER_RECALL) {
        recall(keeper, mt_get_u32(&body));
    } else if (type == MT_KEEPER_STOP) {
        stop(keeper, mt_get_stop_request(&body));
    } else if (type == MT_KEEPER_PAUSE) {
        struct mt_ticket ticket = mt_get_ticket(&body);
        set_paused(keeper, ticket, mt_get_uint(&body));
    } else if (type == MT_KEEPER_OWN_FOLDER) {
        rmdir(mt_get_text(&body));
    }
}

static void tell_agent(struct mt_keeper *keeper) {
    struct mt_reader body;
    uint8_t type = take_frame(&keeper->to_agent, &body);
    const struct mt_call_handlers *calls = &keeper->calls.handlers;
    if (type == CALL_RESULT)
        calls->on_result(calls->context, body);
    else if (type == CALL_RETURNED)
        calls->on_returned(calls->context, mt_get_ticket(&body));
    else
        keeper->handler(keeper->context, type, body);
}

static void finish_saving(struct mt_keeper *keeper, struct task_process *task) {
    bool is_saved = scenario.is_calm || below(24) > 0;
    mt_buf *out = begin_frame(&keeper->to_agent, MT_KEEPER_SAVED);
    mt_put_ticket(out, task->result.ticket);
    mt_put_text(out, is_saved ? NULL : "the disk is full");
    tally->outputs_not_saved += !is_saved;
    if (is_saved && task->result.outcome == MT_OUTCOME_SUCCEEDED)
        truth_process_succeeded(task->result.ticket);
    forget(keeper, task);
}

static void finish(struct mt_keeper *keeper, struct task_process *task) {
    struct mt_ticket ticket = task->result.ticket;
    truth_process_ends(ticket);
    task->result.is_unsaved = task->result.process == MT_NONE && !task->is_call && below(3) == 0;
    send_result(keeper, task);
    if (!task->result.is_unsaved && task->result.outcome == MT_OUTCOME_SUCCEEDED)
        truth_process_succeeded(ticket);
    task->state = SAVING;
    task->due_us = mt_now_us() + below(50 * MT_MILLISECOND_US);
    if (!task->result.is_unsaved)
        forget(keeper, task);
    MT_EACH (next, keeper->tasks) {
        if (next->state == QUEUED && next->result.ticket.booking == ticket.booking) {
            start(keeper, next);
            return;
        }
    }
}

static struct task_process *first_due(const struct mt_keeper *keeper) {
    struct task_process *first = NULL;
    MT_EACH (task, keeper->tasks)
        if ((task->state == RUNNING || task->state == SAVING) &&
            (!first || task->due_us < first->due_us))
            first = task;
    return first;
}

int64_t keeper_due_us(const struct mt_keeper *keeper) {
    if (has_frames(&keeper->from_agent) || has_frames(&keeper->to_agent))
        return 0;
    const struct task_process *task = first_due(keeper);
    return task ? task->due_us : MT_NEVER;
}

void keeper_act(struct mt_keeper *keeper) {
    struct task_process *task = first_due(keeper);
    bool has_input = has_frames(&keeper->from_agent), has_output = has_frames(&keeper->to_agent);
    if (task && task->due_us <= mt_now_us() && (below(2) || !(has_input || has_output)))
        (task->state == SAVING ? finish_saving : finish)(keeper, task);
    else if (has_input && (!has_output || below(2)))
        hear_agent(keeper);
    else
        tell_agent(keeper);
}

void keeper_starve(struct mt_keeper *keeper) {
    mt_put_text(begin_frame(&keeper->to_agent, MT_KEEPER_STARVED), "no process can be started");
    stop(keeper, (struct mt_stop){.ticket.booking = MT_NONE, .outcome = MT_OUTCOME_INTERRUPTED});
}

size_t keeper_kill(struct mt_keeper *keeper, bool leaves_notice) {
    size_t killed = 0;
    MT_EACH (task, keeper->tasks) {
        killed += has_started(task);
        if (has_started(task))
            truth_process_ends(task->result.ticket);
    }
    keeper->tasks.count = 0;
    keeper->refuses_work = true;
    while (has_frames(&keeper->from_agent))
        hear_agent(keeper);
    if (leaves_notice && keeper->session > 0)
        mt_run_dir_leave_death_notice(RUN_DIR, keeper->session, keeper->agent_id);
    return killed;
}

void mt_keeper_connect(struct mt_keeper *keeper, struct mt_loop *loop, mt_frame_fn *handler,
                       void *context) {
    (void)loop;
    keeper->handler = handler;
    keeper->context = context;
}

void mt_keeper_dismiss(struct mt_keeper *keeper) {
    keeper_kill(keeper, false);
}

mt_buf *mt_keeper_begin(struct mt_keeper *keeper, enum mt_keeper_frame type, int socket) {
    expect(socket < 0, "descriptors are not simulated");
    return begin_frame(&keeper->from_agent, (int)type);
}

void mt_keeper_flush(struct mt_keeper *keeper) {
    end_frame(&keeper->from_agent);
}

bool mt_keeper_is_stopped(const struct mt_keeper *keeper) {
    (void)keeper;
    return false;
}

void mt_keeper_continue(const struct mt_keeper *keeper) {
    give_up("the keeper of rank %u was never stopped", keeper->agent_id);
}

struct mt_calls *mt_calls_create(struct mt_loop *loop, struct mt_call_handlers handlers) {
    loop->keeper->calls.handlers = handlers;
    return &loop->keeper->calls;
}

void mt_calls_welcome(struct mt_calls *calls, const struct mt_welcome *welcome) {
    (void)calls, (void)welcome;
}

bool mt_calls_destroy(struct mt_calls *calls) {
    return calls->keeper->tasks.count == 0;
}

void mt_calls_run(struct mt_calls *calls, struct mt_reader order, const struct mt_team *team) {
    (void)team;
    mt_buf_add(begin_frame(&calls->keeper->from_agent, CALL_RUN), order.at, order.left);
}

/* The agent tells the keeper of every recall and stop too, and here that covers the calls. */
void mt_calls_recall(struct mt_calls *calls, uint32_t booking) {
    (void)calls, (void)booking;
}

void mt_calls_stop(struct mt_calls *calls, const struct mt_stop *request) {
    (void)calls, (void)request;
}

int64_t mt_calls_step(struct mt_calls *calls, int64_t now_us) {
    (void)calls, (void)now_us;
    return MT_NEVER;
}

struct mt_team *mt_team_form(const struct mt_world *world, const mt_ids *ranks, uint32_t serial) {
    (void)world, (void)ranks, (void)serial;
    return mt_alloc(1, 1);
}

void mt_team_destroy(struct mt_team *team) {
    free(team);
}
