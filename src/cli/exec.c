/* `mtsched exec` runs one task in a live run as if it ran here: it passes on its input and output,
 * and exits with its code. The task is attached to the connection, so it ends if this process does.

 *
 * A handover leaves a gap in the output. The rest of it then comes from the run directory, when the
 * task has ended. */
#include "base/text.h"
#include "base/units.h"
#include "cli/asking.h"
#include "cli/commands.h"
#include "cli/exec_input.h"
#include "cli/program_task.h"
#include "os/files.h"
#include "rundir/environments.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define RECORD_PATIENCE_US (60 * MT_SECOND_US)

enum { CANNOT_RUN_CODE = 126, NOT_FOUND_CODE = 127, SIGNAL_BASE = 128, CANCEL_NUMBER = 2 };

struct execution {
    mt_buf environment;
    struct mt_exec_input input;
    uint32_t input_serial;
    char *id; /* NULL until the run has answered */
    bool is_giving_up, has_gap;
    uint64_t passed_bytes[MT_STREAM_COUNT];
    int status;
};

static bool prepare(struct mt_asking *asking) {
    struct execution *execution = asking->context;
    free(execution->id);
    execution->id = NULL;
    return mt_environment_store(asking->connection.run_dir, mt_words_of(&execution->environment),
                                false, &asking->error);
}

/* It then waits for the result, so that the task has gone when this process has. */
static void cancel_if_given_up(struct mt_asking *asking) {
    const struct execution *execution = asking->context;
    if (!execution->is_giving_up || !execution->id)
        return;
    mt_buf frame = {0};
    size_t begun_at = mt_api_begin(&frame, MT_REQUEST_CANCEL, CANCEL_NUMBER);
    mt_put_fixed(&frame, MT_NO_SYNC, 1);
    mt_api_put_text(&frame, execution->id);
    mt_frame_end(&frame, begun_at);
    mt_connection_send(&asking->connection, &frame);
    MT_RELEASE(frame);
}

/* A task is signalled when it is interrupted too, and then what it started must not count as
 * cancelled. Closing the connection takes that out of the run. */
static bool on_signal(struct mt_asking *asking) {
    struct execution *execution = asking->context;
    if (execution->is_giving_up || mt_own_task_in(asking->connection.run_dir))
        return false;
    execution->is_giving_up = true;
    cancel_if_given_up(asking);
    return true;
}

/* After a signal it writes only what it can at once, since the reader may be stuck. */
static bool pass_on(int fd, struct mt_reader data) {
    enum { SURELY_FITS_BYTES = 4096 };
    while (data.left > 0) {
        struct pollfd room = {.fd = fd, .events = POLLOUT};
        if (mt_connection_signal() && poll(&room, 1, 0) <= 0)
            return true;
        ssize_t size = write(
            fd, data.at, mt_connection_signal() ? MT_MIN(data.left, SURELY_FITS_BYTES) : data.left);
        if (size < 0 && errno == EAGAIN)
            poll(&room, 1, -1);
        else if (size < 0 && errno != EINTR)
            return false;
        data.at += MT_MAX(size, 0);
        data.left -= (size_t)MT_MAX(size, 0);
    }
    return true;
}

static int status_of(const struct mt_task_result *result) {
    if (result->state == MT_SUCCEEDED)
        return MT_EXIT_OK;
    bool speaks_for_itself = result->state == MT_FAILED && result->cause == MT_CAUSE_EXIT_CODE;
    if (!speaks_for_itself)
        mt_say("task %s %s%s%s%s", result->id, result->state == MT_FAILED ? "" : "was ",
               mt_state_name(result->state),
               *result->reason && result->state == MT_FAILED ? ": " : "",
               result->state == MT_FAILED ? result->reason : "");
    if (result->cause == MT_CAUSE_MISSING_PROGRAM)
        return NOT_FOUND_CODE;
    if (result->cause == MT_CAUSE_BAD_PROGRAM)
        return CANNOT_RUN_CODE;
    if (result->signal > 0)
        return SIGNAL_BASE + result->signal;
    return result->exit_code > 0 ? result->exit_code : MT_EXIT_EXEC_FAILED;
}

struct remainder {
    int fd;
    uint64_t skipped_bytes;
    bool has_failed;
};

static void pass_remainder(void *context, struct mt_reader data) {
    struct remainder *rest = context;
    size_t skipped = (size_t)MT_MIN(rest->skipped_bytes, data.left);
    rest->skipped_bytes -= skipped;
    rest->has_failed = rest->has_failed ||
                       !pass_on(rest->fd, mt_reader_of(data.at + skipped, data.left - skipped));
}

/* The journal may be a moment behind the run's word. Returns NULL if it stays so. */
static struct mt_history *await_record(const char *run_dir, const char *id, uint32_t *task,
                                       struct mt_error *error) {
    for (int64_t until_us = mt_now_us() + RECORD_PATIENCE_US;
         mt_now_us() < until_us && !mt_connection_signal(); usleep(100 * MT_MILLISECOND_US)) {
        struct mt_span span;
        struct mt_history *history = mt_history_open(run_dir, false, error);
        if (history && mt_history_find(history, id, &span, error) &&
            mt_state_is_final(mt_history_state(history, *task = span.first_task)))
            return history;
        mt_history_destroy(history);
    }
    mt_error_set(error, "its end is not in the journal");
    return NULL;
}

static int finish_from_record(const char *run_dir, const struct execution *execution,
                              struct mt_task_result result) {
    struct mt_error error = {"cannot write it"};
    uint32_t task;
    struct mt_history *history = await_record(run_dir, result.id, &task, &error);
    struct mt_attempt_record attempt;
    struct mt_output_reader reader = {.run_dir = run_dir};
    bool is_whole = history != NULL;
    if (history && mt_history_last_attempt(history, task, &attempt)) {
        result.cause = attempt.cause;
        result.signal = attempt.signal;
        result.exit_code = attempt.exit_code;
        result.reason = attempt.reason ? attempt.reason : "";
        for (uint32_t stream = 0; is_whole && stream < MT_STREAM_COUNT; stream++) {
            struct remainder rest = {stream == MT_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                                     attempt.attempt == 1 ? execution->passed_bytes[stream] : 0,
                                     false};
            is_whole = mt_output_read(&reader, &attempt, stream, pass_remainder, &rest, &error) &&
                       !rest.has_failed;
        }
    }
    if (!is_whole)
        mt_say("some output of task %s is missing: %s", result.id, error.text);
    int status = is_whole ? status_of(&result) : MT_EXIT_EXEC_FAILED;
    mt_output_reader_close(&reader);
    mt_history_destroy(history);
    return status;
}

static void give_up(struct mt_asking *asking) {
    struct execution *execution = asking->context;
    execution->is_giving_up = true;
    cancel_if_given_up(asking);
}

static void on_input(struct mt_asking *asking) {
    struct execution *execution = asking->context;
    mt_buf frame = {0};
    size_t begun_at = mt_api_begin(&frame, MT_REQUEST_INPUT, MT_ASKING_NUMBER);
    mt_put_fixed(&frame, execution->input_serial, 4);
    if (mt_exec_input_read(&execution->input, &frame) >= 0) {
        asking->connection.awaits_stdin = false;
        mt_frame_end(&frame, begun_at);
        mt_connection_send(&asking->connection, &frame);
    } else if (errno != EAGAIN && errno != EINTR) {
        asking->connection.awaits_stdin = false;
        mt_say("cannot read stdin: %s", strerror(errno));
        give_up(asking);
    }
    MT_RELEASE(frame);
}

static bool on_reply(struct mt_asking *asking, struct mt_frame reply) {
    struct execution *execution = asking->context;
    if (reply.kind == MT_REPLY_OUTPUT && !execution->has_gap) {
        mt_get_fixed(&reply.body, 4);
        int fd = mt_get_fixed(&reply.body, 1) == MT_STDOUT ? STDOUT_FILENO : STDERR_FILENO;
        execution->passed_bytes[fd == STDOUT_FILENO ? MT_STDOUT : MT_STDERR] += reply.body.left;
        if (!pass_on(fd, reply.body) && !execution->is_giving_up) {
            mt_say("cannot write the output: %s", strerror(errno));
            give_up(asking);
        }
    } else if (reply.kind == MT_REPLY_INPUT_WANTED && !execution->is_giving_up) {
        execution->input_serial = (uint32_t)mt_get_fixed(&reply.body, 4);
        asking->connection.awaits_stdin =
            mt_exec_input_expect(&execution->input, mt_get_fixed(&reply.body, 1), &asking->error);
        if (!asking->connection.awaits_stdin) {
            mt_say("%s", asking->error.text);
            give_up(asking);
        }
    } else if (reply.kind == MT_REPLY_ADDED) {
        execution->has_gap = mt_api_get_added(&reply.body).unchanged > 0;
        if (!execution->has_gap)
            execution->passed_bytes[MT_STDOUT] = execution->passed_bytes[MT_STDERR] = 0;
        mt_get_fixed(&reply.body, 8);
        execution->id = mt_strdup(mt_api_get_text(&reply.body));
        cancel_if_given_up(asking);
    } else if (reply.kind == MT_REPLY_WARNING &&
               mt_get_fixed(&reply.body, 1) == MT_WARNING_MISFIT) {
        mt_api_get_text(&reply.body);
        mt_say("the task cannot run here: %s", mt_api_get_text(&reply.body));
        give_up(asking);
    } else if (reply.kind == MT_REPLY_RESULT && !execution->is_giving_up) {
        struct mt_task_result result = mt_api_get_result(&reply.body);
        execution->status = execution->has_gap
                                ? finish_from_record(asking->connection.run_dir, execution, result)
                                : status_of(&result);
    }
    return reply.kind == MT_REPLY_RESULT;
}

/* A stream that is closed must not turn into the connection. It stays of no use. */
static unsigned look_at_streams(struct mt_exec_input *input) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
    bool are_one = mt_is_same_file("/proc/self/fd/1", "/proc/self/fd/2") &&
                   !mt_is_same_file("/proc/self/fd/1", "/dev/null");
    return (mt_exec_input_open(input) ? MT_FEEDS_STDIN : 0U) | (are_one ? MT_JOINS_STREAMS : 0U);
}

int mt_command_exec(struct mt_settings *settings) {
    struct execution execution = {.status = MT_EXIT_EXEC_FAILED};
    struct mt_asking asking = {.on_reply = on_reply,
                               .prepare = prepare,
                               .on_signal = on_signal,
                               .on_input = on_input,
                               .context = &execution};
    mt_buf *body = mt_asking_begin(&asking, settings->operands.at[0], MT_REQUEST_SUBMIT);
    mt_put_fixed(
        body, MT_NO_SYNC | MT_WANTS_RESULTS | MT_WANTS_OUTPUT | MT_ATTACHED | MT_LENDS | MT_ENCODED,
        1);
    mt_put_fixed(body, mt_unique_token(), 8);
    if (!mt_program_task_encode(settings, look_at_streams(&execution.input), body,
                                &execution.environment)) {
        mt_say("%s", settings->error.text);
    } else {
        enum mt_contact contact = mt_ask(&asking);
        if (contact == MT_CONTACT_NOT_LIVE && execution.id)
            mt_say("the run ended before task %s had", execution.id);
        else if (contact != MT_CONTACT_MADE && contact != MT_CONTACT_SIGNALLED)
            mt_say("%s", asking.error.text);
    }
    MT_RELEASE(asking.request);
    MT_RELEASE(execution.environment);
    free(execution.id);
    return mt_connection_signal() ? mt_die_of_signal(mt_connection_signal()) : execution.status;
}
