/* `mtsched doctor`: a real run of two small tasks in a folder that is removed afterwards. What it
 * finds is therefore what the user's run would find under the same launcher. */
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/doctor_site.h"
#include "comm/world.h"
#include "journal/history.h"
#include "os/files.h"
#include "pmi/pmix_server.h"
#include "rundir/run_dir.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FILES_TASK, MPI_TASK, PROBE_PROCESSES = 2, MOST_LINES_SHOWN = 20 };
#define PROBE_TIMEOUT_US (30 * MT_SECOND_US)

struct doctor {
    char *folder; /* in which the user's run directory would be */
    char *run_dir;
    int job_file; /* in memory, so that a folder that cannot be written is a finding */
    uint32_t hosts, warnings;
};

int mt_doctor_probe(void) {
    struct mt_world *world =
        mt_world_start((struct mt_world_settings){.heartbeat_timeout_us = PROBE_TIMEOUT_US});
    mt_world_join_group(world, "probe");
    int status = world->size == PROBE_PROCESSES ? MT_EXIT_OK : MT_EXIT_FAILED;
    if (status != MT_EXIT_OK)
        mt_say("MPI_COMM_WORLD has size %u, not %d", world->size, PROBE_PROCESSES);
    mt_world_finish(world, status);
    return status;
}

/* Each host reads a file that the first has written, and writes and syncs one of its own. The MPI
 * program is mtsched itself, wherever it is on that host: a task's parent is a copy of it. */
static void write_job(void *context, uint32_t hosts) {
    struct doctor *doctor = context;
    doctor->hosts = hosts;
    uint32_t mpi_hosts = MT_MIN(hosts, PROBE_PROCESSES);
    dprintf(doctor->job_file,
            "{\"defaults\": {\"time_limit\": %d, \"shell\": [\"/bin/sh\", \"-c\"]}, \"tasks\": ["
            "{\"id\": \"files\", \"hosts\": %u, \"launch\": \"each\", \"command\": "
            "\"dd if=\\\"$MTSCHED_NODE_FILE\\\" of=\\\"$MTSCHED_TASK_DIR/$RANK\\\" conv=fsync "
            "status=none 2>\\\"$MTSCHED_RUN/files.$RANK\\\"\"},"
            "{\"id\": \"mpi\", \"hosts\": %u, \"procs_per_node\": %u, \"command\": "
            "\"exec /proc/$PPID/exe " MT_DOCTOR_PROBE_ARGUMENT
            " 2>\\\"$MTSCHED_RUN/mpi.$RANK\\\"\"}]}\n",
            (int)(PROBE_TIMEOUT_US / MT_SECOND_US), hosts, mpi_hosts, PROBE_PROCESSES / mpi_hosts);
}

static void see_hosts(void *context, const struct mt_roster *roster, const mt_hosts *hosts,
                      const struct mt_pool *pool, const struct mt_deadlines *deadlines) {
    struct doctor *doctor = context;
    mt_doctor_print_hosts(roster, hosts, pool, deadlines);
    doctor->warnings = mt_doctor_warn_of_hosts(hosts, deadlines);
}

/* Shows what the first of a task's processes that complained has said. */
static void print_complaint(const struct doctor *doctor, const char *task, uint32_t processes) {
    mt_buf said = {0};
    for (uint32_t process = 0; process < processes && said.count == 0; process++) {
        char *path = mt_format("%s/%s.%u", doctor->run_dir, task, process);
        mt_read_file(path, MT_MIB, &said);
        free(path);
    }
    char *rest = mt_buf_text(&said);
    const char *line;
    for (int shown = 0; shown < MOST_LINES_SHOWN && (line = mt_text_next_line(&rest)); shown++)
        mt_print_line(stdout, "  said     %s", line);
    MT_RELEASE(said);
}

static const char *fix_for(const struct mt_history *history, uint32_t task,
                           struct mt_attempt_record attempt) {
    if (attempt.state == MT_WAITING)
        return "it did not get to its end: leave the job a minute of time, and start all ranks in "
               "one group";
    if (task == FILES_TASK)
        return "choose a folder that every host can write to, and that has quota left, with "
               "--run-dir";
    if (mt_history_state(history, FILES_TASK) != MT_SUCCEEDED)
        return "mend the run directory first, since this task needs it";
    if (!mt_pmix_is_built_in())
        return "build mtsched with PMIx, or give MPI programs \"launch\": \"root\"";
    return "export the settings that your own MPI programs need here, such as "
           "OMPI_MCA_btl_tcp_if_include, and let the hosts reach each other by name";
}

static bool check_task(const struct doctor *doctor, const struct mt_history *history,
                       uint32_t task) {
    struct mt_attempt_record attempt = mt_history_task(history, task);
    bool is_good = attempt.state == MT_SUCCEEDED;
    const char *verdict = is_good ? "ok" : "FAILED";
    if (task == FILES_TASK)
        mt_print_line(stdout, "%-10s a run directory in %s, read and written from %u host%s",
                      verdict, doctor->folder, doctor->hosts, mt_plural(doctor->hosts));
    else
        mt_print_line(stdout, "%-10s an MPI task of two processes on %s", verdict,
                      doctor->hosts > 1 ? "two hosts" : "one host");
    if (is_good)
        return true;
    if (attempt.reason)
        mt_print_line(stdout, "  cause    %s", attempt.reason);
    print_complaint(doctor, task == FILES_TASK ? "files" : "mpi",
                    task == FILES_TASK ? doctor->hosts : PROBE_PROCESSES);
    mt_print_line(stdout, "  fix      %s", fix_for(history, task, attempt));
    return false;
}

static int conclude(void *context, int status) {
    struct doctor *doctor = context;
    struct mt_error unused;
    struct mt_history *history =
        status == MT_EXIT_USAGE ? NULL : mt_history_open(doctor->run_dir, false, &unused);
    uint32_t failures = !history;
    for (uint32_t task = FILES_TASK; history && task <= MPI_TASK; task++)
        failures += !check_task(doctor, history, task);
    if (!history) {
        mt_print_line(stdout, "FAILED     a run in %s could not begin, for the cause on stderr",
                      doctor->folder);
        mt_print_line(stdout, "  fix      if that is about the folder, choose one that every host "
                              "sees and can write to, with --run-dir");
    }
    mt_history_destroy(history);
    mt_remove_tree(doctor->run_dir);
    mt_print_line(stdout, "mtsched: %u check%s failed, %u warning%s", failures, mt_plural(failures),
                  doctor->warnings, mt_plural(doctor->warnings));
    return failures > 0 ? MT_EXIT_FAILED : MT_EXIT_OK;
}

/* The nearest folder that exists, so that nothing but the doctor's own has to be made. */
static char *existing_folder(const char *run_dir) {
    char *current = mt_current_folder();
    char *path = run_dir ? mt_path_from(current, run_dir) : mt_strdup(current);
    while (access(path, F_OK) != 0 && errno == ENOENT && strrchr(path, '/') > path)
        *strrchr(path, '/') = '\0';
    if (access(path, F_OK) != 0 && errno == ENOENT)
        path[1] = '\0';
    free(current);
    return path;
}

/* Variables such as MTSCHED_SLOTS apply, as they would to the user's run, except for those that
 * are about the user's workload. */
static int run_checks(struct doctor *doctor) {
    char format[] = "--format=json";
    char *words[] = {mt_format("/proc/self/fd/%d", doctor->job_file),
                     mt_format("--run-dir=%s", doctor->run_dir), format};
    struct mt_settings settings;
    mt_arguments_parse(&settings, mt_subcommand_named("run"), (int)MT_COUNT_OF(words), words);
    settings.run.author = &(struct mt_run_author){
        .write_job = write_job, .see_hosts = see_hosts, .conclude = conclude, .context = doctor};
    settings.run.sched.stays = false;
    settings.run.sched.max_failures = 0;
    settings.run.replay_scale = 0;
    int status = mt_command_run(&settings);
    mt_arguments_release(&settings);
    free(words[0]);
    free(words[1]);
    return status;
}

int mt_command_doctor(struct mt_settings *settings) {
    struct doctor doctor = {.folder = existing_folder(settings->run.run_dir),
                            .job_file = memfd_create("doctor", MFD_CLOEXEC)};
    doctor.run_dir = mt_format("%s/.mtsched-doctor-%d-%llx", doctor.folder, (int)getpid(),
                               (unsigned long long)mt_wall_clock_us());
    if (mt_speaks_for_all())
        mt_doctor_print_versions();
    int status = run_checks(&doctor);
    /* NFS keeps a folder for as long as any host has a file in it open. */
    mt_remove_tree(doctor.run_dir);
    mt_close(&doctor.job_file);
    free(doctor.run_dir);
    free(doctor.folder);
    return status;
}
