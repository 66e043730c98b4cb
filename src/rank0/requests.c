#include "rank0/requests.h"

#include "base/hash.h"
#include "formats/formats.h"
#include "journal/unstarted.h"
#include "model/encoding.h"
#include "model/naming.h"
#include "resume/revisions.h"

#include <string.h>

enum { MOST_MISFITS = 100, WAITING_FLAGS = MT_WANTS_RESULTS | MT_WANTS_OUTPUT | MT_ATTACHED };

struct mt_request_server {
    const struct mt_run_context *run;
    struct mt_waits *waits;
    struct mt_shutdown *shutdown;
    const struct mt_deliveries *deliveries;
    struct mt_map repeats; /* by text and attempt: how often a task has submitted that */
    mt_buf encoded;
};

struct submission {
    struct mt_client *client;
    uint32_t request;
    unsigned flags;
    uint64_t token;
    struct mt_reader tasks;
    struct mt_submitted outcome;
};

static bool refuse(const struct submission *submission, enum mt_refusal cause,
                   const char *details) {
    mt_client_refuse(submission->client, submission->request, cause, details);
    return false;
}

static void warn(struct mt_client *client, uint32_t request, enum mt_warning warning,
                 const char *id, const char *details) {
    mt_buf *out = mt_client_reply(client, MT_REPLY_WARNING, request);
    mt_put_fixed(out, warning, 1);
    mt_api_put_text(out, id);
    mt_api_put_text(out, details);
}

static bool has_key(const char *json, const char *quoted) {
    for (const char *at = json; (at = strstr(at, quoted));) {
        at += strlen(quoted);
        if (at[strspn(at, " \t\r\n")] == ':')
            return true;
    }
    return false;
}

static bool encode_json(struct mt_request_server *server, struct submission *submission) {
    enum { PARSED_BYTES_PER_BYTE = 64, SURELY_FITS_BYTES = 1 << 16 };
    const char *json = mt_api_get_text(&submission->tasks);
    size_t size = strlen(json);
    if (submission->tasks.bad)
        return refuse(submission, MT_REFUSED_MALFORMED, NULL);
    if (size > SURELY_FITS_BYTES && !mt_has_room_for(size * PARSED_BYTES_PER_BYTE))
        return refuse(submission, MT_REFUSED_TASKS, "out of memory; no task was added");
    /* The loop must not wait for a file. */
    if (has_key(json, "\"items_from\"") || has_key(json, "\"from\""))
        return refuse(submission, MT_REFUSED_TASKS,
                      "a request cannot take items from a file; list them, or use mtsched submit");
    struct mt_error error;
    char *text = mt_strdup(json);
    struct mt_workload *tasks = mt_workload_parse(
        "request", text,
        &(struct mt_read_options){.format = MT_FORMAT_JSON, .needs_commands = true}, &error);
    free(text);
    if (!tasks)
        return refuse(submission, MT_REFUSED_TASKS, error.text);
    server->encoded.count = 0;
    mt_workload_encode(&server->encoded, tasks);
    mt_workload_destroy(tasks);
    submission->tasks = mt_reader_of(server->encoded.at, server->encoded.count);
    return true;
}

/* Where the journal does not say who sent what, the text must tell. One attempt may submit the same
 * text several times on purpose, so its nth such submission is a repeat only if an earlier attempt
 * made n. */
static bool was_sent_by_earlier_attempt(struct mt_request_server *server,
                                        const struct submission *submission, uint64_t *series) {
    const struct mt_client *client = submission->client;
    mt_buf tasks = {.at = (uint8_t *)submission->tasks.at, .count = submission->tasks.left};
    uint64_t token = mt_hash_pair(mt_hash_text(client->task_id), mt_encoded_tasks_hash(&tasks));
    *series = mt_hash_pair(token, client->attempt);
    uint32_t earlier = mt_map_get(&server->repeats, *series);
    return mt_session_has_submission(server->run->session, submission->tasks,
                                     earlier == MT_NONE ? token : mt_hash_pair(token, earlier),
                                     client->attempt);
}

/* What an attached task submits must outlast it, and so counts as sent from outside. */
static bool admit(struct mt_request_server *server, struct submission *submission, uint32_t task) {
    const struct mt_run_context *run = server->run;
    struct mt_revisions *revisions = run->session->revisions;
    struct mt_submitting sender = {.task = MT_NONE};
    struct mt_error error;
    if (submission->flags & MT_ATTACHED)
        return mt_revisions_attach_tasks(revisions, submission->tasks, submission->token,
                                         mt_run_time_us(run), &submission->outcome, &error) ||
               refuse(submission, MT_REFUSED_TASKS, error.text);
    if (task != MT_NONE && !mt_sched_def_of(run->sched, task)->is_attached)
        sender = (struct mt_submitting){task, submission->client->attempt,
                                        mt_deliveries_first_part(server->deliveries, task)};
    uint64_t series = 0;
    if (sender.task != MT_NONE && was_sent_by_earlier_attempt(server, submission, &series))
        submission->outcome.unchanged = 1;
    else if (!mt_revisions_submit(revisions, submission->tasks, submission->token, sender,
                                  mt_run_time_us(run), &submission->outcome, &error))
        return refuse(submission, MT_REFUSED_TASKS, error.text);
    if (sender.task != MT_NONE)
        mt_map_tally(&server->repeats, series);
    if (task != MT_NONE)
        mt_waits_note_submitted(server->waits, task, submission->client->attempt,
                                mt_receipt_of(&run->session->receipts, submission->token));
    return true;
}

static void warn_of_delays(const struct mt_request_server *server,
                           const struct submission *submission) {
    const struct mt_run_context *run = server->run;
    const struct mt_def *defs = run->workload->defs.at + submission->outcome.first_def;
    for (uint32_t i = 0, found = 0; i < submission->outcome.added && found < MOST_MISFITS; i++) {
        if (mt_pool_fits(run->pool, mt_def_shape(run->workload, &defs[i]), MT_WHEN_EMPTY))
            continue;
        struct mt_misfit misfit = mt_first_misfit(run->workload, run->pool, run->sched, &defs[i]);
        if (misfit.why)
            warn(submission->client, submission->request, MT_WARNING_MISFIT, misfit.id, misfit.why);
        found += misfit.why != NULL;
        mt_misfit_release(&misfit);
    }
    if (mt_shutdown_is_wished(server->shutdown, MT_WISH_CANCEL) || mt_sched_is_stopping(run->sched))
        warn(submission->client, submission->request, MT_WARNING_STOPPING, NULL, NULL);
}

static void answer_submission(const struct mt_workload *workload,
                              const struct submission *submission, struct mt_words ids) {
    struct mt_submitted outcome = submission->outcome;
    struct mt_added added = {0, outcome.added, outcome.replaced, outcome.unchanged};
    for (uint32_t i = 0; i < outcome.added; i++)
        added.tasks += workload->defs.at[outcome.first_def + i].task_count;
    mt_buf *out = mt_client_answer(submission->client, MT_REPLY_ADDED, submission->request,
                                   submission->flags);
    mt_api_put_added(out, added);
    for (const char *id; (id = mt_words_next(&ids));) {
        uint32_t def = mt_workload_def_named(workload, id);
        mt_put_fixed(out, def == MT_NONE ? 0 : workload->defs.at[def].first_task, 4);
        mt_put_fixed(out, def == MT_NONE ? 0 : workload->defs.at[def].task_count, 4);
        mt_api_put_text(out, id);
    }
}

static void submit(struct mt_request_server *server, struct mt_client *client,
                   struct mt_frame request) {
    const struct mt_run_context *run = server->run;
    struct submission submission = {.client = client, .request = request.request};
    submission.flags = (unsigned)mt_get_fixed(&request.body, 1);
    submission.token = mt_get_fixed(&request.body, 8);
    submission.token = submission.token ? submission.token : mt_unique_token();
    submission.tasks = request.body;
    uint32_t task = mt_task_of_client(run, client);
    if (request.body.bad || run->options->replay_scale > 0) {
        refuse(&submission, request.body.bad ? MT_REFUSED_MALFORMED : MT_REFUSED_REPLAY, NULL);
        return;
    }
    struct mt_words ids = mt_receipt_of(&run->session->receipts, submission.token);
    /* Attached tasks leave the run if their client is slow to come back after a handover. */
    bool is_repeat = ids.at && !((submission.flags & MT_ATTACHED) &&
                                 mt_workload_def_named(run->workload, ids.at) == MT_NONE);
    while (is_repeat && mt_words_next(&ids))
        submission.outcome.unchanged++;
    if (!is_repeat && client->task_id && task == MT_NONE) {
        refuse(&submission, MT_REFUSED_OLD_ATTEMPT, client->task_id);
        return;
    }
    if (!is_repeat && (!((submission.flags & MT_ENCODED) || encode_json(server, &submission)) ||
                       !admit(server, &submission, task)))
        return;
    ids = mt_receipt_of(&run->session->receipts, submission.token);
    warn_of_delays(server, &submission);
    answer_submission(run->workload, &submission, ids);
    if (submission.flags & WAITING_FLAGS)
        mt_waits_add(server->waits, client, request.request, submission.flags, ids);
}

static void cancel(const struct mt_run_context *run, struct mt_client *client,
                   struct mt_frame request) {
    unsigned flags = (unsigned)mt_get_fixed(&request.body, 1);
    MT_VEC(const char *) names = {0};
    while (request.body.left > 0)
        MT_PUSH(names, mt_api_get_text(&request.body));
    struct mt_named named = {0};
    struct mt_error error;
    if (request.body.bad) {
        mt_client_refuse(client, request.request, MT_REFUSED_MALFORMED, NULL);
    } else if (!mt_workload_find_named(run->workload, names.at, names.count, &named, &error)) {
        mt_client_refuse(client, request.request, MT_REFUSED_NAME, error.text);
    } else {
        MT_EACH (warning, named.warnings)
            warn(client, request.request, MT_WARNING_AMBIGUOUS_NAME, NULL, *warning);
        uint32_t count = mt_sched_cancel(run->sched, named.spans.at, named.spans.count);
        mt_put_fixed(mt_client_answer(client, MT_REPLY_CANCELLED, request.request, flags), count,
                     4);
    }
    mt_named_release(&named);
    MT_RELEASE(names);
}

static void explain(const struct mt_run_context *run, struct mt_client *client,
                    struct mt_frame request) {
    struct mt_span span;
    struct mt_error error;
    if (!mt_workload_find(run->workload, mt_api_get_text(&request.body), &span, &error)) {
        mt_client_refuse(client, request.request, MT_REFUSED_NAME, error.text);
        return;
    }
    mt_buf text = {0};
    mt_revisions_explain(run->session->revisions, span.def, &text);
    if (span.count > 0 && text.count == 0)
        mt_sched_explain(run->sched, span.first_task, &text);
    mt_api_put_text(mt_client_reply(client, MT_REPLY_EXPLANATION, request.request),
                    mt_buf_text(&text));
    MT_RELEASE(text);
}

static bool on_request(void *context, struct mt_client *client, struct mt_frame request) {
    struct mt_request_server *server = context;
    switch (request.kind) {
    case MT_REQUEST_SUBMIT:
        submit(server, client, request);
        return true;
    case MT_REQUEST_CANCEL:
        cancel(server->run, client, request);
        return true;
    case MT_REQUEST_STOP:
        mt_shutdown_wish(server->shutdown, MT_WISH_CANCEL);
        mt_client_answer(client, MT_REPLY_STOPPING, request.request, 0);
        return true;
    case MT_REQUEST_EXPLAIN:
        explain(server->run, client, request);
        return true;
    default:
        return false;
    }
}

struct mt_request_server *mt_requests_create(const struct mt_run_context *run,
                                             struct mt_clients *clients, struct mt_waits *waits,
                                             struct mt_shutdown *shutdown,
                                             const struct mt_deliveries *deliveries) {
    struct mt_request_server *server = mt_alloc(1, sizeof *server);
    *server = (struct mt_request_server){
        .run = run, .waits = waits, .shutdown = shutdown, .deliveries = deliveries};
    mt_clients_add_service(clients, (struct mt_service){server, on_request, NULL, NULL});
    return server;
}

void mt_requests_destroy(struct mt_request_server *server) {
    mt_map_release(&server->repeats);
    MT_RELEASE(server->encoded);
    free(server);
}
