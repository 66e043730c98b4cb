# Completion of mtsched's commands, options, keywords, files and run directories.
# shellcheck shell=bash

_mtsched_commands='run launch check convert simulate train status report output explain submit cancel
    doctor'

# Prints the options of a command. Those that take a value end in "=".
_mtsched_options() {
    local reading='--set= --format= --recorded-requests'
    local scheduling="$reading --run-dir= --shared-resource= --group-by= --slot-policy= --dispatch=
        --policy= --backfill= --walltime= --max-failures= --seed= --model= --rollouts="
    local live="$scheduling --fresh --rerun= --slots= --memory= --resource= --speed= --group= --pin=
        --drain= --kill-grace= --heartbeat-timeout= --replay= --stay"
    case $1 in
    run) echo "$live" ;;
    launch) echo "$live -n= --hosts=" ;;
    check | convert) echo "$reading" ;;
    simulate) echo "$scheduling --cluster= --json --overhead= --interval= --noise= --preempt-aware
        --step" ;;
    train) echo '--out= --network= --episodes= --seed= --cluster= --start-from= --fresh' ;;
    status) echo '--watch' ;;
    report) echo '--json --csv --html= --trace=' ;;
    output) echo '--stderr --attempt=' ;;
    doctor) echo '--run-dir=' ;;
    submit) echo '--set= --format=' ;;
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

_mtsched_policies() {
    local earlier=${word%"${word##*,}"} policy
    for policy in fifo blevel heft cpop peft search learned srtf srsf; do
        _mtsched_offer "$earlier$policy"
    done
}

_mtsched_values() {
    case $1 in
    --backfill) _mtsched_offer on off ;;
    --dispatch) _mtsched_offer auto push pull ;;
    --format) _mtsched_offer json jsonl commands dag dax wfformat csv swf ;;
    --group-by) _mtsched_offer allocation host ;;
    --network) _mtsched_offer dense recurrent dqts ;;
    --overhead) _mtsched_offer none on-restart every-event ;;
    --pin) _mtsched_offer auto on off ;;
    --slot-policy) _mtsched_offer bias round-robin ;;
    --policy) _mtsched_policies ;;
    --run-dir) _mtsched_paths folder ;;
    --start-from) _mtsched_offer built-in && _mtsched_paths any ;;
    --cluster | --model | --out | --html | --trace) _mtsched_paths any ;;
    esac
}

# Offers the operand of command $1 that has $2 others before it.
_mtsched_operands() {
    case $1:$2 in
    status:0 | report:0 | output:0 | explain:0 | submit:0 | cancel:0) _mtsched_runs ;;
    run:0 | launch:0 | check:0 | convert:0 | simulate:0 | train:* | submit:1) _mtsched_paths any ;;
    esac
}

_mtsched() {
    local IFS=$' \t\n' word=${COMP_WORDS[COMP_CWORD]-} command=run at=1
    local options option='' operands=0 commands
    COMPREPLY=()
    read -rd '' -a commands <<<"$_mtsched_commands" || true
    if ((COMP_CWORD > 1)) && [[ " ${commands[*]} " == *" ${COMP_WORDS[1]} "* ]]; then
        command=${COMP_WORDS[1]} at=2
    fi
    read -rd '' -a options < <(_mtsched_options "$command") || true

    # Bash makes words of their own of "=" and ":", so what follows one goes on with the last word.
    for (( ; at < COMP_CWORD; at++)); do
        if [[ ${COMP_WORDS[at]} == [=:] ]]; then
            continue
        elif [[ -n $option || ${COMP_WORDS[at - 1]} == [=:] ]]; then
            option=''
        elif [[ " ${options[*]} " == *" ${COMP_WORDS[at]}= "* ]]; then
            option=${COMP_WORDS[at]}
        elif [[ ${COMP_WORDS[at]} != -* ]]; then
            operands=$((operands + 1))
        fi
    done

    if [[ -n $option ]]; then
        word=${word#=}
        _mtsched_values "$option"
    elif [[ $word == -* ]]; then
        _mtsched_offer "${options[@]%=}" --help
        ((COMP_CWORD > 1)) || _mtsched_offer --version
    else
        ((COMP_CWORD > 1)) || _mtsched_offer "${commands[@]}"
        _mtsched_operands "$command" "$operands"
    fi
    return 0
}

complete -F _mtsched mtsched
