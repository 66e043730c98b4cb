#include "exec/process_memory.h"

#include <string.h>

struct resident {
    int64_t anonymous_bytes, shared_bytes, file_bytes, address_space_bytes;
};

/* From a line such as "RssAnon:   112 kB"; 0 if there is none. */
static int64_t field_bytes(const char *text, const char *label) {
    const char *line = strstr(text, label);
    return line ? strtoll(line + strlen(label), NULL, 10) * 1024 : 0;
}

static struct resident resident_of(pid_t pid, mt_buf *scratch) {
    const char *text = mt_process_read(scratch, pid, "status");
    return (struct resident){field_bytes(text, "\nRssAnon:"), field_bytes(text, "\nRssShmem:"),
                             field_bytes(text, "\nRssFile:"), field_bytes(text, "\nVmSize:")};
}

static int64_t proportional_bytes(pid_t pid, struct resident resident, mt_buf *scratch) {
    const char *text = mt_process_read(scratch, pid, "smaps_rollup");
    if (strstr(text, "\nPss_Anon:"))
        return field_bytes(text, "\nPss_Anon:") + field_bytes(text, "\nPss_Shmem:");
    /* Kernels before 5.3 give only the total. Taking all file pages off errs on the low side. */
    if (strstr(text, "\nPss:"))
        return MT_MAX(field_bytes(text, "\nPss:") - resident.file_bytes, 0);
    resident = resident_of(pid, scratch); /* The process may have ended just now. */
    return resident.anonymous_bytes + resident.shared_bytes;
}

/* Between vfork and exec, a child shows its parent's memory as its own. A real copy differs from
 * its parent, since fork does not carry over the pages of mapped files. */
static bool borrows_memory(struct resident own, pid_t parent, mt_buf *scratch) {
    struct resident parents = resident_of(parent, scratch);
    return own.file_bytes == parents.file_bytes &&
           own.address_space_bytes == parents.address_space_bytes;
}

struct mt_memory mt_process_memory(const mt_pids *pids, bool is_exact) {
    struct mt_memory memory = {0};
    mt_buf scratch = {0};
    MT_EACH (pid, *pids) {
        struct mt_process_status status = mt_process_status(*pid);
        struct resident resident = resident_of(*pid, &scratch);
        if (status.is_forked && borrows_memory(resident, status.parent, &scratch))
            continue;
        memory.most_file_bytes = MT_MAX(memory.most_file_bytes, resident.file_bytes);
        if (is_exact) {
            memory.bytes += proportional_bytes(*pid, resident, &scratch);
            continue;
        }
        memory.bytes += resident.anonymous_bytes + resident.shared_bytes;
        memory.maybe_shared_bytes +=
            resident.shared_bytes + (status.is_forked ? resident.anonymous_bytes : 0);
    }
    MT_RELEASE(scratch);
    return memory;
}
