/* Reads the lists that tasks have made, on a thread, and keeps rank 0's other parts in step with
 * the definitions that come and go: see resume/revisions.h. */
#ifndef MT_RANK0_LIST_READER_H
#define MT_RANK0_LIST_READER_H

#include "rank0/console.h"
#include "rank0/deliveries.h"

struct mt_list_reader;

struct mt_list_reader *mt_list_reader_create(const struct mt_run_context *run,
                                             struct mt_deliveries *deliveries,
                                             struct mt_console *console);
void mt_list_reader_destroy(struct mt_list_reader *reader);
/* Once the journal is in place. */
void mt_list_reader_begin(struct mt_list_reader *reader);

/* Returns whether the core has changed, and so needs another round at once. */
bool mt_list_reader_step(struct mt_list_reader *reader);
/* Whether a list is due and has not been taken in. The run is not complete until it has. */
bool mt_list_reader_is_behind(const struct mt_list_reader *reader);
/* Takes in no more lists. True once the thread is idle. */
bool mt_list_reader_close(struct mt_list_reader *reader);

#endif
