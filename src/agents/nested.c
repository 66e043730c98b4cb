#include "agents/nested.h"

#include "agents/gang_state.h"
#include "base/text.h"
#include "base/units.h"
#include "exec/private_folder.h"
#include "os/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_VARIABLE "MTSCHED_INTERNAL_SHELL_FOLDER"
/* The command for an MPI daemon names files in the root's private folder, which other hosts cannot
 * see. This mark replaces the folder in transit, and each member puts in its own. */
#define FOLDER_MARK "\001"
/* Given as the host, this means that the command of the stand-in with the following pid ended. */
#define ENDED_MARK "@ended"

/* A request is a file in the private folder, named after the process id that the FIFO carries. */
struct mt_nested {
    struct mt_gang *gang;
    int fifo;
};

static bool send_request(const char *folder, const mt_buf *request) {
    pid_t pid = getpid();
    char *path = mt_format("%s/%d", folder, pid), *fifo_path = mt_format("%s/requests", folder);
    int fifo = open(fifo_path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    bool sent = fifo >= 0 && mt_write_file(path, request->at, request->count) &&
                mt_write_all(fifo, &pid, sizeof pid);
    mt_close(&fifo);
    free(path);
    free(fifo_path);
    return sent;
}

static char *end_fifo_path(const char *folder, uint32_t pid) {
    return mt_format("%s/%u.end", folder, pid);
}

/* MPICH's mpirun treats an ssh that exits early as a failure, and waits for each one at its end. So
 * the stand-in stays until the remote command, extended here, reports that it has ended. */
static bool send_and_stay(const char *folder, mt_buf *request) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    mt_buf_printf(request,
                  "\nstatus=$?; " FOLDER_VARIABLE "=%s %s/" MT_REMOTE_SHELL_NAME " " ENDED_MARK
                  " %d; exit $status",
                  folder, folder, getpid());
    char *path = end_fifo_path(folder, (uint32_t)getpid()), news;
    int fifo = mkfifo(path, 0600) == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    bool has_ended = fifo >= 0 && send_request(folder, request) && read(fifo, &news, 1) == 1;
    if (has_ended)
        unlink(path);
    mt_close(&fifo);
    free(path);
    return has_ended;
}

void mt_nested_release_shell(const struct mt_gang *gang, uint32_t pid) {
    char *path = end_fifo_path(gang->private_dir, pid);
    int fifo = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fifo >= 0)
        mt_write_all(fifo, "", 1);
    mt_close(&fifo);
    free(path);
}

int mt_remote_shell(int argc, char **argv) {
    const char *folder = getenv(FOLDER_VARIABLE);
    int first = 1;
    while (first < argc && argv[first][0] == '-')
        first++;
    if (!folder || first + 1 >= argc) {
        mt_say("%s serves only the mpirun of a task with \"launch\": \"root\"",
               MT_REMOTE_SHELL_NAME);
        return EXIT_FAILURE;
    }
    mt_buf request = {0};
    mt_words_add(&request, argv[first]);
    for (int i = first + 1; i < argc; i++)
        mt_buf_printf(&request, "%s ", argv[i]);
    bool sent = strstr(argv[first + 1], "hydra_pmi_proxy") ? send_and_stay(folder, &request)
                                                           : send_request(folder, &request);
    if (!sent)
        mt_say("cannot reach the task's agent: %s", strerror(errno));
    MT_RELEASE(request);
    return sent ? EXIT_SUCCESS : EXIT_FAILURE;
}

static char *replace_all(const char *text, const char *old, const char *replacement) {
    mt_buf out = {0};
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        mt_buf_printf(&out, "%.*s%s", (int)(found - text), text, replacement);
    mt_buf_add_text(&out, text);
    return mt_buf_text(&out);
}

/* Launchers drop a host's domain. */
static bool is_same_host(const char *a, const char *b) {
    size_t length = strcspn(a, ".");
    return length == strcspn(b, ".") && strncmp(a, b, length) == 0;
}

static void pass_on(struct mt_gang *gang, const char *host, const char *script) {
    if (strcmp(host, ENDED_MARK) == 0) {
        mt_put_uint(mt_gang_to_member(gang, 0), strtoul(script, NULL, 10));
        return;
    }
    MT_EACH (member, gang->members) {
        if (is_same_host(member->host, host)) {
            mt_buf *out =
                mt_message_begin(gang->services->transport, MT_RANK0_ADDRESS, MT_MSG_SHELL_WANTED);
            mt_put_ticket(out, gang->order.ticket);
            mt_put_uint(out, (uint64_t)(member - gang->members.at));
            char *portable = replace_all(script, gang->private_dir, FOLDER_MARK);
            mt_put_text(out, portable);
            free(portable);
            return;
        }
    }
    char *reason =
        mt_format("its mpirun tried to use %s, which is not one of the task's hosts", host);
    mt_gang_fail(gang, MT_NONE, -1, reason);
    free(reason);
}

static void on_request(void *context, int fd) {
    struct mt_gang *gang = ((struct mt_nested *)context)->gang;
    pid_t pid;
    if (read(fd, &pid, sizeof pid) != sizeof pid)
        return;
    char *path = mt_format("%s/%d", gang->private_dir, pid);
    mt_buf request = {0};
    mt_read_file(path, 4 * MT_MIB, &request);
    const char *host = mt_buf_text(&request);
    if (strlen(host) < request.count)
        pass_on(gang, host, host + strlen(host) + 1);
    unlink(path);
    free(path);
    MT_RELEASE(request);
}

/* Open MPI writes "host slots=N", MPICH "host:N". */
static bool write_host_file(const struct mt_gang *gang, const char *name, const char *separator) {
    mt_buf lines = {0};
    uint32_t slots = 0;
    MT_EACH (member, gang->members) {
        slots += member->slots;
        if (member == &MT_LAST(gang->members) || member[1].host_id != member->host_id) {
            mt_buf_printf(&lines, "%s%s%u\n", member->host, separator, slots);
            slots = 0;
        }
    }
    char *path = mt_format("%s/%s", gang->private_dir, name);
    bool written = mt_write_file(path, lines.at, lines.count);
    free(path);
    MT_RELEASE(lines);
    return written;
}

static int make_files(const struct mt_gang *gang) {
    char program[PATH_MAX] = {0};
    char *shell = mt_format("%s/" MT_REMOTE_SHELL_NAME, gang->private_dir),
         *fifo = mt_format("%s/requests", gang->private_dir);
    bool made = readlink("/proc/self/exe", program, sizeof program - 1) > 0 &&
                symlink(program, shell) == 0 && mkfifo(fifo, 0600) == 0 &&
                write_host_file(gang, "hosts", " slots=") &&
                write_host_file(gang, "hosts.hydra", ":");
    int fd = made ? open(fifo, O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1;
    free(shell);
    free(fifo);
    return fd;
}

static bool prepare_folder(struct mt_gang *gang, struct mt_error *error) {
    if (gang->nested)
        return true;
    if (!mt_gang_make_private_dir(gang, error))
        return false;
    int fifo = make_files(gang);
    if (fifo < 0)
        return mt_fail(error, "cannot prepare %s for its mpirun: %s", gang->private_dir,
                       strerror(errno));
    gang->nested = mt_alloc(1, sizeof *gang->nested);
    *gang->nested = (struct mt_nested){gang, fifo};
    mt_loop_watch(gang->services->loop, fifo, on_request, gang->nested);
    return true;
}

void mt_gang_run_shell(struct mt_gang *gang, const char *script) {
    struct mt_error error;
    if (gang->is_stopped)
        return;
    if (!prepare_folder(gang, &error)) {
        mt_gang_fail(gang, MT_NONE, -1, error.text);
        return;
    }
    char *local = replace_all(script, FOLDER_MARK, gang->private_dir);
    struct mt_command command = gang->command;
    command.kind = MT_COMMAND_SHELL;
    command.shell = (struct mt_words){0};
    command.args = (struct mt_words){local, strlen(local) + 1};
    mt_buf env = {0};
    mt_private_folder_add_settings(gang->private_dir, &env);
    mt_gang_start_process(gang, 0, &command, mt_words_of(&env), -1);
    MT_RELEASE(env);
    free(local);
}

bool mt_nested_start(struct mt_gang *gang, struct mt_error *error) {
    /* For Open MPI 4, Open MPI 5 and MPICH. The daemons stay attached, as processes of the task. */
    static const char *const settings[] = {"OMPI_MCA_plm=rsh",
                                           "OMPI_MCA_plm_rsh_no_tree_spawn=1",
                                           "OMPI_MCA_orte_leave_session_attached=1",
                                           "PRTE_MCA_plm=ssh",
                                           "PRTE_MCA_plm_ssh_no_tree_spawn=1",
                                           "PRTE_MCA_prte_leave_session_attached=1",
                                           "HYDRA_LAUNCHER=rsh"};
    static const char *const paths[][2] = {{"OMPI_MCA_plm_rsh_agent", MT_REMOTE_SHELL_NAME},
                                           {"OMPI_MCA_orte_default_hostfile", "hosts"},
                                           {"PRTE_MCA_plm_ssh_agent", MT_REMOTE_SHELL_NAME},
                                           {"PRTE_MCA_prte_default_hostfile", "hosts"},
                                           {"HYDRA_LAUNCHER_EXEC", MT_REMOTE_SHELL_NAME},
                                           {"HYDRA_HOST_FILE", "hosts.hydra"},
                                           {FOLDER_VARIABLE, ""}};
    if (!prepare_folder(gang, error))
        return false;
    mt_buf env = {0};
    mt_private_folder_add_settings(gang->private_dir, &env);
    for (size_t i = 0; i < MT_COUNT_OF(settings); i++)
        mt_words_add(&env, settings[i]);
    for (size_t i = 0; i < MT_COUNT_OF(paths); i++)
        mt_buf_printf(&env, "%s=%s/%s%c", paths[i][0], gang->private_dir, paths[i][1], 0);
    if (gang->layout.is_crowded)
        mt_words_add(&env, "OMPI_MCA_mpi_yield_when_idle=1");
    mt_gang_start_process(gang, 0, NULL, mt_words_of(&env), -1);
    MT_RELEASE(env);
    return true;
}

void mt_nested_destroy(struct mt_nested *nested) {
    if (nested)
        mt_loop_close(nested->gang->services->loop, &nested->fifo);
    free(nested);
}
