#!/usr/bin/env bash
# Builds against other MPI libraries, and runs the core of the test suite with each.
# Usage: test-other-mpis.sh [mpich] [openmpi5] [-- CTEST OPTION...]        (default: both)
# mpich is Debian's. openmpi5 is conda-forge's, which micromamba installs in build-openmpi5/mpi.
set -euo pipefail
cd "$(dirname "$0")/.."

# Debian's Slurm and the programs that Debian links to its Open MPI are left to scripts/test.sh.
not_core='^e2e/(slurm/|hosts/mpi_programs)'

test_with() {
    local build=build-$1 compiler=$2 launcher=$3
    cmake -S . -B "$build" -DMTSCHED_TESTS=ON -DMTSCHED_WERROR=ON \
        -DMPI_C_COMPILER="$compiler" -DMPIEXEC_EXECUTABLE="$launcher"
    cmake --build "$build" --parallel "$(nproc)"
    (cd "$build" && ctest --output-on-failure --no-tests=error --parallel "$(nproc)" \
        --exclude-regex "$not_core" "${ctest_options[@]}")
}

test_mpich() {
    test_with mpich "$(command -v mpicc.mpich)" "$(command -v mpirun.mpich)"
}

test_openmpi5() {
    local prefix=$PWD/build-openmpi5/mpi
    if [[ ! -x $prefix/bin/mpirun ]]; then
        if ! command -v micromamba >/dev/null; then
            echo "test-other-mpis.sh: openmpi5 needs micromamba" >&2
            exit 1
        fi
        micromamba create --yes --quiet --prefix "$prefix" --override-channels \
            --channel conda-forge openmpi=5
    fi
    OMPI_CC=${CC:-cc} test_with openmpi5 "$prefix/bin/mpicc" "$prefix/bin/mpirun"
}

libraries=()
while (($# > 0)) && [[ $1 != -- ]]; do
    if [[ $1 != mpich && $1 != openmpi5 ]]; then
        echo "test-other-mpis.sh: unknown library \"$1\"; they are mpich and openmpi5" >&2
        exit 2
    fi
    libraries+=("$1")
    shift
done
ctest_options=("${@:2}")
((${#libraries[@]} > 0)) || libraries=(mpich openmpi5)

scripts/install-deps.sh test
for library in "${libraries[@]}"; do
    echo "=== $library"
    "test_$library"
done
