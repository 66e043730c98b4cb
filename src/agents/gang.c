#include "agents/gang_state.h"
#include "base/units.h"
#include "exec/keeper.h"
#include "exec/private_folder.h"
#include "model/task_files.h"
#include "rundir/run_dir.h"

#include <signal.h>

/* A failed call's communicator is kept this long, or its late messages could reach a new one. */
#define QUARANTINE_US (3 * MT_SECOND_US)

static bool is_call(const struct mt_gang *gang) {
    return gang->command.kind == MT_COMMAND_CALL;
}

static bool needs_team(const struct mt_gang *gang) {
    return gang->members.count > 1 && is_call(gang);
}

static bool owns_files(const struct mt_gang *gang) {
    return gang->layout.own_index == 0 && !is_call(gang);
}

static bool serves_nested_mpirun(const struct mt_gang *gang) {
    return gang->command.launch == MT_LAUNCH_ROOT && gang->layout.own_index > 0;
}

static void read_layout(struct mt_gang *gang) {
    struct mt_reader in = mt_reader_of(gang->message.at, gang->message.count);
    gang->order = mt_get_order(&in);
    gang->command = mt_command_decode(gang->order.instance.command);
    gang->layout = mt_get_gang_layout(&in);
    while (in.left > 0)
        MT_PUSH(gang->placements, mt_get_placement(&in));
    for (struct mt_reader members = gang->layout.members; members.left > 0;)
        MT_PUSH(gang->members, mt_get_gang_member(&members));
    MT_EACH (member, gang->members) {
        if (member < mt_gang_self(gang))
            gang->first_process += member->processes;
        if (member < mt_gang_self(gang) && member->host_id != mt_gang_self(gang)->host_id)
            gang->first_on_host += member->processes;
        gang->process_count += member->processes;
    }
}

static void say_ready(struct mt_gang *gang) {
    mt_buf *out = mt_message_begin(gang->services->transport, MT_RANK0_ADDRESS, MT_MSG_GANG_READY);
    mt_put_ticket(out, gang->order.ticket);
    mt_put_uint(out, gang->port);
    mt_put_text(out, gang->setup_error.text[0] ? gang->setup_error.text : NULL);
}

static void on_files_removed(void *context) {
    ((struct mt_gang *)context)->disk_jobs--;
}

static void on_output_appended(void *context) {
    struct mt_gang *gang = context;
    gang->disk_jobs--;
    mt_buf *out = mt_message_begin(gang->services->transport, MT_RANK0_ADDRESS, MT_MSG_SAVED);
    mt_put_ticket(out, gang->order.ticket);
    mt_put_text(out, gang->append_error.text[0] ? gang->append_error.text : NULL);
}

static void on_files_made(void *context) {
    struct mt_gang *gang = context;
    gang->disk_jobs--;
    say_ready(gang);
}

struct mt_gang *mt_gang_prepare(struct mt_services *services, struct mt_reader message) {
    struct mt_gang *gang = mt_alloc(1, sizeof *gang);
    gang->services = services;
    mt_buf_add(&gang->message, message.at, message.left);
    read_layout(gang);
    gang->result = mt_result_of(gang->order.ticket, MT_OUTCOME_SUCCEEDED, NULL);
    gang->task_dir = mt_run_dir_task(services->run_dir, services->session, gang->order.ticket.task,
                                     gang->order.ticket.attempt);
    if (needs_team(gang) && !services->world->has_threads)
        mt_error_set(
            &gang->setup_error,
            "this MPI library lacks MPI_THREAD_MULTIPLE, which a call on several agents needs");
    if (owns_files(gang)) {
        gang->disk_jobs++;
        mt_worker_submit(services->disk, mt_gang_make_files, on_files_made, gang);
    } else {
        say_ready(gang);
    }
    return gang;
}

void mt_gang_destroy(struct mt_gang *gang) {
    if (gang->forming_since_us > 0 || gang->disk_jobs > 0)
        return;
    mt_nested_destroy(gang->nested);
    mt_team_destroy(gang->team);
    mt_wiring_destroy(gang->wiring);
    MT_RELEASE(gang->message);
    MT_RELEASE(gang->members);
    MT_RELEASE(gang->placements);
    MT_RELEASE(gang->remote_sites);
    MT_RELEASE(gang->stamps);
    free(gang->task_dir);
    free(gang->private_dir);
    free(gang->reason);
    free(gang);
}

struct mt_ticket mt_gang_ticket(const struct mt_gang *gang) {
    return gang->order.ticket;
}

static void start_call(struct mt_gang *gang) {
    struct mt_order order = gang->order;
    order.process = gang->first_process;
    order.placement = gang->placements.at[0];
    mt_buf encoded = {0};
    mt_put_order(&encoded, &order);
    gang->running++;
    mt_calls_run(gang->services->calls, mt_reader_of(encoded.at, encoded.count), gang->team);
    MT_RELEASE(encoded);
}

static bool start_each(struct mt_gang *gang, struct mt_error *error) {
    if (!mt_gang_make_private_dir(gang, error))
        return false;
    mt_buf env = {0};
    mt_private_folder_add_settings(gang->private_dir, &env);
    for (uint32_t index = 0; index < gang->placements.count; index++)
        mt_gang_start_process(gang, index, NULL, mt_words_of(&env), -1);
    MT_RELEASE(env);
    return true;
}

static void start(struct mt_gang *gang) {
    struct mt_error error;
    bool started = true;
    if (gang->is_stopped)
        return;
    gang->started_us = mt_now_us();
    if (needs_team(gang) && !gang->team)
        started = mt_fail(&error, "MPI could not make its sub-communicator");
    else if (is_call(gang))
        start_call(gang);
    else if (gang->command.launch == MT_LAUNCH_ALL)
        started = mt_wiring_start(gang, &error);
    else if (gang->command.launch == MT_LAUNCH_ROOT)
        started = gang->layout.own_index > 0 || mt_nested_start(gang, &error);
    else
        started = start_each(gang, &error);
    if (!started)
        mt_gang_fail(gang, MT_NONE, -1, error.text);
}

static void form_team(void *context) {
    struct mt_gang *gang = context;
    mt_ids ranks = {0};
    for (uint32_t member = 0; member < gang->members.count; member++)
        MT_PUSH(ranks, mt_gang_rank_of(gang, member));
    gang->team = mt_team_form(gang->services->world, &ranks, gang->layout.serial);
    MT_RELEASE(ranks);
}

static void on_team_formed(void *context) {
    struct mt_gang *gang = context;
    gang->forming_since_us = 0;
    start(gang);
}

void mt_gang_go(struct mt_gang *gang, uint32_t port) {
    gang->port = port;
    if (!needs_team(gang)) {
        start(gang);
        return;
    }
    /* A stopped member joins in too, because the other members would block without it. */
    gang->forming_since_us = mt_loop_awake_us(gang->services->loop);
    mt_worker_submit(gang->services->teams, form_team, on_team_formed, gang);
}

static void settle(struct mt_gang *gang, enum mt_outcome outcome, const char *reason) {
    if (gang->result.outcome != MT_OUTCOME_SUCCEEDED || outcome == MT_OUTCOME_SUCCEEDED)
        return;
    gang->result.outcome = outcome;
    gang->result.reason = gang->reason = mt_strdup(reason ? reason : "");
}

static void report_if_done(struct mt_gang *gang) {
    bool more_may_start = serves_nested_mpirun(gang) ||
                          (gang->wiring && mt_wiring_has_processes_to_start(gang->wiring));
    if (gang->running > 0 || gang->has_reported || (more_may_start && !gang->is_stopped))
        return;
    gang->has_reported = true;
    gang->result.stamps = mt_reader_of(gang->stamps.at, gang->stamps.count);
    gang->result.ended_us = mt_now_us();
    gang->result.run_us = gang->started_us > 0 ? gang->result.ended_us - gang->started_us : 0;
    mt_buf *out = mt_message_begin(gang->services->transport, MT_RANK0_ADDRESS, MT_MSG_RESULT);
    mt_put_int(out, gang->result.ended_us);
    mt_put_result(out, &gang->result);
}

void mt_gang_stop(struct mt_gang *gang, const struct mt_stop *stop) {
    gang->is_stopped = true;
    if (!gang->has_reported) {
        gang->result.left_background = false;
        settle(gang, stop->outcome, stop->reason);
    }
    report_if_done(gang);
}

static void add_up(struct mt_result *sum, const struct mt_result *part) {
    mt_result_add_usage(sum, part);
    if (sum->exit_code <= 0 && sum->signal == 0) {
        sum->exit_code = part->exit_code;
        sum->signal = part->signal;
    }
    if (part->output_bytes == 0)
        return;
    uint64_t end =
        MT_MAX(sum->output_offset + sum->output_bytes, part->output_offset + part->output_bytes);
    sum->output_offset = sum->output_bytes == 0 ? part->output_offset
                                                : MT_MIN(sum->output_offset, part->output_offset);
    sum->output_bytes = end - sum->output_offset;
}

void mt_gang_process_ended(struct mt_gang *gang, const struct mt_result *ended) {
    struct mt_result result = *ended;
    gang->running--;
    if (gang->wiring && (result.outcome == MT_OUTCOME_SUCCEEDED || result.left_background))
        mt_gang_tell(gang, MT_NEWS_EXITED, &result);
    /* A process that the task's own mpirun started may fail: that mpirun decides the outcome. */
    bool is_excused = serves_nested_mpirun(gang) && result.outcome == MT_OUTCOME_FAILED &&
                      result.signal != SIGKILL;
    if (result.outcome != MT_OUTCOME_SUCCEEDED && !is_excused) {
        /* A process that only left background work has done its part, so the others go on. */
        if (!result.left_background)
            mt_gang_tell(gang, MT_NEWS_FAILED, &result);
        gang->result.left_background =
            result.left_background &&
            (gang->result.outcome == MT_OUTCOME_SUCCEEDED || gang->result.left_background);
        settle(gang, result.outcome, result.reason);
    }
    add_up(&gang->result, &result);
    mt_stamps_merge(&gang->stamps, result.stamps);
    report_if_done(gang);
}

void mt_gang_end(struct mt_gang *gang, struct mt_reader message) {
    bool succeeded = mt_get_uint(&message);
    if (message.left > 0) {
        mt_buf_add(&gang->remote_sites, message.at, message.left);
        gang->disk_jobs++;
        mt_worker_submit(gang->services->disk, mt_gang_append_remote_output, on_output_appended,
                         gang);
    }
    gang->has_ended = gang->is_stopped = true;
    gang->over_at_us = succeeded || !needs_team(gang) ? 0 : mt_now_us() + QUARANTINE_US;
    mt_wiring_end(gang->wiring, succeeded);
    if (gang->private_dir)
        mt_put_text(mt_keeper_begin(gang->services->keeper, MT_KEEPER_DROP_FOLDER, -1),
                    gang->private_dir);
    if (succeeded && owns_files(gang)) {
        gang->disk_jobs++;
        mt_worker_submit(gang->services->disk, mt_gang_remove_files, on_files_removed, gang);
    }
}

int64_t mt_gang_step(struct mt_gang *gang, int64_t now_us) {
    /* No timer is needed: each ping wakes the agent, which then checks for a stuck gang. */
    if (gang->forming_since_us > 0)
        return MT_NEVER;
    return gang->has_ended && gang->over_at_us > now_us ? gang->over_at_us : MT_NEVER;
}

bool mt_gang_is_over(const struct mt_gang *gang, int64_t now_us) {
    return gang->has_ended && gang->disk_jobs == 0 && gang->forming_since_us == 0 &&
           now_us >= gang->over_at_us;
}

bool mt_gang_is_stuck(const struct mt_gang *gang) {
    return gang->forming_since_us > 0 &&
           mt_loop_awake_us(gang->services->loop) - gang->forming_since_us >=
               2 * gang->services->world->settings.heartbeat_timeout_us;
}
