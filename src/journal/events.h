/* Turns the core's state into journal records. The live run and the simulator both use this. */
#ifndef MT_JOURNAL_EVENTS_H
#define MT_JOURNAL_EVENTS_H

#include "journal/records.h"
#include "model/identity.h"
#include "sched/sched.h"

/* Returns a record of the attempt that runs on a booking. The caller adds its sites and its end. */
struct mt_attempt_record mt_attempt_on(const struct mt_identities *identities,
                                       const struct mt_sched *sched, uint32_t booking,
                                       uint32_t session);
/* Adds the task's state and counts as they are now. */
void mt_attempt_add_standing(const struct mt_sched *sched, struct mt_attempt_record *record);
#define MT_CANCELLED_REASON "cancelled with mtsched cancel"
void mt_put_cancelled(mt_buf *out, const struct mt_action *action);
void mt_put_skipped(mt_buf *out, const struct mt_sched *sched, const struct mt_action *action);

/* Does mt_sched_raise_limit for an attempt that has ended, and adds what comes of it to the
 * record's reason. Returns that new reason, for free(), or NULL if the reason is as it was. */
char *mt_attempt_raise_limit(struct mt_sched *sched, struct mt_unsettled *attempt,
                             struct mt_attempt_record *record);

#endif
