#!/usr/bin/env bash
# Checks every C, shell, Python and JavaScript file that git does not ignore, and reports all that fail.
# Usage: lint.sh [format] [tidy] [shell] [python] [javascript]        (default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

# Runs the command in $2... over the files that match the pattern $1, if there are any.
over_files() {
    local pattern=$1
    shift
    project_files | { grep -E "$pattern" || true; } | xargs -r -d '\n' "$@"
}

project_files() {
    git ls-files --cached --others --exclude-standard | while read -r file; do
        if [[ -f $file ]]; then echo "$file"; fi
    done
}

lint_format() {
    over_files '\.[ch]$' clang-format --dry-run --Werror
}

lint_tidy() {
    # Only configured, for its compile_commands.json. Headers are checked through their users.
    cmake -S . -B build-lint -DMTSCHED_TESTS=ON >/dev/null || return
    over_files '\.c$' -P "$(nproc)" -n 4 clang-tidy -p build-lint --quiet \
        --warnings-as-errors='*' 2>&1 | { grep -Ev '^[0-9]+ warnings? generated\.$' || true; }
}

shell_scripts() {
    local file first_line
    project_files | while read -r file; do
        read -r -n 40 first_line <"$file" || true
        if [[ $file =~ \.(ba)?sh$ || $first_line =~ ^#!.*[/\ ](ba)?sh$ ]]; then echo "$file"; fi
    done
}

lint_shell() {
    shell_scripts | xargs -d '\n' shellcheck --external-sources --source-path=SCRIPTDIR
}

lint_python() {
    local status=0 folder
    over_files '\.py$' /usr/bin/python3 -m flake8 || status=1
    # A folder at a time, since scripts in different folders may share a name.
    for folder in $(project_files | sed -n '/^tests\//!s|/.*\.py$||p' | sort -u); do
        over_files "^$folder/.*\.py$" /usr/bin/python3 -m mypy --strict || status=1
    done
    return "$status"
}

lint_javascript() {
    # Debian's eslint has its modules there, where only Debian's own node would look.
    over_files '\.js$' env NODE_PATH=/usr/share/nodejs eslint --no-ignore --format unix
}

(($# > 0)) || set -- format tidy shell python javascript
scripts/install-deps.sh lint
git rev-parse --git-dir >/dev/null

failed=()
for check in "$@"; do
    echo "== $check"
    "lint_$check" || failed+=("$check")
done
if ((${#failed[@]} > 0)); then
    echo "lint.sh: failed: ${failed[*]}" >&2
    exit 1
fi
