/* `mtsched status` and `mtsched explain`. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "journal/mailbox.h"
#include "journal/run_dir.h"
#include "os/loop.h"
#include "report/status.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define TERMINAL_INTERVAL_US MT_SECOND_US
#define LOG_INTERVAL_US (10 * MT_SECOND_US)
#define LIVENESS_INTERVAL_US (250 * MT_MILLISECOND_US)
#define ANSWER_PATIENCE_US (15 * MT_SECOND_US)

enum { MOST_TABLE_ROWS = 40, FEWEST_TABLE_ROWS = 2, OTHER_ROWS = 20, REST_PER_WORK = 10 };

/* `launch` hears of a run's end a moment after the lock is released, so the journal has its say. */
static bool may_be_started_again(const struct mt_history *history, enum mt_exit status) {
    enum mt_stop_reason reason = history->stop.reason;
    return !history->is_live && reason != MT_STOP_CANCELLED &&
           (reason == MT_STOP_NONE || reason == MT_STOP_AGENTS_LOST ||
            status == MT_EXIT_UNFINISHED);
}

static int show_interlude(const char *run_dir, const char *clear, const char *state) {
    fputs(clear, stdout);
    mt_print_line(stdout, "%s: %s", run_dir, state);
    return MT_EXIT_UNFINISHED;
}

/* Returns the exit status. `screen_rows` is 0 unless it redraws a terminal. */
static int show_status(const char *run_dir, unsigned screen_rows, bool *goes_on) {
    struct mt_error error;
    const char *clear = screen_rows > 0 ? "\033[H\033[2J" : "";
    if ((*goes_on = mt_run_dir_is_starting(run_dir)))
        return show_interlude(run_dir, clear, "live, starting");
    struct mt_history *history = mt_open_run(run_dir, &error);
    if (!history)
        return mt_usage_error(error.text);
    uint32_t counts[MT_STATE_COUNT];
    mt_history_count(history, counts);
    if ((*goes_on = may_be_started_again(history, mt_exit_for(counts)) &&
                    mt_run_dir_is_launched(run_dir))) {
        mt_history_destroy(history);
        return show_interlude(run_dir, clear,
                              "down, and mtsched launch is there to start it again");
    }
    *goes_on = history->is_live;
    fputs(clear, stdout);
    mt_report_status(run_dir, history,
                     screen_rows > 0
                         ? MT_MAX(screen_rows, OTHER_ROWS + FEWEST_TABLE_ROWS) - OTHER_ROWS
                         : MOST_TABLE_ROWS);
    mt_history_destroy(history);
    return *goes_on ? MT_EXIT_UNFINISHED : (int)mt_exit_for(counts);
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
               (mt_run_dir_is_live(run_dir) || mt_run_dir_is_launched(run_dir)))
            usleep(LIVENESS_INTERVAL_US);
    }
}

int mt_command_status(int argc, char **argv) {
    enum { WATCH };
    static const struct mt_option options[] = {{"watch", NULL, "until the run ends", false}, {0}};
    struct mt_arguments arguments;
    struct mt_error error;
    bool goes_on;
    int status;
    if (!mt_arguments_parse(&arguments, argc, argv, options,
                            (const char *[]){"the RUN directory", NULL}, &error))
        status = mt_usage_error(error.text);
    else if (mt_arguments_value(&arguments, WATCH))
        status = watch(arguments.operands.at[0]);
    else
        status = show_status(arguments.operands.at[0], 0, &goes_on);
    mt_arguments_release(&arguments);
    return status;
}

static void ask_why(const char *run_dir, const char *id, mt_buf *why) {
    mt_buf body = {0}, text = {0};
    struct mt_error error;
    mt_put_text(&body, id);
    if (mt_mailbox_ask(run_dir, MT_REQUEST_EXPLAIN, &body, ANSWER_PATIENCE_US, &text, &error))
        mt_buf_add(why, text.at, text.count);
    else
        mt_say("warning: going by the journal alone: %s", error.text);
    MT_RELEASE(body);
    MT_RELEASE(text);
}

int mt_command_explain(int argc, char **argv) {
    struct mt_arguments arguments;
    struct mt_error error;
    struct mt_history *history = NULL;
    struct mt_span span;
    bool valid =
        mt_arguments_parse(&arguments, argc, argv, (const struct mt_option[]){{0}},
                           (const char *[]){"the RUN directory", "the TASK", NULL}, &error) &&
        (history = mt_open_run(arguments.operands.at[0], &error)) &&
        mt_history_find(history, arguments.operands.at[1], &span, &error);
    if (valid)
        mt_report_explanation(arguments.operands.at[0], history, span, ask_why);
    mt_history_destroy(history);
    mt_arguments_release(&arguments);
    return valid ? MT_EXIT_OK : mt_usage_error(error.text);
}
