/* Holds all that mtsched knows of journals in format 1, which version 0.1.0 wrote.
 *
 * Such a journal is translated in memory whenever it is read. The file itself is replaced only as
 * every session replaces it, by renaming a whole new journal, so a kill loses nothing.
 *
 * Two steps need the workload, and so happen in a session. Format 1 hashed commands differently, so
 * a definition keeps its old content hash until it is edited. Its results have no dependency
 * stamps, so each is judged once, by the sessions in which it and its dependencies ran. */
#ifndef MT_JOURNAL_MIGRATION_H
#define MT_JOURNAL_MIGRATION_H

#include "journal/history.h"
#include "model/identity.h"

/* Returns false if the journal needs no translation. Its first line and any damage are copied. */
bool mt_migrate(struct mt_reader journal, size_t header_size, mt_buf *out);

void mt_inherit_identities(struct mt_identities *identities, const struct mt_history *history);
/* Whether all of these encoded tasks were submitted while the journal was in format 1. The token
 * that identifies a repeated submission cannot tell, since it was a hash of the old encoding.
 * Tasks without an id count only for a retry, since another task may submit equal ones. */
bool mt_were_submitted_before_migration(const struct mt_identities *identities,
                                        struct mt_reader tasks, bool is_retry);

struct mt_unstamped *mt_unstamped_create(const struct mt_identities *identities,
                                         const struct mt_history *history);
void mt_unstamped_destroy(struct mt_unstamped *unstamped);
/* The array has lost an element since the last session, so what waits for all of it is out of date.
 */
void mt_unstamped_note_removal(struct mt_unstamped *unstamped, uint32_t def);
/* Judges an attempt that has MT_NO_STAMP, and may change its generation. All that its task waits
 * for must have been judged. `retired` is NULL unless the attempt is a retired one. */
bool mt_unstamped_is_up_to_date(struct mt_unstamped *unstamped, uint32_t def, uint32_t task,
                                struct mt_attempt_record *attempt,
                                const struct mt_retired *retired);

#endif
