#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "rank0/run_state.h"

/* Requests come in bursts, so it looks more often just after one. */
#define QUICKEST_LOOK_US (5 * MT_MILLISECOND_US)
#define SLOWEST_LOOK_US (250 * MT_MILLISECOND_US)

enum { MOST_NAMED = 5 };

static void add_line(mt_buf *text, const char *line) {
    mt_text_add_printable(text, line);
    mt_buf_add_text(text, "\n");
}

static void describe_submission(const struct mt_run *run, size_t first_def, mt_buf *text) {
    const struct mt_workload *workload = run->workload;
    size_t defs = workload->defs.count - first_def;
    uint32_t tasks = defs > 0 ? workload->task_count - workload->defs.at[first_def].first_task : 0;
    mt_buf_printf(text, "added %u task%s", tasks, mt_plural(tasks));
    for (size_t i = 0; i < MT_MIN(defs, MOST_NAMED); i++)
        mt_buf_printf(text, "%s%s", i == 0 ? ": " : ", ", workload->defs.at[first_def + i].id);
    if (defs > MOST_NAMED)
        mt_buf_printf(text, " ... %s", MT_LAST(workload->defs).id);
    mt_buf_add_text(text, "\n");
    mt_strings warnings = mt_advice_on_misfits(run, first_def);
    MT_EACH (warning, warnings)
        add_line(text, *warning);
    mt_strings_release(&warnings);
    if (run->wants_cancel || mt_sched_is_stopping(run->sched))
        add_line(text, "warning: the run is stopping; they start when it is continued");
}

/* An attempt of a task may mean to submit the same several times. The nth time is a repeat only if
 * an earlier attempt had one too. */
static bool submit(struct mt_run *run, const char *name, struct mt_reader body, mt_buf *text,
                   struct mt_error *error) {
    struct mt_steering *steering = &run->steering;
    if (run->options->replay_scale > 0)
        return mt_fail(error, "the run is a --replay, which would only sleep for these tasks");
    uint64_t token = mt_get_fixed(&body, 8), attempt = mt_get_uint(&body);
    uint64_t series = mt_hash_pair(token, attempt);
    uint32_t earlier = mt_map_get(&steering->repeats, series);
    token = earlier == MT_NONE ? token : mt_hash_pair(token, earlier);
    bool was_granted = mt_map_get(&steering->granted, mt_hash_text(name)) != MT_NONE;
    size_t first_def = run->workload->defs.count;
    int64_t now_us = mt_run_time_us(run);
    if (was_granted || mt_session_has_submission(run->session, body, token, attempt)) {
        add_line(text, "the run has these tasks already, from an earlier attempt to submit them");
    } else if (mt_session_submit(run->session, body, token, now_us,
                                 mt_recorder_buffer(run->recorder), error)) {
        mt_sched_admit(run->sched, now_us);
        describe_submission(run, first_def, text);
    } else {
        return false;
    }
    if (!was_granted)
        mt_map_put(&steering->repeats, series, earlier == MT_NONE ? 1 : earlier + 1);
    mt_map_put(&steering->granted, mt_hash_text(name), 0);
    return true;
}

static bool cancel_tasks(struct mt_run *run, struct mt_reader body, mt_buf *text,
                         struct mt_error *error) {
    MT_VEC(struct mt_span) spans = {0};
    bool valid = true;
    while (valid && body.left > 0 && !body.bad) {
        MT_PUSH(spans, (struct mt_span){0});
        valid = mt_workload_find(run->workload, mt_get_text(&body), &MT_LAST(spans), error) ||
                mt_fail_in(error, "nothing was cancelled: ");
    }
    if (valid) {
        uint32_t cancelled = mt_sched_cancel(run->sched, spans.at, spans.count);
        mt_buf_printf(text, "cancelled %u task%s", cancelled, mt_plural(cancelled));
        add_line(text, cancelled == 0 ? ": those named have already ended" : "");
    }
    MT_RELEASE(spans);
    return valid;
}

static bool explain(struct mt_run *run, struct mt_reader body, mt_buf *text,
                    struct mt_error *error) {
    struct mt_span span;
    if (!mt_workload_find(run->workload, mt_get_text(&body), &span, error))
        return false;
    if (span.count > 0)
        mt_sched_explain(run->sched, span.first_task, text);
    return true;
}

static bool serve(struct mt_run *run, struct mt_request *request, struct mt_error *error) {
    struct mt_reader body = mt_reader_of(request->body.at, request->body.count);
    mt_buf *text = &request->answer.text;
    if (request->flaw)
        return mt_fail(error, "%s; nothing was done", request->flaw);
    if (run->phase != MT_RUN_RUNNING)
        return mt_fail(error, "the run has just ended; nothing was done");
    switch (request->kind) {
    case MT_REQUEST_SUBMIT:
        return submit(run, request->name, body, text, error);
    case MT_REQUEST_CANCEL_TASKS:
        return cancel_tasks(run, body, text, error);
    case MT_REQUEST_CANCEL_RUN:
        add_line(text, "the run is stopping; the command that started it continues it");
        return run->wants_cancel = true;
    case MT_REQUEST_EXPLAIN:
        return explain(run, body, text, error);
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
    struct mt_run *run = context;
    mt_mailbox_take(run->run_dir, &run->steering.requests);
}

static void on_requests(void *context) {
    struct mt_run *run = context;
    struct mt_steering *steering = &run->steering;
    if (steering->requests.count == 0)
        return;
    MT_EACH (request, steering->requests) {
        struct mt_error error;
        if (!serve(run, request, &error))
            refuse(request, error.text);
    }
    if (run->phase == MT_RUN_RUNNING)
        mt_dispatch_actions(run);
    steering->mark = mt_recorder_mark(run->recorder);
    steering->next_look_us = steering->last_request_us = mt_now_us();
}

static void send_answers(void *context) {
    struct mt_run *run = context;
    mt_mailbox_answer(run->run_dir, &run->steering.requests);
}

static void on_answered(void *context) {
    (void)context;
}

static void answer_when_recorded(struct mt_run *run) {
    struct mt_steering *steering = &run->steering;
    int failure = mt_recorder_failure(run->recorder);
    /* The stop that a request brings about is recorded a step later than the rest. */
    if (!failure && !mt_recorder_has_synced(run->recorder, MT_MAX(steering->mark, run->final_mark)))
        return;
    MT_EACH (request, steering->requests)
        if (failure)
            refuse(request, "the run cannot write its journal, so it may forget this request");
    mt_worker_submit(steering->worker, send_answers, on_answered, run);
}

int64_t mt_steering_step(struct mt_run *run, int64_t now_us) {
    struct mt_steering *steering = &run->steering;
    if (!mt_worker_is_idle(steering->worker))
        return MT_NEVER;
    if (steering->requests.count > 0) {
        answer_when_recorded(run);
        return MT_NEVER;
    }
    if (run->phase != MT_RUN_RUNNING)
        return MT_NEVER;
    if (now_us >= steering->next_look_us) {
        int64_t quiet_us = now_us - steering->last_request_us;
        steering->next_look_us =
            now_us + MT_MIN(MT_MAX(quiet_us / 4, QUICKEST_LOOK_US), SLOWEST_LOOK_US);
        mt_worker_submit(steering->worker, take_requests, on_requests, run);
    }
    return steering->next_look_us;
}

bool mt_steering_is_idle(const struct mt_steering *steering) {
    return mt_worker_is_idle(steering->worker) && steering->requests.count == 0;
}

void mt_steering_release(struct mt_steering *steering) {
    bool is_idle = mt_worker_is_idle(steering->worker);
    mt_worker_destroy(steering->worker);
    if (is_idle)
        MT_RELEASE(steering->requests);
    mt_map_release(&steering->granted);
    mt_map_release(&steering->repeats);
}
