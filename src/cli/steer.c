/* `mtsched submit` and `mtsched cancel`: requests to a live run. */
#include "base/hash.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "formats/formats.h"
#include "journal/mailbox.h"
#include "journal/run_dir.h"
#include "model/encoding.h"
#include "model/state.h"
#include "os/files.h"
#include "site/batch.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define STDIN_NAME "stdin"

static void await_restart(const char *run_dir) {
    while (!mt_run_dir_is_live(run_dir) && mt_run_dir_is_launched(run_dir))
        usleep(100 * MT_MILLISECOND_US);
}

static bool ask(const char *run_dir, enum mt_request_kind kind, const mt_buf *body,
                struct mt_error *error) {
    await_restart(run_dir);
    mt_buf text = {0};
    bool is_granted = mt_mailbox_ask(run_dir, kind, body, MT_NEVER, &text, error);
    char *rest = mt_buf_text(&text);
    for (const char *line; is_granted && (line = mt_text_next_line(&rest));)
        mt_print_line(mt_text_starts_with(line, "warning: ") ? stderr : stdout, "mtsched: %s",
                      line);
    MT_RELEASE(text);
    return is_granted;
}

/* The id of the task that this process belongs to, if that is a task of this run; or NULL. */
static const char *own_task_in(const char *run_dir) {
    const char *own_run = getenv("MTSCHED_RUN");
    return own_run && mt_is_same_file(own_run, run_dir) ? getenv("MTSCHED_TASK_ID") : NULL;
}

/* Not through /dev/stdin, which would read a file from its start, and a socket not at all. */
static struct mt_workload *read_standard_input(const struct mt_read_options *reading,
                                               struct mt_error *error) {
    mt_buf content = {0};
    char piece[1 << 16];
    for (size_t size; (size = fread(piece, 1, sizeof piece, stdin)) > 0;)
        mt_buf_add(&content, piece, size);
    struct mt_workload *workload = NULL;
    if (ferror(stdin))
        mt_error_set(error, STDIN_NAME ": %s", strerror(errno));
    else if (mt_text_decode(&content, error))
        workload = mt_workload_parse(STDIN_NAME, mt_buf_text(&content), reading, error);
    else
        mt_error_prefix(error, STDIN_NAME ": ");
    MT_RELEASE(content);
    return workload;
}

static bool submit(const char *run_dir, const char *file, const struct mt_read_options *reading,
                   struct mt_error *error) {
    struct mt_workload *workload = strcmp(file, "-") == 0 ? read_standard_input(reading, error)
                                                          : mt_workload_read(file, reading, error);
    if (!workload)
        return false;
    MT_EACH (warning, workload->warnings)
        mt_say("warning: %s", *warning);
    mt_buf tasks = {0}, body = {0};
    mt_workload_encode(&tasks, workload);
    /* A task that runs again must not double its submission, even from a file of a new name. */
    const char *task = own_task_in(run_dir);
    mt_put_fixed(&body,
                 task ? mt_hash_pair(mt_hash_text(task), mt_encoded_tasks_hash(&tasks))
                      : mt_unique_token(),
                 8);
    mt_put_uint(&body, (uint64_t)mt_env_number("MTSCHED_ATTEMPT"));
    mt_buf_add(&body, tasks.at, tasks.count);
    mt_workload_destroy(workload);
    MT_RELEASE(tasks);
    bool is_granted = ask(run_dir, MT_REQUEST_SUBMIT, &body, error);
    MT_RELEASE(body);
    return is_granted;
}

int mt_command_submit(int argc, char **argv) {
    enum { FORMAT, SET };
    static const struct mt_option options[] = {
        {"format", "F", "the file's format", false},
        {"set", "KEY=VALUE", "a default for every task", false},
        {0}};
    struct mt_read_options reading = {.needs_commands = true};
    struct mt_arguments arguments;
    struct mt_error error;
    bool valid =
        mt_arguments_parse(&arguments, argc, argv, options,
                           (const char *[]){"the RUN directory", "the job FILE", NULL}, &error);
    const char *format = mt_arguments_value(&arguments, FORMAT);
    mt_buf settings = {0};
    reading.settings = mt_arguments_values(&arguments, SET, &settings);
    valid = valid &&
            (!format || mt_format_parse(format, &reading.format, &error) ||
             mt_fail_in(&error, "--format: ")) &&
            submit(arguments.operands.at[0], arguments.operands.at[1], &reading, &error);
    MT_RELEASE(settings);
    mt_arguments_release(&arguments);
    return valid ? MT_EXIT_OK : mt_usage_error(error.text);
}

int mt_command_cancel(int argc, char **argv) {
    struct mt_arguments arguments;
    struct mt_error error;
    mt_buf ids = {0};
    bool valid =
        mt_arguments_parse(&arguments, argc, argv, (const struct mt_option[]){{0}},
                           (const char *[]){"the RUN directory", MT_MORE_OPERANDS, NULL}, &error);
    for (size_t i = 1; i < arguments.operands.count; i++)
        mt_put_text(&ids, arguments.operands.at[i]);
    valid =
        valid && ask(arguments.operands.at[0],
                     ids.count > 0 ? MT_REQUEST_CANCEL_TASKS : MT_REQUEST_CANCEL_RUN, &ids, &error);
    MT_RELEASE(ids);
    mt_arguments_release(&arguments);
    return valid ? MT_EXIT_OK : mt_usage_error(error.text);
}
