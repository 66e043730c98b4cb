#include "site/task_environment.h"

#include "base/text.h"
#include "os/files.h"
#include "site/batch.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *const untrue_prefixes[] = {
    /* Slurm's ranks and sizes. srun also reads many of them as its options. */
    "SLURM_PROCID=", "SLURM_LOCALID=", "SLURM_NODEID=", "SLURM_GTIDS=", "SLURM_NTASKS",
    "SLURM_NPROCS=", "SLURM_NNODES=", "SLURM_JOB_NUM_NODES=", "SLURM_TASKS_PER_NODE=",
    "SLURM_NODELIST=", "SLURM_JOB_NODELIST=", "SLURM_HOSTFILE=", "SLURM_ARBITRARY_NODELIST=",
    "SLURM_DISTRIBUTION=", "SLURM_DIST_", "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_",
    "SRUN_CPUS_PER_TASK=", "SLURM_TRES_", "SLURM_GPUS",
    "SLURM_GPU_BIND=", "SLURM_JOB_GPUS=", "SLURM_MEM_BIND",
    "SLURM_LAUNCH_NODE_IPADDR=", "SLURM_LABELIO=",
    /* PBS and Torque. */
    "PBS_NODENUM=", "PBS_VNODENUM=", "PBS_TASKNUM=", "PBS_NP=", "PBS_NUM_NODES=", "PBS_NUM_PPN=",
    "PBS_NODEFILE=", "PBS_GPUFILE=",
    /* LSF. */
    "LSB_HOSTS=", "LSB_MCPU_HOSTS=", "LSB_DJOB_HOSTFILE=", "LSB_DJOB_RANKFILE=",
    "LSB_DJOB_NUMPROC=", "LSB_MAX_NUM_PROCESSORS=", "LSB_AFFINITY_HOSTFILE=", "LSB_BIND_CPU_LIST=",
    "LSF_PM_TASKID=",
    /* The launchers of IBM, Cray and MVAPICH. */
    "JSM_NAMESPACE_", "PALS_RANKID=", "PALS_LOCAL_",
    "PALS_NODEID=", "ALPS_APP_PE=", "MV2_COMM_WORLD_", "MPIRUN_RANK=", "MPIRUN_NPROCS="};

static bool has_prefix_among(const char *variable, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (mt_text_starts_with(variable, prefixes[i]))
            return true;
    return false;
}

bool mt_is_untrue_of_tasks(const char *variable) {
    return has_prefix_among(variable, untrue_prefixes, MT_COUNT_OF(untrue_prefixes));
}

bool mt_is_only_for_task(const char *variable) {
    static const char *const own[] = {"SLURM_OVERLAP=",   "SLURM_MEM_PER_",   "MTSCHED_INTERNAL_",
                                      "OMPI_MCA_plm=rsh", "PRTE_MCA_plm=ssh", "HYDRA_LAUNCHER=rsh",
                                      "MTSCHED_JOB_ID="};
    static const char *const of_mpi[] = {"OMPI_MCA_", "PRTE_MCA_", "HYDRA_", "UCX_"};
    const char *value = variable + strcspn(variable, "=");
    bool is_private = mt_text_starts_with(value, "=/dev/shm/" MT_PRIVATE_PREFIX) ||
                      mt_text_starts_with(value, "=/tmp/" MT_PRIVATE_PREFIX);
    /* A host file that the task has chosen itself is meant for the job. */
    if (mt_text_starts_with(variable, "SLURM_HOSTFILE="))
        return is_private || mt_text_starts_with(value, "=/proc/");
    return mt_is_untrue_of_tasks(variable) || has_prefix_among(variable, own, MT_COUNT_OF(own)) ||
           (is_private && has_prefix_among(variable, of_mpi, MT_COUNT_OF(of_mpi)));
}

/* The host file is the only variable that confines srun, and the overlap lets it use the CPUs that
 * mtsched's own step holds. srun takes SLURM_NPROCS for its default count. SLURM_NTASKS stays unset
 * because it tells programs such as Lightning that srun has started them. */
static void add_for_slurm(mt_buf *words, const struct mt_task_place *place) {
    mt_buf_printf(words, "SLURM_HOSTFILE=%s%cSLURM_OVERLAP=1%cSLURM_NPROCS=%u%c", place->host_file,
                  0, 0, place->processes, 0);
    mt_buf_printf(words, "SLURM_JOB_NODELIST=%s%cSLURM_NODELIST=%s%c", place->hosts, 0,
                  place->hosts, 0);
    mt_buf_printf(words, "SLURM_CPUS_PER_TASK=%u%cSLURM_CPUS_ON_NODE=%u%c", place->cpus_per_process,
                  0, place->cpus_on_host, 0);
    /* Under Slurm's default fence, Open MPI programs now and then crash as they start. */
    const char *fence = getenv("SLURM_PMIX_FENCE");
    mt_buf_printf(words, "SLURM_PMIX_FENCE=%s%c", fence ? fence : "ring", 0);
}

void mt_task_environment_add(mt_buf *words, const struct mt_task_place *place) {
    if (getenv("SLURM_JOB_ID"))
        add_for_slurm(words, place);
    if (getenv("PBS_JOBID"))
        mt_buf_printf(words, "PBS_NODEFILE=%s%cNCPUS=%u%c", place->host_file, 0,
                      place->cpus_per_process, 0);
    if (getenv("LSB_JOBID"))
        mt_buf_printf(words, "LSB_DJOB_HOSTFILE=%s%cLSB_DJOB_NUMPROC=%u%c", place->host_file, 0,
                      place->processes * place->cpus_per_process, 0);
}

/* Unless a site says otherwise, Slurm knows a node by its host name without the domain. */
void mt_add_node_name(mt_buf *text, const char *host) {
    char own[256] = {0};
    gethostname(own, sizeof own - 1);
    host = host ? host : own;
    if (strcmp(host, own) == 0 && getenv("SLURMD_NODENAME"))
        mt_buf_add_text(text, getenv("SLURMD_NODENAME"));
    else
        mt_buf_add(text, host, getenv("SLURM_JOB_ID") ? strcspn(host, ".") : strlen(host));
}

/* The file is in memory, so it costs the shared file system nothing and is never left behind. */
static char *make_host_file(const char *host, uint32_t cpus) {
    mt_buf lines = {0};
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        mt_buf_printf(&lines, "%s\n", host);
    int fd = memfd_create("hosts", MFD_CLOEXEC);
    if (fd >= 0 && !mt_write_all(fd, lines.at, lines.count))
        mt_close(&fd);
    MT_RELEASE(lines);
    return fd < 0 ? NULL : mt_format("/proc/%d/fd/%d", getpid(), fd);
}

void mt_plain_task_environment_add(struct mt_plain_tasks *tasks, mt_buf *words, uint32_t cpus) {
    if (!mt_batch_job_id())
        return;
    if (tasks->host.count == 0)
        mt_add_node_name(&tasks->host, NULL);
    const char *host = mt_buf_text(&tasks->host);
    while (tasks->host_file_by_cpus.count <= cpus)
        MT_PUSH(tasks->host_file_by_cpus, NULL);
    char **file = &tasks->host_file_by_cpus.at[cpus];
    if (!*file)
        *file = make_host_file(host, MT_MAX(cpus, 1));
    /* With an empty file srun fails, which is better than leaving the task's host. */
    mt_task_environment_add(
        words, &(struct mt_task_place){host, *file ? *file : "/dev/null", 1, cpus, cpus});
}
