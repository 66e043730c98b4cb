#include "cli/doctor_site.h"

#include "base/text.h"
#include "base/units.h"
#include "comm/launcher.h"
#include "comm/world.h"
#include "os/capture.h"
#include "pmi/pmix_server.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/utsname.h>

#define VERSION_TIMEOUT_US (5 * MT_SECOND_US)
#define say(...) mt_print_line(stdout, __VA_ARGS__)

static const char *launcher_name(void) {
    if (!mt_launcher_detect().is_present)
        return "none";
    if (getenv("OMPI_COMM_WORLD_RANK"))
        return "Open MPI's mpirun";
    if (getenv("MPI_LOCALRANKID"))
        return "Hydra, the mpirun of MPICH and Intel MPI";
    return getenv("SLURM_STEP_ID") ? "srun" : "unknown, with PMI or PMIx";
}

static void print_batch_system(void) {
    const char *const *ask = mt_batch_version_command();
    mt_buf answer = {0};
    if (ask && !mt_capture(ask, VERSION_TIMEOUT_US, &answer))
        answer.count = 0;
    const char *version = mt_buf_text(&answer);
    if (mt_batch_job_id())
        say("batch job  %s=%s%s%.*s", mt_batch_job_variable(), mt_batch_job_id(),
            *version ? ", " : "", (int)strcspn(version, "\n"), version);
    else
        say("batch job  none");
    MT_RELEASE(answer);
}

void mt_doctor_print_versions(void) {
    struct utsname system;
    uname(&system);
    unsigned hwloc = mt_survey_hwloc_version();
    say("mtsched    " MT_VERSION ", %s PMIx", mt_pmix_is_built_in() ? "with" : "without");
    say("libraries  %s; hwloc API %u.%u; glibc %s", mt_mpi_name(), hwloc >> 16, hwloc >> 8 & 0xff,
        gnu_get_libc_version());
    say("system     %s %s %s; built by compiler " __VERSION__, system.sysname, system.release,
        system.machine);
    say("launcher   %s", launcher_name());
    print_batch_system();
    fflush(stdout);
}

/* Such as "0-3,8". */
static void add_processors(mt_buf *out, const struct mt_cores *cores) {
    struct mt_affinity mask = {0};
    MT_EACH (core, *cores) {
        for (struct mt_reader threads = core->processors; threads.left > 0;) {
            uint64_t thread = mt_get_at_most(&threads, MT_MAX_PROCESSORS - 1);
            mask.bits[thread / MT_MASK_WORD_BITS] |= 1UL << (thread % MT_MASK_WORD_BITS);
        }
    }
    for (uint32_t first = 0, last; first < MT_MAX_PROCESSORS; first = last + 1) {
        last = first;
        if (!mt_affinity_has(&mask, first))
            continue;
        while (mt_affinity_has(&mask, last + 1))
            last++;
        mt_buf_printf(out, "%s%u", out->count > 0 ? "," : "", first);
        if (last > first)
            mt_buf_printf(out, "-%u", last);
    }
}

static void print_grant(const struct mt_host_devices *host) {
    const struct mt_host_capacity *capacity = &host->capacity;
    mt_buf list = {0};
    add_processors(&list, &host->cores);
    say("  cores    %u, from %s; tasks are %s processors %s", capacity->usable_cores,
        capacity->cores_source, host->pins ? "pinned within" : "not pinned, and run on",
        mt_buf_text(&list));
    say("  memory   %s, from %s", mt_show_size(capacity->memory_bytes).text,
        capacity->memory_source);
    list.count = 0;
    MT_EACH (id, capacity->gpu_ids)
        mt_buf_printf(&list, "%s%s", list.count > 0 ? "," : "", *id);
    if (capacity->gpu_ids.count > 0)
        say("  GPUs     %zu (%s %s), from %s", capacity->gpu_ids.count,
            mt_gpu_vendor_name(capacity->gpu_kind), mt_buf_text(&list), capacity->gpus_source);
    else
        say("  GPUs     none, from %s", capacity->gpus_source);
    MT_RELEASE(list);
}

static const char *group_source(const char *group, const char *host) {
    if (mt_batch_job_id() && strcmp(group, mt_batch_job_id()) == 0)
        return mt_batch_job_variable();
    if (strcmp(group, "default") == 0)
        return "since there is no batch job";
    if (strcmp(group, host) == 0)
        return "MTSCHED_GROUP_BY";
    return "that host's own MTSCHED_GROUP or batch job";
}

void mt_doctor_print_hosts(const struct mt_roster *roster, const mt_hosts *hosts,
                           const struct mt_pool *pool, const struct mt_deadlines *deadlines) {
    if (deadlines->end_us != MT_NEVER)
        say("deadline   in %s, from %s",
            mt_show_duration(MT_MAX(deadlines->end_us - mt_now_us(), 0)).text, deadlines->source);
    else
        say("deadline   none%s%s", deadlines->source ? ", from " : "",
            deadlines->source ? deadlines->source : "");
    for (uint32_t id = 0; id < hosts->count; id++) {
        const struct mt_host_devices *host = &hosts->at[id];
        const char *group = "";
        uint32_t agents = 0;
        for (uint32_t agent = 0; agent < pool->agents.count; agent++)
            if (pool->agents.at[agent].host == id && agents++ == 0)
                group = roster->by_agent.at[agent]->hello.group;
        uint32_t slots = (uint32_t)pool->hosts.at[id].tally.slots;
        say("host       %s: %u agent%s, %u slot%s", host->capacity.host, agents, mt_plural(agents),
            slots, mt_plural(slots));
        print_grant(host);
        say("  group    %s, %s%s", group, strcmp(group, "default") == 0 ? "" : "from ",
            group_source(group, host->capacity.host));
    }
}

static uint32_t warn_of_host(const struct mt_host_devices *host) {
    const struct mt_host_capacity *capacity = &host->capacity;
    bool lacks_gpus = capacity->gpu_ids.count < capacity->promised_gpus;
    bool has_idle_cards = capacity->gpu_ids.count == 0 && capacity->cards > 0;
    if (lacks_gpus) {
        say("warning    the job has %u GPUs on %s, but its ranks are shown only %zu",
            capacity->promised_gpus, capacity->host, capacity->gpu_ids.count);
        say("  fix      ask for GPUs by node and not by task, as with srun --gpus-per-node, or "
            "start the ranks through the batch system and not over ssh");
    } else if (has_idle_cards) {
        say("warning    %s has %u GPU%s, but %s allows none", capacity->host, capacity->cards,
            mt_plural(capacity->cards), capacity->gpus_source);
        say("  fix      ask the batch system for them, as with --gres=gpu:N; if it does not manage "
            "GPUs and the host is yours alone, run with --resource gpus=N");
    }
    if (host->is_crowded) {
        say("warning    %s has more slots than cores", capacity->host);
        say("  fix      start no more ranks on a host than it has cores; one is enough");
    }
    return (uint32_t)((lacks_gpus || has_idle_cards) + host->is_crowded);
}

uint32_t mt_doctor_warn_of_hosts(const mt_hosts *hosts, const struct mt_deadlines *deadlines) {
    uint32_t warnings = 0, allocated = mt_batch_host_count();
    MT_EACH (host, *hosts)
        warnings += warn_of_host(host);
    if (allocated > hosts->count) {
        warnings++;
        say("warning    the allocation has %u hosts, but ranks run on only %zu", allocated,
            hosts->count);
        say("  fix      start a rank on each, as with mpirun --map-by node or srun");
    }
    if (mt_batch_job_id() && !deadlines->source) {
        warnings++;
        say("warning    the batch system does not say when this job ends, so no run can drain");
        say("  fix      put squeue or qstat on the PATH, or run with --walltime");
    }
    return warnings;
}
