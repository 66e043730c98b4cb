/* Surveys the machine: its cores, memory and GPUs through hwloc, and its cgroup's limits. */
#include "base/text.h"
#include "base/units.h"
#include "os/files.h"
#include "site/survey.h"

#include <hwloc.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* The numbers that a cgroup file starts with; 0 for "max", -1 and what is missing. */
static void read_cgroup_file(const char *folder, const char *name, double numbers[2]) {
    char *path = mt_format("%s/%s", folder, name);
    mt_buf content = {0};
    mt_read_file(path, MT_MIB, &content);
    char *rest = mt_buf_text(&content);
    for (int i = 0; i < 2; i++)
        numbers[i] = fmax(strtod(rest, &rest), 0);
    MT_RELEASE(content);
    free(path);
}

struct limits {
    double cpus, memory_bytes;
};

static void lower(double *limit, double value) {
    if (value > 0 && value < *limit)
        *limit = value;
}

/* Every level up to the root can set a limit; the files of versions 1 and 2 are tried alike. */
static void lower_by_cgroup(struct limits *limits, char *folder, size_t mount_length) {
    for (char *end = folder + strlen(folder); end && end >= folder + mount_length;
         end = strrchr(folder, '/')) {
        double value[2], period[2];
        *end = '\0';
        read_cgroup_file(folder, "memory.max", value);
        lower(&limits->memory_bytes, value[0]);
        read_cgroup_file(folder, "memory.limit_in_bytes", value);
        lower(&limits->memory_bytes, value[0]);
        read_cgroup_file(folder, "cpu.max", value);
        lower(&limits->cpus, value[1] > 0 ? ceil(value[0] / value[1]) : 0);
        read_cgroup_file(folder, "cpu.cfs_quota_us", value);
        read_cgroup_file(folder, "cpu.cfs_period_us", period);
        lower(&limits->cpus, period[0] > 0 ? ceil(value[0] / period[0]) : 0);
    }
}

static void lower_by_cgroups(struct limits *limits) {
    mt_buf content = {0};
    mt_read_file("/proc/self/cgroup", MT_MIB, &content);
    char *rest = mt_buf_text(&content);
    for (char *line; (line = mt_text_next_line(&rest));) { /* ID:CONTROLLERS:PATH */
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !strstr(controllers, "memory") &&
                      !mt_text_starts_with(controllers, "cpu")))
            continue;
        char *folder =
            mt_format("/sys/fs/cgroup%s%s%s", *controllers ? "/" : "", controllers, line);
        lower_by_cgroup(limits, folder, strlen(folder) - strlen(line));
        free(folder);
    }
    MT_RELEASE(content);
}

static uint32_t numa_node_of(hwloc_topology_t topology, const struct hwloc_obj *object) {
    hwloc_obj_t node =
        hwloc_get_numanode_obj_by_os_index(topology, (unsigned)hwloc_bitmap_first(object->nodeset));
    return node ? node->logical_index : 0;
}

/* Goes by processors, since cores can differ in their threads, or be missing from a topology. */
static uint32_t list_cores(hwloc_topology_t topology, mt_buf *cores) {
    uint32_t count = 0;
    hwloc_obj_t previous = NULL;
    mt_buf processors = {0};
    for (hwloc_obj_t unit = NULL;
         (unit = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, unit));) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, unit);
        if (core && core == previous)
            continue;
        previous = core;
        hwloc_const_cpuset_t set = (core ? core : unit)->cpuset;
        processors.count = 0;
        for (int index = hwloc_bitmap_first(set); index >= 0; index = hwloc_bitmap_next(set, index))
            mt_put_uint(&processors, (uint64_t)index);
        mt_put_uint(cores, numa_node_of(topology, unit));
        mt_put_bytes(cores, processors.at, processors.count);
        count++;
    }
    MT_RELEASE(processors);
    return count;
}

static void list_gpus(hwloc_topology_t topology, mt_buf *gpus) {
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(topology, device));) {
        const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
        enum mt_gpu_kind kind =
            mt_gpu_kind_of((struct mt_pci_device){pci->vendor_id, pci->class_id, pci->bus},
                           hwloc_topology_is_thissystem(topology));
        if (kind == MT_GPU_NONE)
            continue;
        hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(topology, device);
        mt_put_uint(gpus, kind);
        mt_put_uint(gpus,
                    near == hwloc_get_root_obj(topology) ? 0 : numa_node_of(topology, near) + 1);
    }
}

/* The topology has only the cgroup's cores, but it knows how many threads the machine has. */
static uint32_t count_all_cores(hwloc_topology_t topology, uint32_t cores) {
    int own_threads = hwloc_bitmap_weight(hwloc_topology_get_topology_cpuset(topology));
    int all_threads = hwloc_bitmap_weight(hwloc_topology_get_complete_cpuset(topology));
    return cores * (uint32_t)all_threads / (uint32_t)MT_MAX(own_threads, 1);
}

static bool has_hwloc_settings(void) {
    for (char **variable = environ; *variable; variable++)
        if (mt_text_starts_with(*variable, "HWLOC_"))
            return true;
    return false;
}

/* Loading hwloc's plugins, with X11 and ICU behind them, would be a fifth of a short run. On Linux
 * none is needed, unless the user has told hwloc what to read. */
static bool start_hwloc(hwloc_topology_t *topology) {
    /* setenv could free the list while a thread of MPI reads it, so a copy stands in, and stays. */
    static MT_VEC(char *) copy;
    char **own = environ;
    if (hwloc_get_api_version() < 0x00020100 || copy.count > 0 || has_hwloc_settings())
        return hwloc_topology_init(topology) == 0;
    for (char **variable = own; *variable; variable++)
        MT_PUSH(copy, *variable);
    MT_PUSH(copy, "HWLOC_PLUGINS_BLACKLIST=hwloc_xml_libxml,hwloc_pci,hwloc_gl,hwloc_opencl,"
                  "hwloc_cuda,hwloc_nvml,hwloc_rsmi,hwloc_levelzero");
    MT_PUSH(copy, NULL);
    environ = copy.at;
    bool has_started = hwloc_topology_init(topology) == 0;
    environ = own;
    return has_started;
}

static bool load_topology(hwloc_topology_t topology) {
#if HWLOC_API_VERSION >= 0x00020100
    /* These plugins contact X servers and drivers, which is slow and tells nothing needed here. */
    static const char *const unwanted[] = {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero"};
    for (size_t i = 0; i < MT_COUNT_OF(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
#endif
    /* Reading the PCI bus takes milliseconds a device, and without a driver no GPU counts. */
    if (mt_gpu_has_any_driver() || has_hwloc_settings())
        hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE,
                                       HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return hwloc_topology_load(topology) == 0;
}

bool mt_survey_machine(mt_buf *out, const char *host, struct mt_error *error) {
    hwloc_topology_t topology;
    if (!start_hwloc(&topology))
        return mt_fail(error, "hwloc cannot start on %s", host);
    if (!load_topology(topology)) {
        hwloc_topology_destroy(topology);
        return mt_fail(error, "hwloc cannot read the topology of %s", host);
    }
    mt_buf cores = {0}, gpus = {0};
    struct limits limits = {INFINITY, INFINITY};
    lower_by_cgroups(&limits);
    list_gpus(topology, &gpus);
    struct mt_machine_survey machine = {
        .is_real = hwloc_topology_is_thissystem(topology),
        .all_cores = count_all_cores(topology, list_cores(topology, &cores)),
        .quota_cpus = limits.cpus < INT32_MAX ? (uint32_t)limits.cpus : 0,
        .memory_bytes = (int64_t)hwloc_get_root_obj(topology)->total_memory,
        .cgroup_memory_bytes = limits.memory_bytes < 0x1p62 ? (int64_t)limits.memory_bytes : 0,
        .gpus = mt_reader_of(gpus.at, gpus.count)};
    machine.cores = mt_reader_of(cores.at, cores.count);
    if (machine.memory_bytes == 0)
        machine.memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    mt_put_machine_survey(out, &machine);
    MT_RELEASE(cores);
    MT_RELEASE(gpus);
    hwloc_topology_destroy(topology);
    return true;
}

unsigned mt_survey_hwloc_version(void) {
    return hwloc_get_api_version();
}
