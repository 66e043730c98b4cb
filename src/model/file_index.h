/* Knows which tasks list a path under `outputs`, and which under `inputs`. Paths are compared by
 * the hash of their tidy form. A workload gets an index only once some task has outputs. */
#ifndef MT_MODEL_FILE_INDEX_H
#define MT_MODEL_FILE_INDEX_H

#include "model/expansion.h"

/* The tasks of one definition for which one entry of `outputs` gives the same path. */
struct mt_maker {
    uint32_t def, entry;
    uint32_t count, first_member; /* no member is listed if they are all of its tasks */
    uint32_t next;                /* another maker of the path, or MT_NONE */
};

/* A link in a chain of positions or definitions. */
struct mt_chained {
    uint32_t value, next;
};

/* What is known of a stand-in's output: the text before its placeholders, and after them. */
struct mt_output_pattern {
    uint32_t def;
    char *start, *end;
};

struct mt_file_index {
    const char *start_dir;
    uint32_t makers_indexed, readers_indexed; /* counts of definitions */
    struct mt_map first_maker, first_reader;  /* by path */
    MT_VEC(struct mt_maker) makers;
    MT_VEC(struct mt_chained) members, readers;
    MT_VEC(struct mt_output_pattern) patterns;
    uint64_t paths_seen, join_cells; /* these two bound the memory of joins */
    struct mt_expansion expansion;
    mt_buf filled, tidy;
};

/* One path that a definition names. */
struct mt_named_path {
    const char *path;  /* tidy; in a stand-in, MT_UNKNOWN_PART stands for each placeholder */
    uint32_t entry;    /* its place in the list */
    uint32_t position; /* of the element; MT_NONE if all of the definition's tasks name it */
};

#define MT_UNKNOWN_PART '\x01'

typedef void mt_named_path_fn(void *context, struct mt_named_path named);

/* `key` is MT_KEY_INPUTS, MT_KEY_OUTPUTS, or MT_KEY_ITEMS_FROM for all of the definition's lists.
 * It goes entry by entry. */
void mt_visit_paths(struct mt_file_index *index, const struct mt_def *def, enum mt_job_key key,
                    mt_named_path_fn *visit, void *context);
/* The length of the folder that holds the first `length` bytes of a tidy path, or 0. */
size_t mt_folder_length(const char *path, size_t length);
/* The key in `first_maker` of those that make something below a folder. */
uint64_t mt_key_below(const char *folder, size_t length);
bool mt_pattern_fits(const struct mt_output_pattern *pattern, const char *path);

/* Brings the makers up to date. Returns NULL if no task has outputs. */
struct mt_file_index *mt_index_outputs(struct mt_workload *workload);
void mt_file_index_destroy(struct mt_file_index *index); /* accepts NULL */
/* Whether another definition has one of the definition's lists among its outputs. */
bool mt_def_has_made_list(struct mt_workload *workload, uint32_t def);

/* A resolved definition that reads what a new one makes. */
struct mt_early_reader {
    uint32_t def;
    const char *path; /* in the workload's arena */
};

typedef MT_VEC(struct mt_early_reader) mt_early_readers;

/* Appends those that read an output of the unresolved definition `maker`, each once. */
void mt_find_early_readers(struct mt_workload *workload, uint32_t maker, mt_early_readers *found);

#endif
