/* `mtsched submit` reads a file of tasks and sends them to a live run. The request carries a token,
 * by which the run knows tasks that it has been sent before. */
#include "base/hash.h"
#include "base/text.h"
#include "cli/commands.h"
#include "formats/formats.h"
#include "model/encoding.h"
#include "os/files.h"
#include "site/batch.h"

#include <errno.h>
#include <string.h>

#define STDIN_NAME "stdin"

/* The id of the task that this process belongs to, if that is a task of this run; or NULL. */
static const char *own_task_in(const char *run_dir) {
    const char *own_run = getenv("MTSCHED_RUN");
    return own_run && mt_is_same_file(own_run, run_dir) ? getenv("MTSCHED_TASK_ID") : NULL;
}

/* Opening /dev/stdin would not do: it reads a file from its start, and fails for a socket. */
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

int mt_command_submit(struct mt_settings *settings) {
    const char *run_dir = settings->operands.at[0], *file = settings->operands.at[1];
    struct mt_read_options *reading = &settings->run.reading;
    struct mt_error *error = &settings->error;
    reading->needs_commands = true;
    char *folder = mt_current_folder();
    reading->list_folder = folder;
    struct mt_workload *workload = strcmp(file, "-") == 0 ? read_standard_input(reading, error)
                                                          : mt_workload_read(file, reading, error);
    free(folder);
    if (!workload)
        return mt_usage_error(error->text);
    MT_EACH (warning, workload->warnings)
        mt_say("warning: %s", *warning);
    mt_buf tasks = {0}, body = {0};
    mt_workload_encode(&tasks, workload);
    const char *task = own_task_in(run_dir);
    if (task)
        mt_put_text(&body, task);
    /* By this token the run knows what the task sent before its journal recorded senders. */
    mt_put_fixed(&body,
                 task ? mt_hash_pair(mt_hash_text(task), mt_encoded_tasks_hash(&tasks))
                      : mt_unique_token(),
                 8);
    mt_put_uint(&body, (uint64_t)mt_env_number("MTSCHED_ATTEMPT"));
    mt_buf_add(&body, tasks.at, tasks.count);
    mt_workload_destroy(workload);
    MT_RELEASE(tasks);
    int status = mt_ask_run(run_dir, task ? MT_REQUEST_SUBMIT_AS_TASK : MT_REQUEST_SUBMIT, &body);
    MT_RELEASE(body);
    return status;
}
