/* Samples the memory of each child's processes together, for its peak and its limit. */
#include "exec/child_parts.h"
#include "exec/process_memory.h"

#include <signal.h>
#include <time.h>

#define SHORTEST_INTERVAL_US (100 * MT_MILLISECOND_US)
#define LONGEST_INTERVAL_US (2 * MT_SECOND_US) /* for old tasks without a limit */

enum { REST_PER_CHECK = 100 }; /* sampling takes at most a hundredth of the time */

/* Processes are read one after another, so pages can be counted twice when one forks or exits
 * meanwhile. So a figure above `believed_bytes` is measured up to three more times. */
static int64_t confirm(const mt_pids *pids, int64_t bytes, int64_t believed_bytes, bool is_exact) {
    for (int repeat = 0; repeat < 3 && bytes > believed_bytes; repeat++) {
        int64_t again = mt_process_memory(pids, is_exact).bytes;
        bytes = MT_MIN(bytes, again);
    }
    return bytes;
}

static void sample(struct mt_child *child, struct mt_process_table *table) {
    struct mt_child_memory *memory = &child->memory;
    mt_pids pids = mt_child_processes(child, table);
    struct mt_memory quick = mt_process_memory(&pids, false);
    memory->latest_bytes = quick.bytes;
    /* The peak is allowed to be off by a twentieth, which saves most of the slow measurements. */
    bool is_shared = quick.maybe_shared_bytes > quick.bytes / 20;
    if (is_shared || pids.count > 1)
        quick.bytes = confirm(&pids, quick.bytes, memory->peak_bytes, is_shared);
    memory->peak_bytes = MT_MAX(memory->peak_bytes, quick.bytes);
    memory->most_file_bytes = MT_MAX(memory->most_file_bytes, quick.most_file_bytes);
    int64_t now_us = mt_child_now_us(child), age_us = mt_now_us() - child->started_us;
    memory->sample_at_us =
        now_us + (memory->limit_bytes > 0 ? 0 : MT_MIN(age_us / 8, LONGEST_INTERVAL_US));
    MT_RELEASE(pids);
}

static bool shares_limit(const struct mt_child *child, const struct mt_child *other) {
    return other->result.ticket.booking == child->result.ticket.booking &&
           other->memory.limit_bytes > 0 && !other->has_ended;
}

/* The processes of one task on this agent share one limit. */
static int64_t task_bytes(const struct mt_child *child, struct mt_process_table *table) {
    int64_t bytes = 0;
    MT_EACH (other, child->owner->list)
        bytes += shares_limit(child, *other) ? (*other)->memory.latest_bytes : 0;
    if (bytes <= child->memory.limit_bytes)
        return bytes;
    mt_pids all = {0};
    MT_EACH (other, child->owner->list) {
        mt_pids pids =
            shares_limit(child, *other) ? mt_child_processes(*other, table) : (mt_pids){0};
        MT_EACH (pid, pids)
            MT_PUSH(all, *pid);
        MT_RELEASE(pids);
    }
    bytes = confirm(&all, bytes, child->memory.limit_bytes, true);
    MT_RELEASE(all);
    return bytes;
}

static int64_t own_cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * MT_SECOND_US + used.tv_nsec / 1000;
}

struct mt_child *mt_children_check_memory(struct mt_children *children, int64_t *used_bytes) {
    int64_t now_us = mt_loop_awake_us(children->loop);
    int64_t began_us = own_cpu_us(); /* CPU time, or a busy host would seldom be checked */
    struct mt_process_table table = {0};
    MT_EACH (child, children->list)
        if ((*child)->working_since_us > 0 && now_us >= (*child)->memory.sample_at_us)
            sample(*child, &table);
    mt_kernel_kills_count(&children->kernel_kills, now_us, SHORTEST_INTERVAL_US);
    struct mt_child *offender = NULL;
    uint32_t checked = MT_NONE;
    for (size_t i = 0; i < children->list.count && !offender; i++) {
        struct mt_child *child = children->list.at[i];
        if (child->memory.limit_bytes == 0 || child->stop_reason ||
            child->result.ticket.booking == checked)
            continue;
        checked = child->result.ticket.booking;
        *used_bytes = task_bytes(child, &table);
        offender = *used_bytes > child->memory.limit_bytes ? child : NULL;
    }
    mt_process_table_release(&table);
    int64_t rest_us = (own_cpu_us() - began_us) * REST_PER_CHECK;
    /* After an offender, the others are looked at without delay. */
    children->next_memory_check_us =
        now_us + (offender ? 0 : MT_MIN(MT_MAX(rest_us, SHORTEST_INTERVAL_US), 10 * MT_SECOND_US));
    return offender;
}

/* A slightly old count is good enough for a task that has no memory to ask more of. */
void mt_child_memory_begin(struct mt_child *child, bool asks_for_memory) {
    child->memory.kernel_kills_before =
        mt_kernel_kills_count(&child->owner->kernel_kills, mt_child_now_us(child),
                              asks_for_memory ? 0 : SHORTEST_INTERVAL_US);
}

void mt_child_memory_note_exit(struct mt_child *child) {
    struct mt_child_memory *memory = &child->memory;
    memory->was_killed_by_kernel =
        !child->stop_reason &&
        (child->result.signal == SIGKILL || child->result.exit_code == 128 + SIGKILL) &&
        mt_kernel_kills_claim(&child->owner->kernel_kills, mt_child_now_us(child),
                              memory->kernel_kills_before,
                              MT_MAX(memory->peak_bytes, memory->largest_process_bytes));
}

/* The kernel's own peak covers what happens between samples, but only for one process at a time. */
int64_t mt_child_peak_bytes(const struct mt_child *child) {
    const struct mt_child_memory *memory = &child->memory;
    return MT_MAX(memory->peak_bytes, memory->largest_process_bytes - memory->most_file_bytes);
}
