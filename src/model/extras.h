/* What only a few definitions have: where their list of items comes from, and what is wrong with
 * them.
 *
 * A list may be the output of a task that has not run yet. While it cannot be read, a stand-in
 * holds the array's place: a single task without a command, which never starts. */
#ifndef MT_MODEL_EXTRAS_H
#define MT_MODEL_EXTRAS_H

#include "model/command.h"

/* All that it points to is in the workload's arena. */
struct mt_extras {
    struct mt_words lists;  /* the files that its elements come from */
    struct mt_words recipe; /* for reading it again: see formats/recipe.h */
    /* These two are a stand-in's. */
    const char *unread;      /* why its lists could not be read */
    struct mt_reader fields; /* those of its command, for its inputs and outputs */

    const char *flaw;        /* why it cannot run, or NULL: see `may_be_flawed` */
    struct mt_edges written; /* its dependencies, if resolving has changed any */
};

/* Makes the extras if the definition has none. */
struct mt_extras *mt_def_extras(struct mt_workload *workload, struct mt_def *def);

static inline const char *mt_def_flaw(const struct mt_def *def) {
    return def->extras ? def->extras->flaw : NULL;
}

/* These two handle the fields above `flaw`. Getting returns NULL if they make no sense. */
void mt_put_extras(mt_buf *out, const struct mt_extras *extras);
struct mt_extras *mt_get_extras(struct mt_workload *workload, struct mt_reader in);

/* Appends what a stand-in, or an array whose list is made anew, waits for. */
void mt_def_describe_list(mt_buf *out, const struct mt_workload *workload,
                          const struct mt_def *def);
/* For commands that run nothing: adds a warning for each stand-in and each flaw. */
void mt_workload_warn_of_lists(struct mt_workload *workload);

#endif
