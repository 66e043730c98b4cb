/* An element's item as users know it: its text, or the values that tell it from the others. */
#ifndef MT_MODEL_ITEM_H
#define MT_MODEL_ITEM_H

#include "model/expansion.h"

struct mt_item_value {
    const char *name, *value;
    uint32_t entry; /* of a product; else 0 */
};

/* It starts zeroed, and can be reused. Its texts last until then. */
struct mt_item {
    /* "lung", or "sample=lung region=chr1" for several values. NULL for a task that is no element.
     */
    const char *text;
    const char *whole;                    /* what {item} gives */
    MT_VEC(struct mt_item_value) columns; /* all those of a table or a product, in their order */
    /* The columns that `text` is made of: a product's lists and ranges, and those columns of a
     * table that the task names. If it names none, that is the table's first. */
    MT_VEC(struct mt_item_value) values;
    struct mt_item_value first_written; /* the first that the task's own text names, if any */
    mt_buf row, pairs, joined;
};

void mt_item_read(struct mt_item *item, const struct mt_instance *instance);
void mt_item_release(struct mt_item *item);

#endif
