/* Measures the memory that a set of processes holds. Only what the kernel cannot drop counts:
 * anonymous and shared memory, but no pages of mapped files. */
#ifndef MT_EXEC_PROCESS_MEMORY_H
#define MT_EXEC_PROCESS_MEMORY_H

#include "exec/process_tree.h"

struct mt_memory {
    int64_t bytes;
    int64_t maybe_shared_bytes; /* the part of `bytes` that may have been counted twice */
    int64_t most_file_bytes;    /* the mapped files of the process that has most of them */
};

/* The exact figure divides each shared page among its users, and is slow to get. */
struct mt_memory mt_process_memory(const mt_pids *pids, bool is_exact);

#endif
