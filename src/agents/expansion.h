/* An order's arguments, paths and variables, with its placeholders filled in. */
#ifndef MT_AGENTS_EXPANSION_H
#define MT_AGENTS_EXPANSION_H

#include "comm/messages.h"
#include "model/placeholders.h"

typedef MT_VEC(char *) mt_vector; /* of strings that it does not own */

/* Zeroed to begin, and reused from order to order. */
struct mt_expansion {
    struct mt_command command;
    struct mt_placeholder_values values;
    mt_buf id, row, args, paths[MT_PATH_COUNT];
    char number[24], attempt[12];
    mt_vector columns;
    mt_vector argv; /* ends with NULL; a shell string is one word, left as it is */
};

void mt_expansion_fill(struct mt_expansion *expansion, const struct mt_order *order);
const char *mt_expansion_path(struct mt_expansion *expansion, enum mt_path which); /* or NULL */
void mt_expansion_release(struct mt_expansion *expansion);

/* Appends pointers to each of the words. */
void mt_vector_add_words(mt_vector *vector, struct mt_words words);

#endif
