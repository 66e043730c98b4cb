#!/usr/bin/env bash
# Installs what is missing, builds with warnings as errors, and runs the tests.
# Usage: test.sh [--sanitize] [CTEST OPTION...]
# The build goes into build/, or into build-sanitize/ under ASan and UBSan.
set -euo pipefail
cd "$(dirname "$0")/.."

build=build sanitize=OFF
if [[ ${1-} == --sanitize ]]; then
    build=build-sanitize sanitize=ON
    shift
fi

scripts/install-deps.sh test
cmake -S . -B "$build" -DMTSCHED_TESTS=ON -DMTSCHED_WERROR=ON -DMTSCHED_SANITIZE="$sanitize"
cmake --build "$build" --parallel "$(nproc)"
cd "$build"
ctest --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
