/* A workload holds definitions (each a task or an array) and the dependencies between them.
 *
 * Tasks have dense ids, in file order. Readers add definitions that name their dependencies by
 * text; mt_workload_resolve then resolves the names, after a resume has had the chance to give
 * tasks the ids they had before. */
#ifndef MT_MODEL_WORKLOAD_H
#define MT_MODEL_WORKLOAD_H

#include "base/buf.h"
#include "model/array.h"
#include "model/shape.h"

enum { MT_DEFAULT_CRASH_LIMIT = 5 };
#define MT_UNKNOWN_US INT64_C(-1)

enum mt_preempt { MT_PREEMPT_NEVER, MT_PREEMPT_SUSPEND, MT_PREEMPT_CHECKPOINT };
/* What becomes of the processes that outlive a main process that succeeded. */
enum mt_background { MT_BACKGROUND_FAIL, MT_BACKGROUND_WAIT, MT_BACKGROUND_KILL };
enum mt_visible_gpus { MT_VISIBLE_GPUS_OWN, MT_VISIBLE_GPUS_TASK };

/* The settings that many definitions have in common, stored once. Has no padding. */
struct mt_terms {
    const uint8_t *series; /* NULL unless requests vary: see model/requests.h */
    uint64_t series_size;
    int64_t time_limit_us; /* 0: none */
    int64_t restart_overhead_us;
    int32_t priority;
    uint32_t shape;
    uint32_t retries;
    uint32_t crash_limit;
    uint32_t max_parallel; /* 0: no limit */
    uint32_t procs_per_node;
    uint32_t preempt;
    uint16_t background;   /* an enum mt_background */
    uint16_t visible_gpus; /* an enum mt_visible_gpus */
};

/* A list of these ends with a NULL host. */
struct mt_host_estimate {
    const char *host;
    int64_t duration_us;
};

/* The values that a DAG file stated, even if they equal the default. --set must not replace
 * them. */
enum mt_stated {
    MT_STATED_CPUS = 1,
    MT_STATED_MEMORY = 2,
    MT_STATED_RETRIES = 4,
    MT_STATED_PRIORITY = 8
};

struct mt_def {
    const char *id;
    const char *category; /* or NULL */
    const struct mt_terms *terms;
    struct mt_array *array; /* NULL for a single task */
    const uint8_t *command; /* an encoded mt_command */
    const struct mt_host_estimate *host_estimates;
    struct mt_extras *extras; /* or NULL: see extras.h */
    int64_t estimate_us;      /* or MT_UNKNOWN_US; the mean if given per host */
    int64_t duration_us;      /* or MT_UNKNOWN_US */
    int64_t submit_at_us;
    uint32_t command_size;
    uint32_t first_task, task_count;
    uint32_t first_edge, edge_count; /* what it depends on */
    uint32_t first_out;              /* the edges that wait for the whole definition */
    uint32_t line;
    bool is_anonymous; /* its id is a number that mtsched chose */
    uint8_t stated;    /* bits of enum mt_stated */
    bool is_submitted : 1;
    bool is_attached : 1;   /* it lives no longer than its client, which judges its result */
    bool is_stand_in : 1;   /* see extras.h */
    bool has_made_list : 1; /* a task of the run makes a file that its elements come from */
    bool is_withdrawn : 1, borrows_array : 1; /* see withdrawal.h */
    /* A dependency that cannot be resolved gives it a flaw, and is no error in the workload. */
    bool may_be_flawed : 1;
};

enum mt_edge_kind { MT_AFTER, MT_AFTER_ANY, MT_AFTER_EACH };

struct mt_edge {
    const char *name;     /* as written */
    struct mt_join *join; /* for MT_AFTER_EACH, unless it pairs by position: see join.h */
    int64_t bytes;
    uint32_t from, to;  /* definitions */
    uint32_t from_task; /* MT_NONE unless it waits for one element */
    uint32_t next_out;
    enum mt_edge_kind kind;
    bool is_by_position; /* the user said so, so the lists may disagree */
    bool is_by_file;     /* the user did not write it, and `name` is a path: see file_edges.h */
    bool is_for_list;    /* that file holds the definition's elements */
};

struct mt_edges {
    const struct mt_edge *at;
    uint32_t count;
};

/* A part is one submission's definitions, from `first_def` up to where the next part begins. */
struct mt_part {
    uint32_t first_def;
    const char *source;
};

/* A file as it was when the items of a definition were read from it, or all definitions. */
struct mt_read_list {
    const char *path;
    uint64_t text_hash; /* of a list, by mt_hash_lines */
    uint32_t def;       /* MT_NONE for the job file */
};

struct mt_workload {
    char *source; /* the file, as the user named it */
    char *name;
    char *start_dir; /* where its relative paths start; NULL unless it was read from a file */
    uint32_t task_count;
    MT_VEC(struct mt_def) defs;
    MT_VEC(struct mt_edge) edges;
    MT_VEC(struct mt_shape) shapes;
    struct mt_names resources, categories;
    mt_strings warnings;
    MT_VEC(struct mt_part) parts;
    MT_VEC(struct mt_read_list) read_lists;
    mt_ids order; /* of resolved definitions: each after all that it depends on */
    struct mt_map first_out_by_task; /* the edges that wait for one element */
    struct mt_map bare_words;        /* hashes of the words typed as a JSON fraction or with a ~ */
    struct mt_workload *original;    /* for `convert`: as read before --set remade it; or NULL */
    bool has_outputs;
    struct mt_file_index *files; /* or NULL */

    mt_ids element_like; /* the resolved definitions with an id such as "a.1" */
    struct mt_arena arena;
    MT_VEC(const struct mt_terms *) terms;
    struct mt_map def_by_id, shape_by_hash, terms_by_hash;
};

struct mt_workload *mt_workload_create(const char *source);
void mt_workload_destroy(struct mt_workload *workload);

/* A definition under construction. */
struct mt_draft {
    const char *id;       /* NULL: its position */
    const char *category; /* or NULL */
    struct mt_shape shape;
    struct mt_terms terms;
    struct mt_array *array; /* the workload takes it over, also when adding fails */
    struct mt_reader command;
    const struct mt_host_estimate *host_estimates; /* in the workload's arena */
    struct mt_extras *extras;                      /* likewise */
    int64_t estimate_us, duration_us, submit_at_us;
    uint32_t line;
    uint8_t stated;
};

struct mt_draft mt_draft_default(void);
/* The draft that gave a definition, without its array. */
struct mt_draft mt_draft_of(const struct mt_workload *workload, const struct mt_def *def);
/* Adds a dependency to the definition that is added next. */
void mt_workload_add_edge(struct mt_workload *workload, enum mt_edge_kind kind, const char *name,
                          int64_t bytes);
bool mt_workload_add(struct mt_workload *workload, const struct mt_draft *draft,
                     struct mt_error *error);
/* Checks ids, resolves dependencies and refuses cycles. Errors start with "FILE:LINE: ". */
bool mt_workload_resolve(struct mt_workload *workload, struct mt_error *error);

/* Takes back what was added since the last mt_workload_resolve that succeeded. */
void mt_workload_drop_unresolved(struct mt_workload *workload);
uint32_t mt_workload_def_named(const struct mt_workload *workload, const char *id); /* or MT_NONE */
/* Takes a resolved definition's id away, or gives it back: see withdrawal.h. */
void mt_workload_set_withdrawn(struct mt_workload *workload, uint32_t def, bool is_withdrawn);
/* The file that the definition came from. */
const char *mt_def_source(const struct mt_workload *workload, const struct mt_def *def);
/* The dependencies as the user wrote them. */
struct mt_edges mt_def_written_edges(const struct mt_workload *workload, const struct mt_def *def);

/* A span of tasks within one definition. */
struct mt_span {
    uint32_t def;
    uint32_t first_task, count;
};

/* Finds "ID" or "ID.N" in a resolved workload. The error suggests a near id. */
bool mt_workload_find(const struct mt_workload *workload, const char *id, struct mt_span *span,
                      struct mt_error *error);
uint32_t mt_workload_def_of(const struct mt_workload *workload, uint32_t task);
/* The ids behind a definition's tasks that are kept for it to grow into: see resume/calls.h. */
uint32_t mt_workload_spare_ids(const struct mt_workload *workload, uint32_t def);
/* Whether any task depends on this one. */
bool mt_def_is_awaited(const struct mt_workload *workload, const struct mt_def *def, uint32_t task);
/* Appends the task's id. */
void mt_def_add_task_id(mt_buf *out, const struct mt_def *def, uint32_t task);
/* Parses "NAME=N", which the option parser has already validated. */
struct mt_need mt_need_of(struct mt_names *resources, const char *assignment);
/* Its shortest estimate on any host, as a share of `estimate_us`; 1 without estimates by host. */
double mt_best_host_factor(const struct mt_def *def);
/* Returns the estimate for that host at speed 1, or MT_UNKNOWN_US. */
int64_t mt_def_estimate_on(const struct mt_def *def, const char *host);

static inline const struct mt_shape *mt_def_shape(const struct mt_workload *workload,
                                                  const struct mt_def *def) {
    return &workload->shapes.at[def->terms->shape];
}

/* What to assume of a task without an estimate: the mean of the others, or one second. */
int64_t mt_typical_estimate_us(const struct mt_workload *workload);

struct mt_estimate_sum {
    size_t defs; /* that are summed so far */
    double sum_us, count;
};

/* The same for a workload that grows. `sum` starts zeroed. */
int64_t mt_mean_estimate_us(const struct mt_workload *workload, struct mt_estimate_sum *sum);

#endif
