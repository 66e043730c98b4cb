/* Gathers a recorded workflow while it is read: its tasks, the files that they read and write, and
 * its edges, in any order. An edge carries the distinct files that its parent writes and its child
 * reads, at the sizes that the parent states. */
#ifndef MT_FORMATS_WORKFLOW_H
#define MT_FORMATS_WORKFLOW_H

#include "formats/formats.h"

struct mt_file_use {
    uint32_t file;
    double bytes;
};

struct mt_recorded_task {
    uint32_t line;         /* of its definition; 0 while it has only been named */
    uint32_t mention_line; /* of its first mention */
    const char *category;  /* or NULL */
    bool has_runtime;
    double runtime_s, cores, memory_bytes;
    mt_ids parents, inputs;
    MT_VEC(struct mt_file_use) outputs;
};

/* Zeroed means empty. */
struct mt_workflow {
    struct mt_names ids, files, categories;
    MT_VEC(struct mt_recorded_task) tasks; /* by id */
    mt_ids file_order;
};

uint32_t mt_workflow_mention(struct mt_workflow *workflow, const char *id, uint32_t line);
/* Returns the task, or MT_NONE for an id that is defined already. */
uint32_t mt_workflow_define(struct mt_workflow *workflow, const char *id, uint32_t line,
                            struct mt_error *error);
/* Does nothing if `category` is NULL or blank, or if the task has one already. */
void mt_workflow_offer_category(struct mt_workflow *workflow, uint32_t task, const char *category);
void mt_workflow_use_file(struct mt_workflow *workflow, uint32_t task, const char *file,
                          bool is_output, double bytes);
void mt_workflow_add_edge(struct mt_workflow *workflow, uint32_t parent, uint32_t child);
/* Errors start with "LINE:". */
bool mt_workflow_export(const struct mt_workflow *workflow, struct mt_workload *workload,
                        const struct mt_read_options *options, struct mt_error *error);
void mt_workflow_release(struct mt_workflow *workflow);

#endif
