# shellcheck shell=sh
# Makes a lasting shell for the agent. docs/code.md gives the protocol.
#
# The shell is an interactive one, since only that kind outlives an interrupt or a syntax error. It
# reads the agent's orders as commands, and its prompts go nowhere. This file starts it, and is then
# read by it as $ENV.
case $- in
*i*) ;;
*)
    export ENV="$0" toolvm_code="$1"
    exec <&3 4>&1 5>&2 >/dev/null 2>&1
    command -v bash >/dev/null && exec bash --posix --noediting +o history +H -i
    exec sh -i
    ;;
esac

# shellcheck disable=SC3040 # only bash gets here
[ -z "${BASH_VERSION-}" ] || set +o posix
unset ENV HISTFILE

# An alias, as a function would make `declare` local.
# shellcheck disable=SC2139,SC2154 # the path is set above, and is to expand now
alias toolvm_run="toolvm_owed=1; command . $toolvm_code </dev/null >&4 2>&5 3>&- 4>&- 5>&-"
unset toolvm_code

toolvm_reply() {
    set -- "$?"
    set +e
    [ -z "${toolvm_owed-}" ] || printf 'exit_code=%d\0\0' "$1" >&3
    toolvm_owed=
}

printf '\0' >&3
