/* After a handover, decides on the attempts that relays offer. One is adopted if its task is as it
 * was, is ready to run, and has no record of that attempt's end. Any other is ended by its relay.
 *
 * The end of a task that others waited for may not have reached the journal, and may itself be
 * among the offers. So an offer for a task that is not ready waits until nothing else can move. */
#ifndef MT_RANK0_ADOPTION_H
#define MT_RANK0_ADOPTION_H

#include "rank0/dispatch.h"
#include "rank0/hub.h"

struct mt_adoption;

struct mt_adoption *mt_adoption_create(const struct mt_run_context *run,
                                       const struct mt_roster *roster,
                                       struct mt_dispatcher *dispatch);
void mt_adoption_destroy(struct mt_adoption *adoption);

void mt_adoption_offer(struct mt_adoption *adoption, const struct mt_job *job,
                       struct mt_reader offer);
/* `may_get_more` says that offers or definitions can still come. `is_overdue` ends all waiting. */
void mt_adoption_step(struct mt_adoption *adoption, bool may_get_more, bool is_overdue);

#endif
