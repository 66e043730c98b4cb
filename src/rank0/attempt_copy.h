/* Copies an attempt's record, which only borrows its sites, stamps and reason, so that it can be
 * kept. */
#ifndef MT_RANK0_ATTEMPT_COPY_H
#define MT_RANK0_ATTEMPT_COPY_H

#include "journal/records.h"

#include <string.h>

/* The copy is one block that includes those three. The caller frees it. */
static inline struct mt_attempt_record *mt_attempt_copy(const struct mt_attempt_record *attempt) {
    size_t reason_bytes = attempt->reason ? strlen(attempt->reason) + 1 : 0;
    struct mt_attempt_record *copy =
        mt_alloc(1, sizeof *copy + attempt->sites.left + attempt->stamps.left + reason_bytes);
    char *room = (char *)(copy + 1);
    *copy = *attempt;
    if (attempt->stamps.left > 0)
        copy->stamps.at = memcpy(room, attempt->stamps.at, attempt->stamps.left);
    room += attempt->stamps.left;
    if (attempt->sites.left > 0)
        copy->sites.at = memcpy(room, attempt->sites.at, attempt->sites.left);
    if (attempt->reason)
        copy->reason = memcpy(room + attempt->sites.left, attempt->reason, reason_bytes);
    return copy;
}

#endif
