#!/bin/sh
# Fuzzes every reader and the PMI server, one after the other. Needs Clang with libFuzzer.
# Usage: scripts/fuzz.sh [SECONDS]   (for each; default 600)
# Corpora and any input that fails are kept in build-fuzz/.
set -eu

seconds=${1:-600}
case $seconds in
0* | *[!0-9]*)
    echo "usage: $0 [SECONDS]" >&2
    exit 2
    ;;
esac

cd "$(dirname "$0")/.."
build="build-fuzz"
cmake -S . -B "$build" -DCMAKE_C_COMPILER=clang -DMTSCHED_TESTS=ON -DMTSCHED_SANITIZE=ON \
    -DMTSCHED_FUZZ=ON
cmake --build "$build" --target fuzz_targets --parallel "$(nproc)"

fuzz() {
    mkdir -p "$build/corpus/$1"
    "$build/tests/fuzz/fuzz_$1" -max_total_time="$seconds" -max_len="${3:-4096}" -timeout=30 \
        -artifact_prefix="$build/$1-" "$build/corpus/$1" "$2"
}

for seeds in tests/fuzz/seeds/*; do
    fuzz "$(basename "$seeds")" "$seeds"
done
for journal in tests/e2e/fixtures/*/*run/journal; do
    cp "$journal" "$build/tests/fuzz/seeds/journal/$(echo "$journal" | tr / -)"
done
fuzz journal "$build/tests/fuzz/seeds/journal"
fuzz model tests/e2e/fixtures/models-v1 32768
