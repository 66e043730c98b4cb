/* Reads the items of a recorded run's elements, and finds tasks by them. */
#ifndef MT_JOURNAL_HISTORY_ITEMS_H
#define MT_JOURNAL_HISTORY_ITEMS_H

#include "journal/history.h"
#include "model/naming.h"

/* The task as its last attempt ran, or as its first will. False if its item or its command was not
 * recorded, or is damaged. */
bool mt_history_instance(const struct mt_history *history, uint32_t task,
                         struct mt_instance *instance);
/* See model/naming.h. */
bool mt_history_find_named(const struct mt_history *history, const char *name,
                           struct mt_named *named, struct mt_error *error);

#endif
