/* Finds the words of a command that may name files. Whether they do is seen only on the disk.
 *
 * A script is split as the shell would split it, as far as that is known before it runs: quotes, ~,
 * braces, `cd` and variables count, while a word with a pattern or a command's output in it is left
 * out. */
#ifndef MT_MODEL_COMMAND_WORDS_H
#define MT_MODEL_COMMAND_WORDS_H

#include "model/command.h"

/* How a task names a file. These are bits. */
enum mt_file_use {
    MT_AS_INPUT = 1,
    MT_AS_OUTPUT = 2,
    MT_AS_STDIN = 4,
    MT_AS_DESTINATION = 8, /* of its stdout, its stderr or forwarded data */
    MT_AS_PROGRAM = 16,    /* or script, before which the task runs nothing that could change it */
    MT_AS_WORD = 32,       /* in any other place of its command */
    MT_AS_TARGET = 64,     /* such a word after > or >> */
    MT_AS_SUBMITTED = 128, /* a job file that the attempt has submitted, or a list in one */
};

/* Both texts are offsets in `texts`, and may hold placeholders. */
struct mt_command_word {
    uint32_t text;
    uint32_t folder; /* where the script is after its `cd`, or MT_NONE */
    unsigned uses;
};

struct mt_command_words {
    mt_buf texts;
    MT_VEC(struct mt_command_word) list;
};

void mt_command_words_add(struct mt_command_words *words, const char *text, uint32_t folder,
                          unsigned uses);
/* Appends the command's words. `env` holds the variables that every task inherits. */
void mt_command_words_find(struct mt_command_words *words, const struct mt_command *command,
                           struct mt_words env);

#endif
