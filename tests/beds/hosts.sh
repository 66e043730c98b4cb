#!/usr/bin/env bash
# Runs a command on the first of several simulated hosts, h1 to hN, which vanish when it ends.
# Usage: hosts.sh [-n N] COMMAND [ARGUMENT...]        (N defaults to 4)
#
# Each host has its own name and network stack, with the address 10.77.0.N on a private bridge.
# Files and process ids are shared, and nothing outside can be reached. A plain
# `mpirun --host h1:2,h2:2 ...` works, over TCP. bin/bed-host, on the PATH, breaks hosts.
# Exits with the command's code, or with 77 if this machine cannot make the bed.
set -euo pipefail
beds=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=common.sh
source "$beds/common.sh"

count=4
if [[ ${1-} == -n ]]; then
    count=$2
    shift 2
fi
(($# > 0)) || usage "[-n N] COMMAND [ARGUMENT...]"

# Every process in a PID namespace dies with the first, which is this script run again.
if [[ ${BED_ENTERING-} != 1 ]]; then
    need_programs unshare nsenter ip nft
    isolate=(unshare --net --uts --pid --fork --kill-child --mount-proc)
    "${isolate[@]}" sh -c 'mount -t tmpfs bed /run && ip netns add probe &&
        ip link add probe type bridge && ip link add near type veth peer name far' 2>/dev/null ||
        skip "cannot make namespaces, bridges and veth pairs; that takes root"
    BED_ENTERING=1 exec "${isolate[@]}" "$beds/hosts.sh" -n "$count" "$@"
fi
unset BED_ENTERING

add_host() {
    local host=h$1 address=10.77.0.$1
    ip netns add "$host"
    ip link add "to-$host" master bridge0 up type veth peer name eth0 netns "$host"
    ip -n "$host" address add "$address/24" dev eth0
    ip -n "$host" link set lo up
    ip -n "$host" link set eth0 up
    mkdir "$BED_DIR/$host"
    touch "$BED_DIR/$host/uts"
    unshare --uts="$BED_DIR/$host/uts" hostname "$host"
    echo "$address $host" >>"$BED_DIR/hosts"
}

export BED=hosts BED_DIR=/run/bed PATH=$beds/bin:$PATH
mount -t tmpfs bed /run
mount -t tmpfs bed /dev/shm
mkdir -p "$BED_DIR/tmp"
echo "127.0.0.1 localhost" >"$BED_DIR/hosts"
ip link add bridge0 up type bridge
for number in $(seq "$count"); do add_host "$number"; done
mount --bind "$BED_DIR/hosts" /etc/hosts

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp
# The hosts share this machine's cores, and each would bind its ranks to the first of them.
export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
export OMPI_MCA_mpi_yield_when_idle=1
# Session folders are named by host and process id, which repeat from bed to bed.
export OMPI_MCA_orte_tmpdir_base=$BED_DIR/tmp PRTE_MCA_prte_tmpdir_base=$BED_DIR/tmp
export OMPI_MCA_plm_rsh_agent=$beds/bin/bed-rsh PRTE_MCA_plm_ssh_agent=$beds/bin/bed-rsh
export HYDRA_LAUNCHER=rsh HYDRA_LAUNCHER_EXEC=$beds/bin/bed-rsh
# Over TCP, MPICH 4.0 mostly hangs in MPI_Finalize, so its hosts talk through shared memory.
export UCX_TLS=self,sm

# No exec: as the first process, this shell must stay to reap orphans.
bed-host run h1 "$@"
exit
