/* `mtsched status` shows a run's progress from its journal, once or until the run ends. It exits
 * with the code that the run has, or with 75 while the run goes on. */
#include "report/status.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "launch/chain_run.h"
#include "launch/chain_status.h"
#include "os/files.h"
#include "os/loop.h"
#include "report/report.h"
#include "rundir/run_dir.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define TERMINAL_INTERVAL_US MT_SECOND_US
#define LOG_INTERVAL_US (10 * MT_SECOND_US)
#define LIVENESS_INTERVAL_US (250 * MT_MILLISECOND_US)
#define CLEAR "\033[H\033[2J"

enum { MOST_TABLE_ROWS = 40, FEWEST_TABLE_ROWS = 2, OTHER_ROWS = 26, REST_PER_WORK = 10 };

/* `launch` is still there for a moment after a run has ended, so only the journal can tell whether
 * it will start the run again. */
static bool may_be_started_again(const struct mt_history *history, enum mt_exit status) {
    enum mt_stop_reason reason = history->stop.reason;
    return !history->is_live && reason != MT_STOP_CANCELLED &&
           (reason == MT_STOP_NONE || reason == MT_STOP_AGENTS_LOST ||
            status == MT_EXIT_UNFINISHED);
}

static int show_state_alone(const char *run_dir, const char *clear, const char *state) {
    fputs(clear, stdout);
    mt_print_line(stdout, "%s: %s", run_dir, state);
    return MT_EXIT_UNFINISHED;
}

/* Returns the exit status. `screen_rows` is 0 unless it redraws a terminal. */
static int show_run(const char *run_dir, unsigned screen_rows, bool *goes_on) {
    struct mt_error error;
    const char *clear = screen_rows > 0 ? CLEAR : "";
    if ((*goes_on = mt_run_dir_is_starting(run_dir)))
        return show_state_alone(run_dir, clear, "live, starting");
    struct mt_history *history = mt_open_run(run_dir, &error);
    if (!history)
        return mt_usage_error(error.text);
    uint32_t counts[MT_STATE_COUNT];
    mt_history_count(history, counts);
    enum mt_exit status = mt_exit_for(counts, mt_history_count_stale(history));
    if ((*goes_on = may_be_started_again(history, status) && mt_run_dir_is_launched(run_dir))) {
        mt_history_destroy(history);
        return show_state_alone(run_dir, clear,
                                "down, and mtsched launch is there to start it again");
    }
    *goes_on = history->is_live;
    fputs(clear, stdout);
    mt_report_status(run_dir, history,
                     screen_rows > 0
                         ? MT_MAX(screen_rows, OTHER_ROWS + FEWEST_TABLE_ROWS) - OTHER_ROWS
                         : MOST_TABLE_ROWS);
    mt_history_destroy(history);
    return *goes_on ? MT_EXIT_UNFINISHED : (int)status;
}

/* Until a chain's first start, any journal is that of an earlier command. */
static bool awaits_first_job(const struct mt_tender *chain, const char *run_dir) {
    char *journal = mt_run_dir_journal(run_dir);
    bool awaits =
        chain && !mt_run_dir_is_live(run_dir) &&
        (!mt_exists_fresh(journal) ||
         (mt_chain_goes_on(chain) &&
          mt_chain_awaits_first_start(&chain->chain, mt_chain_run_read(run_dir).session_began)));
    free(journal);
    return awaits;
}

static int show_status(const char *run_dir, unsigned screen_rows, bool *goes_on) {
    const struct mt_tender *chain = mt_chain_look(run_dir);
    /* The jobs are history once the user has continued the run without them. */
    if (chain && chain->chain.stop != MT_CHAIN_GOES_ON && !mt_chain_has_jobs_left(&chain->chain) &&
        mt_chain_run_read(run_dir).session_began > chain->chain.last_event_us)
        chain = NULL;
    *goes_on = false;
    int status = awaits_first_job(chain, run_dir)
                     ? show_state_alone(run_dir, screen_rows > 0 ? CLEAR : "", "not started yet")
                     : show_run(run_dir, screen_rows, goes_on);
    if (!chain)
        return status;
    mt_chain_print(chain);
    *goes_on |= mt_chain_goes_on(chain);
    if (!*goes_on && status == MT_EXIT_OK && mt_chain_has_work_left(run_dir))
        status = MT_EXIT_UNFINISHED;
    if (!*goes_on)
        printf("the run's exit code is %d\n", status);
    return *goes_on ? MT_EXIT_UNFINISHED : status;
}

static int watch(const char *run_dir) {
    for (;;) {
        struct winsize size = {0};
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        bool goes_on;
        int64_t began_us = mt_now_us();
        int status = show_status(run_dir, size.ws_row, &goes_on);
        if (!goes_on || putchar('\n') == EOF || fflush(stdout) != 0)
            return status;
        /* A large journal is read less often, to spare the login node. */
        int64_t until_us =
            mt_now_us() + MT_MAX((mt_now_us() - began_us) * REST_PER_WORK,
                                 size.ws_row > 0 ? TERMINAL_INTERVAL_US : LOG_INTERVAL_US);
        while (mt_now_us() < until_us &&
               (mt_run_dir_is_live(run_dir) || mt_run_dir_is_launched(run_dir) ||
                mt_chain_goes_on(mt_chain_look(run_dir))))
            usleep(LIVENESS_INTERVAL_US);
    }
}

static void print_states(const struct mt_history *history, const mt_spans *spans) {
    MT_EACH (span, *spans)
        for (uint32_t i = 0; i < span->count; i++)
            puts(mt_state_name(mt_history_state(history, span->first_task + i)));
}

/* For scripts. With tasks it exits with 0 whatever their states. */
static int show_data(struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0];
    /* Until then, the journal is that of an earlier start. */
    while (mt_run_dir_is_starting(run_dir))
        usleep(LIVENESS_INTERVAL_US / 10);
    struct mt_history *history = mt_open_run(run_dir, &settings->error);
    struct mt_named named = {0};
    int status = MT_EXIT_OK;
    if (!history || !mt_find_operands_in_run(history, settings, &named)) {
        status = mt_usage_error(settings->error.text);
    } else if (!settings->wants_json) {
        print_states(history, &named.spans);
    } else {
        uint32_t counts[MT_STATE_COUNT];
        mt_history_count(history, counts);
        enum mt_exit own = mt_exit_for(counts, mt_history_count_stale(history));
        bool goes_on = history->is_live || mt_chain_goes_on(mt_chain_look(run_dir)) ||
                       (may_be_started_again(history, own) && mt_run_dir_is_launched(run_dir));
        if (!goes_on && own == MT_EXIT_OK && mt_chain_has_work_left(run_dir))
            own = MT_EXIT_UNFINISHED;
        mt_report_json_status(history, goes_on, &named.spans);
        if (settings->operands.count == 1)
            status = goes_on ? MT_EXIT_UNFINISHED : (int)own;
    }
    mt_named_release(&named);
    mt_history_destroy(history);
    return status;
}

int mt_command_status(struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0];
    bool goes_on;
    if (settings->operands.count > 1 || settings->wants_json)
        return settings->watches
                   ? mt_usage_error(
                         "--watch takes no TASK and no --json; `mtsched wait` waits for tasks")
                   : show_data(settings);
    return settings->watches ? watch(run_dir) : show_status(run_dir, 0, &goes_on);
}
