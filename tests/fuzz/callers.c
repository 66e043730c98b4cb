#include "callers.h"

#include "formats/formats.h"
#include "policies/policies.h"
#include "rank0/callers.h"
#include "rank0/lenders.h"
#include "resume/revisions.h"
#include "session.h"

/* These stand in for rank0/clients.c and lenders.c. */
static struct mt_service service;
static mt_buf replies;

void mt_clients_add_service(struct mt_clients *clients, struct mt_service added) {
    (void)clients;
    service = added;
}

mt_buf *mt_client_reply(struct mt_client *client, uint8_t kind, uint32_t request) {
    (void)client, (void)kind, (void)request;
    replies.count = 0;
    return &replies;
}

mt_buf *mt_client_answer(struct mt_client *client, uint8_t kind, uint32_t request, unsigned flags) {
    (void)flags;
    return mt_client_reply(client, kind, request);
}

void mt_client_refuse(struct mt_client *client, uint32_t request, enum mt_refusal cause,
                      const char *details) {
    (void)client, (void)request, (void)details;
    MT_ASSERT(cause == MT_REFUSED_MALFORMED);
}

uint32_t mt_task_of_client(const struct mt_run_context *run, const struct mt_client *client) {
    (void)run, (void)client;
    return MT_NONE;
}

static void end_one(const struct mt_run_context *run, int64_t now_us) {
    const mt_ids *live = mt_sched_live_bookings(run->sched);
    if (live->count == 0)
        return;
    uint32_t task = mt_sched_booking(run->sched, live->at[0])->task;
    mt_sched_task_ended(run->sched, now_us, live->at[0], MT_OUTCOME_SUCCEEDED);
    mt_call_table_end(run->calls, task, 1, mt_sched_task(run->sched, task).state, NULL);
}

static void serve(const struct mt_run_context *run, struct mt_reader stream) {
    struct mt_roster roster = {0};
    struct mt_callers *callers = mt_callers_create(run, &roster, NULL);
    struct mt_client clients[] = {{.serial = 1}, {.serial = 2}};
    bool is_second = false;
    for (struct mt_frame frame; mt_api_next(&stream, &frame) == MT_FRAME_WHOLE;) {
        if (frame.kind == 0)
            is_second = !is_second;
        else if (!service.on_request(service.context, &clients[is_second], frame))
            end_one(run, mt_run_time_us(run));
        struct mt_error error;
        mt_sched_round(run->sched, mt_run_time_us(run));
        MT_ASSERT(mt_sched_check(run->sched, &error));
    }
    for (size_t i = 0; i < MT_COUNT_OF(clients); i++)
        service.on_gone(service.context, &clients[i]);
    MT_ASSERT(run->calls->calls.count == 0);
    mt_callers_destroy(callers);
    MT_RELEASE(replies);
}

static void compare(const mt_buf *journal, const struct mt_workload *workload) {
    struct mt_error error;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(journal->at, journal->count), &error);
    MT_ASSERT(history && history->damaged_bytes == 0);
    uint32_t defs = 0, tasks = 0;
    MT_EACH (def, workload->defs) {
        if (def->is_withdrawn)
            continue;
        const struct mt_past_def *past = mt_history_def(history, defs++);
        MT_ASSERT(past && past->record.first_task == tasks &&
                  past->record.task_count == def->task_count);
        tasks += def->task_count;
    }
    MT_ASSERT(history->defs.count == defs && history->task_count == tasks);
    mt_history_destroy(history);
}

void fuzz_callers(struct mt_reader stream) {
    struct mt_error error;
    char jobs[] = "[\"true\"]";
    struct mt_call_table calls = {0};
    struct mt_run_options options = {0};
    struct mt_run_context run = {
        .options = &options,
        .workload = mt_workload_parse("jobs", jobs, &(struct mt_read_options){0}, &error),
        .pool = fuzz_pool(),
        .calls = &calls,
        .clock_offset_us = -mt_now_us()};
    struct mt_history *history = mt_history_empty();
    mt_strings none = {0};
    struct mt_session_request request = {.source = "/jobs.json", .wishes.rerun = &none};
    run.session = mt_session_open(run.workload, history, &request, &error);
    run.sched = mt_sched_create(run.workload, run.pool,
                                &(struct mt_sched_options){.policy = &mt_policy_blevel,
                                                           .dispatch = MT_DISPATCH_PULL,
                                                           .deadline_us = MT_NEVER});
    struct mt_new_journal journal = {.fd = -1};
    mt_journal_put_header(&journal.pending);
    mt_session_begin(run.session, run.sched, &journal);
    mt_sched_admit(run.sched, 0);
    mt_revisions_attach(run.session->revisions, &journal.pending, (struct mt_revision_listener){0});
    serve(&run, stream);
    compare(&journal.pending, run.workload);
    MT_RELEASE(journal.pending);
    mt_call_table_release(&calls);
    mt_sched_destroy(run.sched);
    mt_session_destroy(run.session);
    mt_history_destroy(history);
    mt_pool_destroy(run.pool);
    mt_workload_destroy(run.workload);
}
