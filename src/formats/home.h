/* Replaces a leading ~/ in a path with the home folder. This happens when the file is read, so
 * every host gets the same path. */
#ifndef MT_FORMATS_HOME_H
#define MT_FORMATS_HOME_H

#include "model/workload.h"

/* The path with the home folder for its ~, in the workload's arena; or the path itself if it has
 * none. The result may hold placeholders if `has_placeholders`, so any in the folder's name are
 * then escaped. */
const char *mt_expand_home(struct mt_workload *workload, const char *path, bool has_placeholders);
/* The home folder as the shell finds it. A user who has none keeps the ~, as in the shell. */
const char *mt_home_folder(void);

#endif
