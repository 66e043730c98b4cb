/* `mtsched map` is a run of one array, whose job file it writes itself. Its standard output holds
 * only what the tasks print. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/map_output.h"
#include "comm/launcher.h"
#include "formats/home.h"
#include "formats/input.h"
#include "formats/readers.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_US MT_SECOND_US /* for the reader of the output, after a signal to stop */

struct map {
    struct mt_settings *settings;
    mt_buf command;
    bool has_elements; /* from --set */
    char *temporary_dir;
    int folder_failure; /* an errno, or 0 */
    int sweeper;        /* a socket, or -1 */
    struct mt_map_streams streams;
    struct mt_map_output *output;
    struct mt_map_tally tally;
    bool is_printed;
    int64_t give_up_at_us;
};

static bool names_item(const char *text) {
    const char *found = strstr(text, "{item");
    while (found && found > text && strchr("{$", found[-1]))
        found = strstr(found + 1, "{item");
    return found || strstr(text, "MTSCHED_ITEM") || strstr(text, "MTSCHED_COLUMN_");
}

/* As for xargs, a command that does not name its item gets it as a last argument. */
static bool make_command(struct map *map, struct mt_error *error) {
    const char *command = map->settings->operands.at[0];
    size_t length = strlen(command);
    while (length > 0 && strchr(" \t\n", command[length - 1]))
        length--;
    if (length == 0 || !mt_text_is_utf8(command))
        return mt_fail(error, "the COMMAND is %s", length == 0 ? "empty" : "not UTF-8");
    bool is_named = names_item(command);
    struct mt_words settings = map->settings->run.reading.settings;
    for (const char *setting; (setting = mt_words_next(&settings));)
        is_named |=
            (mt_text_starts_with(setting, "stdin=") || mt_text_starts_with(setting, "cwd=") ||
             mt_text_starts_with(setting, "env.")) &&
            names_item(setting);
    if (is_named) {
        mt_buf_add_text(&map->command, command);
        return true;
    }
    if (strstr(command, "{}") || strstr(command, "{.}") || strstr(command, "{/"))
        return mt_fail(error, "write {item} where the item goes; mtsched does not replace {}, {.} "
                              "or {/}");
    if (strchr(";&|\\", command[length - 1]) || *command == '#' || strstr(command, " #") ||
        memchr(command, '\n', length))
        return mt_fail(error, "write {item} where the item goes, since it cannot be put at the end "
                              "of this command");
    mt_buf_printf(&map->command, "%.*s {item}", (int)length, command);
    return true;
}

static bool check_items(struct map *map, struct mt_error *error) {
    static const char *const keys[] = {"array", "items", "items_from", "items-from", "product"};
    const struct mt_settings *settings = map->settings;
    for (size_t i = 0; i < MT_COUNT_OF(keys); i++) {
        if (!mt_read_options_have_setting(&settings->run.reading, keys[i]))
            continue;
        map->has_elements = true;
        if (settings->operands.count > 1)
            return mt_fail(error, "give either ITEMs or --set %s", keys[i]);
    }
    for (size_t i = 1; i < settings->operands.count; i++) {
        const char *item = settings->operands.at[i];
        if (strcmp(item, ":::") == 0 || strcmp(item, "::::") == 0)
            return mt_fail(error, "the items follow the COMMAND without %s, or come from stdin",
                           item);
        if (names_item(item) && !names_item(settings->operands.at[0]))
            return mt_fail(error, "the COMMAND must be one word, so quote it, as in mtsched map "
                                  "'gzip -k {item}' *.fq");
    }
    return true;
}

/* The items point into `content`. */
static bool read_items(const struct map *map, mt_buf *content, mt_texts *items,
                       struct mt_error *error) {
    bool splits_at_nul = map->settings->splits_at_nul;
    if (isatty(STDIN_FILENO) && !mt_launcher_detect().is_present)
        mt_say("reading the items from the terminal; end them with Ctrl-D");
    if (!mt_read_stdin(content, error))
        return mt_fail_in(error, MT_STDIN_NAME ": ");
    if (!splits_at_nul && !mt_text_decode(content, error))
        return mt_fail_in(error, MT_STDIN_NAME "%s: ",
                          MT_LAST(*content) == '\0' ? " (give --null after find -print0)" : "");
    char *at = mt_buf_text(content);
    for (const char *end = at + content->count; at < end;) {
        size_t length = strcspn(at, splits_at_nul ? "" : "\n");
        at[length] = '\0';
        if (!splits_at_nul && length > 0 && at[length - 1] == '\r')
            at[length - 1] = '\0';
        if (at[splits_at_nul ? 0 : strspn(at, " \t")] != '\0')
            MT_PUSH(*items, at);
        at += length + 1;
    }
    return true;
}

static struct mt_workload *read_job(void *context, const struct mt_read_options *options,
                                    struct mt_error *error) {
    struct map *map = context;
    const struct mt_settings *settings = map->settings;
    if (map->folder_failure != 0) {
        mt_error_set(error, "cannot make %s: %s; name a run directory with --run-dir",
                     map->temporary_dir, strerror(map->folder_failure));
        return NULL;
    }
    mt_buf job = {0}, content = {0};
    mt_texts items = {0};
    mt_buf_printf(&job,
                  "[{\"id\": \"map\", %s\"command\": ", map->has_elements ? "" : "\"items\": [], ");
    mt_text_add_json(&job, mt_buf_text(&map->command));
    mt_buf_add_text(&job, "}]");
    for (size_t i = 1; i < settings->operands.count; i++)
        MT_PUSH(items, settings->operands.at[i]);
    struct mt_read_options reading = *options;
    reading.format = MT_FORMAT_JSON;
    reading.items = &items;
    struct mt_workload *workload = NULL;
    if (map->has_elements || items.count > 0 || read_items(map, &content, &items, error))
        workload = mt_workload_parse("map", mt_buf_text(&job), &reading, error);
    static const char place[] = "map:1: tasks[0]";
    if (!workload && mt_text_starts_with(error->text, place)) {
        struct mt_error placed = *error;
        const char *cause = placed.text + strlen(place);
        mt_error_set(error, "%s", cause + strspn(cause, ".: "));
    }
    MT_RELEASE(items);
    MT_RELEASE(content);
    MT_RELEASE(job);
    return workload;
}

/* A launcher may kill rank 0 before it has tidied up. So a process of another session waits to be
 * told the temporary directory, and removes it once the socket's other end has closed. */
static int start_sweeper(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t middle = fork();
    if (middle == 0 && setsid() >= 0 && fork() == 0) {
        char path[PATH_MAX + 1] = "";
        dup2(ends[0], STDIN_FILENO);
        mt_close_from(STDOUT_FILENO);
        if (recv(STDIN_FILENO, path, PATH_MAX, MSG_WAITALL) > 0)
            mt_remove_tree(path);
    }
    if (middle == 0)
        _exit(0);
    if (middle > 0)
        waitpid(middle, NULL, 0);
    close(ends[0]);
    return ends[1];
}

/* One host can use its own disk. Several need a folder that they share. */
static void name_temporary_dir(struct map *map, uint32_t hosts) {
    const char *local = getenv("TMPDIR");
    local = local && *local ? local : "/tmp";
    char *current = mt_current_folder();
    char *folder = mt_path_from(current, hosts == 1 && access(local, W_OK) == 0 ? local
                                         : access(".", W_OK) == 0               ? current
                                                                                : mt_home_folder());
    free(map->temporary_dir);
    map->settings->run.run_dir = map->temporary_dir = mt_format("%s/.mtsched-map-XXXXXX", folder);
    free(folder);
    free(current);
}

static void make_temporary_dir(void *context, uint32_t hosts) {
    struct map *map = context;
    if (!map->temporary_dir)
        return;
    name_temporary_dir(map, hosts);
    if (mkdtemp(map->temporary_dir))
        send(map->sweeper, map->temporary_dir, strlen(map->temporary_dir), MSG_NOSIGNAL);
    else
        map->folder_failure = errno;
}

static void begin(void *context, struct mt_loop *loop, const char *run_dir) {
    struct map *map = context;
    map->output = mt_map_output_start(loop, run_dir, map->streams);
}

static bool finish(void *context, bool is_hurried, int64_t *wake_us) {
    struct map *map = context;
    if (!map->output || map->is_printed)
        return true;
    if (mt_map_output_finish(map->output))
        return map->is_printed = mt_map_output_close(map->output, &map->tally);
    if (is_hurried && map->give_up_at_us == MT_NEVER)
        map->give_up_at_us = mt_now_us() + PATIENCE_US;
    *wake_us = map->give_up_at_us;
    return mt_now_us() >= map->give_up_at_us;
}

static int conclude(void *context, int status) {
    struct map *map = context;
    const struct mt_map_tally *tally = &map->tally;
    if (map->temporary_dir && map->folder_failure == 0)
        mt_remove_tree(map->temporary_dir);
    if (map->output && !map->is_printed) {
        mt_say("stopped before all the output was printed");
        return MT_EXIT_UNFINISHED;
    }
    if (tally->write_failure != 0 && tally->write_failure != EPIPE)
        return mt_with_output_failure(MT_EXIT_OK, tally->write_failure);
    if (tally->write_failure == 0 && tally->failed + tally->unfinished > 0)
        mt_say("of %u task%s, %u failed and %u did not finish; %s", tally->tasks,
               mt_plural(tally->tasks), tally->failed, tally->unfinished,
               map->temporary_dir ? "with --run-dir, such a run can be continued"
                                  : "the same command continues the run");
    return status == MT_EXIT_OK && tally->unreadable > 0 ? MT_EXIT_FAILED : status;
}

/* MTSCHED_RUN_DIR and MTSCHED_STAY are meant for other runs, so the table gives `map` neither. */
int mt_command_map(struct mt_settings *settings) {
    struct map map = {.settings = settings, .sweeper = -1, .give_up_at_us = MT_NEVER};
    if (!check_items(&map, &settings->error) || !make_command(&map, &settings->error))
        return mt_usage_error(settings->error.text);
    settings->run.file = "map";
    settings->run.author = &(struct mt_run_author){.write_job = make_temporary_dir,
                                                   .read_job = read_job,
                                                   .begin = begin,
                                                   .finish = finish,
                                                   .conclude = conclude,
                                                   .context = &map};
    if (!settings->run.run_dir)
        name_temporary_dir(&map, 1);
    if (!settings->run.is_dry && mt_launcher_detect().rank == 0) {
        map.sweeper = map.temporary_dir ? start_sweeper() : -1;
        map.streams = (struct mt_map_streams){
            .output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
            .skips_stdout = mt_read_options_have_setting(&settings->run.reading, "stdout"),
            .skips_stderr = mt_read_options_have_setting(&settings->run.reading, "stderr")};
    }
    /* An MPI library may print too. */
    if (!settings->run.is_dry)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    int status = mt_command_run(settings);
    mt_close(&map.sweeper);
    free(map.temporary_dir);
    MT_RELEASE(map.command);
    return status;
}
