# Completion of mtsched's commands, options, keywords, files and run directories.
# shellcheck shell=bash

# The build fills these three in from the tables of commands and options.

_mtsched_commands() {
    : %bash commands%
}

# Prints the operands of command $1, such as "RUN [TASK...]".
_mtsched_operands() {
    case $1 in
    # %bash operands%
    esac
}

# Prints the options of command $1, such as "--fresh --run-dir=DIR --backfill=on|off".
_mtsched_options() {
    case $1 in
    # %bash options%
    esac
}

# The functions below add to COMPREPLY what starts with $word. They never expand what was typed or
# what is on disk, as compgen -W would.

_mtsched_offer() {
    local choice
    for choice in "$@"; do
        if [[ $choice == "$word"* ]]; then COMPREPLY+=("$choice"); fi
    done
}

# Offers the paths whose kind is $1: any, folder or run.
_mtsched_paths() {
    local typed=$word path
    case $typed in
    \'* | \"*) typed=${typed:1} ;;
    *) typed=${typed//\\/} ;;
    esac
    local start=${typed/#\~\//$HOME/}
    for path in "$start"*; do
        case $1 in
        any) [[ -e $path ]] ;;
        folder) [[ -d $path ]] ;;
        run) [[ -f $path/journal ]] ;;
        esac && COMPREPLY+=("$typed${path:${#start}}")
    done
    # It fails outside a real completion.
    compopt -o filenames 2>/dev/null || true
}

# Where no run matches, other folders may lead to one.
_mtsched_runs() {
    _mtsched_paths run
    ((${#COMPREPLY[@]} > 0)) || _mtsched_paths folder
}

# Offers what the help calls $1: a kind of path such as DIR, or keywords such as on|off.
_mtsched_values() {
    local choices choice
    IFS='|' read -ra choices <<<"$1"
    for choice in ${choices[@]+"${choices[@]}"}; do
        case $choice in
        RUN) _mtsched_runs ;;
        DIR) _mtsched_paths folder ;;
        FILE | '[FILE...]' | MODEL | OUT) _mtsched_paths any ;;
        [[:lower:]]*) _mtsched_offer "$earlier$choice" ;;
        esac
    done
}

_mtsched() {
    local IFS=$' \t\n' word=${COMP_WORDS[COMP_CWORD]-} command=run at=1
    local commands options operands option='' operand=0 row earlier=''
    COMPREPLY=()
    read -rd '' -a commands < <(_mtsched_commands) || true
    if ((COMP_CWORD > 1)) && [[ " ${commands[*]} help " == *" ${COMP_WORDS[1]} "* ]]; then
        command=${COMP_WORDS[1]} at=2
    fi
    read -rd '' -a options < <(_mtsched_options "$command" && echo --help) || true
    read -rd '' -a operands < <(_mtsched_operands "$command") || true

    # Bash makes words of their own of "=" and ":", so what follows one goes on with the last word.
    for (( ; at < COMP_CWORD; at++)); do
        if [[ ${COMP_WORDS[at]} == [=:] ]]; then
            continue
        elif [[ -n $option || ${COMP_WORDS[at - 1]} == [=:] ]]; then
            option=''
        elif [[ " ${options[*]} " == *" ${COMP_WORDS[at]}="* ]]; then
            option=${COMP_WORDS[at]}
        elif [[ ${COMP_WORDS[at]} != -* && ${operands[operand]-} != *'...]' ]]; then
            operand=$((operand + 1))
        fi
    done

    if [[ -n $option ]]; then
        word=${word#=}
        # Several policies may be named, with commas between them.
        [[ $option != --policy ]] || earlier=${word%"${word##*,}"}
        for row in "${options[@]}"; do
            [[ $row != "$option="* ]] || _mtsched_values "${row#*=}"
        done
    elif [[ $word == -* ]]; then
        _mtsched_offer "${options[@]%%=*}"
        ((COMP_CWORD > 1)) || _mtsched_offer --version
    else
        if ((COMP_CWORD == 1)) || [[ $command:$COMP_CWORD == help:2 ]]; then
            _mtsched_offer "${commands[@]}"
        fi
        _mtsched_values "${operands[operand]-}"
    fi
    return 0
}

complete -F _mtsched mtsched
