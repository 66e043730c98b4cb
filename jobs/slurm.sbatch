#!/bin/bash
# Runs a workload in one Slurm job: sbatch slurm.sbatch FILE [OPTION...]
# If time runs out, it exits 75, and the same command continues the run.
#SBATCH --job-name=mtsched
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00

# Under Slurm's default PMIx fence, Open MPI programs that srun starts crash now and then.
export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}

# One rank a node is enough: it runs tasks on all the node's cores.
# `srun --mpi=pmix mtsched "$@"` does the same.
exec "${MPIRUN:-mpirun}" mtsched "$@"
