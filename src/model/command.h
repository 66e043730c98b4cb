/* A command is what a task executes: the part of its definition that goes to an agent. It is kept
 * encoded, as tagged fields, so that it can be sent and hashed without being converted. */
#ifndef MT_MODEL_COMMAND_H
#define MT_MODEL_COMMAND_H

#include "base/fields.h"
#include "model/keys.h"

enum mt_command_kind { MT_COMMAND_NONE, MT_COMMAND_ARGV, MT_COMMAND_SHELL, MT_COMMAND_CALL };
enum mt_launch { MT_LAUNCH_ALL, MT_LAUNCH_ROOT, MT_LAUNCH_EACH };
enum mt_path { MT_PATH_CWD, MT_PATH_STDIN, MT_PATH_STDOUT, MT_PATH_STDERR, MT_PATH_COUNT };
enum mt_forward_kind { MT_FORWARD_PIPE, MT_FORWARD_FILE, MT_FORWARD_KINDS };

enum {
    MT_MOST_FORWARDS = 256,            /* of each kind */
    MT_LONGEST_WORD_BYTES = 127 << 10, /* Linux refuses an argument or a variable of 128 KiB */
    MT_LONGEST_COMMAND_BYTES = 2 << 20,
    MT_WIDEST_ITEM_NUMBER = 20,
};

/* With `columns`, an item is the row and then each column's value, with this between them. */
#define MT_COLUMN_SEPARATOR '\x1f'

/* What a task takes over from the process that sent it, so that it runs as it would there. */
enum mt_manner {
    MT_UMASK_BITS = 0777,
    MT_HAS_UMASK = 1 << 9,
    MT_FEEDS_STDIN = 1 << 10,   /* see exec/child_input.c */
    MT_JOINS_STREAMS = 1 << 11, /* its stdout and stderr are one file */
};

/* The shell of a script for sbatch ends in this word, the interpreter, and that one's argument. */
#define MT_SBATCH_MARK "sbatch"

/* Strings back to back, each with its NUL. */
struct mt_words {
    const char *at;
    size_t size;
};

struct mt_command {
    enum mt_command_kind kind;
    enum mt_launch launch;
    struct mt_words args; /* ARGV: the vector. SHELL: the script. CALL: library, function, ... */
    /* SHELL: the script as a job file writes it. In `args` its placeholders have become references
     * to variables. */
    const char *script;
    struct mt_words env;              /* NAME=value */
    const char *environment;          /* the name of one that replaces the run's, or NULL */
    const char *paths[MT_PATH_COUNT]; /* NULL where not given */
    struct mt_words columns;          /* the names in its {item.COLUMN} placeholders */
    /* Pairs: a variable or a source file, then the file that its data is appended to. */
    struct mt_words forwards[MT_FORWARD_KINDS];
    bool is_pmc; /* it gets the PMC_ variables, and its memory is reserved but not enforced */
    /* SHELL: the program and arguments that get the script as one more argument. Empty: bash. */
    struct mt_words shell;
    uint32_t item_width;     /* zeros pad the item of a range to this many digits */
    uint32_t manners;        /* mt_manner */
    struct mt_reader fields; /* encoded; these hold the keys that have no member above */
};

static inline struct mt_words mt_words_of(const mt_buf *buf) {
    return (struct mt_words){(const char *)buf->at, buf->count};
}

void mt_words_add(mt_buf *words, const char *word);
const char *mt_words_next(struct mt_words *words); /* consumes it; NULL at the end */
void mt_put_words(mt_buf *out, struct mt_words words);
struct mt_words mt_get_words(struct mt_reader *in);

void mt_command_encode(mt_buf *out, const struct mt_command *command);
struct mt_command mt_command_decode(struct mt_reader encoded);
/* Decodes into a command whose other members are already set. */
void mt_command_take_fields(struct mt_command *command, struct mt_reader fields);
/* Bytes from a file must pass this before the command is used. */
bool mt_command_is_valid(struct mt_reader encoded);
/* Hashes the keys that are part of what the task does, as they were written, in any order. */
uint64_t mt_command_hash(struct mt_reader encoded);
/* Whether it is a script for sbatch: see formats/sbatch.c. */
bool mt_command_is_sbatch_script(const struct mt_command *command);
/* Appends pairs of words: a directive of such a script, and what its variables say about that. They
 * are no part of the hash unless the script names them, yet any program in it may read them. */
void mt_command_add_directives(mt_buf *pairs, struct mt_reader encoded);
/* Whether it is a call that a client made, and waited for. */
bool mt_command_has_caller(struct mt_reader encoded);
/* Whether its stdout, its stderr or forwarded data go to a file. */
bool mt_command_names_files(struct mt_reader encoded);

/* These return the value of any plain key. A text or a path is one word; `at` is NULL if absent. */
int64_t mt_command_number(const struct mt_command *command, enum mt_job_key key, int64_t otherwise);
struct mt_words mt_command_words(const struct mt_command *command, enum mt_job_key key);

#endif
