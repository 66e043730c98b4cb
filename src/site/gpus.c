#include "site/gpus.h"

#include "base/text.h"
#include "site/origin.h"

#include <string.h>
#include <unistd.h>

enum { VENDOR_NVIDIA = 0x10de, VENDOR_AMD = 0x1002, VENDOR_INTEL = 0x8086 };
enum { CLASS_DISPLAY = 0x03, CLASS_VGA = 0x0300, CLASS_ACCELERATOR = 0x12 };

/* Intel's driver takes an empty mask for no mask, but skips a device that does not exist. */
#define NO_INTEL_DEVICE "9999"

static const char *const list_names[MT_GPU_LIST_COUNT] = {[MT_CUDA_LIST] = "CUDA_VISIBLE_DEVICES",
                                                          [MT_ROCR_LIST] = "ROCR_VISIBLE_DEVICES",
                                                          [MT_HIP_LIST] = "HIP_VISIBLE_DEVICES",
                                                          [MT_ZE_LIST] = "ZE_AFFINITY_MASK",
                                                          [MT_OPENCL_LIST] = "GPU_DEVICE_ORDINAL"};

/* AMD's and Intel's VGA devices, and Intel's on the first bus, are mostly built-in graphics. */
static bool has_driver(enum mt_gpu_kind kind) {
    return access(kind == MT_GPU_NVIDIA ? "/dev/nvidiactl"
                  : kind == MT_GPU_AMD  ? "/dev/kfd"
                                        : "/dev/dri",
                  F_OK) == 0;
}

bool mt_gpu_has_any_driver(void) {
    return has_driver(MT_GPU_NVIDIA) || has_driver(MT_GPU_AMD) || has_driver(MT_GPU_INTEL);
}

enum mt_gpu_kind mt_gpu_kind_of(struct mt_pci_device device, bool is_real) {
    bool is_display = device.device_class >> 8 == CLASS_DISPLAY;
    if (!is_display && device.device_class >> 8 != CLASS_ACCELERATOR)
        return MT_GPU_NONE;
    if (device.vendor == VENDOR_NVIDIA && (!is_real || has_driver(MT_GPU_NVIDIA)))
        return MT_GPU_NVIDIA;
    if (device.device_class == CLASS_VGA)
        return MT_GPU_NONE;
    if (device.vendor == VENDOR_AMD && (!is_real || has_driver(MT_GPU_AMD)))
        return MT_GPU_AMD;
    if (device.vendor == VENDOR_INTEL && is_display && device.bus > 0 &&
        (!is_real || has_driver(MT_GPU_INTEL)))
        return MT_GPU_INTEL;
    return MT_GPU_NONE;
}

const char *mt_gpu_vendor_name(enum mt_gpu_kind kind) {
    return kind == MT_GPU_NVIDIA ? "NVIDIA" : kind == MT_GPU_AMD ? "AMD" : "Intel";
}

static bool has_id(const mt_strings *ids, const char *id) {
    MT_EACH (known, *ids)
        if (strcmp(*known, id) == 0)
            return true;
    return false;
}

/* As in CUDA, an invalid entry ends the list. Slurm writes NoDevFiles for none. */
static mt_strings split(const char *list) {
    mt_strings ids = {0};
    char *copy = mt_strdup(list ? list : ""), *rest = copy;
    for (const char *id; (id = strtok_r(rest, ", ", &rest)) && *id != '-' &&
                         strcmp(id, "NoDevFiles") != 0 && strcmp(id, NO_INTEL_DEVICE) != 0;)
        MT_PUSH(ids, mt_strdup(id));
    free(copy);
    return ids;
}

static bool is_within(const char *list, const char *other) {
    mt_strings ids = split(list), others = split(other);
    bool are_all = true;
    MT_EACH (id, ids)
        are_all = are_all && has_id(&others, *id);
    mt_strings_release(&ids);
    mt_strings_release(&others);
    return are_all;
}

/* In a batch job the list of the rank's origin (see origin.h) is what was granted, and the rank's
 * own can only narrow it. A list equal to SLURM_JOB_GPUS is what the first host was granted, not a
 * user's choice. */
struct mt_gpu_lists mt_gpu_lists_of_rank(bool is_in_batch_job) {
    struct mt_gpu_lists lists;
    const char *of_first_host = getenv("SLURM_JOB_GPUS");
    for (size_t i = 0; i < MT_GPU_LIST_COUNT; i++) {
        const char *own = getenv(list_names[i]), *granted = mt_origin_variable(list_names[i]);
        bool narrows = own && granted && is_within(own, granted) &&
                       !(of_first_host && strcmp(own, of_first_host) == 0);
        lists.of[i] = !is_in_batch_job || narrows ? own : granted;
    }
    return lists;
}

static bool is_filled(const char *list) {
    return list && *list;
}

enum mt_gpu_kind mt_gpu_lists_kind(const struct mt_gpu_lists *lists) {
    if (is_filled(lists->of[MT_CUDA_LIST]))
        return MT_GPU_NVIDIA;
    if (is_filled(lists->of[MT_ROCR_LIST]) || is_filled(lists->of[MT_HIP_LIST]))
        return MT_GPU_AMD;
    return is_filled(lists->of[MT_ZE_LIST]) ? MT_GPU_INTEL : MT_GPU_NONE;
}

static void add_new(mt_strings *ids, const char *id) {
    if (!has_id(ids, id))
        MT_PUSH(*ids, mt_strdup(id));
}

static const char *read_list(const struct mt_gpu_lists *lists, size_t which, mt_strings *ids) {
    mt_strings listed = split(lists->of[which]);
    MT_EACH (id, listed)
        add_new(ids, *id);
    mt_strings_release(&listed);
    return lists->of[which] ? list_names[which] : NULL;
}

/* HIP's list, or else CUDA's, holds positions in ROCr's. Slurm writes the same ids into all. */
static const char *read_amd_lists(const struct mt_gpu_lists *lists, mt_strings *ids) {
    size_t upper = lists->of[MT_HIP_LIST] ? MT_HIP_LIST : MT_CUDA_LIST;
    if (!lists->of[MT_ROCR_LIST])
        return read_list(lists, upper, ids);
    if (!is_filled(lists->of[upper]) || strcmp(lists->of[upper], lists->of[MT_ROCR_LIST]) == 0)
        return read_list(lists, MT_ROCR_LIST, ids);
    mt_strings devices = split(lists->of[MT_ROCR_LIST]), positions = split(lists->of[upper]);
    MT_EACH (position, positions) {
        char *end;
        size_t index = strtoul(*position, &end, 10);
        if (*end == '\0' && index < devices.count)
            add_new(ids, devices.at[index]);
        else if (has_id(&devices, *position))
            add_new(ids, *position);
    }
    mt_strings_release(&devices);
    mt_strings_release(&positions);
    return list_names[upper];
}

const char *mt_gpu_lists_read(const struct mt_gpu_lists *lists, enum mt_gpu_kind kind,
                              mt_strings *ids) {
    return kind == MT_GPU_AMD
               ? read_amd_lists(lists, ids)
               : read_list(lists, kind == MT_GPU_NVIDIA ? MT_CUDA_LIST : MT_ZE_LIST, ids);
}

bool mt_gpus_is_list_variable(const char *variable) {
    for (size_t i = 0; i < MT_GPU_LIST_COUNT; i++)
        if (mt_text_starts_with(variable, list_names[i]) && variable[strlen(list_names[i])] == '=')
            return true;
    return false;
}

static void add_list(mt_buf *words, size_t which, const char *ids) {
    mt_buf_printf(words, "%s=%s%c", list_names[which], ids, 0);
}

void mt_gpus_add_variables(mt_buf *words, enum mt_gpu_kind kind, const char *ids) {
    bool has_none = *ids == '\0';
    if (has_none || kind == MT_GPU_NVIDIA)
        add_list(words, MT_CUDA_LIST, ids);
    if (has_none || kind == MT_GPU_AMD)
        add_list(words, MT_ROCR_LIST, ids);
    if (kind == MT_GPU_INTEL || kind == MT_GPU_INTEL_CARDS)
        add_list(words, MT_ZE_LIST, has_none ? NO_INTEL_DEVICE : ids);
    if (kind == MT_GPU_INTEL_CARDS)
        mt_buf_printf(words, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE%c", 0);
}
