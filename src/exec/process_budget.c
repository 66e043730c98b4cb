#include "exec/process_budget.h"

#include "exec/process_tree.h"
#include "os/files.h"
#include "os/loop.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Long enough for a task to have started its own processes. */
#define COUNT_INTERVAL_US (200 * MT_MILLISECOND_US)

enum { PROCESSES_PER_TASK = 4 };
enum { REST_PER_COUNT = 100 }; /* counting takes at most a hundredth of the time */

static int64_t number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : -1;
}

/* Counts the user's threads, which is what the limit applies to. The whole host's count is quicker
 * to read, so it is used instead while it is at most `few`. */
static int64_t count_own_threads(int64_t few) {
    mt_buf content = {0};
    mt_read_file("/proc/loadavg", MT_MIB, &content);
    int64_t threads = number_after(mt_buf_text(&content), "/");
    mt_pids pids = threads > few ? mt_process_list_folder("/proc") : (mt_pids){0};
    threads = pids.count > 0 ? 0 : threads;
    MT_EACH (pid, pids) {
        const char *status = mt_process_read(&content, *pid, "status");
        if (number_after(status, "\nUid:") == getuid())
            threads += number_after(status, "\nThreads:");
    }
    MT_RELEASE(pids);
    MT_RELEASE(content);
    return threads;
}

bool mt_process_budget_take(struct mt_process_budget *budget, int64_t now_us) {
    if (now_us >= budget->count_at_us) {
        int64_t began_us = mt_now_us();
        struct rlimit limit;
        getrlimit(RLIMIT_NPROC, &limit);
        int64_t most = getuid() == 0 ? INT32_MAX : (int64_t)MT_MIN(limit.rlim_cur, INT32_MAX);
        budget->tasks_left = (most - most / 8 - count_own_threads(most / 2)) / PROCESSES_PER_TASK;
        budget->count_at_us =
            now_us + MT_MAX(COUNT_INTERVAL_US, (mt_now_us() - began_us) * REST_PER_COUNT);
    }
    bool may_start = budget->tasks_left > 0;
    budget->tasks_left -= may_start;
    return may_start;
}
