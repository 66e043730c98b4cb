/* Remembers the ids that each submission's definitions have, by its token, so that a request that
 * is repeated adds nothing and gets the same answer. */
#ifndef MT_RESUME_RECEIPTS_H
#define MT_RESUME_RECEIPTS_H

#include "base/map.h"
#include "journal/submissions.h"
#include "model/command.h"

/* It starts zeroed. */
struct mt_receipts {
    struct mt_map offset_of_token;
    mt_buf ids; /* each submission's end with an empty one */
};

void mt_receipts_add(struct mt_receipts *receipts, const struct mt_submission *submission);
/* `at` is NULL for an unknown token. The ids are valid until the next is added. */
struct mt_words mt_receipt_of(const struct mt_receipts *receipts, uint64_t token);
void mt_receipts_release(struct mt_receipts *receipts);

#endif
