/* What a task executes. Kept encoded, so that it travels to agents and is hashed as it is. */
#ifndef MT_MODEL_COMMAND_H
#define MT_MODEL_COMMAND_H

#include "base/buf.h"

enum mt_command_kind { MT_COMMAND_NONE, MT_COMMAND_ARGV, MT_COMMAND_SHELL, MT_COMMAND_CALL };
enum mt_launch { MT_LAUNCH_ALL, MT_LAUNCH_ROOT, MT_LAUNCH_EACH };
enum mt_path { MT_PATH_CWD, MT_PATH_STDIN, MT_PATH_STDOUT, MT_PATH_STDERR, MT_PATH_COUNT };

/* Strings back to back, each with its NUL. */
struct mt_words {
    const char *at;
    size_t size;
};

struct mt_command {
    enum mt_command_kind kind;
    enum mt_launch launch;
    struct mt_words args; /* ARGV: the vector. SHELL: the script. CALL: library, function, ... */
    struct mt_words env;  /* NAME=value */
    const char *paths[MT_PATH_COUNT]; /* NULL where not given */
};

static inline struct mt_words mt_words_of(const mt_buf *buf) {
    return (struct mt_words){(const char *)buf->at, buf->count};
}

void mt_words_add(mt_buf *words, const char *word);
const char *mt_words_next(struct mt_words *words); /* consumes it; NULL at the end */
void mt_put_words(mt_buf *out, struct mt_words words);
struct mt_words mt_get_words(struct mt_reader *in);

/* Journals hold hashes of this encoding: a command must keep encoding to the same bytes. */
void mt_command_encode(mt_buf *out, const struct mt_command *command);
struct mt_command mt_command_decode(struct mt_reader encoded);

#endif
