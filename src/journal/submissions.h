/* Stores the tasks that were added to a live run. Each submission is an encoded workload, cut into
 * pieces. A piece's record has the time, the token, the size of the whole, an offset, the bytes
 * from there, and the sender.
 *
 * A definition holds until a later submission has the same id, or a removal names it. */
#ifndef MT_JOURNAL_SUBMISSIONS_H
#define MT_JOURNAL_SUBMISSIONS_H

#include "journal/history.h"

/* Journals store these values. */
enum mt_sender_kind {
    MT_SENT_UNKNOWN, /* it was recorded without its sender */
    MT_SENT_FROM_OUTSIDE,
    MT_SENT_BY_TASK,
    MT_SENT_REMOVAL,  /* in place of tasks it has the hashes of ids, 8 bytes each */
    MT_SENT_ATTACHED, /* by a client that waits for the tasks, and sends them again if need be */
};

struct mt_sender {
    enum mt_sender_kind kind;
    uint64_t key, element; /* of the task: see model/identity.h */
    uint64_t round;        /* differs each time that the task starts from its beginning */
};

struct mt_submission {
    uint64_t token; /* equal for repeats of one request */
    int64_t time_us;
    mt_buf tasks;
    struct mt_sender sender;
};

typedef MT_VEC(struct mt_submission) mt_submissions;

void mt_put_submission(mt_buf *out, const struct mt_submission *submission);
/* Adds the body of one record to a submission that starts zeroed. True once that is whole. */
bool mt_submission_add_piece(struct mt_submission *next, struct mt_reader body);
/* Returns those that are whole, oldest first, each with only the definitions that still hold.
 * Attached ones are left out, unless another depends on them. */
mt_submissions mt_submissions_of(const struct mt_history *history, bool keeps_attached);
void mt_submissions_release(mt_submissions *submissions);

/* Steps through encoded tasks, and returns the id of the next definition, or NULL at the end. */
const char *mt_next_submitted_id(struct mt_reader *tasks);

#endif
