/* Reads what a launcher, such as mpirun or srun, has put into the environment, and keeps those
 * variables from tasks. Call these functions before MPI_Init. */
#ifndef MT_COMM_LAUNCHER_H
#define MT_COMM_LAUNCHER_H

#include "model/command.h"

struct mt_launcher {
    bool is_present;
    bool offers_mpi; /* false for srun without an MPI plugin */
    uint32_t rank, size;
};

struct mt_launcher mt_launcher_detect(void);
/* Whether there is any sign of a launcher, also of one whose ranks only MPI can count. */
bool mt_launcher_may_be_present(void);
/* Whether it is the mpirun of MPICH or of one of its relatives. */
bool mt_launcher_is_hydra(void);

/* Appends this process's variables that tasks inherit: those that are the same on every host, or
 * those that belong to this one. */
void mt_env_add_shared(mt_buf *words);
void mt_env_add_host_specific(mt_buf *words);

/* Whether NAME=VALUE comes from a launcher, or differs between hosts. */
bool mt_variable_is_of_rank(const char *variable);

#endif
