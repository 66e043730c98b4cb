/* Stores the tasks that were added to a live run. Each submission is an encoded workload, cut into
 * pieces. A piece's record has the time, the token, the size of the whole, an offset, and the bytes
 * from there. */
#ifndef MT_JOURNAL_SUBMISSIONS_H
#define MT_JOURNAL_SUBMISSIONS_H

#include "journal/history.h"

struct mt_submission {
    uint64_t token; /* equal for repeats of one request */
    int64_t time_us;
    mt_buf tasks;
};

typedef MT_VEC(struct mt_submission) mt_submissions;

void mt_put_submission(mt_buf *out, const struct mt_submission *submission);
/* Adds the body of one record to a submission that starts zeroed. True once that is whole. */
bool mt_submission_add_piece(struct mt_submission *next, struct mt_reader body);
/* Returns those that are whole, oldest first. */
mt_submissions mt_submissions_of(const struct mt_history *history);
void mt_submissions_release(mt_submissions *submissions);
/* Appends them to the job file's unresolved workload. A task of that file replaces a submitted one
 * of the same id. */
bool mt_submissions_restore(const mt_submissions *submissions, struct mt_workload *workload,
                            struct mt_error *error);

#endif
