#!/bin/sh
# setup.sh KEY PATTERNS COMMAND... runs the command, unless it has run for these same inputs and each
# untracked folder that was there afterwards still has something in it.
key=$1 stamp=$HOME/.ringwall-compose-setup
printf '%s\n' "$2" > /tmp/.ringwall-inputs
shift 2

list() {
    git -c core.fsmonitor=false ls-files -z "$@" 2> /dev/null
}

inputs() {
    list -c -o -i -X /tmp/.ringwall-inputs -- ':!*node_modules/*' ':!*.venv/*' > /tmp/.ringwall-listed &&
        { echo "$key" && xargs -0 sha256sum -- < /tmp/.ringwall-listed 2>&1; } | sha256sum
}

all_are_filled() {
    while IFS= read -r folder; do
        [ -n "$(ls -A -- "$folder" 2> /dev/null)" ] || return
    done
}

if now=$(inputs) && [ "$now" = "$(head -n 1 "$stamp" 2> /dev/null)" ] && tail -n +2 "$stamp" | all_are_filled; then
    echo "ringwall: setup has run for these inputs already" >&2
    exit
fi
rm -f "$stamp"
"$@" || exit
# Setup may write its own inputs, as when it makes a lockfile, so they are read again.
now=$(inputs) || exit 0
{ echo "$now" && list -o --directory --no-empty-directory | tr '\0' '\n' | sed -n '\|/$|p'; } > "$stamp"
