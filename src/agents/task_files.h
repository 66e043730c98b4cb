/* Opens the files that a task names. Both return -1 on failure. */
#ifndef MT_AGENTS_TASK_FILES_H
#define MT_AGENTS_TASK_FILES_H

#include "base/error.h"

int mt_open_task_input(const char *path);
/* For appending. Makes missing folders. */
int mt_open_task_output(const char *path, bool empties, struct mt_error *error);

#endif
