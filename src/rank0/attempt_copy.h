/* Copies an attempt's record, which only borrows its sites and reason, so that it can be kept. */
#ifndef MT_RANK0_ATTEMPT_COPY_H
#define MT_RANK0_ATTEMPT_COPY_H

#include "journal/records.h"

#include <string.h>

/* The copy is one block that includes the sites and the reason. The caller frees it. */
static inline struct mt_attempt_record *mt_attempt_copy(const struct mt_attempt_record *attempt) {
    size_t reason_bytes = attempt->reason ? strlen(attempt->reason) + 1 : 0;
    struct mt_attempt_record *copy = mt_alloc(1, sizeof *copy + attempt->sites.left + reason_bytes);
    char *room = (char *)(copy + 1);
    *copy = *attempt;
    if (attempt->sites.left > 0)
        copy->sites.at = memcpy(room, attempt->sites.at, attempt->sites.left);
    if (attempt->reason)
        copy->reason = memcpy(room + attempt->sites.left, attempt->reason, reason_bytes);
    return copy;
}

#endif
