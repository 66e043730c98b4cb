#include "agents/gang_state.h"
#include "exec/keeper.h"
#include "exec/private_folder.h"
#include "model/expansion.h"
#include "os/files.h"
#include "rundir/output.h"
#include "rundir/run_dir.h"
#include "site/batch.h"
#include "site/task_environment.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Below the ports that Linux hands out by itself. Each task has its own remainder, so tasks never
 * collide even before they have bound their port. */
enum { FIRST_PORT = 12000, PORTS_PER_BAND = MT_PORT_HINTS, PORT_BANDS = 5 };

static bool is_port_free(uint32_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_free = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    mt_close(&fd);
    return is_free;
}

static uint32_t choose_port(uint32_t hint) {
    uint32_t port = FIRST_PORT + hint % PORTS_PER_BAND;
    for (int band = 1; band < PORT_BANDS && !is_port_free(port); band++)
        port += PORTS_PER_BAND;
    return port;
}

/* Returns -1 if the root does not write that stream to a file. */
static int open_output_file(const struct mt_gang *gang, enum mt_stream stream, bool empties,
                            struct mt_error *error) {
    struct mt_expansion expansion = {0};
    mt_expansion_fill(&expansion, &gang->order.instance);
    const char *path = mt_expansion_path(&expansion, (enum mt_path)(MT_PATH_STDOUT + stream));
    bool has_umask = expansion.command.manners & MT_HAS_UMASK;
    mode_t own_umask = has_umask ? umask(expansion.command.manners & MT_UMASK_BITS) : 0;
    int fd = path && !gang->order.captures_file[stream]
                 ? mt_open_for_appending(path, empties, error)
                 : -1;
    if (has_umask)
        umask(own_umask);
    mt_expansion_release(&expansion);
    return fd;
}

static void empty_output_files(struct mt_gang *gang) {
    for (enum mt_stream stream = 0; stream < MT_STREAM_COUNT; stream++) {
        int fd = open_output_file(gang, stream, !gang->order.is_continued, &gang->setup_error);
        mt_close(&fd);
    }
}

void mt_gang_append_remote_output(void *context) {
    struct mt_gang *gang = context;
    struct mt_output_reader reader = {.run_dir = gang->services->run_dir};
    struct mt_attempt_record remote = {
        .session = gang->services->session,
        .output_key = gang->order.ticket.task,
        .attempt = gang->order.ticket.attempt,
        .sites = mt_reader_of(gang->remote_sites.at, gang->remote_sites.count)};
    for (enum mt_stream stream = 0; stream < MT_STREAM_COUNT; stream++) {
        struct mt_output_copy copy = {open_output_file(gang, stream, false, &gang->append_error), 0,
                                      0};
        if (copy.fd >= 0 &&
            mt_output_read(&reader, &remote, stream, mt_output_copy, &copy, &gang->append_error) &&
            (copy.failure != 0 || !mt_sync_file(copy.fd)))
            mt_error_set(&gang->append_error, "its output could not be saved in its %s file: %s",
                         stream == MT_STDOUT ? "stdout" : "stderr",
                         strerror(copy.failure != 0 ? copy.failure : errno));
        mt_close(&copy.fd);
    }
    mt_output_reader_close(&reader);
}

void mt_gang_make_files(void *context) {
    struct mt_gang *gang = context;
    char *node_file = mt_format("%s.nodes", gang->task_dir);
    mt_buf hosts = {0};
    MT_EACH (member, gang->members)
        mt_buf_printf(&hosts, "%s\n", member->host);
    if (!mt_remove_tree(gang->task_dir) ||
        !mt_run_dir_make_task_folder(gang->services->run_dir, gang->task_dir) ||
        !mt_write_file(node_file, hosts.at, hosts.count))
        mt_error_set(&gang->setup_error, "cannot make its task directory %s: %s", gang->task_dir,
                     strerror(errno));
    empty_output_files(gang);
    gang->port = choose_port(gang->layout.port_hint);
    MT_RELEASE(hosts);
    free(node_file);
}

void mt_gang_remove_files(void *context) {
    const struct mt_gang *gang = context;
    char *node_file = mt_format("%s.nodes", gang->task_dir);
    mt_remove_tree(gang->task_dir);
    unlink(node_file);
    free(node_file);
}

static uint32_t processes_of(const struct mt_gang *gang, const struct mt_gang_member *member) {
    return gang->command.launch == MT_LAUNCH_ROOT ? member->slots : member->processes;
}

static char *host_file_of(const struct mt_gang *gang) {
    return mt_format("%s/hosts.batch", gang->private_dir);
}

static bool write_host_file(const struct mt_gang *gang, struct mt_error *error) {
    mt_buf lines = {0};
    MT_EACH (member, gang->members) {
        for (uint32_t process = 0; process < processes_of(gang, member); process++) {
            mt_add_node_name(&lines, member->host);
            MT_PUSH(lines, '\n');
        }
    }
    char *path = host_file_of(gang);
    bool is_written = mt_write_file(path, lines.at, lines.count) ||
                      mt_fail(error, "cannot write %s: %s", path, strerror(errno));
    free(path);
    MT_RELEASE(lines);
    return is_written;
}

void mt_gang_add_batch_variables(const struct mt_gang *gang, uint32_t cpus, mt_buf *env) {
    if (!mt_batch_job_id())
        return;
    mt_buf hosts = {0};
    uint32_t processes = 0, processes_here = 0;
    MT_EACH (member, gang->members) {
        processes += processes_of(gang, member);
        if (member->host_id == mt_gang_self(gang)->host_id)
            processes_here += processes_of(gang, member);
        if (member > gang->members.at && member->host_id == member[-1].host_id)
            continue;
        mt_buf_add_text(&hosts, hosts.count > 0 ? "," : "");
        mt_add_node_name(&hosts, member->host);
    }
    /* Under "launch": "root", one placement covers all that the task has on the host. */
    if (gang->command.launch == MT_LAUNCH_ROOT)
        cpus = MT_MAX(cpus / MT_MAX(processes_here, 1), 1);
    char *host_file = host_file_of(gang);
    mt_task_environment_add(env, &(struct mt_task_place){mt_buf_text(&hosts), host_file, processes,
                                                         cpus, cpus * processes_here});
    free(host_file);
    MT_RELEASE(hosts);
}

bool mt_gang_make_private_dir(struct mt_gang *gang, struct mt_error *error) {
    char *path = mt_private_folder_make();
    if (!path)
        return mt_fail(error, "cannot make a folder in /dev/shm or /tmp: %s", strerror(errno));
    gang->private_dir = path;
    mt_put_text(mt_keeper_begin(gang->services->keeper, MT_KEEPER_OWN_FOLDER, -1), path);
    mt_keeper_flush(gang->services->keeper);
    return !mt_batch_job_id() || write_host_file(gang, error);
}
