/* Recognises the GPUs of NVIDIA, AMD and Intel, and reads and writes the variables that tell a
 * process which of them it may use. A "list" here is one such variable. */
#ifndef MT_SITE_GPUS_H
#define MT_SITE_GPUS_H

#include "base/buf.h"

enum mt_gpu_kind {
    MT_GPU_NVIDIA,
    MT_GPU_AMD,
    MT_GPU_INTEL,
    MT_GPU_INTEL_CARDS, /* numbered by card, though the driver may by default number their tiles */
    MT_GPU_NONE
};

struct mt_pci_device {
    unsigned vendor, device_class, bus;
};

/* On a real machine, a card counts only if its compute driver is loaded. */
enum mt_gpu_kind mt_gpu_kind_of(struct mt_pci_device device, bool is_real);
bool mt_gpu_has_any_driver(void);
const char *mt_gpu_vendor_name(enum mt_gpu_kind kind);

/* The variables that list devices. */
enum { MT_CUDA_LIST, MT_ROCR_LIST, MT_HIP_LIST, MT_ZE_LIST, MT_OPENCL_LIST, MT_GPU_LIST_COUNT };

struct mt_gpu_lists {
    const char *of[MT_GPU_LIST_COUNT]; /* NULL: not set */
};

/* This rank's lists, without what a launcher has carried here from another host of a batch job. */
struct mt_gpu_lists mt_gpu_lists_of_rank(bool is_in_batch_job);
/* The vendor that the lists suggest, for a host on which no card was found. */
enum mt_gpu_kind mt_gpu_lists_kind(const struct mt_gpu_lists *lists);
/* Adds the devices that this vendor's runtime would see, unless `ids` has them. Returns the name of
 * the variable that says so, or NULL if none limits that runtime. */
const char *mt_gpu_lists_read(const struct mt_gpu_lists *lists, enum mt_gpu_kind kind,
                              mt_strings *ids);

/* Whether NAME=VALUE is a list. Tasks inherit none, since ROCm would apply one on top of
 * another. */
bool mt_gpus_is_list_variable(const char *variable);
/* Appends, as words, the variables that show a process the devices `ids` ("0,1") and no others. */
void mt_gpus_add_variables(mt_buf *words, enum mt_gpu_kind kind, const char *ids);

#endif
