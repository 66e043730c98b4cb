#include "launch/restart.h"

#include "base/text.h"
#include "base/units.h"
#include "formats/input.h"
#include "journal/history.h"
#include "launch/supervise.h"
#include "os/loop.h"
#include "os/printer.h"
#include "os/signals.h"
#include "rundir/run_dir.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_IDLE_STARTS = 3 }; /* in a row, that bring no progress */
#define SHORTEST_PROBE_US (5 * MT_SECOND_US)

static mt_strings command_line(const struct mt_launch_order *order,
                               const struct mt_supervision *supervision) {
    mt_strings words = mt_mpirun_words(&order->mpirun, &order->hosts, order->ranks);
    bool is_restart = supervision->has_session;
    char program[PATH_MAX] = {0};
    MT_PUSH(words,
            mt_strdup(readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? program
                                                                                  : "mtsched"));
    MT_PUSH(words, mt_strdup("run"));
    MT_EACH (option, order->options)
        MT_PUSH(words, mt_strdup(*option));
    for (size_t i = 0; !is_restart && i < order->first_start_options.count; i++)
        MT_PUSH(words, mt_strdup(order->first_start_options.at[i]));
    int64_t left_us = order->walltime_us - (mt_now_us() - order->began_us);
    if (order->walltime_us > 0)
        MT_PUSH(words,
                mt_format("--walltime=%lldus", (long long)MT_MAX(left_us, MT_MILLISECOND_US)));
    if (is_restart)
        MT_PUSH(words, mt_strdup("--restarted"));
    MT_PUSH(words, mt_format("--launched=%s", supervision->token));
    /* No "--": some launchers take it for their own. */
    if (order->file)
        MT_PUSH(words, mt_format("%s%s", order->file[0] == '-' && order->file[1] ? "./" : "",
                                 order->file));
    MT_PUSH(words, NULL);
    return words;
}

/* Counts the tasks that have ended and the crashes that are charged to tasks. A crash is progress
 * too, since it brings a task nearer to its crash_limit. */
static uint64_t progress_of(const struct mt_history *history) {
    uint64_t progress = 0;
    struct mt_attempt_record attempt;
    for (uint32_t task = 0;
         mt_history_last_attempt(history, task = mt_history_next_recorded(history, task), &attempt);
         task++)
        progress += attempt.crashes + (attempt.state != MT_WAITING);
    return progress;
}

/* Where mpirun chose the hosts, the journal tells which they were. */
static void learn_hosts(mt_host_list *hosts, const struct mt_history *history) {
    MT_EACH (job, history->jobs)
        if (job->session == history->last_session && job->first_rank > 0)
            return; /* some are another job's */
    struct mt_names names = {0};
    MT_EACH (agent, history->agents) {
        if (agent->session != history->last_session)
            continue;
        uint32_t host = mt_names_intern(&names, agent->host);
        if (host == hosts->count)
            MT_PUSH(*hosts,
                    (struct mt_host_ranks){mt_strdup(agent->host), host == 0 && agent->rank > 0});
        hosts->at[host].ranks++;
    }
    if (hosts->count < 2)
        mt_host_list_release(hosts);
    mt_names_release(&names);
}

/* Reads the journal that the last start left, and returns the progress so far. */
static uint64_t review_journal(struct mt_launch_order *order, struct mt_supervision *supervision) {
    struct mt_error unused;
    struct mt_history *history =
        supervision->has_session ? mt_history_open(supervision->run_dir, false, &unused) : NULL;
    uint64_t progress = history ? progress_of(history) : 0;
    /* The job may die while it carries out `mtsched cancel`. */
    supervision->is_stop_requested |= history && history->stop.reason == MT_STOP_CANCELLED;
    if (history && order->hosts.count == 0)
        learn_hosts(&order->hosts, history);
    mt_history_destroy(history);
    return progress;
}

static bool is_stop_requested(struct mt_supervision *supervision) {
    for (int signal; (signal = mt_signals_next(supervision->signals)) != 0;)
        supervision->is_stop_requested |= signal != SIGCHLD;
    return supervision->is_stop_requested;
}

/* Drops the hosts that do not answer. Those may still run tasks until their agents miss rank 0, and
 * a rank 0 on another host may still hold the run's lock, so this waits up to one heartbeat
 * time-out for either. Returns false if no host is left. */
static bool await_leftover_tasks(struct mt_launch_order *order,
                                 struct mt_supervision *supervision) {
    int64_t until_us = mt_now_us() + supervision->heartbeat_timeout_us;
    size_t hosts_before = order->hosts.count;
    mt_mpirun_drop_silent_hosts(&order->mpirun, &order->hosts,
                                MT_MAX(supervision->heartbeat_timeout_us, SHORTEST_PROBE_US));
    if (hosts_before > 0 && order->hosts.count == 0)
        return false;
    while (mt_now_us() < until_us && !is_stop_requested(supervision) &&
           (order->hosts.count < hosts_before || mt_run_dir_is_live(supervision->run_dir)))
        usleep(100 * MT_MILLISECOND_US);
    return true;
}

static int start_until_done(struct mt_launch_order *order, struct mt_supervision *supervision) {
    uint64_t best_progress = 0;
    for (int idle_starts = 0; !is_stop_requested(supervision);) {
        struct mt_error error;
        mt_strings words = command_line(order, supervision);
        bool is_restart = supervision->has_session;
        bool started = mt_supervise(supervision, &words, &error);
        mt_strings_release(&words);
        if (!started) {
            mt_say("%s", error.text);
            return MT_EXIT_USAGE;
        }
        /* A refused restart is tried again, since the dead job may have held the lock. */
        if (is_restart && supervision->status == MT_EXIT_USAGE) {
            supervision->status = MT_EXIT_UNFINISHED;
            supervision->is_final = false;
        }
        if (supervision->is_final || is_stop_requested(supervision))
            break;
        uint64_t progress = review_journal(order, supervision);
        if (supervision->is_stop_requested)
            break;
        idle_starts = progress > best_progress ? 0 : idle_starts + 1;
        best_progress = MT_MAX(best_progress, progress);
        if (idle_starts == MOST_IDLE_STARTS || !await_leftover_tasks(order, supervision)) {
            mt_say("giving up: %s", idle_starts < MOST_IDLE_STARTS ? "no host answers"
                                    : supervision->has_spoken
                                        ? "three starts in a row brought no progress"
                                        : "mpirun cannot start the job");
            return supervision->has_session ? MT_EXIT_UNFINISHED : MT_EXIT_USAGE;
        }
        mt_say("the MPI job %s; starting it again",
               supervision->status < 0 ? "died" : "ended early");
    }
    return supervision->status < 0 ? MT_EXIT_UNFINISHED : supervision->status;
}

int mt_launch_until_done(struct mt_launch_order *order, int signals) {
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    char *token = mt_format("%u:%llx", size.ws_col, (unsigned long long)mt_wall_clock_us());
    char *default_dir = order->run_dir ? NULL : mt_run_dir_default(mt_input_name(order->file));
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct mt_supervision supervision = {.token = token,
                                         .run_dir = order->run_dir ? order->run_dir : default_dir,
                                         .heartbeat_timeout_us = order->heartbeat_timeout_us,
                                         .status = -1,
                                         .terminal_stops =
                                             mt_signals_open((const int[]){SIGTSTP, 0}),
                                         .signals = signals};
    mt_ignored_signals_export();
    mt_printer_start();
    int status = start_until_done(order, &supervision);
    mt_run_dir_unmark_launched(&supervision.mark);
    free(default_dir);
    free(token);
    return status;
}
