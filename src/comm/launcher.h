/* What launchers and batch systems say through the environment. Read it before MPI_Init. */
#ifndef MT_COMM_LAUNCHER_H
#define MT_COMM_LAUNCHER_H

#include "model/command.h"

struct mt_launcher {
    bool is_present;
    bool offers_mpi; /* false for srun without an MPI plugin */
    uint32_t rank, size;
};

struct mt_launcher mt_launcher_detect(void);

/* The Slurm, PBS or LSF job id, or NULL. */
const char *mt_batch_job_id(void);
/* The batch system's grant on this host, and the allocation's hosts; 0 where it does not say. */
uint32_t mt_batch_cpus(const char *host);
int64_t mt_batch_memory_bytes(const char *host);
uint32_t mt_batch_host_count(void);

/* A positive integer variable, or 0. */
int64_t mt_env_number(const char *name);

/* Appends this process's variables that tasks inherit: those that are the same on every host, or
 * those that belong to this one. */
void mt_env_add_shared(mt_buf *words);
void mt_env_add_host_specific(mt_buf *words);

#endif
