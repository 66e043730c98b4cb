/* Keeps the text of a task whose elements come from files, so that it can be read again when
 * another task has made them. A recipe is words: the task's JSON, that of the defaults, the folder
 * where relative paths of lists start (or nothing), and each KEY=VALUE of --set. */
#ifndef MT_FORMATS_RECIPE_H
#define MT_FORMATS_RECIPE_H

#include "formats/formats.h"
#include "formats/job_keys.h"

/* Where the task's list of that name is. */
const char *mt_list_path(struct mt_job_draft *task, const char *written);

/* Gives the draft extras if it has lists. `text` and `defaults`, which may be NULL, are values in
 * validated JSON. */
void mt_recipe_keep(struct mt_job_draft *task, const char *text, const char *defaults,
                    struct mt_words settings);
/* Turns a draft with extras into a stand-in. */
void mt_recipe_stand_in(struct mt_job_draft *task, const char *cause);

/* Returns a workload of the one definition, or NULL. It waits for the disk. */
struct mt_workload *mt_recipe_read(struct mt_words recipe, const char *source, uint32_t line,
                                   struct mt_error *error);

#endif
