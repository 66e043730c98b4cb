/* Gives a task in the user's terms: its item, and its command as run. The item is users' text as it
 * is, so whoever shows it must escape it for the terminal, page or spreadsheet. */
#ifndef MT_REPORT_TASK_TEXT_H
#define MT_REPORT_TASK_TEXT_H

#include "journal/history.h"
#include "model/item.h"
#include "report/paste.h"

/* It starts zeroed, and is reused for the tasks of one run. Its texts last until the next task. */
struct mt_task_text {
    /* "lung", or "sample=lung region=chr1" for several named values. NULL for a task that is no
     * element, or whose item was not recorded. */
    const char *item;
    bool is_number;                      /* of a range, so that the task's id says it already */
    MT_VEC(struct mt_item_value) values; /* those that `item` is made of */

    struct mt_item parts;
    struct mt_expansion expansion;
    struct mt_scanned_script scanned;
    const struct mt_history *history;
    uint32_t task;
    bool has_command, has_writers;
    struct mt_map writers; /* by path: how many tasks have sent output there */
    mt_buf command, label;
};

void mt_task_text_read(struct mt_task_text *text, const struct mt_history *history, uint32_t task);
/* The same for a task that is not in a history. */
void mt_task_text_fill(struct mt_task_text *text, const struct mt_instance *instance);
void mt_task_text_release(struct mt_task_text *text);

/* After mt_task_text_read: the command as report/paste.h writes it. NULL for a `call`, and for a
 * task whose command was not recorded. */
const char *mt_task_text_command(struct mt_task_text *text);
/* After mt_task_text_fill: the same. */
const char *mt_task_text_command_in(struct mt_task_text *text, struct mt_paste_setting setting);
static inline const char *mt_task_text_id(const struct mt_task_text *text) {
    return text->expansion.values.of[MT_PLACEHOLDER_ID];
}

/* "align.4 (lung)", with a long item cut short. */
const char *mt_task_text_label(struct mt_task_text *text);

#endif
