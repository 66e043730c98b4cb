# shellcheck shell=bash
# What the beds share.

PATH=$PATH:/usr/sbin:/sbin

usage() {
    echo "Usage: ${0##*/} $*" >&2
    exit 2
}

# CTest reports this exit code as a skipped test.
skip() {
    echo "${0##*/}: skipped: $*" >&2
    exit 77
}

need_programs() {
    for program in "$@"; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}
