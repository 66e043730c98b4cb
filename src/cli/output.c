/* `mtsched output`: what a task printed. */
#include "journal/output.h"
#include "base/text.h"
#include "cli/commands.h"
#include "journal/history.h"

#include <string.h>
#include <unistd.h>

static void copy_to_stdout(void *context, struct mt_reader data) {
    (void)context;
    fwrite(data.at, 1, data.left, stdout);
}

/* Output cannot drive a terminal. `context` holds back a character that a chunk cuts in two. */
static void show_on_terminal(void *context, struct mt_reader data) {
    enum { LONGEST_CHARACTER = 4 };
    mt_buf *held = context, shown = {0};
    mt_buf_add(held, data.at, data.left);
    const char *start = mt_buf_text(held), *at = start, *end = start + held->count;
    while (at < end) {
        char character[LONGEST_CHARACTER + 1] = "";
        size_t length = mt_text_character_length(at);
        if (length == 0 && data.left > 0 && end - at < LONGEST_CHARACTER)
            break;
        memcpy(character, at, MT_MAX(length, 1));
        if (*at == '\0')
            mt_buf_add_text(&shown, "\\x00");
        else if (*at == '\n' || *at == '\r')
            mt_buf_add_text(&shown, character);
        else
            mt_text_add_printable(&shown, character);
        at += MT_MAX(length, 1);
    }
    mt_buf_drop_front(held, (size_t)(at - start));
    fputs(mt_buf_text(&shown), stdout);
    MT_RELEASE(shown);
}

static bool print_attempt(const char *run_dir, const struct mt_attempt_record *attempt,
                          enum mt_stream stream, struct mt_error *error) {
    if (!isatty(STDOUT_FILENO))
        return mt_output_read(run_dir, attempt, stream, copy_to_stdout, NULL, error);
    mt_buf held = {0};
    bool is_whole = mt_output_read(run_dir, attempt, stream, show_on_terminal, &held, error);
    show_on_terminal(&held, mt_reader_of("", 0));
    MT_RELEASE(held);
    return is_whole;
}

static bool print_output(const char *run_dir, const struct mt_history *history, const char *id,
                         enum mt_stream stream, struct mt_error *error) {
    struct mt_span span;
    if (!mt_history_find(history, id, &span, error))
        return false;
    bool any_started = false;
    for (uint32_t task = span.first_task; task < span.first_task + span.count; task++) {
        struct mt_attempt_record attempt;
        if (!mt_history_last_attempt(history, task, &attempt))
            continue;
        any_started = true;
        if (!print_attempt(run_dir, &attempt, stream, error))
            return false;
    }
    if (!any_started)
        mt_say("%s has not started, so it has no output", id);
    return true;
}

int mt_command_output(int argc, char **argv) {
    enum { STDERR };
    static const struct mt_option options[] = {{"stderr", NULL, "instead of stdout", false}, {0}};
    struct mt_arguments arguments;
    struct mt_error error;
    struct mt_history *history = NULL;
    if (mt_arguments_parse(&arguments, argc, argv, options,
                           (const char *[]){"the RUN directory", "the TASK", NULL}, &error))
        history = mt_open_run(arguments.operands.at[0], &error);
    bool printed =
        history &&
        print_output(arguments.operands.at[0], history, arguments.operands.at[1],
                     mt_arguments_value(&arguments, STDERR) ? MT_STDERR : MT_STDOUT, &error);
    mt_history_destroy(history);
    mt_arguments_release(&arguments);
    return printed ? MT_EXIT_OK : mt_usage_error(error.text);
}
