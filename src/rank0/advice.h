/* Warns of tasks that cannot run on this pool, and of settings that are probably not meant. Advice
 * is only text: it never stops a run. */
#ifndef MT_RANK0_ADVICE_H
#define MT_RANK0_ADVICE_H

#include "rank0/console.h"

void mt_advice_at_start(const struct mt_run_context *run, const mt_hosts *hosts,
                        struct mt_console *console);
/* Returns warnings about the waiting tasks, from `first_def` on, that can never run here. */
mt_strings mt_advice_on_misfits(const struct mt_run_context *run, size_t first_def);

#endif
