#!/bin/bash
# Runs a workload in one Slurm job: sbatch slurm.sbatch FILE [OPTION...]
# If time runs out, it exits 75, and the same command continues the run.
#SBATCH --job-name=mtsched
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00

# One rank a node is enough: it runs tasks on all the node's cores.
# `srun --mpi=pmix mtsched "$@"` does the same.
exec "${MPIRUN:-mpirun}" mtsched "$@"
