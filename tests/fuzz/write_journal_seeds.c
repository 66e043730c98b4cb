/* Writes the journals of a first and a second session to the two paths given. */
#include "base/hash.h"
#include "formats/formats.h"
#include "journal/submissions.h"
#include "journal/withdrawals.h"
#include "model/encoding.h"
#include "os/files.h"
#include "session.h"

static void put_submission(mt_buf *out) {
    char jobs[] =
        "[{\"id\":\"s\",\"command\":\"echo {item}\",\"items\":[1],\"after\":\"m\",\"cwd\":\"d\","
        "\"env\":{\"A\":1},\"resources\":{\"r\":1},\"estimate\":{\"h\":1},\"launch\":\"each\","
        "\"procs\":2},{\"id\":\"v\",\"command\":[\"x\"],\"array\":\"01-02\",\"pipe_forward\":{"
        "\"A\":\"a\"}},{\"id\":\"u\",\"product\":{\"n\":[\"p\"],\"k\":\"1-2\"},"
        "\"after_each\":{\"id\":\"p\",\"on\":\"n\"}}]";
    struct mt_error error;
    struct mt_workload *batch =
        mt_workload_parse("more", jobs, &(struct mt_read_options){0}, &error);
    struct mt_submission submission = {
        .token = 1, .time_us = 4, .sender = {MT_SENT_BY_TASK, mt_hash_text("r"), 1, 2}};
    MT_ASSERT(batch);
    mt_workload_encode(&submission.tasks, batch);
    mt_put_submission(out, &submission);
    MT_RELEASE(submission.tasks);
    mt_workload_destroy(batch);
}

static void put_revision(mt_buf *out) {
    struct mt_submission removal = {.time_us = 4, .sender.kind = MT_SENT_REMOVAL};
    mt_put_withdrawn(out, (struct mt_span){1, 1, 1});
    mt_put_fixed(&removal.tasks, 1, sizeof(uint64_t));
    mt_put_submission(out, &removal);
    mt_put_moved(out, (struct mt_move){1, 9, 1});
    mt_put_revised(out);
    MT_RELEASE(removal.tasks);
}

int main(int argc, char **argv) {
    mt_buf journal = {0};
    bool written = argc == 3;
    for (uint32_t session = 1; written && session <= 2; session++) {
        struct mt_error error;
        struct mt_history *history =
            mt_history_parse(mt_reader_of(journal.at, journal.count), &error);
        mt_buf next = fuzz_session(fuzz_journal_jobs(), history, false, 6);
        mt_put_agent(&next, &(struct mt_agent_record){session, 1, 4, "h", "default", 0});
        mt_put_attempt(&next, session == 1 ? MT_RECORD_START : MT_RECORD_EARLIER,
                       &(struct mt_attempt_record){.task = 7, .session = session, .first_part = 1});
        mt_put_retired(&next, &(struct mt_attempt_record){.session = 1, .state = MT_SUCCEEDED},
                       &(struct mt_origin){2, 3, 4, 5, 6, 7, 8, true});
        mt_put_usage(&next, (struct mt_usage_record){1, {5, 6}});
        mt_put_mark(&next, &(struct mt_mark_record){11, 2, MT_SKIPPED, "why"});
        mt_put_mark(&next, &(struct mt_mark_record){8, 2, MT_CANCELLED, "why"});
        mt_put_pause(&next, (struct mt_pause_record){7, 3, true});
        if (session == 2) {
            put_submission(&next);
            put_revision(&next);
        }
        mt_put_grown(&next, (struct mt_grown_record){.def = 2, .task_count = 9});
        if (session == 2)
            mt_put_grown(&next, (struct mt_grown_record){40, 1, 900, 3});
        mt_put_note(&next, 5, "note");
        mt_put_stop(&next, &(struct mt_stop_record){MT_STOP_SIGNAL, 20, 6});
        written = mt_write_file(argv[session], next.at, next.count);
        mt_history_destroy(history);
        MT_RELEASE(journal);
        journal = next;
    }
    MT_RELEASE(journal);
    return !written;
}
