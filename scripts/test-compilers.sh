#!/usr/bin/env bash
# Builds everything with other compilers, with warnings as errors, and runs the unit tests.
# Usage: test-compilers.sh [gcc8] [clang]        (default: both)
# gcc8 is conda-forge's GCC 8 with glibc 2.28, as on RHEL 8, and needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

build_and_test() {
    local build=build-$1
    shift
    cmake -S . -B "$build" -DMTSCHED_TESTS=ON -DMTSCHED_WERROR=ON "$@" >/dev/null
    cmake --build "$build" --parallel "$(nproc)" >/dev/null
    "$build/mtsched" --version
    (cd "$build" && ctest --output-on-failure --no-tests=error --parallel "$(nproc)" -L unit)
}

test_gcc8() {
    local tools=$PWD/build-conda/gcc8 mpi=$PWD/build-conda/openmpi5
    local compiler=$tools/bin/x86_64-conda-linux-gnu-gcc cjson=$PWD/build-gcc8/cjson/libcjson.so
    scripts/install-from-conda.sh gcc8 openmpi5
    # Debian's own folders of headers and libraries belong to a newer glibc, and must stay out of the
    # build. Its cJSON needs nothing new, so that is linked from a copy.
    install -D "$(cc -print-file-name=libcjson.so)" "$cjson"
    OMPI_CC=$compiler build_and_test gcc8 -DCMAKE_C_COMPILER="$compiler" \
        -DCMAKE_PREFIX_PATH="$mpi;$tools" -DCMAKE_IGNORE_PATH=/usr/include \
        -Dcjson_INCLUDE_DIR=/usr/include/cjson -Dcjson_LIBRARY="$cjson" \
        -DMPI_C_COMPILER="$mpi/bin/mpicc" -DMPIEXEC_EXECUTABLE="$mpi/bin/mpirun"
}

test_clang() {
    build_and_test clang -DCMAKE_C_COMPILER=clang
}

(($# > 0)) || set -- gcc8 clang
for compiler in "$@"; do
    if [[ $compiler != gcc8 && $compiler != clang ]]; then
        echo "test-compilers.sh: unknown compiler \"$compiler\"; they are gcc8 and clang" >&2
        exit 2
    fi
done
scripts/install-deps.sh test compilers
for compiler in "$@"; do
    echo "=== $compiler"
    "test_$compiler"
done
