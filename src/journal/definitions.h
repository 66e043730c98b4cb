/* Writes definitions to the journal: a record for each, and then its elements and its edges. */
#ifndef MT_JOURNAL_DEFINITIONS_H
#define MT_JOURNAL_DEFINITIONS_H

#include "journal/writer.h"
#include "model/identity.h"

/* Writes the resolved definitions from `first_def` on. */
void mt_put_definitions(struct mt_new_journal *journal, const struct mt_identities *identities,
                        uint32_t first_def);

#endif
