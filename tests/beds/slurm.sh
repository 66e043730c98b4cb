#!/usr/bin/env bash
# Runs a command beside a real Slurm of three nodes, h1 to h3, which vanishes when it ends.
# Usage: slurm.sh COMMAND [ARGUMENT...]
#
# The nodes are those of hosts.sh, with 2 CPUs, 2 GiB and 4 mock GPUs each. Jobs are bound to their
# CPUs by a mask, without a cgroup. The command and the controller run on h1, and the daemons' logs
# are in $BED_DIR. Both `sbatch --wrap 'mpirun ...'` and `srun --mpi=pmix ...` work.
# Exits with the command's code, or with 77 if this machine cannot make the bed.
set -euo pipefail
beds=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=common.sh
source "$beds/common.sh"

(($# > 0)) || usage "COMMAND [ARGUMENT...]"
if [[ ${BED_NEEDS_SLURM-} != 1 ]]; then
    need_programs munged slurmctld slurmd sbatch srun sinfo
    BED_NEEDS_SLURM=1 exec "$beds/hosts.sh" -n 3 "$beds/slurm.sh" "$@"
fi
# Launchers must go through Slurm here, and an enclosing job's variables would mislead them.
unset BED_NEEDS_SLURM OMPI_MCA_plm_rsh_agent PRTE_MCA_plm_ssh_agent "${!HYDRA_@}" "${!SLURM_@}"
export BED=slurm SLURM_CONF=$BED_DIR/slurm.conf
export SLURM_PMIX_FENCE=ring # See docs/batch-systems.md.

cat >"$SLURM_CONF" <<CONF
ClusterName=bed
SlurmctldHost=h1
SlurmUser=root
AuthInfo=socket=$BED_DIR/munge.socket
StateSaveLocation=$BED_DIR/h1
SlurmctldPidFile=$BED_DIR/slurmctld.pid
SlurmctldLogFile=$BED_DIR/slurmctld.log
SlurmdPidFile=$BED_DIR/%n/slurmd.pid
SlurmdLogFile=$BED_DIR/%n/slurmd.log
SlurmdSpoolDir=$BED_DIR/%n
TmpFS=$BED_DIR/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MailProg=/bin/true
KillWait=5
NodeName=h[1-3] CPUs=2 Sockets=1 CoresPerSocket=2 RealMemory=2048 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

# Slurm takes any device file for a GPU. These are copies of /dev/null.
for gpu in 0 1 2 3; do mknod "$BED_DIR/gpu$gpu" c 1 3; done
echo "Name=gpu File=$BED_DIR/gpu[0-3]" >"$BED_DIR/gres.conf"

(umask 077 && head -c 128 /dev/urandom >"$BED_DIR/munge.key")
munged --force --key-file="$BED_DIR/munge.key" --socket="$BED_DIR/munge.socket" \
    --pid-file="$BED_DIR/munge.pid" --log-file="$BED_DIR/munge.log" \
    --seed-file="$BED_DIR/munge.seed"
slurmctld -c -i
for host in h1 h2 h3; do bed-host run "$host" slurmd -N "$host"; done

deadline=$((SECONDS + 60))
until [[ $(sinfo --noheader --format='%t %D' 2>/dev/null) == "idle 3" ]]; do
    if ((SECONDS > deadline)); then
        echo "slurm.sh: the nodes did not come up" >&2
        tail -n 20 "$BED_DIR"/*.log "$BED_DIR"/h?/slurmd.log >&2
        exit 1
    fi
    sleep 0.1
done
exec "$@"
