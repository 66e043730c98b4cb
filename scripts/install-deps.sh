#!/usr/bin/env bash
# Installs whatever is missing of the Debian packages in the named groups.
# Usage: install-deps.sh [build] [test] [lint] [compilers]        (default: build)
set -euo pipefail

build_packages=(gcc libc6-dev make cmake pkg-config openmpi-bin libopenmpi-dev libhwloc-dev
    libcjson-dev libpmix-dev libexpat1-dev)
test_packages=(libcmocka-dev python3-pytest libmpich-dev mpich python3-mpi4py hpcc lammps gromacs
    iproute2 nftables slurmctld slurmd slurm-client slurm-wlm-basic-plugins libpmi2-0-dev munge
    chromium python3-jsonschema git dpkg-dev file groff-base bwa samtools snakemake
    python3-cloudpickle python3-numpy python3-dask python3-distributed python3-sklearn python3-pip
    python3-setuptools python3-wheel)
lint_packages=(git clang-format clang-tidy shellcheck flake8 mypy libcmocka-dev libpmi2-0-dev
    python3-pytest eslint python3-cloudpickle)
# These packages each bring a service of the same name. The tests start private copies instead.
daemon_packages=(munge slurmctld slurmd)
service_policy=/usr/sbin/policy-rc.d

fail() {
    echo "install-deps.sh: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
        -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 "$@"
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

was_missing() {
    [[ " ${missing[*]} " == *" $1 "* ]]
}

forbid_service_starts() {
    [[ -e $service_policy ]] && return
    trap 'as_root rm -f "$service_policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee "$service_policy" >/dev/null
    as_root chmod 755 "$service_policy"
}

disable_new_services() {
    [[ -d /run/systemd/system ]] || return 0
    for package in "${daemon_packages[@]}"; do
        if was_missing "$package"; then as_root systemctl --quiet disable --now "$package"; fi
    done
}

keep_open_mpi_the_default() {
    was_missing mpich || return 0
    [[ $(readlink /etc/alternatives/mpi) == *openmpi ]] ||
        as_root update-alternatives --set mpi /usr/bin/mpicc.openmpi
    [[ $(readlink /etc/alternatives/mpirun) == *openmpi ]] ||
        as_root update-alternatives --set mpirun /usr/bin/mpirun.openmpi
}

wanted=("${build_packages[@]}")
for group in "$@"; do
    case $group in
    build) ;;
    test) wanted+=("${test_packages[@]}") ;;
    lint) wanted+=("${lint_packages[@]}") ;;
    compilers) wanted+=(clang) ;;
    *) fail "unknown group \"$group\"; the groups are build, test, lint and compilers" ;;
    esac
done

if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed. You need the like of: ${wanted[*]}" >&2
    exit 0
fi

missing=()
for package in "${wanted[@]}"; do
    is_installed "$package" || was_missing "$package" || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0
((EUID == 0)) || command -v sudo >/dev/null || fail "root or sudo must install: ${missing[*]}"

echo "Installing ${missing[*]}"
# One unreachable third-party source should not stop us; a missing package fails below anyway.
apt_get update || echo "Some package lists could not be updated; trying with those at hand." >&2
forbid_service_starts
apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
disable_new_services
keep_open_mpi_the_default
