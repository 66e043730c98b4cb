#!/usr/bin/env bash
# Installs what is missing, builds into build/, and runs an example on 64 ranks.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-deps.sh build
cmake -S . -B build
cmake --build build --parallel "$(nproc)"

# Variables rather than options, since another MPI's launcher ignores them. Open MPI refuses to
# run as root, or more ranks than cores, unless told to; the last two are for versions 4 and 5.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

set -x
mpirun -n 64 build/mtsched jobs/sweep.json --fresh
cat out/sweep/result.txt
