/* Lists the files that one attempt names, and encodes their stamps for messages and the journal.
 *
 * A stamp is known by a hash of its file's path, so results stay readable if a later version finds
 * other words in the same command. */
#ifndef MT_MODEL_TASK_FILES_H
#define MT_MODEL_TASK_FILES_H

#include "model/command_words.h"
#include "model/expansion.h"

/* A stamp has one of the first six. Journals store these values. */
enum mt_stamp_flag {
    MT_STAMP_SEEN = 1,     /* the file as the attempt found it */
    MT_STAMP_ABSENT = 2,   /* an input or output whose absence is as it should be */
    MT_STAMP_CHANGED = 3,  /* it changed while the attempt ran */
    MT_STAMP_MADE = 4,     /* an output as the attempt left it */
    MT_STAMP_LEFTOVER = 5, /* an output that was there before; `quick` covers its last change */
    MT_STAMP_COLUMN = 6,   /* no file, but the value in a column that the task does not name */
    MT_STAMP_KIND_BITS = 7,
    MT_STAMP_HAS_CONTENT = 8,
    MT_STAMP_IS_LOCAL = 16,  /* to `host`, so another may have a copy of its own, or none */
    MT_STAMP_HAS_PATH = 32,  /* only in the encoding */
    MT_STAMP_IS_RECENT = 64, /* a submitted file that had changed since its session began */
};

#define MT_STAMP_MASK ((UINT64_C(1) << 40) - 1) /* the bits of `quick` and `content` */

struct mt_file_stamp {
    uint64_t quick; /* a hash of its size and modification time */
    uint64_t content;
    int64_t size;     /* only with `host` */
    const char *path; /* only if the command does not name the file; it points into the encoding */
    uint32_t host;
    uint8_t flags; /* 0: there is no stamp */
};

struct mt_named_file {
    uint64_t key;
    uint32_t path;  /* an offset in `paths` */
    uint8_t uses;   /* bits of enum mt_file_use */
    bool varies;    /* from one element of the array to the next */
    bool is_folder; /* an input that the attempt found to be one */
    struct mt_file_stamp stamp;
};

struct mt_task_files {
    mt_buf paths;
    MT_VEC(struct mt_named_file) list; /* each file once, ascending by key */
};

/* It starts zeroed but for the first two members, and is reused from one attempt to the next. */
struct mt_file_lister {
    const char *start_dir;
    struct mt_words env; /* what every task inherits */

    struct mt_task_files files;
    bool varies; /* whether the list is another for other elements */
    mt_buf command, filled, folder, tidy;
    bool is_range;
    struct mt_command_words words;
    struct mt_expansion expansion;
};

/* The list has no stamps, and lasts until the next call. */
struct mt_task_files *mt_list_files(struct mt_file_lister *lister,
                                    const struct mt_instance *instance);
void mt_file_lister_release(struct mt_file_lister *lister);
bool mt_command_has_outputs(struct mt_reader command);

uint64_t mt_file_key(const char *path); /* for a path from such a list */

static inline const char *mt_file_path(const struct mt_task_files *files,
                                       const struct mt_named_file *file) {
    return (const char *)files->paths.at + file->path;
}

static inline unsigned mt_stamp_kind(const struct mt_file_stamp *stamp) {
    return stamp->flags & MT_STAMP_KIND_BITS;
}

void mt_task_files_copy(struct mt_task_files *copy, const struct mt_task_files *files);
/* Adds files with MT_AS_SUBMITTED to a list that has no stamps yet. */
void mt_task_files_add_submitted(struct mt_task_files *files, const char *start_dir,
                                 struct mt_words paths);
void mt_task_files_release(struct mt_task_files *files);

void mt_put_stamp(mt_buf *out, uint64_t key, const struct mt_file_stamp *stamp);
bool mt_next_stamp(struct mt_reader *in, uint64_t *key, struct mt_file_stamp *stamp);
void mt_put_stamps(mt_buf *out, const struct mt_task_files *files);
/* Appends the paths that the stamps hold, as words. */
void mt_get_stamped_paths(struct mt_reader in, mt_buf *paths);
/* Gives the files their stamps. A file's later stamp replaces its earlier one. */
void mt_get_stamps(struct mt_reader in, struct mt_task_files *files);
/* Appends a stamp for each column of the task's row that it does not name. The directives of a
 * script for sbatch count as such columns. */
void mt_put_column_stamps(mt_buf *out, const struct mt_def *def, uint32_t task, mt_buf *scratch);
/* Returns the name of such a column whose value differs from its stamp, in `scratch`; or NULL. */
const char *mt_changed_column(struct mt_reader stamps, const struct mt_def *def, uint32_t task,
                              mt_buf *scratch);
/* Joins the stamps of several processes of one task. It keeps the first ones that it gets, and adds
 * what the later ones saw change. */
void mt_stamps_merge(mt_buf *sum, struct mt_reader more);

#endif
