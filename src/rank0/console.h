/* Prints what the user sees of a run: its first line, its progress, messages and its summary.
 * Messages go through here so that they do not collide with the progress line. */
#ifndef MT_RANK0_CONSOLE_H
#define MT_RANK0_CONSOLE_H

#include "rank0/deliveries.h"
#include "rank0/hosts.h"

struct mt_console;

struct mt_console *mt_console_create(const struct mt_run_context *run);
void mt_console_destroy(struct mt_console *console);

/* Both print a line for the user. mt_console_note also keeps it in the journal. */
void mt_console_say(struct mt_console *console, const char *format, ...) MT_PRINTF(2, 3);
void mt_console_note(struct mt_console *console, const char *format, ...) MT_PRINTF(2, 3);

/* `end_us` is the allocation's, or MT_NEVER. */
void mt_console_begin(struct mt_console *console, int64_t end_us);
int64_t mt_console_step(struct mt_console *console, int64_t now_us);
/* Notes how long a task took, for the time that is left. */
void mt_console_count_success(struct mt_console *console, const struct mt_attempt_record *attempt);
/* Remembers a failed attempt for the summary, which shows the first few. */
void mt_console_keep_failure(struct mt_console *console, const struct mt_attempt_record *attempt);
/* The part of the summary that says which tasks are left waiting, and which are stale. */
void mt_console_loose_ends(struct mt_console *console, const mt_strings *left_waiting);
void mt_console_summary(struct mt_console *console, enum mt_stop_reason reason,
                        const mt_strings *left_waiting, const struct mt_deliveries *deliveries);

#endif
