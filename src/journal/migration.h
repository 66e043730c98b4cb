/* Runs that were begun before command strings became bash's and typed values were kept as typed.
 *
 * The same file gave other commands and items then, and so other identities. A definition that such
 * a run knows keeps the identity that it had there, until it is edited. */
#ifndef MT_JOURNAL_MIGRATION_H
#define MT_JOURNAL_MIGRATION_H

#include "journal/history.h"

/* Today's identities include this, so that none is taken for an earlier one: in a new run, changing
 * "1-100" to "001-100" is an edit, although both were once the same. */
enum { MT_IDENTITY_VERSION = 2 };

enum { MT_EARLIER_FORMS = 3 };

/* Replaces the contents of `out` with an encoding that the definition's command may have had, from
 * 0 to MT_EARLIER_FORMS - 1. False if that form does not apply to it. */
bool mt_earlier_command(mt_buf *out, const struct mt_workload *workload, uint32_t def, int form);
/* Like mt_array_item_keys, for the items as they were read then. */
uint64_t *mt_earlier_item_keys(const struct mt_workload *workload, uint32_t def);

#endif
