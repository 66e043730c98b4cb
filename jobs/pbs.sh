#!/bin/bash
# Runs a workload in one PBS Professional or OpenPBS job: qsub -v FILE=jobs.json pbs.sh
# For Torque, replace the select and place lines with: -l nodes=2:ppn=32
# If time runs out, it exits 75, and the same command continues the run.
#PBS -N mtsched
#PBS -l select=2:ncpus=32:mpiprocs=1
#PBS -l place=scatter:excl
#PBS -l walltime=01:00:00
#PBS -j oe

cd "$PBS_O_WORKDIR" || exit
exec "${MPIRUN:-mpirun}" mtsched "${FILE:-jobs.json}"
