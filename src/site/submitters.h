/* sbatch and its kin read the variables that describe a task, and hand them on to the new job. So a
 * task finds mtsched under their names first, which drops those variables and runs the real one. */
#ifndef MT_SITE_SUBMITTERS_H
#define MT_SITE_SUBMITTERS_H

#include <stdbool.h>

/* Links those that are in `search_path` to this program. Returns whether there are any. */
bool mt_submitters_link(const char *folder, const char *search_path);
bool mt_is_submitter(const char *name);
/* Returns an exit code only if the real one cannot be run. */
int mt_submitter_run(const char *name, char **argv);

#endif
