/* Decides what becomes of the processes that outlive a child's main one.
 *
 * Those that stayed in its session are its background work, and the key `background` says how long
 * they may go on. Those that left it are daemons, which only help and are killed with the last of
 * the work. A child that failed or was stopped leaves all of them the grace period. In every case
 * it has ended only when they have gone, so that no next attempt runs beside them. */
#include "exec/child_parts.h"
#include "exec/process_pipes.h"

#include <signal.h>
#include <unistd.h>

#define FIRST_LOOK_INTERVAL_US (5 * MT_MILLISECOND_US)
#define LAST_LOOK_INTERVAL_US MT_SECOND_US
/* Looking for daemons would slow down tasks shorter than this, so theirs are killed as strays. */
#define SHORT_RUN_US (50 * MT_MILLISECOND_US)

/* A process forked just before its task failed gets this long to show that it reads a pipe. */
#define FAILURE_PATIENCE_US (500 * MT_MILLISECOND_US)

/* How long the reader of a finished pipe may sit idle, unless it was started with &. */
#define IDLE_READER_PATIENCE_US (60 * MT_SECOND_US)

struct leftovers {
    mt_pids work, daemons;
};

static struct leftovers find_leftovers(struct mt_child *child) {
    struct leftovers left = {0};
    struct mt_process_table table = {0};
    mt_children_adopt_orphans(child->owner,
                              !child->ending.has_looked || child->stop_reason ? child : NULL);
    mt_pids all = mt_child_processes(child, &table);
    MT_EACH (pid, all) {
        pid_t session = getsid(*pid);
        if (session == child->process.pid)
            MT_PUSH(left.work, *pid);
        else if (session > 0)
            MT_PUSH(left.daemons, *pid);
    }
    MT_RELEASE(all);
    mt_process_table_release(&table);
    return left;
}

/* Counts the background processes that are draining: they only finish the task's output. */
static size_t count_draining(struct mt_child *child, const struct leftovers *left) {
    /* A daemon that inherited a pipe would keep its reader from ever finishing. */
    mt_pids writers = {0};
    mt_process_add_writers(&left->daemons, &left->work, &writers);
    MT_EACH (pid, writers)
        kill(*pid, SIGKILL);
    MT_RELEASE(writers);
    mt_pids *draining = &child->ending.draining;
    for (size_t i = draining->count; i-- > 0;)
        if (!mt_pids_contain(&left->work, draining->at[i]))
            draining->at[i] = draining->at[--draining->count];
    mt_process_add_draining(&left->work, draining);
    return draining->count;
}

static char *describe_background(const struct mt_child *child, const mt_pids *work) {
    mt_buf line = {0};
    if (!*mt_process_read(&line, work->at[0], "cmdline"))
        mt_process_read(&line, work->at[0], "comm");
    MT_EACH (byte, line)
        *byte = *byte == '\0' || *byte == '\n' ? ' ' : *byte;
    line.count -= line.count > 0;
    char *reason =
        mt_format("its command had exited, but \"%.100s\" still ran %s later and was ended; "
                  "set \"background\" to \"wait\" if that is part of its work, or to \"kill\" if "
                  "it only helps",
                  mt_buf_text(&line), mt_show_duration(child->owner->kill_grace_us).text);
    MT_RELEASE(line);
    return reason;
}

/* A server may hold a finished pipe too, and never exit. So a reader is waited for only while it
 * works: it uses a hundredth of a processor, or waits for a disk. */
static bool is_draining_at_work(struct mt_child *child) {
    struct mt_child_ending *ending = &child->ending;
    int64_t now_us = mt_child_now_us(child), cpu_us = 0, patience_us = 0;
    bool is_busy = ending->busy_us == 0;
    MT_EACH (pid, ending->draining) {
        struct mt_process_status status = mt_process_status(*pid);
        cpu_us += status.cpu_us;
        is_busy |= status.state == 'D';
        patience_us = MT_MAX(patience_us, status.ignores_quit ? 0 : IDLE_READER_PATIENCE_US);
    }
    is_busy |= cpu_us - ending->busy_cpu_us > (now_us - ending->busy_us) / 100;
    if (is_busy || cpu_us < ending->busy_cpu_us)
        ending->busy_cpu_us = cpu_us;
    if (is_busy)
        ending->busy_us = now_us;
    return now_us - ending->busy_us <= patience_us;
}

/* The grace period starts when no reader is at work any more. */
static char *judge_background(struct mt_child *child, const struct leftovers *left) {
    int64_t now_us = mt_child_now_us(child);
    bool is_draining = count_draining(child, left) > 0 && is_draining_at_work(child);
    if (is_draining || !child->ending.has_looked)
        child->ending.grace_ends_us = now_us + child->owner->kill_grace_us;
    bool is_over = !is_draining && now_us >= child->ending.grace_ends_us;
    return is_over ? describe_background(child, &left->work) : NULL;
}

/* Sends the leftovers SIGTERM, but not the draining ones, which may be saving the error message. */
static void wind_down_failure(struct mt_child *child, const struct leftovers *left) {
    if (!child->ending.has_looked && left->work.count > 0)
        child->ending.grace_ends_us = mt_child_now_us(child) + FAILURE_PATIENCE_US;
    if (mt_child_now_us(child) < child->ending.grace_ends_us)
        return;
    count_draining(child, left);
    MT_EACH (pid, left->work)
        if (!mt_pids_contain(&child->ending.draining, *pid))
            kill(*pid, SIGTERM);
    MT_EACH (pid, left->daemons)
        kill(*pid, SIGTERM);
    child->kill_at_us = mt_child_now_us(child) + child->owner->kill_grace_us;
}

static char *decide(struct mt_child *child, const struct leftovers *left) {
    if (child->kill_at_us != MT_NEVER)
        return NULL;
    if (child->background == MT_BACKGROUND_KILL ||
        (child->result.exit_code == 0 && left->work.count == 0))
        child->kill_at_us = mt_child_now_us(child);
    else if (child->result.exit_code != 0)
        wind_down_failure(child, left);
    else if (child->background == MT_BACKGROUND_FAIL)
        return judge_background(child, left);
    return NULL;
}

static bool is_plainly_over(const struct mt_child *child) {
    return !child->ending.has_looked && child->result.exit_code == 0 && !child->stop_reason &&
           child->result.run_us < SHORT_RUN_US && !mt_session_may_live(child->process.pid);
}

char *mt_child_follow_ending(struct mt_child *child) {
    if (is_plainly_over(child)) {
        child->has_ended = child->owner->strays_are_possible = true;
        return NULL;
    }
    struct mt_child_ending *ending = &child->ending;
    int64_t now_us = mt_child_now_us(child);
    struct leftovers left = find_leftovers(child);
    child->has_ended = left.work.count + left.daemons.count == 0 ||
                       now_us - MT_KILL_TIMEOUT_US >= child->kill_at_us;
    char *reason = child->has_ended ? NULL : decide(child, &left);
    ending->has_looked = true;
    ending->look_interval_us =
        MT_MIN(MT_MAX(2 * ending->look_interval_us, FIRST_LOOK_INTERVAL_US), LAST_LOOK_INTERVAL_US);
    ending->look_at_us = now_us + ending->look_interval_us;
    if (ending->grace_ends_us > now_us)
        ending->look_at_us = MT_MIN(ending->look_at_us, ending->grace_ends_us);
    MT_RELEASE(left.work);
    MT_RELEASE(left.daemons);
    return reason;
}
