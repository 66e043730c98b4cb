#!/bin/bash
# Runs a workload over as many Slurm jobs as it needs: sbatch slurm-resubmit.sbatch FILE [OPTION...]
#
# Submits itself again if the run stopped for its deadline or a signal, a task has succeeded or been
# told to checkpoint, and fewer than MAX_JOBS (10) jobs have run. scancel ends the chain.
# Later jobs get the lines below and the SBATCH_* variables, but not sbatch's own arguments.
# Name another run directory in MTSCHED_RUN_DIR, and pass neither --fresh nor --rerun.
#SBATCH --job-name=mtsched
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=01:00:00

# Under Slurm's default PMIx fence, Open MPI programs that srun starts crash now and then.
export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring}
set -u

name=$(basename "${1:?Usage: sbatch slurm-resubmit.sbatch FILE [OPTION...]}")
export MTSCHED_RUN_DIR=${MTSCHED_RUN_DIR:-${name%.*}.run}
job_number=${JOB_NUMBER:-1}

summary() {
    mtsched report "$MTSCHED_RUN_DIR" --json 2>/dev/null |
        sed -n "/\"$1\":/{s/.*\"$1\": *\"\{0,1\}\([a-z_0-9]*\).*/\1/p;q;}"
}

has_checkpoints() {
    mtsched report "$MTSCHED_RUN_DIR" --json 2>/dev/null | grep -q '"reason":.*told to checkpoint'
}

succeeded_before=$(summary succeeded)
"${MPIRUN:-mpirun}" mtsched "$@" &
launcher=$!
# A trapped signal ends `wait` early.
trap 'kill -USR1 "$launcher"; signalled=1' USR1
signalled=1
while ((signalled)); do
    signalled=0
    wait "$launcher"
    status=$?
done

# After a signal mpirun returns 1 whatever the ranks return, so the report decides.
case $(summary stop_reason) in
walltime | signal) ;;
*) exit "$status" ;;
esac
succeeded=$(summary succeeded)
if ((status == 2 || $(summary waiting) == 0)); then
    exit "$status"
elif ((succeeded <= ${succeeded_before:-0})) && ! has_checkpoints; then
    echo "Not submitting another job: no task succeeded in this one." >&2
elif ((job_number >= ${MAX_JOBS:-10})); then
    echo "Not submitting another job: this was job $job_number of ${MAX_JOBS:-10}." >&2
else
    JOB_NUMBER=$((job_number + 1)) sbatch --dependency="afterany:$SLURM_JOB_ID" "$0" "$@" || exit
fi
exit 75
