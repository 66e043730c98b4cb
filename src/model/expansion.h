/* Fills in the placeholders of one attempt's arguments, paths and variables. */
#ifndef MT_MODEL_EXPANSION_H
#define MT_MODEL_EXPANSION_H

#include "model/placeholders.h"
#include "model/workload.h"

typedef MT_VEC(char *) mt_vector; /* of strings that it does not own */

/* An instance is a command with the values that one attempt of one task gives its placeholders. */
struct mt_instance {
    const char *def_id;
    int64_t number;   /* of the element, or -1 */
    const char *item; /* NULL for numbers, and where `product` is set */
    uint32_t attempt;
    struct mt_reader command;
    const struct mt_array *product; /* or NULL; its items are put together when they are needed */
    uint32_t position;              /* in `product` or `table` */
    const struct mt_array *table;   /* if `item` is one of its rows; only reports need it */
};

struct mt_instance mt_instance_of(const struct mt_def *def, uint32_t task, uint32_t attempt);
/* Returns the item as an agent gets it, or NULL for a number. It may be put in `scratch`. */
const char *mt_instance_item(const struct mt_instance *instance, mt_buf *scratch);

/* An expansion starts zeroed, and is reused from one instance to the next. */
struct mt_expansion {
    struct mt_command command;
    struct mt_placeholder_values values;
    mt_buf id, row, args, paths[MT_PATH_COUNT];
    char number[24], attempt[12];
    mt_vector columns;
    mt_vector argv; /* ends with NULL; a shell string is one word, left as it is */
};

void mt_expansion_fill(struct mt_expansion *expansion, const struct mt_instance *instance);
/* Replaces the contents of `out` with the text, filled in, and returns that. */
char *mt_expansion_text(const struct mt_expansion *expansion, const char *text, mt_buf *out);
const char *mt_expansion_path(struct mt_expansion *expansion, enum mt_path which); /* or NULL */
void mt_expansion_release(struct mt_expansion *expansion);

/* Appends pointers to each of the words. */
void mt_vector_add_words(mt_vector *vector, struct mt_words words);

#endif
