# shellcheck shell=bash
# Completion for bash, and for zsh after `autoload -U bashcompinit && bashcompinit`.
# It reads the command's own help, so it knows the options of whichever version is on PATH.

_tracegather_commands() {
    "$1" --help 2>/dev/null | awk '/^$/ { part++ } part == 1 && NF { print $1 }'
}

# Prints the lines of the help that name options: the usage, and the head of each row.
_tracegather_heads() {
    "$1" "$2" --help 2>/dev/null | sed -En -e 's/^usage: //p' -e '/^  -/ { s/^  //; s/  .*//p; }'
}

# Prints the fixed words that an option takes, as in "--mpi auto|program|agent" or in several rows of "--to chrome".
_tracegather_values() {
    _tracegather_heads "$1" "$2" | sed -En "s/^$3 ([a-z|,]+)\$/\\1/p" | tr '|,' '  '
}

_tracegather() {
    local tool=${COMP_WORDS[0]} command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]} words=''
    local option=${COMP_WORDS[COMP_CWORD - 1]} index candidate
    # bash takes the = of --name=value as a word of its own.
    [[ $word != = ]] || word=''
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    COMPREPLY=()
    for ((index = 2; index < COMP_CWORD; index++)); do
        if [[ $command == run && ${COMP_WORDS[index]} == -- ]]; then
            # The rest is the program's command line.
            if command -v _command_offset >/dev/null; then _command_offset $((index + 1)); fi
            return
        fi
    done
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        words="$(_tracegather_commands "$tool") --help --version"
    elif [[ $word == -* ]]; then
        words="--help $(_tracegather_heads "$tool" "$command" | grep -Eo -- '(^|[[ ])--?[a-z][a-z-]*' |
            tr -d '[ ' | grep -vx -- -n | sort -u)"
    elif [[ $option =~ ^--[a-z-]+$ ]]; then
        words=$(_tracegather_values "$tool" "$command" "$option")
    fi
    for candidate in $words; do
        [[ $candidate != "$word"* ]] || COMPREPLY+=("$candidate")
    done
}

complete -o default -F _tracegather tracegather
