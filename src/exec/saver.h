/* Brings the output of ended tasks to disk, many tasks at a time and on a thread. A result is not
 * recorded before that, so that no success is on disk without its output, and an error that the
 * file system reports late still fails the tasks concerned. Times are by the loop's awake clock. */
#ifndef MT_EXEC_SAVER_H
#define MT_EXEC_SAVER_H

#include "exec/spawn.h"
#include "os/worker.h"

struct mt_save {
    struct mt_result result; /* its reason and its stamps belong to the saver */
    struct mt_task_file files[MT_STREAM_COUNT];
    char *failure; /* why the output is not on disk, or NULL */
};

struct mt_saver_handlers {
    void (*on_saved)(void *context, const struct mt_save *save);
    /* Whatever has been captured so far may be lost, also that of tasks which still run. */
    void (*on_capture_lost)(void *context, const char *why);
    void *context;
};

struct mt_saver;

/* `output` must outlive the saver, which is never freed, since a sync may never return. */
struct mt_saver *mt_saver_create(struct mt_loop *loop, const struct mt_output_file *output,
                                 struct mt_saver_handlers handlers);
/* Takes over the files of `process`. */
void mt_saver_add(struct mt_saver *saver, const struct mt_result *result,
                  struct mt_spawned *process, bool is_urgent);
void mt_saver_hurry(struct mt_saver *saver);
bool mt_saver_is_idle(const struct mt_saver *saver);
/* Returns when it next needs a turn. */
int64_t mt_saver_step(struct mt_saver *saver, bool tasks_are_running);

#endif
