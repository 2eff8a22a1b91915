#!/bin/sh
# Git's clean filter for a file whose true contents cannot be recorded from inside a sandbox.
# Usage: git_filter.sh KIND PATH, with the file on stdin
#
#   covered    The sandbox shows a stand-in, so git keeps what its index has.
#   filtered   The user's own filter is missing, so git may keep only what its index has.
#   refused    Git has no contents to keep.
kind=$1 path=$2
shown=$(git hash-object --stdin)
held=$(git rev-parse --quiet --verify ":0:$path")

# A stand-in has this time of change. A program on the host can end a cover by replacing the file.
if [ "$kind" = covered ] && [ "$(stat -c %Y -- "$path")" = 946684800 ]; then shown=$held; fi

if [ "$kind" != refused ] && [ -n "$held" ] && [ "$shown" = "$held" ]; then
    exec git cat-file blob "$held"
elif [ "$kind" = filtered ]; then
    printf 'ringwall: %s needs a git filter that this sandbox lacks\n' "$path" >&2
else
    printf 'ringwall: %s is hidden in this sandbox; add it to git outside\n' "$path" >&2
fi
exit 1
