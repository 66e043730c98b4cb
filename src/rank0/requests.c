#include "rank0/requests.h"

#include "api/mailbox.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "model/naming.h"
#include "os/worker.h"
#include "rank0/advice.h"
#include "resume/revisions.h"

/* Requests come in bursts, so the mailbox is read more often just after one. */
#define QUICKEST_LOOK_US (5 * MT_MILLISECOND_US)
#define SLOWEST_LOOK_US (250 * MT_MILLISECOND_US)

#define NOTHING_NEW "the run has these tasks already, from an earlier attempt to submit them"

enum { MOST_NAMED = 5 };

struct mt_request_server {
    const struct mt_run_context *run;
    struct mt_dispatcher *dispatch;
    struct mt_shutdown *shutdown;
    const struct mt_deliveries *deliveries;
    struct mt_worker *worker;
    mt_requests requests; /* the worker thread owns these while it works */
    uint64_t mark;        /* the answers wait until the journal is synced up to here; or 0 */
    int64_t next_look_us, last_request_us;
    bool is_closed;
    struct mt_map granted; /* the names of this session's requests to submit */
    struct mt_map repeats; /* by token and attempt: how many of those were granted */
};

struct mt_request_server *mt_requests_create(const struct mt_run_context *run,
                                             struct mt_dispatcher *dispatch,
                                             struct mt_shutdown *shutdown,
                                             const struct mt_deliveries *deliveries) {
    struct mt_request_server *server = mt_alloc(1, sizeof *server);
    *server = (struct mt_request_server){.run = run,
                                         .dispatch = dispatch,
                                         .shutdown = shutdown,
                                         .deliveries = deliveries,
                                         .worker = mt_worker_create(run->loop)};
    return server;
}

void mt_requests_destroy(struct mt_request_server *server) {
    mt_worker_destroy(server->worker);
    MT_RELEASE(server->requests);
    mt_map_release(&server->granted);
    mt_map_release(&server->repeats);
    free(server);
}

static void add_line(mt_buf *text, const char *line) {
    mt_text_add_printable(text, line);
    mt_buf_add_text(text, "\n");
}

static void describe_added(const struct mt_workload *workload, struct mt_submitted submitted,
                           mt_buf *text) {
    const struct mt_def *defs = workload->defs.at + submitted.first_def;
    uint32_t tasks = 0;
    for (uint32_t i = 0; i < submitted.added; i++)
        tasks += defs[i].task_count;
    mt_buf_printf(text, "added %u task%s", tasks, mt_plural(tasks));
    for (size_t i = 0; i < MT_MIN(submitted.added, MOST_NAMED); i++)
        mt_buf_printf(text, "%s%s", i == 0 ? ": " : ", ", defs[i].id);
    if (submitted.added > MOST_NAMED)
        mt_buf_printf(text, " ... %s", defs[submitted.added - 1].id);
    if (submitted.replaced > 0)
        mt_buf_printf(text, "; replaced %u of an earlier attempt", submitted.replaced);
    if (submitted.unchanged > 0)
        mt_buf_printf(text, "; the run has %u already", submitted.unchanged);
    mt_buf_add_text(text, "\n");
}

static void describe_submission(const struct mt_request_server *server,
                                struct mt_submitted submitted, struct mt_answer *answer) {
    const struct mt_run_context *run = server->run;
    if (submitted.added == 0 && submitted.unchanged > 0)
        add_line(&answer->text, NOTHING_NEW);
    else
        describe_added(run->workload, submitted, &answer->text);
    mt_strings warnings = mt_advice_on_misfits(run, submitted.first_def);
    MT_EACH (warning, warnings)
        add_line(&answer->warnings, *warning);
    mt_strings_release(&warnings);
    if (mt_shutdown_is_wished(server->shutdown, MT_WISH_CANCEL) || mt_sched_is_stopping(run->sched))
        add_line(&answer->warnings,
                 "warning: the run is stopping; they start when it is continued");
}

/* A task that waits on an agent may have begun its next attempt before rank 0 hears of that. */
static bool find_sender(const struct mt_request_server *server, const char *id, uint64_t attempt,
                        struct mt_submitting *sender, struct mt_error *error) {
    const struct mt_run_context *run = server->run;
    struct mt_span span;
    if (!mt_workload_find(run->workload, id, &span, error) || span.count != 1 || attempt == 0 ||
        attempt != mt_sched_task(run->sched, span.first_task).attempts +
                       mt_sched_is_queued(run->sched, span.first_task))
        return mt_fail(error,
                       "this is not the latest attempt of a task \"%.200s\" of the run; nothing "
                       "was added",
                       id);
    *sender = (struct mt_submitting){span.first_task, (uint32_t)attempt,
                                     mt_deliveries_first_part(server->deliveries, span.first_task)};
    return true;
}

/* Where the journal does not say who sent what, a token must tell. One attempt may submit the same
 * text several times on purpose, so its nth such submission is a repeat only if an earlier attempt
 * made n. */
static bool submit(struct mt_request_server *server, const struct mt_request *request,
                   struct mt_answer *answer, struct mt_error *error) {
    const struct mt_run_context *run = server->run;
    if (run->options->replay_scale > 0)
        return mt_fail(error, "the run is a --replay, which would only sleep for these tasks");
    struct mt_reader body = mt_reader_of(request->body.at, request->body.count);
    const char *name = request->name,
               *task = request->kind == MT_REQUEST_SUBMIT_AS_TASK ? mt_get_text(&body) : NULL;
    uint64_t token = mt_get_fixed(&body, 8), attempt = mt_get_uint(&body);
    uint64_t series = mt_hash_pair(token, attempt);
    uint32_t earlier = mt_map_get(&server->repeats, series);
    token = earlier == MT_NONE ? token : mt_hash_pair(token, earlier);
    bool was_granted = mt_map_get(&server->granted, mt_hash_text(name)) != MT_NONE;
    struct mt_submitting sender = {.task = MT_NONE};
    struct mt_submitted submitted;
    if (was_granted || mt_session_has_submission(run->session, body, token, attempt)) {
        add_line(&answer->text, NOTHING_NEW);
    } else if ((!task || find_sender(server, task, attempt, &sender, error)) &&
               mt_revisions_submit(run->session->revisions, body, token, sender,
                                   mt_run_time_us(run), &submitted, error)) {
        describe_submission(server, submitted, answer);
    } else {
        return false;
    }
    if (!was_granted)
        mt_map_put(&server->repeats, series, earlier == MT_NONE ? 1 : earlier + 1);
    mt_map_put(&server->granted, mt_hash_text(name), 0);
    return true;
}

static bool cancel_tasks(const struct mt_run_context *run, struct mt_reader body,
                         struct mt_answer *answer, struct mt_error *error) {
    MT_VEC(const char *) names = {0};
    while (body.left > 0 && !body.bad)
        MT_PUSH(names, mt_get_text(&body));
    struct mt_named named = {0};
    bool valid = mt_workload_find_named(run->workload, names.at, names.count, &named, error) ||
                 mt_fail_in(error, "nothing was cancelled: ");
    if (valid) {
        uint32_t cancelled = mt_sched_cancel(run->sched, named.spans.at, named.spans.count);
        mt_buf_printf(&answer->text, "cancelled %u task%s", cancelled, mt_plural(cancelled));
        add_line(&answer->text, cancelled == 0 ? ": those named have already ended" : "");
        MT_EACH (warning, named.warnings)
            add_line(&answer->warnings, *warning);
    }
    mt_named_release(&named);
    MT_RELEASE(names);
    return valid;
}

static bool explain(const struct mt_run_context *run, struct mt_reader body, mt_buf *text,
                    struct mt_error *error) {
    struct mt_span span;
    if (!mt_workload_find(run->workload, mt_get_text(&body), &span, error))
        return false;
    mt_revisions_explain(run->session->revisions, span.def, text);
    if (span.count > 0 && text->count == 0)
        mt_sched_explain(run->sched, span.first_task, text);
    return true;
}

static bool serve(struct mt_request_server *server, struct mt_request *request,
                  struct mt_error *error) {
    struct mt_reader body = mt_reader_of(request->body.at, request->body.count);
    mt_buf *text = &request->answer.text;
    if (request->flaw)
        return mt_fail(error, "%s; nothing was done", request->flaw);
    if (server->is_closed)
        return mt_fail(error, "the run has just ended; nothing was done");
    switch (request->kind) {
    case MT_REQUEST_SUBMIT:
    case MT_REQUEST_SUBMIT_AS_TASK:
        return submit(server, request, &request->answer, error);
    case MT_REQUEST_CANCEL_TASKS:
        return cancel_tasks(server->run, body, &request->answer, error);
    case MT_REQUEST_CANCEL_RUN:
        add_line(text, "the run is stopping; the command that started it continues it");
        mt_shutdown_wish(server->shutdown, MT_WISH_CANCEL);
        return true;
    case MT_REQUEST_EXPLAIN:
        return explain(server->run, body, text, error);
    default:
        return mt_fail(error, "the request is from a newer mtsched than the run's");
    }
}

static void refuse(struct mt_request *request, const char *cause) {
    request->answer.is_refusal = true;
    request->answer.text.count = 0;
    mt_buf_add_text(&request->answer.text, cause);
}

static void take_requests(void *context) {
    struct mt_request_server *server = context;
    mt_mailbox_take(server->run->run_dir, &server->requests);
}

static void on_requests(void *context) {
    struct mt_request_server *server = context;
    if (server->requests.count == 0)
        return;
    MT_EACH (request, server->requests) {
        struct mt_error error;
        if (!serve(server, request, &error))
            refuse(request, error.text);
    }
    if (!server->is_closed)
        mt_dispatch_actions(server->dispatch);
    server->mark = 0;
    server->next_look_us = server->last_request_us = mt_now_us();
}

static void send_answers(void *context) {
    struct mt_request_server *server = context;
    mt_mailbox_answer(server->run->run_dir, &server->requests);
}

static void on_answered(void *context) {
    (void)context;
}

/* The mark is taken here, not when serving, so that it covers the stop that a cancel causes. */
static void answer_when_recorded(struct mt_request_server *server) {
    struct mt_recorder *recorder = server->run->recorder;
    if (server->mark == 0)
        server->mark = mt_recorder_mark(recorder);
    int failure = mt_recorder_failure(recorder);
    if (!failure && !mt_recorder_has_synced(recorder, server->mark))
        return;
    MT_EACH (request, server->requests)
        if (failure)
            refuse(request, "the run cannot write its journal, so it may forget this request");
    mt_worker_submit(server->worker, send_answers, on_answered, server);
}

int64_t mt_requests_step(struct mt_request_server *server, int64_t now_us) {
    if (!mt_worker_is_idle(server->worker))
        return MT_NEVER;
    if (server->requests.count > 0) {
        answer_when_recorded(server);
        return MT_NEVER;
    }
    if (!server->is_closed && now_us >= server->next_look_us) {
        int64_t quiet_us = now_us - server->last_request_us;
        server->next_look_us =
            now_us + MT_MIN(MT_MAX(quiet_us / 4, QUICKEST_LOOK_US), SLOWEST_LOOK_US);
        mt_worker_submit(server->worker, take_requests, on_requests, server);
    }
    return server->next_look_us;
}

bool mt_requests_close(struct mt_request_server *server) {
    server->is_closed = true;
    mt_requests_step(server, mt_now_us());
    return mt_worker_is_idle(server->worker) && server->requests.count == 0;
}
