/* Samples the memory of each child's processes together, for its peak and its limit. */
#include "exec/child_parts.h"
#include "exec/process_memory.h"

#include <signal.h>
#include <time.h>
#include <unistd.h>

#define SHORTEST_INTERVAL_US (100 * MT_MILLISECOND_US)
#define LONGEST_INTERVAL_US (2 * MT_SECOND_US) /* for old tasks without a limit */

/* Sampling takes at most a hundredth of the cores that the tasks use, and a fifth of the keeper. */
enum { REST_PER_CHECK = 100, LEAST_REST_PER_CHECK = 4 };
/* So many samples of a new task do not count, or a burst of starts would leave others unwatched. */
enum { FIRST_SAMPLES = 3 };

/* Processes are read one after another, so pages can be counted twice when one forks or exits
 * meanwhile. So a figure above `believed_bytes` is measured up to three more times. */
static int64_t confirm(const mt_pids *pids, int64_t bytes, int64_t believed_bytes, bool is_exact) {
    for (int repeat = 0; repeat < 3 && bytes > believed_bytes; repeat++) {
        int64_t again = mt_process_memory(pids, is_exact).bytes;
        bytes = MT_MIN(bytes, again);
    }
    return bytes;
}

/* The processor time of those processes together, or -1 if one has gone. */
static int64_t cpu_ns_of(const struct mt_child_memory *memory) {
    int64_t sum_ns = 0;
    MT_EACH (clock, memory->clocks) {
        struct timespec used;
        if (clock_gettime(*clock, &used) != 0)
            return -1;
        sum_ns += used.tv_sec * MT_SECOND_US * 1000 + used.tv_nsec;
    }
    return sum_ns;
}

/* A process can neither grow nor fork without running, and asking that is far cheaper than a
 * sample. */
static bool has_slept(struct mt_child_memory *memory) {
    int64_t earlier_ns = memory->cpu_ns;
    memory->cpu_ns = cpu_ns_of(memory);
    return memory->clocks.count > 0 && earlier_ns >= 0 && memory->cpu_ns == earlier_ns;
}

/* The time counts from before the list was made, since a process may fork meanwhile. For a new list
 * there is no such time yet. */
static void note_clocks(struct mt_child_memory *memory, const mt_pids *pids) {
    bool is_same = pids->count == memory->clocks.count;
    MT_RESERVE(memory->clocks, pids->count);
    for (size_t i = 0; i < pids->count; i++) {
        clockid_t clock = CLOCK_MONOTONIC; /* which never stands still */
        clock_getcpuclockid(pids->at[i], &clock);
        is_same = is_same && clock == memory->clocks.at[i];
        memory->clocks.at[i] = clock;
    }
    memory->clocks.count = pids->count;
    memory->cpu_ns = is_same ? memory->cpu_ns : -1;
}

static void sample(struct mt_child *child, struct mt_process_table *table) {
    struct mt_child_memory *memory = &child->memory;
    mt_pids pids = mt_child_processes(child, table);
    note_clocks(memory, &pids);
    struct mt_memory quick = mt_process_memory(&pids, false);
    memory->latest_bytes = quick.bytes;
    /* The peak is allowed to be off by a twentieth, which saves most of the slow measurements. */
    bool is_shared = quick.maybe_shared_bytes > quick.bytes / 20;
    if (is_shared || pids.count > 1)
        quick.bytes = confirm(&pids, quick.bytes, memory->peak_bytes, is_shared);
    memory->peak_bytes = MT_MAX(memory->peak_bytes, quick.bytes);
    memory->most_file_bytes = MT_MAX(memory->most_file_bytes, quick.most_file_bytes);
    MT_RELEASE(pids);
}

static bool shares_limit(const struct mt_child *child, const struct mt_child *other) {
    return other->result.ticket.booking == child->result.ticket.booking &&
           other->memory.limit_bytes > 0 && !other->has_ended;
}

/* The processes of one task on this agent share one limit. */
static int64_t task_bytes(const struct mt_child *child) {
    int64_t bytes = 0;
    MT_EACH (other, child->owner->list)
        bytes += shares_limit(child, *other) ? (*other)->memory.latest_bytes : 0;
    if (bytes <= child->memory.limit_bytes)
        return bytes;
    struct mt_process_table table = {0};
    mt_pids all = {0};
    MT_EACH (other, child->owner->list) {
        mt_pids pids =
            shares_limit(child, *other) ? mt_child_processes(*other, &table) : (mt_pids){0};
        MT_EACH (pid, pids)
            MT_PUSH(all, *pid);
        MT_RELEASE(pids);
    }
    bytes = confirm(&all, bytes, child->memory.limit_bytes, true);
    MT_RELEASE(all);
    mt_process_table_release(&table);
    return bytes;
}

static int64_t own_cpu_us(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * MT_SECOND_US + used.tv_nsec / 1000;
}

typedef MT_VEC(struct mt_child *) child_list;

/* A task without a limit is sampled less often as it ages, and then at the keeper's ticks. */
static int64_t next_sample_us(const struct mt_child *child, int64_t now_us) {
    if (child->memory.limit_bytes > 0)
        return now_us;
    int64_t pause_us = MT_MIN((mt_now_us() - child->started_us) / 8, LONGEST_INTERVAL_US);
    return pause_us < MT_KEEPER_TICK_US
               ? now_us + pause_us
               : mt_next_multiple_us(now_us + pause_us - MT_KEEPER_TICK_US, MT_KEEPER_TICK_US);
}

/* Returns those that are due and have run. The table need not cover the sessions of the others. */
static child_list choose(struct mt_children *children, struct mt_process_table *table) {
    int64_t now_us = mt_loop_awake_us(children->loop);
    child_list chosen = {0};
    MT_EACH (each, children->list) {
        struct mt_child *child = *each;
        struct mt_child_memory *memory = &child->memory;
        if (child->working_since_us == 0 || now_us < memory->sample_at_us)
            continue;
        memory->sample_at_us = next_sample_us(child, now_us);
        if (!has_slept(memory))
            MT_PUSH(chosen, child);
        else
            mt_map_put(&table->left_out_sessions, (uint64_t)child->process.pid, 0);
    }
    return chosen;
}

static int64_t rest_us_after(int64_t cost_us, size_t busy_tasks) {
    static int64_t all_cores;
    all_cores = all_cores ? all_cores : sysconf(_SC_NPROCESSORS_ONLN);
    int64_t cores = MT_MIN((int64_t)busy_tasks, all_cores);
    int64_t rest_us = cost_us * MT_MAX(REST_PER_CHECK / MT_MAX(cores, 1), LEAST_REST_PER_CHECK);
    return MT_MIN(MT_MAX(rest_us, SHORTEST_INTERVAL_US), 10 * MT_SECOND_US);
}

struct mt_child *mt_children_check_memory(struct mt_children *children, int64_t *used_bytes) {
    int64_t now_us = mt_loop_awake_us(children->loop);
    struct mt_process_table table = {0};
    child_list chosen = choose(children, &table);
    int64_t began_us = own_cpu_us(); /* CPU time, or a busy host would seldom be checked */
    size_t old_ones = 0;
    MT_EACH (child, chosen) {
        sample(*child, &table);
        old_ones += ++(*child)->memory.samples > FIRST_SAMPLES;
    }
    mt_kernel_kills_count(&children->kernel_kills, now_us, SHORTEST_INTERVAL_US);
    struct mt_child *offender = NULL;
    uint32_t checked = MT_NONE;
    MT_EACH (each, chosen) {
        struct mt_child *child = *each;
        if (child->memory.limit_bytes == 0 || child->stop_reason ||
            child->result.ticket.booking == checked)
            continue;
        if (offender) {
            child->memory.cpu_ns = -1; /* so that the next check chooses it again */
            continue;
        }
        checked = child->result.ticket.booking;
        *used_bytes = task_bytes(child);
        offender = *used_bytes > child->memory.limit_bytes ? child : NULL;
    }
    int64_t cost_us =
        (own_cpu_us() - began_us) * (int64_t)old_ones / (int64_t)MT_MAX(chosen.count, 1);
    /* After an offender, the others are looked at without delay. */
    children->next_memory_check_us = now_us + (offender ? 0 : rest_us_after(cost_us, old_ones));
    mt_process_table_release(&table);
    MT_RELEASE(chosen);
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
