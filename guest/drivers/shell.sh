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
# shellcheck disable=SC2154 # set above
toolvm_script=$toolvm_code
unset ENV HISTFILE toolvm_code

# A working folder in a mount goes stale at a pause, while its path leads to the new mount.
toolvm_enter() {
    [ -e . ] || cd "$PWD" || cd / || return
}

# An alias, as a function would make `declare` local.
toolvm_prepare() {
    # shellcheck disable=SC2139 # the path is to expand now
    alias toolvm_run="toolvm_enter; command . $toolvm_script </dev/null >&4 2>&5 3>&- 4>&- 5>&-"
}

# Replies once to run number $1, however often it is called and wherever an interrupt falls.
toolvm_reply() {
    set -- "$1" "$?"
    trap '' INT
    set +e
    [ "$1" = "${toolvm_replied-}" ] || printf 'exit_code=%d\0\0' "$2" >&3
    toolvm_replied=$1
    toolvm_prepare
    trap - INT
}

toolvm_prepare
printf '\0' >&3
