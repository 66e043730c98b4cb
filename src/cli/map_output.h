/* Prints the output of a live run's first array in the order of its items. A thread follows the
 * journal, and copies each task's output from the run directory once all before it have ended. So a
 * slow reader holds up no task, and no output waits in memory. */
#ifndef MT_CLI_MAP_OUTPUT_H
#define MT_CLI_MAP_OUTPUT_H

#include "os/loop.h"

struct mt_map_output;

struct mt_map_streams {
    int output; /* the descriptor that gets the tasks' stdout */
    bool skips_stdout, skips_stderr;
};

struct mt_map_tally {
    uint32_t tasks, failed, unfinished, unreadable;
    int write_failure; /* an errno, or 0 */
};

/* The journal must be in place. The loop is woken when the thread ends. If the output cannot be
 * written, the thread stops the run with SIGTERM. */
struct mt_map_output *mt_map_output_start(struct mt_loop *loop, const char *run_dir,
                                          struct mt_map_streams streams);
/* Call it once the journal is complete. Returns whether all has been printed. */
bool mt_map_output_finish(struct mt_map_output *output);
/* False if the thread is still at work. It is then left to end with the process. */
bool mt_map_output_close(struct mt_map_output *output, struct mt_map_tally *tally);

#endif
