#include "comm/launcher.h"

#include "base/text.h"
#include "site/batch.h"

#include <string.h>
#include <unistd.h>

/* What a launcher tells its own ranks, or is told about its own job. An MPI program that inherits
 * these takes itself for one of our ranks, or leaves its task's hosts, and fails or hangs. */
static const char *const launcher_prefixes[] = {
    /* PMIx, under any launcher. */
    "PMIX_NAMESPACE=", "PMIX_RANK=", "PMIX_ID=", "PMIX_SERVER_",
    "PMIX_SYSTEM_TMPDIR=", "PMIX_SECURITY_MODE=", "PMIX_PTL_MODULE=", "PMIX_GDS_MODULE=",
    "PMIX_BFROP_BUFFER_TYPE=", "PMIX_DSTORE_",
    "PMIX_HOSTNAME=", "PMIX_VERSION=", "PMIX_PARAM_FILE_PASSED=", "PMIX_LAUNCHER_",
    "PMIX_KEEPALIVE_PIPE=", "PMIX_MCA_hwloc_base_", "PMIX_MCA_mca_base_component_show_load_errors=",
    /* Open MPI. */
    "OMPI_COMM_WORLD_", "OMPI_APP_CTX_", "OMPI_ARGV=", "OMPI_COMMAND=", "OMPI_FILE_LOCATION=",
    "OMPI_FIRST_RANKS=", "OMPI_NUM_APP_CTX=", "OMPI_UNIVERSE_SIZE=", "OMPI_WORLD_",
    "OMPI_VERSION=", "OMPI_TOOL_NAME=", "OMPI_LIBDIR_LOC=", "OMPI_MCA_PREFIXES=",
    "OPAL_USER_PARAMS_GIVEN=", "OPAL_SYS_PARAMS_GIVEN=", "OMPI_MCA_orte_", "OMPI_MCA_ess",
    "OMPI_MCA_pmix=", "OMPI_MCA_initial_wdir=", "OMPI_MCA_mpi_oversubscribe=",
    "OMPI_MCA_shmem_RUNTIME",
    "OMPI_MCA_num_procs=", "OMPI_MCA_cpu_type=", "OMPI_MCA_mpi_ft_enable=", "OMPI_MCA_plm=",
    "OMPI_MCA_schizo=", "OMPI_MCA_rmaps_base_mapping_policy=", "OMPI_MCA_hwloc_base_", "PRTE_",
    /* MPICH, and Intel MPI, which these would send to Slurm in place of its agent. */
    "PMI_", "HYDRA_", "HYDI_", "MPI_LOCAL",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME=", "I_MPI_HYDRA_BOOTSTRAP",
    "I_MPI_PMI_LIBRARY=", "I_MPI_PMI=",
    /* Slurm. */
    "SLURM_STEP", "SLURM_PMI", "SLURM_CPU_BIND", "SLURM_SRUN_COMM_", "SLURM_TASK_PID=",
    /* What an outer mtsched told its task, or `launch` its run. */
    "MTSCHED_ITEM=", "MTSCHED_NODE_FILE=", "MTSCHED_NUM_NODES=", "MTSCHED_TASK_DIR=",
    "MTSCHED_CPU_LIST=", "MTSCHED_INTERNAL_", NULL};

/* These match the prefixes above, but tasks inherit them: they are the site's own settings. */
static const char *const site_prefixes[] = {"OMPI_MCA_orte_base_help_aggregate=",
                                            "OMPI_MCA_orte_keep_fqdn_hostnames=",
                                            "OMPI_MCA_hwloc_base_mem_",
                                            "PRTE_PREFIX=",
                                            "PRTE_INSTALL_PREFIX=",
                                            "PRTE_MCA_oob_",
                                            "PRTE_MCA_prte_if_",
                                            "PRTE_MCA_if_",
                                            "PRTE_MCA_mca_base_",
                                            "PRTE_MCA_prte_keep_fqdn_hostnames=",
                                            "HYDRA_IFACE=",
                                            "PMI_DEBUG=",
                                            NULL};

static const char *const host_specific_prefixes[] = {"HOSTNAME=",
                                                     "HOST=",
                                                     "TMPDIR=",
                                                     "TMP=",
                                                     "TEMP=",
                                                     "XDG_RUNTIME_DIR=",
                                                     "KRB5CCNAME=",
                                                     "SLURMD_",
                                                     "SLURM_NODEID=",
                                                     "SLURM_LOCALID=",
                                                     "SLURM_PROCID=",
                                                     "SLURM_GTIDS=",
                                                     "SLURM_CPUS_ON_NODE=",
                                                     "SLURM_GPUS_ON_NODE=",
                                                     "SLURM_TOPOLOGY_ADDR",
                                                     "PBS_NODENUM=",
                                                     "PBS_VNODENUM=",
                                                     "PBS_TASKNUM=",
                                                     NULL};

static bool has_prefix_among(const char *variable, const char *const *prefixes) {
    while (*prefixes && !mt_text_starts_with(variable, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static bool is_of_a_launcher(const char *variable) {
    return has_prefix_among(variable, launcher_prefixes) &&
           !has_prefix_among(variable, site_prefixes);
}

bool mt_variable_is_of_rank(const char *variable) {
    return is_of_a_launcher(variable) || has_prefix_among(variable, host_specific_prefixes);
}

static void add_variables(mt_buf *words, bool host_specific) {
    for (char **variable = environ; *variable; variable++)
        if (strchr(*variable, '=') && !is_of_a_launcher(*variable) &&
            has_prefix_among(*variable, host_specific_prefixes) == host_specific)
            mt_words_add(words, *variable);
}

void mt_env_add_shared(mt_buf *words) {
    add_variables(words, false);
}

void mt_env_add_host_specific(mt_buf *words) {
    add_variables(words, true);
}

struct mt_launcher mt_launcher_detect(void) {
    static const struct {
        const char *rank, *size;
    } kinds[] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                 {"PMI_RANK", "PMI_SIZE"},
                 {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"}};
    for (size_t i = 0; i < MT_COUNT_OF(kinds); i++)
        if (getenv(kinds[i].rank))
            return (struct mt_launcher){true, true, (uint32_t)mt_env_number(kinds[i].rank),
                                        (uint32_t)mt_env_number(kinds[i].size)};
    /* A batch script, or the shell of an interactive step, has a SLURM_PROCID too. */
    uint32_t tasks = (uint32_t)mt_env_number("SLURM_STEP_NUM_TASKS");
    return tasks > 1
               ? (struct mt_launcher){true, false, (uint32_t)mt_env_number("SLURM_PROCID"), tasks}
               : (struct mt_launcher){0};
}

bool mt_launcher_may_be_present(void) {
    static const char *const signs[] = {"PMI_FD=",
                                        "PMI_PORT=",
                                        "PMI_ID=",
                                        "PMIX_NAMESPACE=",
                                        "OMPI_MCA_ess_base_",
                                        "ALPS_APP_",
                                        "PALS_RANKID",
                                        "FLUX_TASK_RANK=",
                                        "MPIRUN_RANK=",
                                        "MV2_COMM_WORLD_",
                                        "JSM_NAMESPACE_",
                                        "MP_CHILD=",
                                        NULL};
    for (char **variable = environ; *variable; variable++)
        if (has_prefix_among(*variable, signs))
            return true;
    return mt_launcher_detect().is_present;
}

bool mt_launcher_is_hydra(void) {
    return getenv("MPI_LOCALNRANKS") != NULL;
}
