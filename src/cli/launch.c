/* `mtsched launch`: starts mpirun, and starts it again after a crash for as long as that helps. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/mpirun.h"
#include "cli/run_options.h"
#include "cli/supervise.h"
#include "comm/launcher.h"
#include "journal/history.h"
#include "journal/run_dir.h"
#include "os/printer.h"
#include "os/signals.h"
#include "site/batch.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_BARREN_STARTS = 3 };
#define SHORTEST_PROBE_US (5 * MT_SECOND_US)

struct launch {
    struct mt_run_settings settings;
    struct mt_mpirun mpirun;
    struct mt_supervision supervision;
    mt_host_list hosts;
    uint32_t ranks;
    int64_t began_us;
};

static mt_strings command_line(const struct launch *launch) {
    mt_strings words = mt_mpirun_words(&launch->mpirun, &launch->hosts, launch->ranks);
    bool is_restart = launch->supervision.has_session;
    char program[PATH_MAX] = {0};
    MT_PUSH(words,
            mt_strdup(readlink("/proc/self/exe", program, sizeof program - 1) > 0 ? program
                                                                                  : "mtsched"));
    MT_PUSH(words, mt_strdup("run"));
    MT_EACH (given, launch->settings.arguments.options) {
        const struct mt_option *option = &mt_run_option_table[given->option];
        bool is_for_first_start =
            given->option == MT_OPTION_FRESH || given->option == MT_OPTION_RERUN;
        if (given->option < MT_OPTION_LAUNCHED && !(is_restart && is_for_first_start))
            MT_PUSH(words,
                    mt_format("--%s%s%s", option->name, option->value ? "=" : "", given->value));
    }
    int64_t left_us = launch->settings.run.walltime_us - (mt_now_us() - launch->began_us);
    if (launch->settings.run.walltime_us > 0)
        MT_PUSH(words,
                mt_format("--walltime=%lldus", (long long)MT_MAX(left_us, MT_MILLISECOND_US)));
    if (is_restart)
        MT_PUSH(words, mt_strdup("--restarted"));
    MT_PUSH(words, mt_format("--launched=%s", launch->supervision.token));
    /* No "--": some launchers take it for their own. */
    MT_PUSH(words, mt_format("%s%s", launch->settings.run.file[0] == '-' ? "./" : "",
                             launch->settings.run.file));
    MT_PUSH(words, NULL);
    return words;
}

/* Grows with each task that ends and each crash charged to one, which crash_limit bounds. */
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
static void learn_hosts(struct launch *launch, const struct mt_history *history) {
    mt_host_list *hosts = &launch->hosts;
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

/* Takes in what the last start left, and returns the progress so far. */
static uint64_t review_journal(struct launch *launch) {
    struct mt_error unused;
    struct mt_history *history = launch->supervision.has_session
                                     ? mt_history_open(launch->supervision.run_dir, false, &unused)
                                     : NULL;
    uint64_t progress = history ? progress_of(history) : 0;
    /* The job may die while it carries out `mtsched cancel`. */
    launch->supervision.is_stop_requested |= history && history->stop.reason == MT_STOP_CANCELLED;
    if (history && launch->hosts.count == 0)
        learn_hosts(launch, history);
    mt_history_destroy(history);
    return progress;
}

static bool is_stop_requested(struct mt_supervision *supervision) {
    for (int signal; (signal = mt_signals_next(supervision->signals)) != 0;)
        supervision->is_stop_requested |= signal != SIGCHLD;
    return supervision->is_stop_requested;
}

/* A host that does not answer may still be running tasks, until its agents miss rank 0. So may
 * a rank 0 elsewhere. Returns false if no host is left. */
static bool await_clear_field(struct launch *launch) {
    struct mt_supervision *supervision = &launch->supervision;
    int64_t until_us = mt_now_us() + supervision->heartbeat_timeout_us;
    size_t hosts_before = launch->hosts.count;
    mt_mpirun_drop_silent_hosts(&launch->mpirun, &launch->hosts,
                                MT_MAX(supervision->heartbeat_timeout_us, SHORTEST_PROBE_US));
    if (hosts_before > 0 && launch->hosts.count == 0)
        return false;
    while (mt_now_us() < until_us && !is_stop_requested(supervision) &&
           (launch->hosts.count < hosts_before || mt_run_dir_is_live(supervision->run_dir)))
        usleep(100 * MT_MILLISECOND_US);
    return true;
}

static int start_until_done(struct launch *launch) {
    struct mt_supervision *supervision = &launch->supervision;
    uint64_t best_progress = 0;
    for (int barren_starts = 0; !is_stop_requested(supervision);) {
        struct mt_error error;
        mt_strings words = command_line(launch);
        bool is_restart = supervision->has_session;
        bool started = mt_supervise(supervision, &words, &error);
        mt_strings_release(&words);
        if (!started)
            return mt_usage_error(error.text);
        /* Tasks have run, so this is no usage error. The dead job's lock may yet go. */
        if (is_restart && supervision->status == MT_EXIT_USAGE) {
            supervision->status = MT_EXIT_UNFINISHED;
            supervision->is_final = false;
        }
        if (supervision->is_final || is_stop_requested(supervision))
            break;
        uint64_t progress = review_journal(launch);
        if (supervision->is_stop_requested)
            break;
        barren_starts = progress > best_progress ? 0 : barren_starts + 1;
        best_progress = MT_MAX(best_progress, progress);
        if (barren_starts == MOST_BARREN_STARTS || !await_clear_field(launch)) {
            mt_say("giving up: %s", barren_starts < MOST_BARREN_STARTS ? "no host answers"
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

static bool prepare(struct launch *launch, int argc, char **argv) {
    struct mt_error *error = &launch->settings.error;
    if (!mt_run_settings_parse(&launch->settings, argc, argv, MT_FOR_LAUNCH))
        return false;
    if (mt_launcher_detect().is_present)
        return mt_fail(error,
                       "`mtsched launch` starts mpirun itself; run it without mpirun or srun");
    const char *ranks = mt_arguments_value(&launch->settings.arguments, MT_OPTION_RANKS);
    const char *hosts = mt_arguments_value(&launch->settings.arguments, MT_OPTION_HOSTS);
    launch->ranks = ranks ? (uint32_t)strtod(ranks, NULL) : 0;
    if (hosts && !mt_host_list_parse(&launch->hosts, hosts, launch->ranks, error))
        return mt_fail_in(error, "--hosts: ");
    if (!ranks)
        launch->ranks = MT_MAX(mt_batch_host_count(), 1) + 1;
    return mt_mpirun_find(&launch->mpirun, error);
}

int mt_command_launch(int argc, char **argv) {
    struct launch launch = {.began_us = mt_now_us()};
    int status;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, no child's exit status can be had */
    if (prepare(&launch, argc, argv)) {
        struct winsize size = {0};
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        char *token = mt_format("%u:%llx", size.ws_col, (unsigned long long)mt_wall_clock_us());
        char *default_dir = mt_run_dir_default(launch.settings.run.file);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        launch.supervision = (struct mt_supervision){
            .token = token,
            .run_dir = launch.settings.run.run_dir ? launch.settings.run.run_dir : default_dir,
            .heartbeat_timeout_us = launch.settings.world.heartbeat_timeout_us,
            .status = -1,
            .terminal_stops = mt_signals_open((const int[]){SIGTSTP, 0}),
            .signals = mt_stop_signals_open(SIGCHLD)};
        mt_ignored_signals_export();
        mt_printer_start();
        status = start_until_done(&launch);
        mt_run_dir_unmark_launched(&launch.supervision.mark);
        status = mt_finish_printing(status, launch.supervision.signals);
        free(default_dir);
        free(token);
    } else {
        status = mt_usage_error(launch.settings.error.text);
    }
    mt_host_list_release(&launch.hosts);
    mt_run_settings_release(&launch.settings);
    return status;
}
