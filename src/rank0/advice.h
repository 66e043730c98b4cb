/* What the user should know about this workload on this pool: what cannot run, or may not be meant.
 */
#ifndef MT_RANK0_ADVICE_H
#define MT_RANK0_ADVICE_H

#include "rank0/console.h"

void mt_advice_at_start(const struct mt_run_context *run, const mt_hosts *hosts,
                        struct mt_console *console);
/* Lines about the waiting tasks, from that definition on, that can never run here. */
mt_strings mt_advice_on_misfits(const struct mt_run_context *run, size_t first_def);

#endif
