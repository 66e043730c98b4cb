#!/usr/bin/env bash
# Installs what Debian lacks from conda-forge, each in build-conda/NAME. It needs micromamba. The
# test suite runs Parsl and the MPI libraries that it finds there, and skips those tests otherwise.
# Usage: install-from-conda.sh [openmpi5] [mpich5] [gcc8] [parsl]        (default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
    echo "install-from-conda.sh: $*" >&2
    exit 1
}

(($# > 0)) || set -- openmpi5 mpich5 gcc8 parsl
for name in "$@"; do
    case $name in
    openmpi5) packages=(openmpi=5) ;;
    mpich5) packages=(mpich=5) ;;
    # The compiler and C library of RHEL 8, and libraries that can be linked with them.
    gcc8) packages=(gcc_impl_linux-64=8 sysroot_linux-64=2.28 expat cmocka) ;;
    parsl) packages=(parsl cloudpickle joblib) ;;
    *) fail "unknown name \"$name\"; they are openmpi5, mpich5, gcc8 and parsl" ;;
    esac
    prefix=$PWD/build-conda/$name
    # The list is written last, so an installation that was cut short is made again.
    [[ -f $prefix/packages && $(<"$prefix/packages") == "${packages[*]}" ]] && continue
    command -v micromamba >/dev/null || fail "$name needs micromamba on the PATH"
    echo "Installing ${packages[*]}"
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels \
        --channel conda-forge "${packages[@]}" >/dev/null
    echo "${packages[*]}" >"$prefix/packages"
done
