#include "journal/submissions.h"

#include "base/hash.h"
#include "model/encoding.h"

enum { PIECE_BYTES = 1 << 16 };

void mt_put_submission(mt_buf *out, const struct mt_submission *submission) {
    const mt_buf *tasks = &submission->tasks;
    for (size_t offset = 0; offset < tasks->count; offset += PIECE_BYTES) {
        size_t begun_at = mt_record_begin(out, MT_RECORD_SUBMISSION);
        mt_put_uint(out, (uint64_t)submission->time_us);
        mt_put_fixed(out, submission->token, 8);
        mt_put_uint(out, tasks->count);
        mt_put_uint(out, offset);
        mt_put_bytes(out, tasks->at + offset, MT_MIN(tasks->count - offset, PIECE_BYTES));
        mt_record_end(out, begun_at);
    }
}

bool mt_submission_add_piece(struct mt_submission *next, struct mt_reader in) {
    int64_t time_us = (int64_t)mt_get_uint(&in);
    uint64_t token = mt_get_fixed(&in, 8), size = mt_get_uint(&in), offset = mt_get_uint(&in);
    struct mt_reader piece = mt_get_bytes(&in);
    if (offset == 0) {
        next->token = token;
        next->time_us = time_us;
        next->tasks.count = 0;
    }
    if (in.bad || token != next->token || offset != next->tasks.count)
        return false;
    mt_buf_add(&next->tasks, piece.at, piece.left);
    return next->tasks.count == size;
}

mt_submissions mt_submissions_of(const struct mt_history *history) {
    mt_submissions whole = {0};
    struct mt_submission next = {0};
    MT_EACH (record, history->submitted) {
        if (mt_submission_add_piece(&next, *record)) {
            MT_PUSH(whole, next);
            next = (struct mt_submission){0};
        }
    }
    MT_RELEASE(next.tasks);
    return whole;
}

void mt_submissions_release(mt_submissions *submissions) {
    MT_EACH (submission, *submissions)
        MT_RELEASE(submission->tasks);
    MT_RELEASE(*submissions);
}

bool mt_submissions_restore(const mt_submissions *submissions, struct mt_workload *workload,
                            struct mt_error *error) {
    struct mt_map in_file = {0};
    MT_EACH (def, workload->defs)
        if (submissions->count > 0 && !def->is_anonymous)
            mt_map_put(&in_file, mt_hash_text(def->id), 0);
    bool valid = true;
    MT_EACH (submission, *submissions)
        valid = valid && mt_workload_decode(
                             workload, mt_reader_of(submission->tasks.at, submission->tasks.count),
                             &in_file, error);
    mt_map_release(&in_file);
    return valid;
}
