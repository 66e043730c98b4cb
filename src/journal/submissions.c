#include "journal/submissions.h"

#include "base/hash.h"
#include "model/command.h"
#include "model/encoding.h"

#include <string.h>

enum { PIECE_BYTES = 1 << 16, TAG_SENDER = 0 };

static void put_sender(mt_buf *out, struct mt_sender sender) {
    size_t begun_at = mt_field_begin(out, TAG_SENDER);
    mt_put_uint(out, sender.kind);
    mt_put_uint(out, sender.key);
    mt_put_uint(out, sender.element);
    mt_put_uint(out, sender.round);
    mt_field_end(out, begun_at);
}

static struct mt_sender get_sender(struct mt_reader fields) {
    struct mt_sender sender = {MT_SENT_UNKNOWN, 0, 0, 0};
    for (struct mt_field field; mt_next_field(&fields, &field);) {
        if (field.tag != TAG_SENDER)
            continue;
        sender.kind = (enum mt_sender_kind)mt_get_at_most(&field.value, MT_SENT_ATTACHED);
        sender.key = mt_get_uint(&field.value);
        sender.element = mt_get_uint(&field.value);
        sender.round = mt_get_uint(&field.value);
    }
    return sender;
}

void mt_put_submission(mt_buf *out, const struct mt_submission *submission) {
    const mt_buf *tasks = &submission->tasks;
    for (size_t offset = 0; offset < tasks->count; offset += PIECE_BYTES) {
        size_t begun_at = mt_record_begin(out, MT_RECORD_SUBMISSION);
        mt_put_uint(out, (uint64_t)submission->time_us);
        mt_put_fixed(out, submission->token, 8);
        mt_put_uint(out, tasks->count);
        mt_put_uint(out, offset);
        mt_put_bytes(out, tasks->at + offset, MT_MIN(tasks->count - offset, PIECE_BYTES));
        put_sender(out, submission->sender);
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
        next->sender = get_sender(in);
    }
    if (in.bad || token != next->token || offset != next->tasks.count)
        return false;
    mt_buf_add(&next->tasks, piece.at, piece.left);
    return next->tasks.count == size;
}

static const char *id_in(struct mt_field field) {
    struct mt_field first;
    bool has_id = field.tag == MT_FIELD_DEFINITION && mt_next_field(&field.value, &first) &&
                  first.tag == MT_KEY_ID;
    return has_id ? mt_field_text(first) : NULL;
}

const char *mt_next_submitted_id(struct mt_reader *tasks) {
    for (struct mt_field field; mt_next_field(tasks, &field);)
        if (id_in(field))
            return id_in(field);
    return NULL;
}

/* Leaves out the definitions whose ids are in `settled`, and adds the other ids to it. Returns
 * whether the submission is still needed. */
static bool drop_settled(struct mt_submission *submission, struct mt_map *settled) {
    struct mt_reader in = mt_reader_of(submission->tasks.at, submission->tasks.count);
    if (submission->sender.kind == MT_SENT_REMOVAL) {
        while (in.left >= sizeof(uint64_t))
            mt_map_put(settled, mt_get_fixed(&in, sizeof(uint64_t)), 0);
        return false;
    }
    mt_buf kept = {0};
    bool has_any = submission->sender.kind != MT_SENT_BY_TASK; /* the others have a token */
    for (struct mt_field field; mt_next_field(&in, &field);) {
        if (id_in(field) && mt_map_tally(settled, mt_hash_text(id_in(field))) > 0) {
            /* A task that sends the same again must get back what is missing. */
            submission->token = submission->sender.kind == MT_SENT_UNKNOWN ? 0 : submission->token;
            continue;
        }
        has_any |= field.tag == MT_FIELD_DEFINITION;
        mt_put_field(&kept, field.tag, field.value.at, field.value.left);
    }
    MT_RELEASE(submission->tasks);
    submission->tasks = kept;
    return has_any;
}

/* Adds the names that the submission's tasks wait for, also without the number of an element. */
static void note_needs(const struct mt_submission *submission, struct mt_map *needed) {
    struct mt_reader in = mt_reader_of(submission->tasks.at, submission->tasks.count);
    for (struct mt_field def, field; mt_next_field(&in, &def);) {
        while (def.tag == MT_FIELD_DEFINITION && mt_next_field(&def.value, &field)) {
            if (field.tag >= MT_KEY_COUNT || mt_job_keys[field.tag].type != MT_TYPE_EDGES)
                continue;
            const char *name = mt_get_text(&field.value), *dot = strrchr(name, '.');
            mt_map_put(needed, mt_hash_bytes(name, strlen(name)), 0);
            if (dot)
                mt_map_put(needed, mt_hash_bytes(name, (size_t)(dot - name)), 0);
        }
    }
}

static void drop_attached(mt_submissions *submissions) {
    size_t first = 0;
    while (first < submissions->count && submissions->at[first].sender.kind != MT_SENT_ATTACHED)
        first++;
    struct mt_map needed = {0};
    for (size_t i = submissions->count; i-- > first;) {
        struct mt_submission *submission = &submissions->at[i];
        struct mt_reader tasks = mt_reader_of(submission->tasks.at, submission->tasks.count);
        for (const char *id;
             submission->sender.kind == MT_SENT_ATTACHED && (id = mt_next_submitted_id(&tasks));)
            if (mt_map_get(&needed, mt_hash_bytes(id, strlen(id))) != MT_NONE)
                submission->sender.kind = MT_SENT_FROM_OUTSIDE;
        if (submission->sender.kind == MT_SENT_ATTACHED)
            MT_RELEASE(submission->tasks);
        else
            note_needs(submission, &needed);
    }
    mt_map_release(&needed);
}

static void drop_replaced(mt_submissions *submissions, bool keeps_attached) {
    struct mt_map settled = {0};
    for (size_t i = submissions->count; i-- > 0;)
        if (!drop_settled(&submissions->at[i], &settled))
            MT_RELEASE(submissions->at[i].tasks);
    if (!keeps_attached)
        drop_attached(submissions);
    size_t kept = 0;
    MT_EACH (submission, *submissions)
        if (submission->tasks.at)
            submissions->at[kept++] = *submission;
    submissions->count = kept;
    mt_map_release(&settled);
}

mt_submissions mt_submissions_of(const struct mt_history *history, bool keeps_attached) {
    mt_submissions whole = {0};
    struct mt_submission next = {0};
    MT_EACH (record, history->submitted) {
        if (mt_submission_add_piece(&next, *record)) {
            MT_PUSH(whole, next);
            next = (struct mt_submission){0};
        }
    }
    MT_RELEASE(next.tasks);
    drop_replaced(&whole, keeps_attached);
    return whole;
}

void mt_submissions_release(mt_submissions *submissions) {
    MT_EACH (submission, *submissions)
        MT_RELEASE(submission->tasks);
    MT_RELEASE(*submissions);
}
