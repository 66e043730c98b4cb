/* Writes a task's command as one line that can be pasted into bash, in the folder where the run was
 * started. The line holds no control characters, and nothing of the task's `env`. */
#ifndef MT_REPORT_PASTE_H
#define MT_REPORT_PASTE_H

#include "model/expansion.h"
#include "model/shell_scan.h"

/* What the line needs to know beyond the command itself. */
struct mt_paste_setting {
    uint32_t cpus;
    uint32_t processes; /* of its MPI world; 0 for a plain task */
    /* Pasting must not empty a file that holds other tasks' output too. */
    bool shares_stdout, shares_stderr;
};

/* The elements of an array share their script, so it is scanned once. This starts zeroed. */
struct mt_scanned_script {
    const char *script;
    struct mt_shell_scan scan;
};

/* Appends the line. The command must be an argument vector or a shell string. */
void mt_paste_add_command(mt_buf *out, struct mt_expansion *expansion,
                          struct mt_paste_setting setting, struct mt_scanned_script *scanned);

#endif
