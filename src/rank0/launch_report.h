/* Reports rank 0's state to `mtsched launch`, which sees nothing of the job but its output. Rank 0
 * prints a line at each heartbeat and at the end: a marker, the launch's token, and the report. */
#ifndef MT_RANK0_LAUNCH_REPORT_H
#define MT_RANK0_LAUNCH_REPORT_H

#include "base/mem.h"

#define MT_LAUNCH_MARKER "\001mtsched "

enum mt_launch_stage { MT_LAUNCH_STARTING, MT_LAUNCH_RUNNING, MT_LAUNCH_OVER, MT_LAUNCH_JOINED };

struct mt_launch_report {
    enum mt_launch_stage stage;
    int pid, status;
    bool may_go_on; /* the run lost ranks, or got a SIGTERM that may have been mpirun's */
    bool all_ranks_live;
    const char *host;
};

void mt_launch_report_print(const char *token, const struct mt_launch_report *report);
/* `text` is what follows the token, without the line's end. The host points into it. */
struct mt_launch_report mt_launch_report_parse(char *text);

#endif
