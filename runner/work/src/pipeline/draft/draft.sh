#!/bin/sh
# Runs the specifier's harness, then commits the spec in case it did not.
# Usage: draft.sh SPEC INPUT COMMAND...
spec=$1 input=$2
shift 2
# Ctrl-C is for the harness.
trap : INT
if [ "$input" = /dev/tty ]; then "$@"; else "$@" <"$input" >&2; fi
code=$?
{ git add -- "$spec" && git commit --no-verify --message 'Write the spec' -- "$spec"; } >/dev/null 2>&1
exit "$code"
