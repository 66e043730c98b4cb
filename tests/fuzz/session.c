#include "session.h"

#include "base/text.h"
#include "formats/formats.h"
#include "journal/events.h"
#include "journal/submissions.h"
#include "model/encoding.h"
#include "model/task_files.h"
#include "os/files.h"
#include "policies/policies.h"
#include "resume/session.h"

#include <string.h>

enum { MOST_TASKS = 200 };

/* The linker sends the readers here (--wrap), so that "items_from" opens no file. */
bool __wrap_mt_read_text_file(const char *path, mt_buf *content, struct mt_error *error);
bool __wrap_mt_read_text_file(const char *path, mt_buf *content, struct mt_error *error) {
    mt_buf_add_text(content, path);
    return mt_text_decode(content, error);
}

bool fuzz_decode(struct mt_reader bytes, mt_buf *text) {
    struct mt_error error;
    mt_buf_add(text, bytes.at, bytes.left);
    return mt_text_decode(text, &error);
}

struct mt_pool *fuzz_pool(void) {
    struct mt_pool *pool = mt_pool_create(MT_SLOTS_BIAS);
    mt_pool_add_shared(pool, (struct mt_need){1, 2});
    for (uint32_t host = 0; host < 2; host++) {
        mt_pool_add_host(pool,
                         &(struct mt_host_spec){"h", 1 << 30, 2, &(struct mt_need){0, 2}, 1, 0});
        for (uint32_t slots = 1; slots <= 2; slots++)
            mt_pool_add_agent(pool, &(struct mt_agent_spec){host, "default", slots, 1});
    }
    return pool;
}

static void end_one(struct mt_sched *sched, const struct mt_session *session, int64_t now_us,
                    mt_buf *journal) {
    uint32_t booking = mt_sched_live_bookings(sched)->at[0];
    struct mt_attempt_record attempt =
        mt_attempt_on(session->identities, sched, booking, session->number);
    attempt.outcome = attempt.task % 3 == 2 ? MT_OUTCOME_FAILED : MT_OUTCOME_SUCCEEDED;
    attempt.cause = mt_cause_of(attempt.outcome, MT_CAUSE_NONE, 1, 0);
    attempt.end_us = now_us;
    struct mt_file_lister lister = {.start_dir = "/work", .env = {"HOME=/h", sizeof "HOME=/h"}};
    struct mt_instance instance =
        mt_instance_of(mt_sched_def_of(sched, attempt.task), attempt.task, 1);
    const struct mt_task_files *files = mt_list_files(&lister, &instance);
    MT_EACH (file, files->list)
        MT_ASSERT(file->path < files->paths.count &&
                  (file == files->list.at || file[-1].key < file->key));
    mt_file_lister_release(&lister);
    mt_put_attempt(journal, MT_RECORD_START, &attempt);
    mt_sched_task_ended(sched, now_us, booking, attempt.outcome);
    mt_attempt_add_standing(sched, &attempt);
    mt_put_attempt(journal, MT_RECORD_END, &attempt);
}

static mt_buf run(struct mt_session *session, uint32_t most_ends) {
    struct mt_pool *pool = fuzz_pool();
    struct mt_sched *sched =
        mt_sched_create(session->identities->workload, pool,
                        &(struct mt_sched_options){.policy = &mt_policy_blevel,
                                                   .dispatch = MT_DISPATCH_AUTO,
                                                   .backfill = true,
                                                   .deadline_us = MT_NEVER});
    struct mt_new_journal journal = {.fd = -1};
    mt_journal_put_header(&journal.pending);
    mt_session_begin(session, sched, &journal);
    int64_t now_us = session->began_us;
    mt_sched_admit(sched, now_us);
    for (uint32_t ends = 0; ends < most_ends; ends++) {
        struct mt_error error;
        mt_sched_round(sched, now_us);
        MT_ASSERT(mt_sched_check(sched, &error));
        if (mt_sched_live_bookings(sched)->count == 0)
            break;
        end_one(sched, session, ++now_us, &journal.pending);
    }
    if (journal.failure) /* it was large, and part of it was spilled */
        journal.pending.count = 0;
    mt_sched_destroy(sched);
    mt_pool_destroy(pool);
    return journal.pending;
}

static uint64_t count_with_submitted(const struct mt_workload *workload,
                                     const struct mt_history *history) {
    struct mt_error unused;
    struct mt_workload *submitted = mt_workload_create("");
    mt_submissions submissions = mt_submissions_of(history, false);
    MT_EACH (submission, submissions)
        mt_workload_decode(submitted, mt_reader_of(submission->tasks.at, submission->tasks.count),
                           NULL, &unused);
    uint64_t count = (uint64_t)workload->task_count + submitted->task_count;
    mt_submissions_release(&submissions);
    mt_workload_destroy(submitted);
    return count;
}

mt_buf fuzz_session(struct mt_reader jobs, const struct mt_history *history, bool is_restart,
                    uint32_t most_ends) {
    mt_buf text = {0}, journal = {0};
    struct mt_error error;
    struct mt_workload *workload = NULL;
    if (fuzz_decode(jobs, &text))
        workload =
            mt_workload_parse("jobs", mt_buf_text(&text), &(struct mt_read_options){0}, &error);
    if (workload && count_with_submitted(workload, history) <= MOST_TASKS) {
        struct mt_session_request request = {.source = "/jobs.json",
                                             .wishes.rerun = &(mt_strings){0},
                                             .wishes.is_restart = is_restart};
        struct mt_session *session = mt_session_open(workload, history, &request, &error);
        if (session)
            journal = run(session, most_ends);
        mt_session_destroy(session);
    }
    mt_workload_destroy(workload);
    MT_RELEASE(text);
    return journal;
}

void fuzz_require_intact(const mt_buf *journal) {
    struct mt_error error;
    struct mt_history *history =
        mt_history_parse(mt_reader_of(journal->at, journal->count), &error);
    MT_ASSERT(history && history->damaged_bytes == 0 && !history->has_cut_tail);
    mt_history_destroy(history);
}

struct mt_reader fuzz_journal_jobs(void) {
    static const char jobs[] =
        "[\"x\",\"x\",{\"id\":\"r\",\"array\":\"1,5-9:2\",\"retries\":1},"
        "{\"id\":\"i\",\"items\":[\"p\",\"q\",\"p\"],\"after_any\":\"r\"},"
        "{\"id\":\"e\",\"items\":[1,2,3],\"after_each\":\"i\"},{\"id\":\"m\",\"after\":\"r.5\"},"
        "{\"id\":\"t\",\"items_from\":\"n,x\\np,1\\np,2\\n\",\"command\":\"{item.n}\"},"
        "{\"id\":\"p\",\"product\":{\"s\":{\"from\":\"n,y\\np,1\\n\"},\"r\":\"1-2\"},"
        "\"command\":\"{item.n}\",\"after_each\":{\"id\":\"t\",\"on\":\"n\"}}]";
    return mt_reader_of(jobs, strlen(jobs));
}
