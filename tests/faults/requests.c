/* Stands in for the request files, with a user who submits and cancels. */
#include "api/mailbox.h"
#include "model/encoding.h"
#include "simulation.h"

#include <stdlib.h>

enum { SUBMISSION_TOKEN = 7 };

static mt_requests posted;
static uint32_t request_count;

void requests_reset(void) {
    posted.count = 0;
}

static void add_submission(mt_buf *body) {
    struct mt_error error;
    char *rest = mt_format("[%s", mt_buf_text(&scenario.jobs) + scenario.unsubmitted_at);
    struct mt_workload *tasks =
        mt_workload_parse("more.json", rest, &(struct mt_read_options){0}, &error);
    expect(tasks, "%s", error.text);
    /* It is always the same token from a new attempt, so the run must take the tasks only once. */
    mt_put_fixed(body, SUBMISSION_TOKEN, 8);
    mt_put_uint(body, request_count);
    mt_workload_encode(body, tasks);
    mt_workload_destroy(tasks);
    free(rest);
}

void request_as_task(const char *id, uint32_t attempt, char *jobs, uint32_t number) {
    struct mt_error error;
    struct mt_workload *tasks =
        mt_workload_parse("more.json", jobs, &(struct mt_read_options){0}, &error);
    expect(tasks, "%s", error.text);
    struct mt_request request = {.name = mt_format("%u", number),
                                 .kind = MT_REQUEST_SUBMIT_AS_TASK};
    mt_put_text(&request.body, id);
    mt_put_fixed(&request.body, number, 8);
    mt_put_uint(&request.body, attempt);
    mt_workload_encode(&request.body, tasks);
    mt_workload_destroy(tasks);
    MT_PUSH(posted, request);
}

/* A request's name starts with the task that it cancels. */
void request_something(void) {
    const struct mt_workload *workload = truth_workload();
    if (!workload || workload->task_count == 0 || scenario.is_calm || scenario.has_submitters)
        return;
    uint32_t task = below(workload->task_count);
    struct mt_request request = {.name = mt_format("%u-%u", task, request_count++),
                                 .kind = MT_REQUEST_EXPLAIN};
    if (scenario.unsubmitted_at > 0 && below(2)) {
        request.kind = MT_REQUEST_SUBMIT;
        add_submission(&request.body);
    } else {
        if (scenario.may_cancel)
            request.kind = below(8) ? MT_REQUEST_CANCEL_TASKS : MT_REQUEST_CANCEL_RUN;
        mt_buf id = {0};
        mt_def_add_task_id(&id, &workload->defs.at[mt_workload_def_of(workload, task)], task);
        mt_put_text(&request.body, mt_buf_text(&id));
        MT_RELEASE(id);
    }
    MT_PUSH(posted, request);
}

void mt_mailbox_open(const char *run_dir) {
    (void)run_dir;
}

void mt_mailbox_take(const char *run_dir, mt_requests *requests) {
    (void)run_dir;
    MT_EACH (request, posted)
        MT_PUSH(*requests, *request);
    posted.count = 0;
}

void mt_mailbox_answer(const char *run_dir, mt_requests *requests) {
    (void)run_dir;
    MT_EACH (request, *requests) {
        if (!request->answer.is_refusal && request->kind == MT_REQUEST_SUBMIT)
            truth_submission_granted();
        if (!request->answer.is_refusal && request->kind == MT_REQUEST_SUBMIT_AS_TASK)
            submitters_granted((uint32_t)strtoul(request->name, NULL, 10), truth_workload());
        if (!request->answer.is_refusal && request->kind == MT_REQUEST_CANCEL_TASKS)
            truth_cancel_granted((uint32_t)strtoul(request->name, NULL, 10));
    }
    requests->count = 0;
}
