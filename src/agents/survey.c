#include "agents/survey.h"

#include "base/text.h"
#include "base/units.h"
#include "comm/messages.h"
#include "os/files.h"
#include "site/batch.h"

#include <hwloc.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    CLASS_DISPLAY = 0x03,
    CLASS_VGA = 0x0300,
    CLASS_ACCELERATOR = 0x12
};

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

/* A card counts only if its compute driver is loaded. AMD's VGA devices are mostly built-in
 * graphics. */
static bool is_gpu(hwloc_topology_t topology, const struct hwloc_pcidev_attr_s *device) {
    bool is_real = hwloc_topology_is_thissystem(topology);
    if (device->class_id >> 8 != CLASS_DISPLAY && device->class_id >> 8 != CLASS_ACCELERATOR)
        return false;
    if (device->vendor_id == VENDOR_NVIDIA)
        return !is_real || access("/dev/nvidiactl", F_OK) == 0;
    return device->vendor_id == VENDOR_AMD && device->class_id != CLASS_VGA &&
           (!is_real || access("/dev/kfd", F_OK) == 0);
}

/* The NUMA node of each GPU, plus one, in the order of their bus ids. */
static mt_ids locate_gpus(hwloc_topology_t topology) {
    mt_ids nodes = {0};
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(topology, device));) {
        if (!is_gpu(topology, &device->attr->pcidev))
            continue;
        hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(topology, device);
        MT_PUSH(nodes, near == hwloc_get_root_obj(topology) ? 0 : numa_node_of(topology, near) + 1);
    }
    return nodes;
}

static void list_gpus(hwloc_topology_t topology, mt_buf *gpus) {
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                            "HIP_VISIBLE_DEVICES"};
    mt_ids nodes = locate_gpus(topology);
    const char *visible = NULL;
    for (size_t i = 0; i < MT_COUNT_OF(variables); i++)
        if (getenv(variables[i]) && (!visible || !*visible))
            visible = getenv(variables[i]);
    mt_buf ids = {0};
    mt_buf_add_text(&ids, visible ? visible : "");
    for (size_t i = 0; !visible && i < nodes.count; i++)
        mt_buf_printf(&ids, "%zu,", i);
    char *rest = mt_buf_text(&ids);
    /* As in CUDA, an invalid entry ends the list. Slurm writes NoDevFiles for none. */
    for (const char *id;
         (id = strtok_r(rest, ", ", &rest)) && *id != '-' && strcmp(id, "NoDevFiles") != 0;) {
        char *end;
        size_t index = strtoul(id, &end, 10);
        mt_put_uint(gpus, *end == '\0' && index < nodes.count ? nodes.at[index] : 0);
        mt_put_text(gpus, id);
    }
    MT_RELEASE(ids);
    MT_RELEASE(nodes);
}

static bool load_topology(hwloc_topology_t topology, bool under_launcher) {
#if HWLOC_API_VERSION >= 0x00020100
    /* These plugins contact X servers and drivers, which is slow and tells nothing needed here. */
    static const char *const unwanted[] = {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero"};
    for (size_t i = 0; i < MT_COUNT_OF(unwanted); i++)
        hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted[i]);
#endif
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PCI_DEVICE,
                                   HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (hwloc_topology_load(topology) != 0)
        return false;
    hwloc_cpuset_t own = hwloc_bitmap_alloc();
    if (!under_launcher && hwloc_get_cpubind(topology, own, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, own, HWLOC_RESTRICT_FLAG_ADAPT_IO);
    hwloc_bitmap_free(own);
    return true;
}

bool mt_survey_host(mt_buf *out, const char *host, bool under_launcher, struct mt_error *error) {
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return mt_fail(error, "hwloc cannot start on %s", host);
    if (!load_topology(topology, under_launcher)) {
        hwloc_topology_destroy(topology);
        return mt_fail(error, "hwloc cannot read the topology of %s", host);
    }
    mt_buf cores = {0}, gpus = {0};
    struct limits limits = {list_cores(topology, &cores),
                            (double)hwloc_get_root_obj(topology)->total_memory};
    if (limits.memory_bytes == 0)
        limits.memory_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    list_gpus(topology, &gpus);
    lower_by_cgroups(&limits);
    lower(&limits.cpus, mt_batch_cpus(host));
    lower(&limits.memory_bytes, (double)mt_batch_memory_bytes(host));
    mt_put_survey(out, &(struct mt_survey){(int64_t)limits.memory_bytes, (uint32_t)limits.cpus,
                                           mt_reader_of(cores.at, cores.count),
                                           mt_reader_of(gpus.at, gpus.count)});
    MT_RELEASE(cores);
    MT_RELEASE(gpus);
    hwloc_topology_destroy(topology);
    return true;
}
