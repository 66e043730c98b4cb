#!/usr/bin/env bash
# Builds against other MPI libraries, and runs the core of the test suite with each.
# Usage: test-other-mpis.sh [mpich] [mpich5] [openmpi5] [-- CTEST OPTION...]    (default: all)
# mpich is Debian's MPICH 4. The others are conda-forge's, and need micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

# Debian's Slurm and the programs that Debian links to its Open MPI are left to scripts/test.sh.
# So is the help, whose hundreds of starts would each load a library and never use it.
not_core='^e2e/(slurm/|hosts/mpi_programs|help)'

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

test_from_conda() {
    local prefix=$PWD/build-conda/$1
    scripts/install-from-conda.sh "$1"
    OMPI_CC=${CC:-cc} MPICH_CC=${CC:-cc} test_with "$1" "$prefix/bin/mpicc" "$prefix/bin/mpirun"
}

libraries=()
while (($# > 0)) && [[ $1 != -- ]]; do
    if [[ $1 != mpich && $1 != mpich5 && $1 != openmpi5 ]]; then
        echo "test-other-mpis.sh: unknown library \"$1\"; they are mpich, mpich5 and openmpi5" >&2
        exit 2
    fi
    libraries+=("$1")
    shift
done
ctest_options=("${@:2}")
((${#libraries[@]} > 0)) || libraries=(mpich mpich5 openmpi5)

scripts/install-deps.sh test
for library in "${libraries[@]}"; do
    echo "=== $library"
    if [[ $library == mpich ]]; then test_mpich; else test_from_conda "$library"; fi
done
