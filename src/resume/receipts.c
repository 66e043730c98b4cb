#include "resume/receipts.h"

#include <string.h>

void mt_receipts_add(struct mt_receipts *receipts, const struct mt_submission *submission) {
    mt_map_put(&receipts->offset_of_token, submission->token, (uint32_t)receipts->ids.count);
    struct mt_reader tasks = mt_reader_of(submission->tasks.at, submission->tasks.count);
    for (const char *id; (id = mt_next_submitted_id(&tasks));)
        mt_words_add(&receipts->ids, id);
    mt_words_add(&receipts->ids, "");
}

struct mt_words mt_receipt_of(const struct mt_receipts *receipts, uint64_t token) {
    uint32_t offset = mt_map_get(&receipts->offset_of_token, token);
    if (offset == MT_NONE)
        return (struct mt_words){0};
    struct mt_words ids = {(const char *)receipts->ids.at + offset, 0};
    while (ids.at[ids.size])
        ids.size += strlen(ids.at + ids.size) + 1;
    return ids;
}

void mt_receipts_release(struct mt_receipts *receipts) {
    mt_map_release(&receipts->offset_of_token);
    MT_RELEASE(receipts->ids);
}
