# shellcheck shell=bash
# Completes luaprof in bash. Commands, options and their choices are read from its --help.

# The options of a command, one a line: "[-x, ]--name[ VALUE]  text".
_luaprof_options() {
    "$1" "$2" --help 2>/dev/null | awk '
        /^  (-., |    )--/ { sub(/^ +/, ""); printf "%s%s ", end, $0; end = "\n"; next }
        end && /^   / { sub(/^ +/, ""); printf " %s", $0 }
        END { print "" }'
}

_luaprof_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_luaprof_files() {
    compopt -o default 2>/dev/null
}

_luaprof_pids() {
    local pids=(/proc/[0-9]*)
    _luaprof_offer -W "${pids[*]#/proc/}"
}

# Any user chooses the names of processes, so they must not pass through compgen, which expands.
_luaprof_process_names() {
    local name
    while IFS= read -r name; do
        [[ $name != "$current"* ]] || COMPREPLY+=("$(printf %q "$name")")
    done < <(cat /proc/[0-9]*/comm 2>/dev/null)
}

# Takes an option's line.
_luaprof_value() {
    local text=${1//' (default)'/} choices=': +(([a-z-]+, +)*[a-z-]+) +or +([a-z-]+) *$'
    if [[ $text =~ $choices ]]; then
        _luaprof_offer -W "${BASH_REMATCH[1]//,/} ${BASH_REMATCH[3]}"
    elif [[ $1 =~ --[a-z-]+\ (FILE|NAME|GLOB)\  ]]; then
        _luaprof_files
    elif [[ $1 =~ --[a-z-]+\ COMM\  ]]; then
        _luaprof_process_names
    fi
}

# The profiled command starts at this word.
_luaprof_workload() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)) && [[ $current != */* ]]; then
        _luaprof_offer -c
    else
        _luaprof_files
    fi
}

# Takes the command's usage line.
_luaprof_operand() {
    [[ $1 != *PID* ]] || _luaprof_pids
    [[ $1 != *PROGRAM* ]] || _luaprof_offer -c
    [[ $1 == *PID* && $1 != *PROGRAM* ]] || _luaprof_files
}

_luaprof_arguments() {
    local usage options line word at
    usage=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed 1q)
    options=$(_luaprof_options "$program" "${COMP_WORDS[1]}")
    for ((at = 2; at < COMP_CWORD; at++)); do
        word=${COMP_WORDS[at]}
        if [[ $word == -- && $usage == *COMMAND* ]]; then
            _luaprof_workload $((at + 1))
            return
        elif [[ $word =~ ^-[a-z-]+$ ]]; then
            line=$(grep -E -e "^(-., )?${word}[ ,[]" <<<"$options")
            if [[ ${COMP_WORDS[at + 1]} == = ]]; then # bash splits --name=value in three
                ((at += 2))
            elif [[ $line =~ ^(-.,\ )?--[a-z-]+\ [A-Z] ]]; then
                ((at += 1))
            fi
            ((at < COMP_CWORD)) && continue
            current=${current#=}
            _luaprof_value "$line"
            return
        elif [[ $word != -* && $usage == *'[--] COMMAND'* ]]; then
            _luaprof_workload "$at"
            return
        fi
    done
    if [[ $current == -* ]]; then
        _luaprof_offer -W "$(sed -E 's/^(-., )?(--[a-z-]+).*/\2/' <<<"$options")"
    elif [[ $usage == *'[--] COMMAND'* ]]; then
        _luaprof_workload "$COMP_CWORD"
    else
        _luaprof_operand "$usage"
    fi
}

_luaprof() {
    local program=${1/#\~\//$HOME/} current=${COMP_WORDS[COMP_CWORD]}
    COMPREPLY=()
    if ((COMP_CWORD == 1)) && [[ $current == -* ]]; then
        _luaprof_offer -W '--help --version'
    elif ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
        _luaprof_offer -W "$("$program" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }')"
    else
        _luaprof_arguments
    fi
}

complete -F _luaprof luaprof
