/* Keeps tasks from using up the user's limit on processes (`ulimit -u`).
 *
 * If tasks were started until that failed, none of them could start a process of its own. So a part
 * of the limit stays free, and a task that has only just started is expected to need several. */
#ifndef MT_EXEC_PROCESS_BUDGET_H
#define MT_EXEC_PROCESS_BUDGET_H

#include "base/mem.h"

/* Zeroed to begin. */
struct mt_process_budget {
    int64_t count_at_us;
    int64_t tasks_left; /* that may start before the next count; add one for each that ends */
};

/* Whether one more task may start now; if so, it is taken from the budget. */
bool mt_process_budget_take(struct mt_process_budget *budget, int64_t now_us);

#endif
