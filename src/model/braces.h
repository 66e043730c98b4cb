/* Expands a shell word's braces as bash does: s_R{1,2}.fq, or chr{1..22}.vcf. */
#ifndef MT_MODEL_BRACES_H
#define MT_MODEL_BRACES_H

#include "model/command.h"

enum { MT_MOST_ALTERNATIVES = 256 };

/* Appends the words that `word` stands for to `words`. Like a pattern, one that stands for more
 * than MT_MOST_ALTERNATIVES gives none. Placeholders stay as they are. */
void mt_braces_expand(mt_buf *words, const char *word, bool has_columns);

#endif
