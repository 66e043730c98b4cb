/* Finds the tasks that a user names on the command line, in a workload or in a recorded run:
 *
 *   ID               a task, or all elements of an array
 *   ID.N             the element of that id
 *   ID.TEXT          the elements whose item, or first named column, is TEXT
 *   ID.NAME=TEXT     the elements whose column NAME is TEXT; "item" names the whole item
 *
 * An id always means its own task, since reports print ids. If it could also be read as an item of
 * another element, the user is warned. */
#ifndef MT_MODEL_NAMING_H
#define MT_MODEL_NAMING_H

#include "model/expansion.h"

typedef MT_VEC(struct mt_span) mt_spans;

struct mt_named {
    mt_spans spans; /* those of one name are ascending */
    mt_strings warnings;
};

/* What the search needs to know of a workload or a recorded run. */
struct mt_task_source {
    const void *run;
    bool (*find_def)(const void *run, const char *id, struct mt_span *span);
    /* Finds "ID" or "ID.N". */
    bool (*find_id)(const void *run, const char *id, struct mt_span *span, struct mt_error *error);
    /* Returns false if the task's item is not known. */
    bool (*instance)(const void *run, uint32_t def, uint32_t task, struct mt_instance *instance);
};

/* Each array is searched once for all the names. Release `named` after a failure too. */
bool mt_find_named(const struct mt_task_source *source, const char *const *names, size_t count,
                   struct mt_named *named, struct mt_error *error);
bool mt_workload_find_named(const struct mt_workload *workload, const char *const *names,
                            size_t count, struct mt_named *named, struct mt_error *error);
void mt_named_release(struct mt_named *named);
uint32_t mt_spans_count(const mt_spans *spans); /* of their tasks */

#endif
