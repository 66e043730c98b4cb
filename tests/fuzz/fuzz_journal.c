/* Any bytes as a journal: read it, ask it everything, and resume from it. Each input is tried as
 * it is, and again with its checksums repaired, so that mutations reach the decoders. */
#include "base/text.h"
#include "fuzz.h"
#include "journal/history_items.h"
#include "journal/submissions.h"
#include "model/columns.h"
#include "report/task_text.h"
#include "session.h"

#include <string.h>

enum { HEAD_BYTES = 5, CRC_BYTES = 4, MOST_ASKED = 24, MOST_TASKS_FOR_TEXT = 1000 };

static mt_buf with_repaired_checksums(struct mt_reader in) {
    mt_buf out = {0};
    while (in.left > 0) {
        struct mt_reader record = in;
        uint64_t head = mt_get_fixed(&record, HEAD_BYTES);
        size_t length = head >> 16, step = 1;
        if ((head & 0xff) == 0xff && length + CRC_BYTES <= record.left) {
            size_t begun_at = mt_record_begin(&out, (enum mt_record_type)(head >> 8 & 0xff));
            mt_buf_add(&out, record.at, length);
            mt_record_end(&out, begun_at);
            step = HEAD_BYTES + length + CRC_BYTES;
        } else {
            MT_PUSH(out, *in.at);
        }
        in = mt_reader_of(in.at + step, in.left - step);
    }
    return out;
}

static void ask_about_sweeps(const struct mt_history *history, uint32_t task) {
    enum { MOST_JOINED = 1 << 20 }; /* a join takes memory for each task that the journal claims */
    const struct mt_past_def *def = mt_history_def_of(history, task);
    if (!def)
        return;
    mt_buf text = {0};
    mt_array_add_columns(&text, def->array, task - def->record.first_task);
    if (def->array)
        mt_array_add_item_text(&text, def->array, task - def->record.first_task);
    MT_RELEASE(text);
    for (size_t end, i = mt_history_edges_into(history, def->record.def, &end);
         i < end && history->task_count <= MOST_JOINED; i++) {
        struct mt_partners partners = mt_history_awaited(history, &history->edges.at[i], task);
        MT_ASSERT(partners.count == 0 ||
                  mt_partner_at(partners, partners.count - 1) < history->task_count);
    }
}

static void ask_for_text(const struct mt_history *history, uint32_t task) {
    struct mt_task_text text = {0};
    struct mt_named named = {0};
    struct mt_error error;
    /* A search by item may visit every element that the journal claims. */
    if (history->task_count > MOST_TASKS_FOR_TEXT)
        return;
    mt_task_text_read(&text, history, task);
    const char *command = mt_task_text_command(&text);
    MT_ASSERT(!command || (!mt_text_has_control(command) && mt_text_is_utf8(command)));
    mt_history_find_named(history, mt_task_text_label(&text), &named, &error);
    mt_named_release(&named);
    mt_task_text_release(&text);
}

static void ask_about(const struct mt_history *history, uint32_t task) {
    mt_buf id = {0};
    struct mt_span span;
    struct mt_error error;
    struct mt_attempt_record attempt = mt_history_task(history, task);
    MT_ASSERT(attempt.state < MT_STATE_COUNT);
    mt_history_usage(history, task);
    ask_about_sweeps(history, task);
    mt_buf_add_text(&id, attempt.reason ? attempt.reason : "");
    while (attempt.sites.left > 0)
        mt_get_site(&attempt.sites);
    if (mt_history_find(history, mt_history_task_id(history, task, &id), &span, &error))
        MT_ASSERT(span.first_task + span.count <= history->task_count);
    MT_RELEASE(id);
    ask_for_text(history, task);
}

static void examine(struct mt_reader journal) {
    struct mt_error error;
    struct mt_history *history = mt_history_parse(journal, &error);
    if (!history)
        return;
    uint32_t counts[MT_STATE_COUNT];
    uint64_t total = 0;
    mt_history_count(history, counts);
    for (int state = 0; state < MT_STATE_COUNT; state++)
        total += counts[state];
    MT_ASSERT(total == history->task_count);
    for (uint32_t task = 0; task < MT_MIN(history->task_count, MOST_ASKED); task++)
        ask_about(history, task);
    MT_EACH (def, history->defs)
        if (def->record.task_count > 0)
            ask_about(history, def->record.first_task + def->record.task_count - 1);
    mt_submissions submissions = mt_submissions_of(history, false);
    mt_submissions_release(&submissions);
    mt_buf next = fuzz_session(fuzz_journal_jobs(), history, journal.left % 2, 3);
    fuzz_require_intact(&next);
    MT_RELEASE(next);
    mt_history_destroy(history);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    mt_buf repaired = with_repaired_checksums(mt_reader_of(data, size));
    examine(mt_reader_of(data, size));
    if (size > 0 && memcmp(repaired.at, data, size) != 0)
        examine(mt_reader_of(repaired.at, repaired.count));
    MT_RELEASE(repaired);
    return 0;
}
