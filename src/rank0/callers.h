/* Serves clients that make calls, as the Python package does. Such a client sends tasks that leave
 * the run with it (see resume/calls.h), and gets each one's end with the reply of its worker. It
 * knows a call by a tag of its own. api/protocol.h lists the frames.
 *
 * When the client goes, its unfinished calls are cancelled, and its warm workers end. */
#ifndef MT_RANK0_CALLERS_H
#define MT_RANK0_CALLERS_H

#include "rank0/clients.h"
#include "rank0/roster.h"

struct mt_callers;

struct mt_callers *mt_callers_create(const struct mt_run_context *run,
                                     const struct mt_roster *roster, struct mt_clients *clients);
void mt_callers_destroy(struct mt_callers *callers);
/* Whether a client from outside the run may yet send calls, so that an idle run must stay. */
bool mt_callers_keep_run(const struct mt_callers *callers);

#endif
